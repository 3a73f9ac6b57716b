package fakecluster

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// NodeOption modifies a Node. It is also an argument for Edit.
type NodeOption = func(*corev1.Node)

// PodOption modifies a pod. It is also an argument for Edit.
type PodOption = func(*corev1.Pod)

// NewNode returns a Ready worker with 4 CPUs and 8 GiB of memory.
func NewNode(name string, options ...NodeOption) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}}}
	node.Status.Allocatable = corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("4"),
		corev1.ResourceMemory: resource.MustParse("8Gi"),
		corev1.ResourcePods:   resource.MustParse("110"),
	}
	WithReadyStatus(corev1.ConditionTrue, 24*time.Hour)(node)
	for _, option := range options {
		option(node)
	}
	return node
}

// WithReadyStatus sets the Ready condition, whose last transition was age ago by the system clock.
func WithReadyStatus(status corev1.ConditionStatus, age time.Duration) NodeOption {
	return func(node *corev1.Node) {
		node.Status.Conditions = []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: status, LastTransitionTime: metav1.NewTime(time.Now().Add(-age))},
		}
	}
}

// WithControlPlaneRole adds kubeadm's control plane label and taint.
func WithControlPlaneRole() NodeOption {
	const key = "node-role.kubernetes.io/control-plane"
	return func(node *corev1.Node) {
		WithNodeLabel(key, "")(node)
		WithTaint(key, "", corev1.TaintEffectNoSchedule)(node)
	}
}

// WithNodeLabel sets a label.
func WithNodeLabel(key, value string) NodeOption {
	return func(node *corev1.Node) { metav1.SetMetaDataLabel(&node.ObjectMeta, key, value) }
}

// WithTaint adds a taint.
func WithTaint(key, value string, effect corev1.TaintEffect) NodeOption {
	return func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: value, Effect: effect})
	}
}

// WithUnschedulable sets spec.unschedulable, as kubectl cordon and kubectl uncordon do.
func WithUnschedulable(unschedulable bool) NodeOption {
	return func(node *corev1.Node) { node.Spec.Unschedulable = unschedulable }
}

// WithIdentity sets the InternalIP and the system UUID.
func WithIdentity(address, systemUUID string) NodeOption {
	return func(node *corev1.Node) {
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}}
		node.Status.NodeInfo.SystemUUID = systemUUID
	}
}

// NewPod returns an unmanaged pod that is Running and Ready on nodeName, or Pending if nodeName is "".
func NewPod(namespace, name, nodeName string, options ...PodOption) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	pod.Spec.Containers = []corev1.Container{{Name: "main", Image: "pause"}}
	bindPod(pod, nodeName)
	for _, option := range options {
		option(pod)
	}
	return pod
}

func bindPod(pod *corev1.Pod, nodeName string) {
	pod.Spec.NodeName, pod.Status = nodeName, corev1.PodStatus{Phase: corev1.PodPending}
	if nodeName != "" {
		pod.Status.Phase = corev1.PodRunning
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
}

// WithController sets the pod's controller, whose kind is ReplicaSet, StatefulSet, DaemonSet or Job. Create fills in its UID.
func WithController(kind, name string) PodOption {
	apiVersion := "apps/v1"
	if kind == "Job" {
		apiVersion = "batch/v1"
	}
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, Controller: new(true)}}
	}
}

// WithPodLabel sets a label.
func WithPodLabel(key, value string) PodOption {
	return func(pod *corev1.Pod) { metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value) }
}

// WithNodeSelector adds a key to spec.nodeSelector.
func WithNodeSelector(key, value string) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, labels.Set{key: value})
	}
}

// WithEmptyDir adds an emptyDir volume.
func WithEmptyDir(volumeName string) PodOption {
	return withVolume(volumeName, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
}

// WithClaim adds a volume for the PersistentVolumeClaim claimName.
func WithClaim(claimName string) PodOption {
	claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimName}
	return withVolume(claimName, corev1.VolumeSource{PersistentVolumeClaim: claim})
}

func withVolume(name string, source corev1.VolumeSource) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	}
}

// NewBlockingBudget returns a PodDisruptionBudget with maxUnavailable: 0 for the pods that have a label.
func NewBlockingBudget(namespace, name, labelKey, labelValue string) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: policyv1.PodDisruptionBudgetSpec{
			MaxUnavailable: new(intstr.FromInt32(0)),
			Selector:       &metav1.LabelSelector{MatchLabels: map[string]string{labelKey: labelValue}},
		},
	}
}
