package scheduling

import (
	"iter"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// assignedPod is a pod with its node, in the cluster or in a simulation.
type assignedPod struct {
	pod  *corev1.Pod
	node *corev1.Node
}

// indexKey denotes the pods of a namespace that have one label, or all pods of the namespace if labelKey is "".
type indexKey struct{ namespace, labelKey, labelValue string }

// podIndex is an inverted index of the assigned pods, which avoids matching each pod's selectors against every other pod.
type podIndex struct {
	namespaces map[string]*corev1.Namespace
	// pods lists each pod under all of its keys.
	pods map[indexKey][]assignedPod
	// antiAffinityTerms lists each term of an assigned pod under one key for each namespace that the term applies to.
	antiAffinityTerms map[indexKey][]assignedTerm
}

// assignedTerm is an affinity term with the node of the pod that has it.
type assignedTerm struct {
	affinityTerm
	node *corev1.Node
}

func newPodIndex(namespaces map[string]*corev1.Namespace) *podIndex {
	return &podIndex{namespaces: namespaces, pods: map[indexKey][]assignedPod{}, antiAffinityTerms: map[indexKey][]assignedTerm{}}
}

func (x *podIndex) addPod(pod *corev1.Pod, node *corev1.Node) {
	for _, key := range listIndexKeys(pod) {
		x.pods[key] = append(x.pods[key], assignedPod{pod, node})
	}
	for _, term := range x.parseTerms(pod, getAntiAffinityTerms(pod)) {
		for _, namespace := range term.namespaces {
			key := x.selectIndexKey(namespace, term.selector)
			x.antiAffinityTerms[key] = append(x.antiAffinityTerms[key], assignedTerm{term, node})
		}
	}
}

func listIndexKeys(pod *corev1.Pod) []indexKey {
	keys := []indexKey{{namespace: pod.Namespace}}
	for labelKey, labelValue := range pod.Labels {
		keys = append(keys, indexKey{pod.Namespace, labelKey, labelValue})
	}
	return keys
}

// selectIndexKey returns the key with the fewest pods among those that cover every pod which selector can match.
func (x *podIndex) selectIndexKey(namespace string, selector labels.Selector) indexKey {
	best := indexKey{namespace: namespace}
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		value, isExact := selector.RequiresExactMatch(requirement.Key())
		if key := (indexKey{namespace, requirement.Key(), value}); isExact && len(x.pods[key]) <= len(x.pods[best]) {
			best = key
		}
	}
	return best
}

// findPods iterates over the assigned pods in namespaces that match selector.
func (x *podIndex) findPods(selector labels.Selector, namespaces ...string) iter.Seq[assignedPod] {
	return func(yield func(assignedPod) bool) {
		for _, namespace := range namespaces {
			for _, assigned := range x.pods[x.selectIndexKey(namespace, selector)] {
				if selector.Matches(labels.Set(assigned.pod.Labels)) && !yield(assigned) {
					return
				}
			}
		}
	}
}

// parseSelector treats an invalid selector as one that matches nothing.
func parseSelector(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}
