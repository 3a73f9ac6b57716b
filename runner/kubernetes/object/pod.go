// Package object holds the predicates and accessors for Nodes and pods that the cluster operations share.
package object

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"nozzle/runner/kubernetes/client"
)

// APIHostVariable is the environment variable that overrides the address at which a pod reaches the API.
const APIHostVariable = "KUBERNETES_SERVICE_HOST"

// Pods is all pods, reduced to the fields that scheduling and draining depend on.
var Pods = client.Pods.Transform(trimPod)

// SelectPodsOnNode returns the collection of the pods that are bound to a node.
func SelectPodsOnNode(nodeName string) client.Collection[corev1.Pod] {
	return Pods.WithFieldSelector(fields.OneTermEqualSelector("spec.nodeName", nodeName).String())
}

func trimPod(pod *corev1.Pod) *corev1.Pod {
	isMirror := IsMirrorPod(pod)
	pod.ManagedFields, pod.Annotations = nil, nil
	if isMirror {
		pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: ""}
	}
	pod.Status = corev1.PodStatus{Phase: pod.Status.Phase}
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i, container := range containers {
			containers[i] = corev1.Container{
				Name: container.Name, Ports: container.Ports, RestartPolicy: container.RestartPolicy,
				Resources: corev1.ResourceRequirements{Requests: container.Resources.Requests},
				Env:       copyWithout(container.Env, func(variable corev1.EnvVar) bool { return variable.Name != APIHostVariable }),
			}
		}
	}
	pod.Spec.Volumes = copyWithout(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.Projected != nil || volume.ConfigMap != nil || volume.Secret != nil || volume.DownwardAPI != nil
	})
	return pod
}

// copyWithout is slices.DeleteFunc into a new array, so that the original array can be freed.
func copyWithout[T any](items []T, shouldDelete func(T) bool) []T {
	return append([]T(nil), slices.DeleteFunc(items, shouldDelete)...)
}

// FormatPodName returns namespace/name.
func FormatPodName(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// FormatPodNames returns namespace/name for each pod.
func FormatPodNames(pods []*corev1.Pod) []string {
	names := make([]string, len(pods))
	for i, pod := range pods {
		names[i] = FormatPodName(pod)
	}
	return names
}

// IsMirrorPod reports whether pod represents a static pod.
func IsMirrorPod(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey)
}

// IsPodFinished reports whether pod is in a terminal phase.
func IsPodFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// GetControllerKind returns the kind of the controller that would replace pod, or "" for an unmanaged pod.
func GetControllerKind(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.Kind
	}
	return ""
}

// ListClaimNames returns the names of the PersistentVolumeClaims that outlive pod, which are in its namespace.
func ListClaimNames(pod *corev1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			names = append(names, claim.ClaimName)
		}
	}
	return names
}

// GetWorkloadKey identifies pod in a way that its replacement shares: by its controller, or by its UID if it is unmanaged.
// The ReplicaSets of one Deployment share a key.
func GetWorkloadKey(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return "Pod/" + string(pod.UID)
	}
	return owner.Kind + "/" + pod.Namespace + "/" + strings.TrimSuffix(owner.Name, "-"+pod.Labels["pod-template-hash"])
}
