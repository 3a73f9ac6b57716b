package facts

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func init() {
	register(collector{subset: "platform", portable: true, gather: platform,
		names: "system kernel kernel_version machine architecture hostname nodename userspace_bits userspace_architecture machine_id"})
}

type kernel struct{ system, node, release, version, machine string }

func uname() kernel {
	var u unix.Utsname
	_ = unix.Uname(&u) // fails only for a bad pointer
	text := unix.ByteSliceToString
	return kernel{text(u.Sysname[:]), text(u.Nodename[:]), text(u.Release[:]), text(u.Version[:]), text(u.Machine[:])}
}

func platform(_ context.Context, h *host) facts {
	k := uname()
	hostname, _, _ := strings.Cut(k.node, ".")
	found := facts{
		"system": k.system, "kernel": k.release, "kernel_version": k.version, "machine": k.machine, "architecture": k.machine,
		"hostname": hostname, "nodename": k.node, "userspace_bits": strconv.Itoa(strconv.IntSize),
	}
	if k.machine == "x86_64" {
		found["userspace_architecture"] = k.machine
	}
	if id := firstWord(cmp.Or(h.read("/var/lib/dbus/machine-id"), h.read("/etc/machine-id"))); id != "" {
		found["machine_id"] = id
	}
	return found
}
