package worker

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyPublicAndListedAddressesAreAllowed(t *testing.T) {
	t.Parallel()
	listed, err := ParseNetworks(" 10.1.0.0/16,\n192.168.0.7 FD00:1::/32, ")
	require.NoError(t, err)
	for address := range strings.FieldsSeq("203.0.113.9 2001:db8::1 64:ff9b::cb00:7109 10.1.2.3 ::ffff:10.1.2.3 192.168.0.7 fd00:1::5") {
		assert.NoError(t, listed.Check(netip.MustParseAddr(address)), address)
	}
	for address := range strings.FieldsSeq(`127.0.0.1 ::1 ::ffff:127.0.0.1 0.0.0.0 :: 10.2.0.1 172.16.0.1 192.168.0.8 169.254.1.1
		100.64.0.1 224.0.0.1 255.255.255.255 fe80::1%eth0 fd00:2::1 64:ff9b::a02:1 2002:a02:1::`) {
		assert.ErrorContains(t, listed.Check(netip.MustParseAddr(address)), networksSetting, address)
	}
}

func TestABadNetworkIsNamed(t *testing.T) {
	t.Parallel()
	for _, entry := range []string{"cluster.local", "10.0.0.0/33"} {
		_, err := ParseNetworks("10.0.0.0/8," + entry)
		assert.ErrorContains(t, err, networksSetting+`: "`+entry)
	}
}
