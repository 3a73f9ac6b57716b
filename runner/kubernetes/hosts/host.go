// Package hosts connects inventory hosts with the cluster: it calls the node modules on them, matches them with Nodes,
// and reaches the API and etcd through them.
package hosts

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/remote/nodeapi"
	"nozzle/runner/source"
)

// Host is a machine as the inventory describes it.
type Host struct {
	Name string
	// Position is where the inventory defines the host, for error messages.
	Position source.Position
	// NodeName is kube_override_hostname, or empty.
	NodeName string
	// Addresses are the host's addresses in the cluster. SSHAddress may be one of them, or an address behind NAT.
	Addresses  []string
	SSHAddress string
	// IsControlPlane and IsEtcd are its group memberships.
	IsControlPlane, IsEtcd bool
	// Inspection is what the host reported, or nil if it was not contacted.
	Inspection *nodeapi.Inspection
}

// GetExpectedNodeName returns the name under which the host's kubelet registers.
func (h *Host) GetExpectedNodeName() string { return strings.ToLower(cmp.Or(h.NodeName, h.Name)) }

// ListIdentifyingAddresses returns the addresses on the host's links, or the inventory's if it was not inspected.
func (h *Host) ListIdentifyingAddresses() []string {
	if h.Inspection != nil {
		return h.Inspection.Addresses
	}
	return NormalizeAddresses(append([]string{h.SSHAddress}, h.Addresses...))
}

// ListPermanentAddresses returns the addresses and names by which others refer to the host and its Node, which may be
// nil. It excludes the other addresses on the host's links, since a virtual IP moves to another host.
func (h *Host) ListPermanentAddresses(node *corev1.Node) []string {
	addresses := append([]string{h.SSHAddress, h.Name}, h.Addresses...)
	if node != nil {
		addresses = append(append(addresses, node.Name), object.ListNodeAddresses(node)...)
	}
	return NormalizeAddresses(addresses)
}

func (h *Host) String() string {
	description := fmt.Sprintf("host %s (addresses %s", h.Name, humanize.JoinNames(h.ListIdentifyingAddresses()))
	if h.Inspection != nil {
		description += fmt.Sprintf("; system UUID %q", h.Inspection.SystemUUID)
	}
	return description + ")"
}

// Errorf returns an error that points at the host's definition in the inventory.
func (h *Host) Errorf(format string, arguments ...any) *source.Error {
	return source.Errorf(h.Position, format, arguments...)
}

// CheckCA returns an error if the host trusts a CA that is not among clusterCAHashes.
func (h *Host) CheckCA(clusterCAHashes []string) *source.Error {
	if h.Inspection == nil || len(h.Inspection.CAHashes) == 0 || len(clusterCAHashes) == 0 ||
		Intersects(h.Inspection.CAHashes, clusterCAHashes) {
		return nil
	}
	return h.Errorf("host %s belongs to another cluster: its CA is %s, and this cluster's is %s",
		h.Name, humanize.JoinNames(h.Inspection.CAHashes), humanize.JoinNames(clusterCAHashes))
}

// NormalizeAddresses returns the distinct addresses and host names in canonical form, without loopback addresses.
func NormalizeAddresses(addresses []string) (normalized []string) {
	for _, address := range addresses {
		ip, err := netip.ParseAddr(address)
		if err == nil && !ip.IsLoopback() {
			normalized = append(normalized, ip.String())
		} else if err != nil && address != "" && address != "localhost" {
			normalized = append(normalized, strings.ToLower(address))
		}
	}
	slices.Sort(normalized)
	return slices.Compact(normalized)
}

// Intersects reports whether two lists have an element in common.
func Intersects(first, second []string) bool {
	return slices.ContainsFunc(first, func(element string) bool { return slices.Contains(second, element) })
}
