package node

import (
	"encoding/binary"
	"errors"
	"slices"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// killProcess sends SIGKILL. On Linux 5.3 and later, it also waits until the process exits or timeout expires.
func killProcess(pid int, timeout time.Duration) error {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return unix.Kill(pid, unix.SIGKILL)
	}
	defer unix.Close(fd)
	if err := unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0); err != nil {
		return err
	}
	_, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, max(int(timeout.Milliseconds()), 0))
	if errors.Is(err, unix.EINTR) {
		return nil
	}
	return err
}

// detachMount unmounts lazily, so it succeeds for a busy mount.
func detachMount(path string) error { return unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) }

// clearImmutableFlags clears the immutable and append-only flags of a regular file or directory.
func clearImmutableFlags(path string) error {
	const immutable, appendOnly = 0x10, 0x20
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	flags, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
	if err != nil || flags&(immutable|appendOnly) == 0 {
		return err
	}
	return unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(flags&^(immutable|appendOnly)))
}

// exchangeNetlink sends requests in one datagram, and returns the replies up to the first acknowledgement, error or end of a
// dump. Exactly one of requests must have netlinkFlagAcknowledge or netlinkFlagDump.
func exchangeNetlink(protocol int, requests ...netlinkMessage) (replies []netlinkMessage, err error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	var datagram []byte
	for _, request := range requests {
		datagram = append(datagram, request.encodeRequest()...)
	}
	if err := unix.Sendto(fd, datagram, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return nil, err
	}
	// The kernel limits a datagram of a dump to 32 KiB.
	buffer := make([]byte, 32<<10)
	for {
		size, err := unix.Read(fd, buffer)
		if err != nil {
			return nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(slices.Clone(buffer[:size]))
		if err != nil {
			return nil, err
		}
		for _, message := range messages {
			if len(message.Data) < 4 {
				return nil, unix.EBADMSG
			}
			if message.Header.Type != unix.NLMSG_DONE && message.Header.Type != unix.NLMSG_ERROR {
				replies = append(replies, netlinkMessage{header: [4]byte(message.Data), attributes: message.Data[4:]})
			} else if status := int32(binary.NativeEndian.Uint32(message.Data)); status < 0 {
				return nil, syscall.Errno(-status)
			} else {
				return replies, nil
			}
		}
	}
}

// readLegacyTable returns the entries of a table of the legacy iptables backend, in the kernel's binary format.
func readLegacyTable(family uint8, name string) ([]byte, error) {
	// The options and struct layouts are those of linux/netfilter_ipv4/ip_tables.h, and are the same for IPv6.
	const getInfo, getEntries, infoSize, nameSize, entriesOffset = 64, 65, 84, 32, 40
	level := map[uint8]int{familyIPv4: unix.SOL_IP, familyIPv6: unix.SOL_IPV6}[family]
	fd, err := unix.Socket(int(family), unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_RAW)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	// Both options use their buffer for input too, which the functions of package unix do not support.
	getOption := func(option uintptr, buffer []byte) error {
		copy(buffer[:nameSize-1], name)
		size := uint32(len(buffer))
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), uintptr(level), option,
			uintptr(unsafe.Pointer(&buffer[0])), uintptr(unsafe.Pointer(&size)), 0)
		if errno != 0 {
			return errno
		}
		return nil
	}
	info := make([]byte, infoSize)
	if err := getOption(getInfo, info); err != nil {
		return nil, err
	}
	entriesSize := info[infoSize-4:]
	entries := make([]byte, entriesOffset+binary.NativeEndian.Uint32(entriesSize))
	copy(entries[nameSize:], entriesSize)
	return entries[entriesOffset:], getOption(getEntries, entries)
}
