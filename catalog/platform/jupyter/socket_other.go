//go:build !linux

package jupyter

import "net"

func acknowledgeNow(net.Conn) {}
