package hosts

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/kubernetes/object"
)

// comparison is the result of comparing one attribute of a host and a Node.
type comparison int

const (
	unknown comparison = iota
	equal
	different
)

func (h *Host) compareAddresses(node *corev1.Node) comparison {
	nodeAddresses := NormalizeAddresses(object.ListNodeAddresses(node))
	switch {
	case Intersects(h.ListIdentifyingAddresses(), nodeAddresses):
		return equal
	case len(nodeAddresses) > 0 && (h.Inspection != nil || len(h.Addresses) > 0):
		return different
	}
	return unknown
}

func (h *Host) compareSystemUUID(node *corev1.Node) comparison {
	switch nodeUUID := node.Status.NodeInfo.SystemUUID; {
	case h.Inspection == nil || h.Inspection.SystemUUID == "" || nodeUUID == "":
		return unknown
	case strings.EqualFold(h.Inspection.SystemUUID, nodeUUID):
		return equal
	}
	return different
}

// SharesAddress reports whether the host has one of the Node's addresses.
func (h *Host) SharesAddress(node *corev1.Node) bool { return h.compareAddresses(node) == equal }

// FindNode returns the host's Node, or nil if it has none. It fails if name, address and system UUID disagree.
func (h *Host) FindNode(nodes []*corev1.Node) (*corev1.Node, error) {
	expectedName := h.GetExpectedNodeName()
	var candidates []*corev1.Node
	for _, node := range nodes {
		if node.Name == expectedName {
			if h.compareAddresses(node) == different || h.compareSystemUUID(node) == different {
				return nil, h.Errorf("%s is not %s", h, describeNode(node)).
					Hintf("correct the host's address, or set kube_override_hostname to the name of its Node")
			}
			return node, nil
		}
		// For a host that was not inspected, a similar name may be the only link to its Node.
		hasSimilarName := strings.HasPrefix(node.Name, expectedName+".") || strings.EqualFold(node.Name, h.SSHAddress)
		if h.SharesAddress(node) || h.Inspection == nil && hasSimilarName {
			candidates = append(candidates, node)
		}
	}
	if len(candidates) == 0 {
		return nil, nil
	}
	// Addresses are reused, so a Node with another name must have the system UUID too.
	if len(candidates) == 1 && h.compareSystemUUID(candidates[0]) == equal && h.NodeName == "" {
		return candidates[0], nil
	}
	return nil, h.Errorf("no Node is named %s, but %s resembles %s", expectedName, h, describeNode(candidates[0])).
		Hintf("if they are the same machine, set kube_override_hostname=%s", candidates[0].Name)
}

func describeNode(node *corev1.Node) string {
	return fmt.Sprintf("Node %s (addresses %s; system UUID %q)",
		node.Name, humanize.JoinNames(object.ListNodeAddresses(node)), node.Status.NodeInfo.SystemUUID)
}
