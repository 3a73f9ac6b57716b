package object

import (
	"bytes"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nozzle/runner/kubernetes/client"
)

// CordonAnnotation names the operation that cordoned a Node. Read it through GetCordonOwner.
const CordonAnnotation = "nozzle.kube/cordoned-by"

// Nodes is all Nodes, without their image lists and with only the managedFields entries that GetCordonOwner needs.
var Nodes = client.Nodes.Transform(func(node *corev1.Node) *corev1.Node {
	node.Status.Images = nil
	node.ManagedFields = copyWithout(node.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return !managesCordon(entry) })
	return node
})

func managesCordon(entry metav1.ManagedFieldsEntry) bool {
	return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`))
}

// GetCordonOwner returns the operation that set the Node's current cordon, or "" if there is none or another party set it.
// The annotation alone is no proof: it survives `kubectl uncordon`, whereas the ownership of spec.unschedulable does not.
func GetCordonOwner(node *corev1.Node) string {
	isForeign := func(entry metav1.ManagedFieldsEntry) bool {
		return managesCordon(entry) && entry.Manager != client.FieldManager
	}
	if !node.Spec.Unschedulable || !slices.ContainsFunc(node.ManagedFields, managesCordon) ||
		slices.ContainsFunc(node.ManagedFields, isForeign) {
		return ""
	}
	return node.Annotations[CordonAnnotation]
}

// GetReadyCondition returns the Node's Ready condition. A Node that has none has been Unknown since its creation.
func GetReadyCondition(node *corev1.Node) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: node.CreationTimestamp}
}

// IsNodeReady reports whether the Node's Ready condition is True.
func IsNodeReady(node *corev1.Node) bool {
	return GetReadyCondition(node).Status == corev1.ConditionTrue
}

// IsControlPlane reports whether the Node has a control-plane role label.
func IsControlPlane(node *corev1.Node) bool {
	return metav1.HasLabel(node.ObjectMeta, "node-role.kubernetes.io/control-plane") ||
		metav1.HasLabel(node.ObjectMeta, "node-role.kubernetes.io/master")
}

// ListNodeAddresses returns the Node's internal and external IP addresses.
func ListNodeAddresses(node *corev1.Node) (addresses []string) {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP || address.Type == corev1.NodeExternalIP {
			addresses = append(addresses, address.Address)
		}
	}
	return addresses
}
