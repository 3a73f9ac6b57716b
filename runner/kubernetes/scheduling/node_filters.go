package scheduling

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"nozzle/runner/kubernetes/object"
)

// filter returns the reason for which a node is infeasible for a pod, or "" if it is feasible.
type filter func(*corev1.Node) (reason string)

var unschedulableTaint = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}

// filterNode runs the filters whose results do not depend on other pods.
func (p *podInfo) filterNode(node *corev1.Node) (reason string) {
	switch {
	case p.templateNodeName == node.Name:
		// The pod bypasses the scheduler, but the kubelet checks the labels.
		return p.filterNodeAffinity(node)
	case p.templateNodeName != "":
		return "its template sets nodeName: " + p.templateNodeName
	case !object.IsNodeReady(node):
		return "NotReady"
	case node.Spec.Unschedulable && !p.toleratesTaint(&unschedulableTaint):
		return "cordoned"
	}
	return cmp.Or(p.filterTaints(node, isAnyTaint), p.filterNodeAffinity(node), p.filterVolumes(node))
}

func isAnyTaint(*corev1.Taint) bool { return true }

// filterTaints implements TaintToleration for the taints that satisfy isIncluded.
func (p *podInfo) filterTaints(node *corev1.Node, isIncluded func(*corev1.Taint) bool) (reason string) {
	for i := range node.Spec.Taints {
		taint := &node.Spec.Taints[i]
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && isIncluded(taint) && !p.toleratesTaint(taint) {
			return "untolerated taint " + taint.ToString()
		}
	}
	return ""
}

func (p *podInfo) toleratesTaint(taint *corev1.Taint) bool {
	return schedulinghelpers.TolerationsTolerateTaint(klog.Background(), p.pod.Spec.Tolerations, taint, true)
}

// filterNodeAffinity implements NodeAffinity, which includes nodeSelector.
func (p *podInfo) filterNodeAffinity(node *corev1.Node) (reason string) {
	for _, required := range p.requiredLabels {
		if value, found := node.Labels[required.key]; !found || value != required.value {
			return required.mismatchReason
		}
	}
	// As in the scheduler, a term that does not parse matches no node.
	if matches, _ := p.nodeAffinity.Match(node); !matches {
		return "does not match its required node affinity"
	}
	return ""
}

func (p *podInfo) filterVolumes(node *corev1.Node) (reason string) {
	for _, volume := range p.volumes {
		if matches, _ := schedulinghelpers.MatchNodeSelectorTerms(node, volume.Spec.NodeAffinity.Required); !matches {
			return fmt.Sprintf("does not match the node affinity of its volume %s (claim %s)", volume.Name, volume.Spec.ClaimRef.Name)
		}
	}
	return ""
}
