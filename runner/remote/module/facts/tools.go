package facts

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
)

func init() {
	register(collector{subset: "pkg_mgr", names: "pkg_mgr", portable: true, gather: func(_ context.Context, h *host) facts {
		return facts{"pkg_mgr": h.packageManager()}
	}})
	register(collector{subset: "service_mgr", names: "service_mgr", portable: true, gather: func(_ context.Context, h *host) facts {
		return facts{"service_mgr": h.serviceManager()}
	}})
}

// PackageManager is the host's pkg_mgr fact.
func PackageManager(c *module.Call) string { return newHost(c, "").packageManager() }

// Release is the host's distribution_release fact, such as "bookworm".
func Release(c *module.Call) string { return newHost(c, "").distribution().release }

// packageManager trusts the family before the programs: Debian packages dnf, and Fedora packages apt.
func (h *host) packageManager() string {
	switch family := h.distribution().family(); {
	case family == "Debian":
		return "apt"
	case family == "Altlinux":
		return "apt_rpm"
	case family == "RedHat" && h.exists("/run/ostree-booted"):
		return "atomic_container"
	case family == "Suse" && h.exists("/usr/bin/zypper"):
		return "zypper"
	}
	for _, program := range []string{"/usr/bin/dnf", "/usr/bin/microdnf"} {
		if h.exists(program) {
			if h.linkName(program) == "dnf5" {
				return "dnf5"
			}
			return "dnf"
		}
	}
	for _, candidate := range [][2]string{
		{"/usr/bin/yum", "yum"}, {"/usr/bin/zypper", "zypper"}, {"/usr/bin/apt-get", "apt"}, {"/sbin/apk", "apk"},
		{"/usr/bin/pacman", "pacman"}, {"/usr/bin/emerge", "portage"}, {"/usr/bin/swupd", "swupd"}, {"/usr/bin/xbps-install", "xbps"},
		{"/bin/opkg", "opkg"}, {"/usr/sbin/urpmi", "urpmi"}, {"/usr/sbin/sorcery", "sorcery"}, {"/usr/bin/rpm-ostree", "atomic_container"},
		{"/opt/homebrew/bin/brew", "homebrew"}, {"/usr/local/bin/brew", "homebrew"}, {"/opt/local/bin/port", "macports"},
	} {
		if h.exists(candidate[0]) {
			return candidate[1]
		}
	}
	return "unknown"
}

func (h *host) serviceManager() string {
	// A first process that is a shell or just "init" says nothing about how services are run.
	switch first := h.read("/proc/1/comm"); {
	case first != "" && first != "init" && !strings.HasSuffix(first, "sh"):
		return cmp.Or(map[string]string{"procd": "openwrt_init", "runit-init": "runit", "svscan": "svc", "openrc-init": "openrc"}[first], first)
	case first == "" && runtime.GOOS == "darwin":
		return "launchd"
	case slices.ContainsFunc([]string{"/run/systemd/system", "/dev/.run/systemd", "/dev/.systemd"}, h.exists):
		return "systemd"
	case h.exists("/sbin/initctl") && h.exists("/etc/init"):
		return "upstart"
	case h.exists("/sbin/openrc"):
		return "openrc"
	case h.linkName("/sbin/init") == "systemd":
		return "systemd"
	case h.exists("/etc/init.d"):
		return "sysvinit"
	}
	return "service"
}
