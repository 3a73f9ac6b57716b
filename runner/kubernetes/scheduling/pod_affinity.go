package scheduling

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// affinityTerm is a parsed corev1.PodAffinityTerm whose namespaceSelector is resolved.
type affinityTerm struct {
	selector    labels.Selector
	namespaces  []string
	topologyKey string
}

func (t affinityTerm) matchesPod(pod *corev1.Pod) bool {
	return slices.Contains(t.namespaces, pod.Namespace) && t.selector.Matches(labels.Set(pod.Labels))
}

func getAffinityTerms(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		return affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

func getAntiAffinityTerms(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		return affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

func (x *podIndex) parseTerms(pod *corev1.Pod, terms []corev1.PodAffinityTerm) (parsed []affinityTerm) {
	for _, term := range terms {
		namespaces := slices.Clone(term.Namespaces)
		if term.NamespaceSelector != nil {
			selector := parseSelector(term.NamespaceSelector)
			for name, namespace := range x.namespaces {
				if selector.Matches(labels.Set(namespace.Labels)) {
					namespaces = append(namespaces, name)
				}
			}
		} else if len(namespaces) == 0 {
			namespaces = []string{pod.Namespace}
		}
		parsed = append(parsed, affinityTerm{parseSelector(term.LabelSelector), namespaces, term.TopologyKey})
	}
	return parsed
}

// topologyDomains holds a set of label values for each topology key.
type topologyDomains map[string]map[string]bool

func (d topologyDomains) addNode(topologyKey string, node *corev1.Node) {
	if value, found := node.Labels[topologyKey]; found {
		if d[topologyKey] == nil {
			d[topologyKey] = map[string]bool{}
		}
		d[topologyKey][value] = true
	}
}

func (d topologyDomains) containsNode(topologyKey string, node *corev1.Node) bool {
	value, found := node.Labels[topologyKey]
	return found && d[topologyKey][value]
}

// buildAntiAffinityFilters covers both directions: the assigned pods' terms that match pod, and pod's terms that match them.
func (x *podIndex) buildAntiAffinityFilters(pod *corev1.Pod) (filters []filter) {
	excluded := topologyDomains{}
	for _, key := range listIndexKeys(pod) {
		for _, term := range x.antiAffinityTerms[key] {
			if term.selector.Matches(labels.Set(pod.Labels)) {
				excluded.addNode(term.topologyKey, term.node)
			}
		}
	}
	for _, term := range x.parseTerms(pod, getAntiAffinityTerms(pod)) {
		for assigned := range x.findPods(term.selector, term.namespaces...) {
			excluded.addNode(term.topologyKey, assigned.node)
		}
	}
	for topologyKey := range excluded {
		filters = append(filters, func(node *corev1.Node) string {
			if excluded.containsNode(topologyKey, node) {
				return "violates required pod anti-affinity"
			}
			return ""
		})
	}
	return filters
}

// buildAffinityFilters follows the scheduler: an assigned pod counts only if it matches every term, and if none does, a pod that
// matches its own terms is feasible as the first of its group.
func (x *podIndex) buildAffinityFilters(pod *corev1.Pod) []filter {
	terms := x.parseTerms(pod, getAffinityTerms(pod))
	if terms == nil {
		return nil
	}
	matchesAllTerms := func(pod *corev1.Pod) bool {
		return !slices.ContainsFunc(terms, func(term affinityTerm) bool { return !term.matchesPod(pod) })
	}
	matched := topologyDomains{}
	for assigned := range x.findPods(terms[0].selector, terms[0].namespaces...) {
		if matchesAllTerms(assigned.pod) {
			for _, term := range terms {
				matched.addNode(term.topologyKey, assigned.node)
			}
		}
	}
	isFirstOfGroup := len(matched) == 0 && matchesAllTerms(pod)
	return []filter{func(node *corev1.Node) string {
		for _, term := range terms {
			if _, hasKey := node.Labels[term.topologyKey]; !hasKey || !isFirstOfGroup && !matched.containsNode(term.topologyKey, node) {
				return "does not satisfy its required pod affinity"
			}
		}
		return ""
	}}
}
