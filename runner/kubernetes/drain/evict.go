package drain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/object"
)

// PodGracePeriod is the grace period that selects each pod's own terminationGracePeriodSeconds.
const PodGracePeriod = -1

// disruptionBudgetCause is the cause type with which the API server names the budget that blocks an eviction.
const disruptionBudgetCause metav1.CauseType = "DisruptionBudget"

// ListEvictablePods returns the pods that a drain evicts from a node.
func ListEvictablePods(ctx context.Context, c *client.Client, nodeName string) ([]*corev1.Pod, error) {
	pods, err := c.List(ctx, object.SelectPodsOnNode(nodeName))
	if err != nil {
		return nil, err
	}
	return SelectEvictablePods(ctx, c, pods)
}

// SelectEvictablePods selects as `kubectl drain --ignore-daemonsets --force` does: all pods except mirror pods and the
// unfinished pods of an existing DaemonSet.
func SelectEvictablePods(ctx context.Context, c *client.Client, pods []*corev1.Pod) (evictable []*corev1.Pod, err error) {
	for _, pod := range pods {
		if object.IsMirrorPod(pod) {
			continue
		}
		if object.GetControllerKind(pod) == "DaemonSet" && !object.IsPodFinished(pod) {
			owner := metav1.GetControllerOfNoCopy(pod)
			resource := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupVersion().WithResource("daemonsets")
			daemonSet, err := c.Get(ctx, client.NewMetadataCollection(resource).InNamespace(pod.Namespace), owner.Name)
			if err != nil {
				return nil, fmt.Errorf("reading the DaemonSet of pod %s: %w", object.FormatPodName(pod), err)
			}
			if daemonSet != nil {
				continue
			}
		}
		evictable = append(evictable, pod)
	}
	return evictable, nil
}

// BlockedError is the refusal of an eviction that may succeed later, by a PodDisruptionBudget or an admission webhook.
type BlockedError struct {
	PodName string
	// Reason completes the phrase "blocked by".
	Reason string
}

func (e *BlockedError) Error() string {
	return fmt.Sprintf("the eviction of pod %s is blocked by %s", e.PodName, e.Reason)
}

type eviction struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	DeleteOptions     metav1.DeleteOptions `json:"deleteOptions"`
}

// Evict makes one attempt to evict pod, and never a later pod of the same name. It returns a *BlockedError for status 429.
func Evict(ctx context.Context, c *client.Client, pod *corev1.Pod, gracePeriodSeconds int) error {
	request := eviction{APIVersion: "policy/v1", Kind: "Eviction", Name: pod.Name, Namespace: pod.Namespace}
	request.DeleteOptions.Preconditions = &metav1.Preconditions{UID: &pod.UID}
	if gracePeriodSeconds >= 0 {
		request.DeleteOptions.GracePeriodSeconds = new(int64(gracePeriodSeconds))
	}
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	// MaxRetries(0): client-go would otherwise sleep silently for the Retry-After of a blocked eviction.
	err = c.REST.Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		SetHeader("Content-Type", "application/json").Body(body).MaxRetries(0).Do(ctx).Error()
	switch {
	case err == nil, apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return nil
	case apierrors.IsTooManyRequests(err):
		if cause, found := apierrors.StatusCause(err, disruptionBudgetCause); found {
			return &BlockedError{object.FormatPodName(pod), "a PodDisruptionBudget: " + cause.Message}
		}
		return &BlockedError{object.FormatPodName(pod), "the API server: " + err.Error()}
	case apierrors.IsConflict(err):
		// A conflict is either the failed UID precondition or a concurrent update of the budget.
		if c.IsAbsent(ctx, client.Pods.InNamespace(pod.Namespace), pod.Name, pod.UID) {
			return nil
		}
		return &BlockedError{object.FormatPodName(pod), "a conflict: " + err.Error()}
	}
	return fmt.Errorf("evicting pod %s: %w", object.FormatPodName(pod), err)
}

// IsBlocked reports whether err is a *BlockedError.
func IsBlocked(err error) bool {
	_, blocked := errors.AsType[*BlockedError](err)
	return blocked
}

// ForceDelete deletes the pod's object without waiting for its kubelet to confirm that the containers have stopped.
func ForceDelete(ctx context.Context, c *client.Client, pod *corev1.Pod) error {
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
	if err := c.Delete(ctx, client.Pods.InNamespace(pod.Namespace), pod.Name, pod.UID, options); err != nil {
		return fmt.Errorf("deleting pod %s: %w", object.FormatPodName(pod), err)
	}
	return nil
}
