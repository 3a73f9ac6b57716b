package scheduling

import (
	"cmp"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
)

// resourceAmounts holds CPU in millicores, and other resources in their base units.
type resourceAmounts map[corev1.ResourceName]int64

func convertResourceList(list corev1.ResourceList) resourceAmounts {
	amounts := make(resourceAmounts, len(list))
	for name, quantity := range list {
		if name == corev1.ResourceCPU {
			amounts[name] = quantity.MilliValue()
		} else {
			amounts[name] = quantity.Value()
		}
	}
	return amounts
}

// nodeInfo is a Node with the resources and host ports that its pods use.
type nodeInfo struct {
	node                   *corev1.Node
	allocatable, available resourceAmounts
	usedPorts              []corev1.ContainerPort
	// score is the sum of the available fractions of CPU and memory, as in the scheduler's default LeastAllocated strategy.
	score float64
}

func newNodeInfo(node *corev1.Node) *nodeInfo {
	allocatable := convertResourceList(node.Status.Allocatable)
	info := &nodeInfo{node: node, allocatable: allocatable, available: maps.Clone(allocatable)}
	info.updateScore()
	return info
}

func (n *nodeInfo) reserveResources(usage resourceUsage) {
	for _, request := range usage.requests {
		n.available[request.name] -= request.amount
	}
	n.usedPorts = append(n.usedPorts, usage.hostPorts...)
	n.updateScore()
}

func (n *nodeInfo) updateScore() {
	n.score = 0
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		n.score += float64(n.available[name]) / float64(max(n.allocatable[name], 1))
	}
}

// filterResources implements NodeResourcesFit and NodePorts.
func (n *nodeInfo) filterResources(usage resourceUsage) (reason string) {
	for _, request := range usage.requests {
		if request.amount <= n.available[request.name] {
			continue
		}
		if request.name == corev1.ResourcePods {
			return "too many pods"
		}
		return "insufficient " + string(request.name)
	}
	for _, requested := range usage.hostPorts {
		for _, used := range n.usedPorts {
			if portsConflict(requested, used) {
				return fmt.Sprintf("host port %d is in use", requested.HostPort)
			}
		}
	}
	return ""
}

func portsConflict(a, b corev1.ContainerPort) bool {
	const wildcard = "0.0.0.0"
	addressA, addressB := cmp.Or(a.HostIP, wildcard), cmp.Or(b.HostIP, wildcard)
	return a.HostPort == b.HostPort && a.Protocol == b.Protocol && (addressA == addressB || addressA == wildcard || addressB == wildcard)
}
