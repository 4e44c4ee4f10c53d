package worker

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
)

const networksSetting = "DATALAYER_DURABLE_WORKER_NETWORKS"

// Networks are those, beside the public internet, in which a caller may name a worker.
// Without this a caller could have the service send requests into its own cluster.
type Networks []netip.Prefix

var (
	// notPublic are the special ranges that netip takes for global unicast.
	notPublic = Networks{
		netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("192.0.0.0/24"),
		netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("240.0.0.0/4"),
		netip.MustParsePrefix("::/96"), netip.MustParsePrefix("64:ff9b:1::/48"), netip.MustParsePrefix("2002::/16"), netip.MustParsePrefix("fec0::/10"),
	}
	// nat64 addresses stand for the IPv4 address in their last four bytes.
	nat64 = netip.MustParsePrefix("64:ff9b::/96")
)

// ParseNetworks reads CIDR ranges and single addresses, separated by commas or spaces.
func ParseNetworks(list string) (Networks, error) {
	var parsed Networks
	for entry := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		network, err := netip.ParsePrefix(entry)
		if address, notAddress := netip.ParseAddr(entry); notAddress == nil {
			network, err = address.Unmap().Prefix(address.Unmap().BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %q is not an address or a range such as 10.0.0.0/8", networksSetting, entry)
		}
		parsed = append(parsed, network)
	}
	return parsed, nil
}

func (n Networks) contain(address netip.Addr) bool {
	return slices.ContainsFunc(n, func(network netip.Prefix) bool { return network.Contains(address) })
}

// Check refuses an address that is neither public nor listed.
func (n Networks) Check(address netip.Addr) error {
	address = address.Unmap().WithZone("")
	if nat64.Contains(address) {
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	if n.contain(address) || address.IsGlobalUnicast() && !address.IsPrivate() && !notPublic.contain(address) {
		return nil
	}
	return execution.Errorf(execution.PermissionDenied, "The worker's endpoint is not at a public address, or in a network that %s lists.", networksSetting)
}
