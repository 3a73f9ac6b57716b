package facts

import (
	"context"
	"slices"
	"strings"
)

func init() {
	register(collector{subset: "virtual", gather: virtualization,
		names: "virtualization_type virtualization_role virtualization_tech_guest virtualization_tech_host"})
}

// technologies gathers signs of virtualization. The first sign decides the type and role, so the innermost comes first.
type technologies struct {
	kind, role  string
	guest, host []string
}

func (t *technologies) note(seen bool, kind, role string) {
	if !seen {
		return
	}
	if t.kind == "NA" {
		t.kind, t.role = kind, role
	}
	list := &t.guest
	if role == "host" {
		list = &t.host
	}
	if !slices.Contains(*list, kind) {
		*list = append(*list, kind)
	}
}

func virtualization(_ context.Context, h *host) facts {
	t := &technologies{kind: "NA", role: "NA"}
	t.findContainer(h)
	t.findHypervisor(h)
	slices.Sort(t.guest)
	slices.Sort(t.host)
	return facts{"virtualization_type": t.kind, "virtualization_role": t.role, "virtualization_tech_guest": t.guest, "virtualization_tech_host": t.host}
}

func (t *technologies) findContainer(h *host) {
	groups := h.read("/proc/1/cgroup")
	t.note(containsAny(groups, "/docker/", "/docker-"), "docker", "guest")
	t.note(containsAny(groups, "/lxc/", "/machine.slice/machine-lxc"), "lxc", "guest")
	t.note(strings.Contains(groups, "/system.slice/containerd.service"), "containerd", "guest")
	runtime := pairs(strings.ReplaceAll(h.read("/proc/1/environ"), "\x00", "\n"), "=")["container"]
	t.note(runtime == "lxc" || runtime == "podman", runtime, "guest")
	t.note(runtime != "", "container", "guest")
	if h.exists("/proc/vz") && !h.exists("/proc/lve") {
		t.note(h.exists("/proc/bc"), "openvz", "host")
		t.note(!h.exists("/proc/bc"), "openvz", "guest")
	}
	runtime = h.read("/run/systemd/container")
	t.note(runtime != "", runtime, "guest")
	t.note(h.exists("/.dockerenv") || h.exists("/.dockerinit"), "docker", "guest")
	t.note(len(t.guest) > 0, "container", "guest")
}

func (t *technologies) findHypervisor(h *host) {
	if h.exists("/proc/xen") {
		controls := strings.Contains(h.read("/proc/xen/capabilities"), "control_d")
		t.note(controls, "xen", "host")
		t.note(!controls, "xen", "guest")
	}
	product, vendor, bios := h.read(dmiDir+"product_name"), h.read(dmiDir+"sys_vendor"), h.read(dmiDir+"bios_vendor")
	family := h.read(dmiDir + "product_family")
	oneOf := func(text string, choices ...string) bool { return slices.Contains(choices, text) }
	t.note(vendor == "oVirt", "oVirt", "guest")
	t.note(vendor == "Red Hat" && family == "RHV", "RHV", "guest")
	t.note(product == "RHEV Hypervisor", "RHEV", "guest")
	t.note(strings.HasPrefix(product, "VMware"), "VMware", "guest")
	t.note(oneOf(product, "OpenStack Compute", "OpenStack Nova"), "openstack", "guest")
	t.note(bios == "Xen", "xen", "guest")
	t.note(bios == "innotek GmbH", "virtualbox", "guest")
	t.note(oneOf(product, "KVM", "KVM Server", "Bochs", "AHV", "CloudStack KVM Hypervisor") ||
		oneOf(bios, "Amazon EC2", "DigitalOcean", "Hetzner", "Linode") ||
		oneOf(vendor, "QEMU", "Amazon EC2", "DigitalOcean", "Google", "Scaleway", "Nutanix"), "kvm", "guest")
	t.note(vendor == "KubeVirt", "KubeVirt", "guest")
	t.note(vendor == "Microsoft Corporation", "VirtualPC", "guest")
	t.note(vendor == "Parallels Software International Inc.", "parallels", "guest")
	t.note(vendor == "OpenStack Foundation", "openstack", "guest")
	t.note(vendor == "FreeBSD" && product == "BHYVE", "bhyve", "guest")
	processors := h.read("/proc/cpuinfo")
	t.note(containsAny(processors, "QEMU Virtual CPU", "Common KVM processor", "IBM pSeries (emulated by qemu)"), "kvm", "guest")
	t.note(containsAny(processors, "User Mode Linux"), "uml", "guest")
	modules := "\n" + h.read("/proc/modules")
	t.note(strings.Contains(modules, "\nkvm "), "kvm", "host")
	t.note(strings.Contains(modules, "\nvboxdrv "), "virtualbox", "host")
	t.note(strings.Contains(modules, "\nvirtio "), "kvm", "guest")
	t.note(h.exists("/dev/kvm"), "kvm", "host")
}
