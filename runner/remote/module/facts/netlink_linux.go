package facts

import (
	"encoding/binary"
	"fmt"
	"iter"
	"syscall"

	"golang.org/x/sys/unix"
)

// netlinkBuffer holds any one reply: the kernel fills at most 32 KiB at a time unless a single message needs more.
const netlinkBuffer = 128 << 10

// netlink asks the kernel about links, addresses and routes. Nothing leaves the host.
type netlink struct {
	socket int
	buffer []byte
}

func openNetlink() (*netlink, error) {
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("opening netlink: %w", err)
	}
	// With this, kernels from 4.20 send only the routing table that is asked for. Older ones send all, which is only slower.
	_ = unix.SetsockoptInt(socket, unix.SOL_NETLINK, unix.NETLINK_GET_STRICT_CHK, 1)
	return &netlink{socket: socket, buffer: make([]byte, netlinkBuffer)}, nil
}

func (n *netlink) close() { _ = unix.Close(n.socket) }

// ask sends a request and hands each reply's body to each, which must not keep it.
func (n *netlink) ask(kind, flags uint16, body []byte, each func([]byte)) error {
	request := make([]byte, unix.SizeofNlMsghdr, unix.SizeofNlMsghdr+len(body))
	binary.NativeEndian.PutUint32(request, uint32(cap(request)))
	binary.NativeEndian.PutUint16(request[4:], kind)
	binary.NativeEndian.PutUint16(request[6:], flags|unix.NLM_F_REQUEST)
	if err := unix.Sendto(n.socket, append(request, body...), 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return err
	}
	for {
		size, err := unix.Read(n.socket, n.buffer)
		if err != nil {
			return err
		}
		messages, err := syscall.ParseNetlinkMessage(n.buffer[:size])
		if err != nil {
			return err
		}
		for _, message := range messages {
			if message.Header.Type == unix.NLMSG_DONE {
				return nil
			}
			if message.Header.Type == unix.NLMSG_ERROR {
				return syscall.Errno(-int32(word(message.Data)))
			}
			each(message.Data)
			if message.Header.Flags&unix.NLM_F_MULTI == 0 {
				return nil
			}
		}
	}
}

// attributes yields the type and value of each attribute in data.
func attributes(data []byte) iter.Seq2[uint16, []byte] {
	return func(yield func(uint16, []byte) bool) {
		for len(data) >= unix.SizeofRtAttr {
			size := int(binary.NativeEndian.Uint16(data))
			if size < unix.SizeofRtAttr || size > len(data) ||
				!yield(binary.NativeEndian.Uint16(data[2:])&^unix.NLA_F_NESTED, data[unix.SizeofRtAttr:size]) {
				return
			}
			data = data[min(len(data), (size+3)&^3):]
		}
	}
}

func word(data []byte) int { return int(binary.NativeEndian.Uint32(data)) }
