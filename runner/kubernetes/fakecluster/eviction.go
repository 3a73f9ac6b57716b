package fakecluster

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// evictPod implements the eviction subresource.
func (s *state) evictPod(key objectKey, options metav1.DeleteOptions) error {
	pod, err := s.getObject(key)
	if err != nil {
		return err
	}
	if !pod.isTerminating() && !hasFinished(pod) && pod.getString("status", "phase") != string(corev1.PodPending) {
		if err := s.checkDisruptionBudgets(pod); err != nil {
			return err
		}
	}
	_, err = s.deleteObject(key, options)
	return err
}

func (s *state) checkDisruptionBudgets(pod *object) error {
	var budgets []*policyv1.PodDisruptionBudget
	for _, stored := range s.listObjects(disruptionBudgets, pod.Namespace) {
		if budget := convertTo[policyv1.PodDisruptionBudget](s, stored); s.isCovered(pod, budget) {
			budgets = append(budgets, budget)
		}
	}
	if len(budgets) == 0 {
		return nil
	}
	if len(budgets) > 1 {
		return &apierrors.StatusError{ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusInternalServerError,
			Message: "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.",
		}}
	}
	budget := budgets[0]
	healthyCount, desiredCount := s.countHealthyPods(budget)
	if healthyCount > desiredCount {
		return nil
	}
	policy := budget.Spec.UnhealthyPodEvictionPolicy
	if !isReady(pod) && (policy != nil && *policy == policyv1.AlwaysAllow || healthyCount == desiredCount && desiredCount > 0) {
		return nil
	}
	err := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
	addStatusCause(err, policyv1.DisruptionBudgetCause,
		fmt.Sprintf("The disruption budget %s needs %d healthy pods and has %d currently", budget.Name, desiredCount, healthyCount))
	return err
}

func (s *state) isCovered(pod *object, budget *policyv1.PodDisruptionBudget) bool {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	s.checkError(err)
	return err == nil && selector.Matches(labels.Set(pod.Labels))
}

// countHealthyPods computes a budget's currentHealthy and desiredHealthy from its spec. Its stored status is ignored.
func (s *state) countHealthyPods(budget *policyv1.PodDisruptionBudget) (healthyCount, desiredCount int) {
	expectedCount := 0
	for _, pod := range s.listObjects(pods, budget.Namespace) {
		if s.isCovered(pod, budget) && !pod.isTerminating() {
			expectedCount++
			if isReady(pod) {
				healthyCount++
			}
		}
	}
	limit := cmp.Or(budget.Spec.MaxUnavailable, budget.Spec.MinAvailable, new(intstr.FromInt32(0)))
	count, err := intstr.GetScaledValueFromIntOrPercent(limit, expectedCount, true)
	s.checkError(err)
	if budget.Spec.MaxUnavailable != nil {
		return healthyCount, max(expectedCount-count, 0)
	}
	return healthyCount, count
}

// isReady reports whether a pod or a Node has the condition Ready=True.
func isReady(stored *object) bool {
	status, _ := stored.fields["status"].(map[string]any)
	conditions, _ := status["conditions"].([]any)
	return slices.ContainsFunc(conditions, func(element any) bool {
		condition, _ := element.(map[string]any)
		return condition["type"] == "Ready" && condition["status"] == "True"
	})
}

func addStatusCause(err *apierrors.StatusError, causeType metav1.CauseType, message string) {
	err.ErrStatus.Details.Causes = append(err.ErrStatus.Details.Causes, metav1.StatusCause{Type: causeType, Message: message})
}
