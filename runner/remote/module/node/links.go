package node

import (
	"context"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/remote/sys"
)

// isKubernetesLink reports whether Kubernetes or a network plugin creates links with this name.
func isKubernetesLink(name string) bool {
	// A pod's link has a hash after its prefix, unlike LXC's lxcbr0.
	hasHashAfter := func(prefix string) bool {
		hash, found := strings.CutPrefix(name, prefix)
		return found && len(hash) >= 11 && strings.Trim(hash, "0123456789abcdef") == ""
	}
	return hasHashAfter("cali") || hasHashAfter("lxc") || hasAnyPrefix(name, "cilium_", "flannel.", "flannel-") ||
		strings.HasSuffix(name, ".calico") || slices.Contains([]string{
		"cni0", "flannel0", "kube-ipvs0", "kube-bridge", "kube-dummy-if", "nodelocaldns", "lxc_health",
		"wireguard.cali", "wg-v6.cali", "bpfin.cali", "bpfout.cali",
	}, name)
}

func hasCalico() bool { return pathExists("/var/lib/calico") || pathExists("/run/calico") }

// podmanUsesCNI reports whether Podman may share the chains, namespaces and files of the CNI plugins.
func podmanUsesCNI() bool { return pathExists("/sys/class/net/cni-podman0") }

// listLinkAddresses returns the global unicast addresses of a link, with their prefix lengths.
func listLinkAddresses(link net.Interface) (prefixes []netip.Prefix) {
	addresses, _ := link.Addrs()
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}

func (h *host) findLinks(context.Context) (finding, error) {
	links, err := net.Interfaces()
	var names, descriptions []string
	var tunnelAddress finding
	for _, link := range links {
		bridge, _ := os.Readlink("/sys/class/net/" + link.Name + "/master")
		switch {
		case isKubernetesLink(link.Name) || strings.HasPrefix(link.Name, "veth") && isKubernetesLink(filepath.Base(bridge)):
			names, descriptions = append(names, link.Name), append(descriptions, "link "+link.Name)
		case link.Name == "tunl0" && hasCalico() && listLinkAddresses(link) != nil:
			// The kernel's fallback tunnel device cannot be deleted.
			tunnelAddress = finding{[]string{"Calico's address on tunl0"}, func(ctx context.Context) error {
				return h.Tool("ip", "address", "flush", "dev", "tunl0").Do(ctx)
			}}
		case link.Name == "ovn0":
			h.requireReboot("kube-ovn's link ovn0 belongs to an Open vSwitch datapath, which remains in the kernel")
		}
	}
	return joinFindings(tunnelAddress, finding{descriptions, func(ctx context.Context) error {
		if slices.Contains(names, "cilium_host") {
			h.requireReboot("Cilium's BPF programs remain attached to network devices and cgroups")
		}
		return runConcurrently(names, func(_ int, name string) error {
			err := h.Tool("ip", "link", "delete", "dev", name).Do(ctx)
			if _, lookupErr := net.InterfaceByName(name); lookupErr != nil {
				return nil // deleting a veth also deletes its peer
			}
			return err
		})
	}}), err
}

// findNetworkNamespaces finds the pods' network namespaces that the runtime did not delete.
func (h *host) findNetworkNamespaces(context.Context) (finding, error) {
	if podmanUsesCNI() {
		return finding{}, nil
	}
	directory := sys.Resolve("/run/netns")
	paths := listMatchingPaths(directory, "cni-*")
	return finding{paths, func(ctx context.Context) error {
		if err := h.unmountAll(ctx, []string{directory + "/cni-"}); err != nil {
			return err
		}
		return removeTrees(ctx, paths)
	}}, nil
}
