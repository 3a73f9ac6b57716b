package drain

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/object"
)

// Budgets is all PodDisruptionBudgets.
var Budgets = client.NewDynamicCollection[Budget](
	schema.GroupVersionResource{Group: "policy", Version: "v1", Resource: "poddisruptionbudgets"})

// Budget is the part of a PodDisruptionBudget that decides whether an eviction is blocked.
type Budget struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Selector *metav1.LabelSelector `json:"selector"`
	} `json:"spec"`
	Status struct {
		DisruptionsAllowed int `json:"disruptionsAllowed"`
	} `json:"status"`
}

// SelectCoveredPods returns the pods whose eviction the API server checks against the budget.
func (b *Budget) SelectCoveredPods(pods []*corev1.Pod) (covered []*corev1.Pod) {
	selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
	if err != nil {
		return nil // as in the API server, an invalid selector matches nothing
	}
	for _, pod := range pods {
		isExempt := object.IsPodFinished(pod) || pod.Status.Phase == corev1.PodPending || pod.DeletionTimestamp != nil
		if pod.Namespace == b.Namespace && !isExempt && selector.Matches(labels.Set(pod.Labels)) {
			covered = append(covered, pod)
		}
	}
	return covered
}
