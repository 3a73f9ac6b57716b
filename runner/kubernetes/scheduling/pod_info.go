package scheduling

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"nozzle/runner/kubernetes/object"
)

// podInfo holds the constraints of a pod's replacement that depend only on the Node object, not on other pods.
type podInfo struct {
	pod          *corev1.Pod
	nodeAffinity nodeaffinity.RequiredNodeAffinity
	// requiredLabels are the pod's own nodeSelector, then that of its namespace, each sorted by key.
	requiredLabels []requiredLabel
	// volumes are the bound volumes that have a node affinity.
	volumes []*corev1.PersistentVolume
	// templateNodeName is the nodeName in the template of the pod's controller, or "".
	templateNodeName string
}

type requiredLabel struct{ key, value, mismatchReason string }

// selectorChange is a namespace's node selector as existing pods received it, and as their replacements will.
type selectorChange struct{ before, after labels.Set }

func (s *Snapshot) newPodInfo(pod *corev1.Pod, namespaceSelector selectorChange) *podInfo {
	// Admission merged the namespace's selector into the pod's, and a replacement does not inherit those keys.
	ownSelector := maps.Clone(pod.Spec.NodeSelector)
	maps.DeleteFunc(ownSelector, func(key, value string) bool {
		return namespaceSelector.before.Has(key) && namespaceSelector.before[key] == value
	})
	info := &podInfo{pod: pod, nodeAffinity: nodeaffinity.NewRequiredNodeAffinity(nil, pod.Spec.Affinity)}
	info.addRequiredLabels(ownSelector, "its nodeSelector")
	info.addRequiredLabels(namespaceSelector.after, "its namespace's node selector")
	for _, claimName := range object.ListClaimNames(pod) {
		volume := s.volumesByClaim[types.NamespacedName{Namespace: pod.Namespace, Name: claimName}]
		if volume != nil && volume.Spec.NodeAffinity != nil && volume.Spec.NodeAffinity.Required != nil {
			info.volumes = append(info.volumes, volume)
		}
	}
	return info
}

func (p *podInfo) addRequiredLabels(selector map[string]string, origin string) {
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		reason := fmt.Sprintf("no label %s=%s, which %s requires", key, selector[key], origin)
		p.requiredLabels = append(p.requiredLabels, requiredLabel{key, selector[key], reason})
	}
}

// computeSignature returns a key that is equal for pods on which filterNode has the same results, such as one workload's replicas.
func (p *podInfo) computeSignature() string {
	var signature strings.Builder
	fmt.Fprint(&signature, p.requiredLabels, p.templateNodeName)
	for _, toleration := range p.pod.Spec.Tolerations {
		fmt.Fprintf(&signature, "%q%q%q%q", toleration.Key, toleration.Operator, toleration.Value, toleration.Effect)
	}
	if affinity := p.pod.Spec.Affinity; affinity != nil {
		signature.WriteString(affinity.NodeAffinity.String())
	}
	for _, volume := range p.volumes {
		signature.WriteString(" " + volume.Name)
	}
	return signature.String()
}

// resourceUsage is what a pod occupies on its node.
type resourceUsage struct {
	// requests are the pod count, then the non-zero requests sorted by name.
	requests  []resourceRequest
	hostPorts []corev1.ContainerPort
}

type resourceRequest struct {
	name   corev1.ResourceName
	amount int64
}

func computeResourceUsage(pod *corev1.Pod) resourceUsage {
	usage := resourceUsage{requests: []resourceRequest{{corev1.ResourcePods, 1}}}
	amounts := convertResourceList(resource.PodRequests(pod, resource.PodResourcesOptions{}))
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		if amounts[name] > 0 {
			usage.requests = append(usage.requests, resourceRequest{name, amounts[name]})
		}
	}
	for i := range pod.Spec.Containers {
		usage.addHostPorts(&pod.Spec.Containers[i])
	}
	for i := range pod.Spec.InitContainers {
		if policy := pod.Spec.InitContainers[i].RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			usage.addHostPorts(&pod.Spec.InitContainers[i])
		}
	}
	return usage
}

func (u *resourceUsage) addHostPorts(container *corev1.Container) {
	for _, port := range container.Ports {
		if port.HostPort != 0 {
			u.hostPorts = append(u.hostPorts, port)
		}
	}
}

func (u *resourceUsage) getRequest(name corev1.ResourceName) int64 {
	for _, request := range u.requests {
		if request.name == name {
			return request.amount
		}
	}
	return 0
}
