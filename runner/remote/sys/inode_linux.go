package sys

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const (
	openInode = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOFOLLOW | unix.O_CLOEXEC
	// getVersion is FS_IOC_GETVERSION, which differs from FS_IOC_GETFLAGS in its type letter only.
	getVersion = unix.FS_IOC_GETFLAGS&^0xff00 | 'v'<<8
)

// ReadInodeFlags gives the flags of a regular file or directory, and its generation number, or -1 if it has none.
func ReadInodeFlags(path string) (flags InodeFlags, version int, err error) {
	fd, err := unix.Open(path, openInode, 0)
	if err != nil {
		return 0, -1, err
	}
	defer unix.Close(fd)
	version = -1
	if generation, err := unix.IoctlGetUint32(fd, getVersion); err == nil {
		version = int(generation)
	}
	bits, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
	return InodeFlags(bits), version, err
}

func writeInodeFlags(path string, flags InodeFlags) error {
	fd, err := unix.Open(path, openInode, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(flags))
}

// openSubdirectory fails with EXDEV rather than cross into a mount, where the kernel (5.6) can promise that.
func openSubdirectory(parent int, name string) (int, error) {
	fd, err := unix.Openat2(parent, name, &unix.OpenHow{Flags: openDirectory, Resolve: unix.RESOLVE_NO_XDEV})
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		return unix.Openat(parent, name, openDirectory, 0)
	}
	return fd, err
}

// reserve claims disk space for size bytes, where the file system can, without changing the file.
func reserve(file *os.File, size int64) error {
	err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size)
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return err
	}
	return nil
}
