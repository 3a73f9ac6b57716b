package scheduling

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/kubernetes/object"
)

// StrandedPod is a pod, or its replacement, for which no node is feasible.
type StrandedPod struct {
	Pod *corev1.Pod
	// Reason names each node with the filter that rejects it.
	Reason string
}

// simulator schedules pods on a hypothetical set of nodes.
type simulator struct {
	nodes []*nodeInfo
	index *podIndex
	// filterCache is indexed by the pod's signature.
	filterCache map[string]*filterResult
}

// filterResult is the result of podInfo.filterNode for every node.
type filterResult struct {
	feasibleNodes []*nodeInfo
	// rejectedNodes holds node names by reason.
	rejectedNodes map[string][]string
}

// queuedPod is a pod that waits to be scheduled.
type queuedPod struct {
	*podInfo
	*filterResult
	usage    resourceUsage
	priority int32
}

// newSimulator assigns the snapshot's pods to nodes, except for removedPods.
func (s *Snapshot) newSimulator(nodes []*corev1.Node, removedPods []*podInfo) *simulator {
	result := &simulator{index: newPodIndex(s.Namespaces), filterCache: map[string]*filterResult{}}
	nodesByName := make(map[string]*nodeInfo, len(nodes))
	for _, node := range nodes {
		nodesByName[node.Name] = newNodeInfo(node)
		result.nodes = append(result.nodes, nodesByName[node.Name])
	}
	isRemoved := make(map[types.UID]bool, len(removedPods))
	for _, info := range removedPods {
		isRemoved[info.pod.UID] = true
	}
	for _, pod := range s.Pods {
		if node := nodesByName[pod.Spec.NodeName]; node != nil && !isRemoved[pod.UID] && !object.IsPodFinished(pod) {
			result.assumePod(pod, computeResourceUsage(pod), node)
		}
	}
	return result
}

func (s *simulator) assumePod(pod *corev1.Pod, usage resourceUsage, node *nodeInfo) {
	node.reserveResources(usage)
	s.index.addPod(pod, node.node)
}

func (s *simulator) newQueuedPod(info *podInfo) queuedPod {
	signature := info.computeSignature()
	result := s.filterCache[signature]
	if result == nil {
		result = &filterResult{rejectedNodes: map[string][]string{}}
		for _, candidate := range s.nodes {
			if reason := info.filterNode(candidate.node); reason != "" {
				result.rejectedNodes[reason] = append(result.rejectedNodes[reason], candidate.node.Name)
			} else {
				result.feasibleNodes = append(result.feasibleNodes, candidate)
			}
		}
		s.filterCache[signature] = result
	}
	return queuedPod{info, result, computeResourceUsage(info.pod), *cmp.Or(info.pod.Spec.Priority, new(int32))}
}

// selectNode returns the feasible node with the highest score, or nil and each node's reason.
func (s *simulator) selectNode(queued queuedPod) (best *nodeInfo, reason string) {
	filters := slices.Concat(
		s.index.buildAntiAffinityFilters(queued.pod), s.index.buildAffinityFilters(queued.pod), s.buildSpreadFilters(queued.podInfo))
	rejectedNodes := map[string][]string{}
	for _, candidate := range queued.feasibleNodes {
		if best != nil && candidate.score <= best.score {
			continue
		}
		reason := candidate.filterResources(queued.usage)
		for i := 0; reason == "" && i < len(filters); i++ {
			reason = filters[i](candidate.node)
		}
		if reason == "" {
			best = candidate
		} else if best == nil {
			rejectedNodes[reason] = append(rejectedNodes[reason], candidate.node.Name)
		}
	}
	if best != nil {
		return best, ""
	}
	maps.Copy(rejectedNodes, queued.rejectedNodes)
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(rejectedNodes)) {
		parts = append(parts, humanize.JoinNames(rejectedNodes[reason])+": "+reason)
	}
	return nil, cmp.Or(strings.Join(parts, "; "), "no node remains")
}

// schedulePods schedules pods together, in the order of compareQueuedPods. Like the scheduler, it retries an unschedulable pod after
// others have been assigned, since they may satisfy its affinity.
func (s *simulator) schedulePods(pods []*podInfo) (stranded []StrandedPod) {
	queue := make([]queuedPod, len(pods))
	for i, info := range pods {
		queue[i] = s.newQueuedPod(info)
	}
	slices.SortStableFunc(queue, compareQueuedPods)
	for previousLength := 0; len(queue) != previousLength; {
		previousLength, stranded = len(queue), nil
		queue = slices.DeleteFunc(queue, func(queued queuedPod) bool {
			node, reason := s.selectNode(queued)
			if node == nil {
				stranded = append(stranded, StrandedPod{queued.pod, reason})
				return false
			}
			s.assumePod(queued.pod, queued.usage, node)
			return true
		})
	}
	return stranded
}

// compareQueuedPods orders by descending priority, ascending number of feasible nodes, and descending CPU and memory requests.
func compareQueuedPods(a, b queuedPod) int {
	return cmp.Or(
		cmp.Compare(b.priority, a.priority),
		cmp.Compare(len(a.feasibleNodes), len(b.feasibleNodes)),
		cmp.Compare(b.usage.getRequest(corev1.ResourceCPU), a.usage.getRequest(corev1.ResourceCPU)),
		cmp.Compare(b.usage.getRequest(corev1.ResourceMemory), a.usage.getRequest(corev1.ResourceMemory)),
	)
}
