package scheduling

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// buildSpreadFilters implements PodTopologySpread for the constraints with whenUnsatisfiable: DoNotSchedule.
func (s *simulator) buildSpreadFilters(info *podInfo) (filters []filter) {
	constraints := slices.DeleteFunc(slices.Clone(info.pod.Spec.TopologySpreadConstraints), func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable != corev1.DoNotSchedule
	})
	for _, constraint := range constraints {
		eligibleNodes := map[*corev1.Node]bool{}
		for _, candidate := range s.nodes {
			if hasTopologyKeys(candidate.node, constraints) && info.matchesInclusionPolicies(candidate.node, constraint) {
				eligibleNodes[candidate.node] = true
			}
		}
		filters = append(filters, s.buildSpreadFilter(info.pod, constraint, eligibleNodes))
	}
	return filters
}

func hasTopologyKeys(node *corev1.Node, constraints []corev1.TopologySpreadConstraint) bool {
	for i := range constraints {
		if _, found := node.Labels[constraints[i].TopologyKey]; !found {
			return false
		}
	}
	return true
}

func (p *podInfo) matchesInclusionPolicies(node *corev1.Node, constraint corev1.TopologySpreadConstraint) bool {
	honorsAffinity := constraint.NodeAffinityPolicy == nil || *constraint.NodeAffinityPolicy == corev1.NodeInclusionPolicyHonor
	honorsTaints := constraint.NodeTaintsPolicy != nil && *constraint.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor
	return (!honorsAffinity || p.filterNodeAffinity(node) == "") && (!honorsTaints || p.filterTaints(node, isAnyTaint) == "")
}

func (s *simulator) buildSpreadFilter(pod *corev1.Pod, constraint corev1.TopologySpreadConstraint, eligible map[*corev1.Node]bool) filter {
	topologyKey, selector := constraint.TopologyKey, parseSelector(constraint.LabelSelector)
	podCounts := map[string]int{} // by domain
	for node := range eligible {
		podCounts[node.Labels[topologyKey]] = 0
	}
	for assigned := range s.index.findPods(selector, pod.Namespace) {
		// A key that pod lacks is ignored.
		differs := func(key string) bool {
			value, found := pod.Labels[key]
			return found && assigned.pod.Labels[key] != value
		}
		if eligible[assigned.node] && assigned.pod.DeletionTimestamp == nil && !slices.ContainsFunc(constraint.MatchLabelKeys, differs) {
			podCounts[assigned.node.Labels[topologyKey]]++
		}
	}
	minCount := math.MaxInt32
	for _, count := range podCounts {
		minCount = min(minCount, count)
	}
	if constraint.MinDomains != nil && len(podCounts) < int(*constraint.MinDomains) {
		minCount = 0
	}
	selfCount := 0
	if selector.Matches(labels.Set(pod.Labels)) {
		selfCount = 1
	}
	return func(node *corev1.Node) string {
		if domain, found := node.Labels[topologyKey]; !found || podCounts[domain]+selfCount-minCount > int(constraint.MaxSkew) {
			return "violates its topology spread over " + topologyKey
		}
		return ""
	}
}
