package scheduling

import (
	"cmp"
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/object"
)

// PlacementChange is a change of the Nodes' labels and taints and of the namespaces' node selectors.
type PlacementChange struct {
	// Nodes holds the new version of each Node that changes, by name.
	Nodes map[string]*corev1.Node
	// NodeSelectors holds the new selector of each namespace that changes, by name. An empty one is removed.
	NodeSelectors map[string]labels.Set
	// EnforcesNodeSelectors is true if the PodNodeSelector admission plugin is enabled.
	EnforcesNodeSelectors bool
}

// MisplacedPod is a running pod that would not be scheduled on its current node.
type MisplacedPod struct {
	Pod    *corev1.Pod
	Reason string
}

// PlacementImpact describes the pods after a PlacementChange.
type PlacementImpact struct {
	// Misplaced includes the pods that were misplaced before the change.
	Misplaced []MisplacedPod
	// Evicted are the pods that do not tolerate a NoExecute taint that the change adds.
	Evicted []*corev1.Pod
	// Pending are the unscheduled pods for which no node is feasible.
	Pending []StrandedPod
	// Stranded are the pods that the change misplaces or evicts, and for which no other node is feasible.
	Stranded []StrandedPod
}

// SimulatePlacement returns the impact of change on the snapshot's pods.
func (s *Snapshot) SimulatePlacement(ctx context.Context, c *client.Client, change PlacementChange) (*PlacementImpact, error) {
	nodes := make([]*corev1.Node, len(s.Nodes))
	currentNodes := make(map[string]*corev1.Node, len(s.Nodes))
	for i, node := range s.Nodes {
		nodes[i], currentNodes[node.Name] = cmp.Or(change.Nodes[node.Name], node), node
	}
	selectors := s.listSelectorChanges(change)
	impact := &PlacementImpact{}
	var displaced, unscheduled []*podInfo
	for _, pod := range s.Pods {
		currentNode := currentNodes[pod.Spec.NodeName]
		switch {
		case !isActive(pod):
		case pod.Spec.NodeName == "":
			unscheduled = append(unscheduled, s.newPodInfo(pod, selectorChange{}))
		case currentNode != nil:
			node, selector := cmp.Or(change.Nodes[currentNode.Name], currentNode), selectors[pod.Namespace]
			info := s.newPodInfo(pod, selector)
			evictionReason := info.filterNewNoExecuteTaints(currentNode, node)
			reason := cmp.Or(evictionReason, info.filterPlacement(node))
			if reason == "" {
				continue
			}
			impact.Misplaced = append(impact.Misplaced, MisplacedPod{pod, reason})
			wasPlaced := s.newPodInfo(pod, selectorChange{selector.before, selector.before}).filterPlacement(currentNode) == ""
			isEvicted := evictionReason != ""
			if isEvicted {
				impact.Evicted = append(impact.Evicted, pod)
			}
			if isReplaceable(pod) && (wasPlaced || isEvicted) || object.GetControllerKind(pod) == "" && isEvicted {
				displaced = append(displaced, info)
			}
		}
	}
	impact.Pending = s.findBlockedPods(nodes, unscheduled)
	stranded, err := s.findStrandedPods(ctx, c, nodes, displaced)
	impact.Stranded = stranded
	return impact, err
}

// listSelectorChanges returns the enforced node selector of each namespace before and after change.
func (s *Snapshot) listSelectorChanges(change PlacementChange) map[string]selectorChange {
	if !change.EnforcesNodeSelectors {
		return nil
	}
	selectors := make(map[string]selectorChange, len(s.Namespaces))
	for name, namespace := range s.Namespaces {
		before := GetNodeSelector(namespace)
		after, isChanged := change.NodeSelectors[name]
		if !isChanged {
			after = before
		}
		selectors[name] = selectorChange{before, after}
	}
	return selectors
}

// findBlockedPods tries each pod on its own, without the others.
func (s *Snapshot) findBlockedPods(nodes []*corev1.Node, pods []*podInfo) (blocked []StrandedPod) {
	if len(pods) == 0 {
		return nil
	}
	simulator := s.newSimulator(nodes, nil)
	for _, info := range pods {
		if node, reason := simulator.selectNode(simulator.newQueuedPod(info)); node == nil {
			blocked = append(blocked, StrandedPod{info.pod, reason})
		}
	}
	return blocked
}

// filterPlacement checks labels and taints, except for the taints that Kubernetes derives from a node's conditions or its cordon.
func (p *podInfo) filterPlacement(node *corev1.Node) (reason string) {
	isUserTaint := func(taint *corev1.Taint) bool { return !strings.HasPrefix(taint.Key, "node.kubernetes.io/") }
	return cmp.Or(p.filterNodeAffinity(node), p.filterTaints(node, isUserTaint))
}

// filterNewNoExecuteTaints checks the NoExecute taints that after has and before lacks.
func (p *podInfo) filterNewNoExecuteTaints(before, after *corev1.Node) (reason string) {
	isNewNoExecuteTaint := func(taint *corev1.Taint) bool {
		for i := range before.Spec.Taints {
			if before.Spec.Taints[i].MatchTaint(taint) && before.Spec.Taints[i].Value == taint.Value {
				return false
			}
		}
		return taint.Effect == corev1.TaintEffectNoExecute
	}
	return p.filterTaints(after, isNewNoExecuteTaint)
}
