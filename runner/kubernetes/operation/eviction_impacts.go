package operation

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/object"
)

// ListEvictionImpacts returns what is lost when pods are evicted from a target: unmanaged pods, and the data in emptyDir volumes.
// The replacement of a pod has the same keys, so it is no drift.
func ListEvictionImpacts(targetName string, pods []*corev1.Pod) (impacts []Impact) {
	for _, pod := range pods {
		if object.IsPodFinished(pod) || pod.DeletionTimestamp != nil {
			continue
		}
		name, workload := object.FormatPodName(pod), object.GetWorkloadKey(pod)
		if object.GetControllerKind(pod) == "" {
			impacts = append(impacts, Impact{
				Target: targetName, Category: "Unmanaged pods, which nothing will recreate", Description: name, Key: workload,
			})
		}
		for _, volume := range pod.Spec.Volumes {
			if volume.EmptyDir != nil {
				impacts = append(impacts, Impact{
					Target: targetName, Category: "emptyDir data that will be lost", Description: fmt.Sprintf("%s (%s)", name, volume.Name),
					Key: workload + "/" + volume.Name,
				})
			}
		}
	}
	return impacts
}
