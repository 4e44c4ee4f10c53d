package jupyter

import (
	"net"
	"syscall"
)

// acknowledgeNow turns off delayed acknowledgements, until the system turns them on again. Jupyter holds each small
// message back until the last is acknowledged, and the delay would add 40 ms to every cell.
func acknowledgeNow(conn net.Conn) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1) })
	}
}
