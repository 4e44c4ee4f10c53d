package rest

import (
	"net"
	"net/netip"
	"syscall"
	"time"
)

// NewRestrictedClient is [NewClient] for URLs that a caller chooses. check is asked about each address after the name
// is resolved and before anything is sent, and its error fails the call. No proxy is used, since it would hide the address.
func NewRestrictedClient(timeout time.Duration, check func(netip.Addr) error) *Client {
	client := NewClient(timeout)
	dialer := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		resolved, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		return check(resolved.Addr())
	}}
	client.transport.Proxy, client.transport.DialContext = nil, dialer.DialContext
	return client
}
