package sshclient

import (
	"net"
	"syscall"
)

// acknowledgeNow sends the acknowledgement that TCP would delay for 40 ms.
func acknowledgeNow(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1) })
		}
	}
}
