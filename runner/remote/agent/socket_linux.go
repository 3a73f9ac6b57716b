package agent

import (
	"net"
	"os"
	"syscall"
)

// The socket is abstract, so that it needs no directory and never stays behind. Such a socket has no permissions:
// both ends check sameUser instead.
func socketAddress(id string) *net.UnixAddr { return &net.UnixAddr{Net: "unix", Name: "@nozzle-" + id} }

func listen(id string) (*net.UnixListener, error) { return net.ListenUnix("unix", socketAddress(id)) }
func connect(id string) (*net.UnixConn, error)    { return net.DialUnix("unix", nil, socketAddress(id)) }

func sameUser(conn *net.UnixConn) (same bool) {
	raw, err := conn.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		peer, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
		same = err == nil && int(peer.Uid) == os.Geteuid()
	}) == nil && same
}

// executable names this program even after its file is deleted.
func executable() (string, error) { return "/proc/self/exe", nil }
