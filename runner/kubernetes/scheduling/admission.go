package scheduling

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nozzle/runner/kubernetes/client"
)

// NodeSelectorAnnotation holds a namespace's default node selector, which the PodNodeSelector admission plugin adds to its pods.
const NodeSelectorAnnotation = "scheduler.alpha.kubernetes.io/node-selector"

// The API server reports both conditions as Forbidden without a cause, so only the message distinguishes them.
const (
	selectorConflictMessage = "conflicts with its namespace node label selector"
	unauthorizedMessage     = "cannot create resource"
)

// GetNodeSelector returns the default node selector of namespace. It is empty if namespace is nil or the annotation is invalid.
func GetNodeSelector(namespace *corev1.Namespace) labels.Set {
	if namespace == nil {
		return nil
	}
	selector, err := labels.ConvertSelectorToLabelsMap(namespace.Annotations[NodeSelectorAnnotation])
	if err != nil {
		return nil
	}
	return selector
}

// ProbeNodeSelector reports whether admission enforces selector, the non-empty node selector of namespace. It creates a dry-run pod
// that conflicts with selector, which the plugin rejects before a quota or a security policy can reject it for another reason.
func ProbeNodeSelector(ctx context.Context, c *client.Client, namespace string, selector labels.Set) (isEnforced bool, err error) {
	key := slices.Min(slices.Collect(maps.Keys(selector)))
	conflictingValue := "nozzle-probe"
	if selector[key] == conflictingValue {
		conflictingValue += "-2"
	}
	pod := &corev1.Pod{APIVersion: "v1", Kind: "Pod", GenerateName: "nozzle-probe-", Spec: corev1.PodSpec{
		NodeSelector: map[string]string{key: conflictingValue}, Containers: []corev1.Container{{Name: "probe", Image: "probe"}},
	}}
	_, err = c.Create(ctx, client.Pods.InNamespace(namespace), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	isRejected := apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
	if err != nil && (!isRejected || strings.Contains(err.Error(), unauthorizedMessage)) {
		return false, fmt.Errorf("probing the PodNodeSelector admission plugin with a dry-run pod in namespace %s: %w", namespace, err)
	}
	return isRejected && strings.Contains(err.Error(), selectorConflictMessage), nil
}
