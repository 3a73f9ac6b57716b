package node

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// kubeVIPShutdownTimeout limits the time in which kube-vip releases its Lease and deletes its addresses after SIGTERM.
const kubeVIPShutdownTimeout = 5 * time.Second

// parseKubeVIPAddresses returns the values of the environment variables address and vip_address in a kube-vip manifest.
func parseKubeVIPAddresses(manifest string) (values []string) {
	if !strings.Contains(findYAMLValue(manifest, "image"), "kube-vip") && findYAMLValue(manifest, "name") != "kube-vip" {
		return nil
	}
	pattern := regexp.MustCompile(`(?m)^[^#\n]*\bname"?:\s*["']?(?:vip_)?address["']?[\s,]+"?value"?:[ \t]*["']?([\w.:,-]+)`)
	for _, match := range pattern.FindAllStringSubmatch(manifest, -1) {
		values = append(values, match[1])
	}
	return values
}

// listVirtualIPs returns the control plane addresses of kube-vip, from its static pod manifest and from its processes.
func (l layout) listVirtualIPs(ctx context.Context, processes []process) (addresses []netip.Addr) {
	var values []string
	for _, manifest := range l.readManifests() {
		if strings.Contains(manifest, "kube-vip") {
			values = append(values, parseKubeVIPAddresses(manifest)...)
		}
	}
	for _, p := range filterDaemons(processes, "kube-vip") {
		values = append(values, p.getEnvironmentVariable("address"), p.getEnvironmentVariable("vip_address"))
	}
	// A value is a comma-separated list of IP addresses and DNS names.
	names := strings.FieldsFunc(strings.Join(values, ","), func(r rune) bool { return r == ',' })
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		for _, resolved := range resolveEndpoint(ctx, name) {
			if address, err := netip.ParseAddr(resolved); err == nil {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}

// findVirtualIPs finds kube-vip's addresses on the host's links. They have no expiry, so they outlive a killed kube-vip,
// and the host would answer ARP requests for an address that another control plane has taken over.
func (h *host) findVirtualIPs(ctx context.Context) (finding, error) {
	virtualIPs := h.listVirtualIPs(ctx, listProcesses())
	if virtualIPs == nil {
		return finding{}, nil
	}
	links, err := net.Interfaces()
	var findings []finding
	for _, link := range links {
		for _, prefix := range listLinkAddresses(link) {
			if !slices.Contains(virtualIPs, prefix.Addr()) {
				continue
			}
			findings = append(findings, finding{[]string{fmt.Sprintf("kube-vip address %s on %s", prefix, link.Name)},
				func(ctx context.Context) error {
					if !slices.Contains(listLinkAddresses(link), prefix) {
						return nil // kube-vip deleted it on SIGTERM
					}
					return h.Tool("ip", "address", "delete", prefix.String(), "dev", link.Name).Do(ctx)
				}})
		}
	}
	return joinFindings(findings...), err
}

// findKubeVIP finds kube-vip's processes and addresses. Only on SIGTERM does kube-vip release its Lease, which requires
// the API, and delete the addresses of LoadBalancer Services.
func (h *host) findKubeVIP(ctx context.Context) (finding, error) {
	processes := filterDaemons(listProcesses(), "kube-vip")
	addresses, err := h.findVirtualIPs(ctx)
	return joinFindings(finding{describeAll(processes), func(ctx context.Context) error {
		return runConcurrently(processes, func(_ int, p process) error {
			if err := p.sendSignal(syscall.SIGTERM); err != nil {
				return err
			}
			timeout := min(h.timeout, kubeVIPShutdownTimeout)
			killed, err := p.killAfter(ctx, timeout)
			if killed {
				h.addWarning("%s did not exit within %s of SIGTERM, and was killed; its Service addresses may remain", p, timeout)
			}
			return err
		})
	}}, addresses), err
}
