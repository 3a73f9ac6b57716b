package sys

import (
	"strings"

	"github.com/moby/sys/mountinfo"
)

// Mount is a line of the mount table: Mountpoint, Source, FSType, Options, VFSOptions, Root and more.
type Mount = mountinfo.Info

// Mounts reads the mount table, in the kernel's order. It touches no mount, so a dead server cannot hang it.
func Mounts() ([]*Mount, error) { return mountinfo.GetMounts(nil) }

// MountsBelow lists the mounts strictly inside dir, which is clean, absolute and free of symlinks.
func MountsBelow(dir string) ([]*Mount, error) {
	prefix := strings.TrimSuffix(dir, "/") + "/"
	return mountinfo.GetMounts(func(m *Mount) (skip, stop bool) {
		return m.Mountpoint == dir || !strings.HasPrefix(m.Mountpoint, prefix), false
	})
}
