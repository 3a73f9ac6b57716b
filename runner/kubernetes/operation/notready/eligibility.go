package notready

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nozzle/runner/kubernetes/object"
)

// keepAnnotation, with any value other than "false", exempts a Node.
const keepAnnotation = "nozzle.kube/keep"

// findExemption returns the reason for which node must not be changed regardless of how long it has been NotReady, or "".
func (o *Operation) findExemption(node *corev1.Node) string {
	keep, hasKeep := node.Annotations[keepAnnotation]
	switch {
	case object.IsNodeReady(node):
		return "it is Ready"
	case !o.Selector.Matches(labels.Set(node.Labels)):
		return "it does not match the selector " + o.Selector.String()
	case object.IsControlPlane(node):
		return "it is a control plane"
	case hasKeep && keep != "false":
		return "it has the annotation " + keepAnnotation
	case node.Spec.Unschedulable && object.GetCordonOwner(node) != operationName:
		return "someone else cordoned it"
	}
	return ""
}

// findIneligibility is findExemption that also requires MinNotReadyDuration.
func (o *Operation) findIneligibility(node *corev1.Node, now time.Time) string {
	reason := o.findExemption(node)
	if duration := getNotReadyDuration(node, now); reason == "" && duration < o.MinNotReadyDuration {
		return fmt.Sprintf("NotReady for only %s of %s", duration.Truncate(time.Second), o.MinNotReadyDuration)
	}
	return reason
}

// getNotReadyDuration is never negative, although the clock of the condition's writer may be ahead.
func getNotReadyDuration(node *corev1.Node, now time.Time) time.Duration {
	return max(now.Sub(object.GetReadyCondition(node).LastTransitionTime.Time), 0)
}

// hasRecovered reports whether node is Ready and still has this operation's cordon or taint.
func hasRecovered(node *corev1.Node) bool {
	return object.IsNodeReady(node) && (object.GetCordonOwner(node) == operationName || hasOwnTaint(node))
}

// isStateful reports whether a replacement that runs concurrently with pod could corrupt data.
func isStateful(pod *corev1.Pod) bool {
	return object.GetControllerKind(pod) == "StatefulSet" || len(object.ListClaimNames(pod)) > 0
}
