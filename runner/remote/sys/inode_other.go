//go:build !linux

package sys

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// ReadInodeFlags fails: only Linux has them.
func ReadInodeFlags(string) (flags InodeFlags, version int, err error) {
	return 0, -1, errors.ErrUnsupported
}

func writeInodeFlags(string, InodeFlags) error { return errors.ErrUnsupported }

func openSubdirectory(parent int, name string) (int, error) {
	return unix.Openat(parent, name, openDirectory, 0)
}

func reserve(*os.File, int64) error { return nil }
