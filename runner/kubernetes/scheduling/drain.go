package scheduling

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/object"
)

// SimulateDrain schedules the replacements of evictedPods on remainingNodes, and returns the pods whose replacements have no
// feasible node. It skips the pods that no controller would replace on another node.
func (s *Snapshot) SimulateDrain(
	ctx context.Context, c *client.Client, remainingNodes []*corev1.Node, evictedPods []*corev1.Pod,
) ([]StrandedPod, error) {
	var replacements []*podInfo
	isEnforced := map[string]bool{} // by namespace
	for _, pod := range evictedPods {
		if !isReplaceable(pod) {
			continue
		}
		selector := GetNodeSelector(s.Namespaces[pod.Namespace])
		// A pod that lacks its namespace's selector either predates it, or shows that the admission plugin is disabled.
		if !selector.AsSelector().Matches(labels.Set(pod.Spec.NodeSelector)) {
			if _, isProbed := isEnforced[pod.Namespace]; !isProbed {
				result, err := ProbeNodeSelector(ctx, c, pod.Namespace, selector)
				if err != nil {
					return nil, err
				}
				isEnforced[pod.Namespace] = result
			}
			if !isEnforced[pod.Namespace] {
				selector = nil
			}
		}
		replacements = append(replacements, s.newPodInfo(pod, selectorChange{selector, selector}))
	}
	return s.findStrandedPods(ctx, c, remainingNodes, replacements)
}

// isReplaceable reports whether pod is active and has a controller that would replace it on another node.
func isReplaceable(pod *corev1.Pod) bool {
	kind := object.GetControllerKind(pod)
	return kind != "" && kind != "DaemonSet" && isActive(pod)
}

// isActive reports whether pod is subject to scheduling, and is neither finished nor terminating.
func isActive(pod *corev1.Pod) bool {
	return !object.IsMirrorPod(pod) && !object.IsPodFinished(pod) && pod.DeletionTimestamp == nil
}

func (s *Snapshot) findStrandedPods(ctx context.Context, c *client.Client, nodes []*corev1.Node, pods []*podInfo) ([]StrandedPod, error) {
	if len(pods) == 0 {
		return nil, nil
	}
	if err := readTemplateNodeNames(ctx, c, pods); err != nil {
		return nil, err
	}
	return s.newSimulator(nodes, pods).schedulePods(pods), nil
}

// workload is the part of a ReplicaSet, StatefulSet or Job that readTemplateNodeNames needs.
type workload struct {
	Spec struct {
		Template struct {
			Spec struct {
				NodeName string `json:"nodeName"`
			} `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
}

// readTemplateNodeNames sets templateNodeName, as a scheduled pod does not show whether its template or the scheduler set nodeName.
func readTemplateNodeNames(ctx context.Context, c *client.Client, pods []*podInfo) error {
	type ownerKey struct {
		resource        schema.GroupVersionResource
		namespace, name string
	}
	podsByOwner := map[ownerKey][]*podInfo{}
	for _, info := range pods {
		owner := metav1.GetControllerOfNoCopy(info.pod)
		if owner != nil && (owner.APIVersion == "apps/v1" || owner.APIVersion == "batch/v1") {
			resource := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupVersion().WithResource(strings.ToLower(owner.Kind) + "s")
			key := ownerKey{resource, info.pod.Namespace, owner.Name}
			podsByOwner[key] = append(podsByOwner[key], info)
		}
	}
	return client.ForEach(ctx, slices.Collect(maps.Keys(podsByOwner)), func(ctx context.Context, key ownerKey) error {
		owner, err := c.Get(ctx, client.NewDynamicCollection[workload](key.resource).InNamespace(key.namespace), key.name)
		if err != nil {
			return fmt.Errorf("reading %s %s/%s: %w", key.resource.GroupResource(), key.namespace, key.name, err)
		}
		if owner != nil {
			for _, info := range podsByOwner[key] {
				info.templateNodeName = owner.Spec.Template.Spec.NodeName
			}
		}
		return nil
	})
}
