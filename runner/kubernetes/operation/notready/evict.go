package notready

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/drain"
	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/kubernetes/operation"
)

// evictStep makes one attempt to evict each stateless pod. It does not wait for terminations, which a NotReady Node cannot confirm.
type evictStep struct{ nodeStep }

// Apply implements operation.Step.
func (s evictStep) Apply(ctx context.Context, target operation.Target) (operation.Outcome, error) {
	observed, err := s.observeNode(ctx, target, s.findIneligibility)
	if err != nil {
		return operation.Outcome{}, err
	}
	if observed.skipReason != "" {
		return s.skipNode(target, observed.skipReason), nil
	}
	pods := selectPodsToEvict(observed.pods)
	errs := processPods(ctx, pods, func(ctx context.Context, pod *corev1.Pod) error {
		return drain.Evict(ctx, s.state.API, pod, drain.PodGracePeriod)
	})
	var outcome operation.Outcome
	var details drain.Result
	for i, pod := range pods {
		if errs[i] == nil {
			details.Evicted = append(details.Evicted, object.FormatPodName(pod))
			continue
		}
		// A pod that cannot be evicted must not prevent the fence, after which it is force-deleted.
		details.NotEvicted = append(details.NotEvicted, object.FormatPodName(pod))
		outcome.Warnings = append(outcome.Warnings, errs[i].Error())
		outcome.Changed = outcome.Changed || !drain.IsBlocked(errs[i]) && client.MayHaveChanged(errs[i])
	}
	if outcome.Details = details; details.Evicted != nil {
		outcome.Changed, outcome.Summary = true, "evicted "+humanize.FormatCount(len(details.Evicted), "pod")
	}
	if index := slices.IndexFunc(errs, client.IsUnavailable); index >= 0 {
		return outcome, errs[index]
	}
	if ctx.Err() == nil && s.nodes[target.Name].disposition == keepUnfenced {
		outcome.FollowUps = []string{describeMissingProof(target)}
	}
	return outcome, ctx.Err()
}

// processPods calls process concurrently for every pod, also after a failure, and returns the errors in the order of pods.
func processPods(ctx context.Context, pods []*corev1.Pod, process func(context.Context, *corev1.Pod) error) []error {
	errs := make([]error, len(pods))
	_ = client.ForEach(ctx, pods, func(ctx context.Context, pod *corev1.Pod) error { // never fails
		errs[slices.Index(pods, pod)] = process(ctx, pod)
		return nil
	})
	return errs
}

func describeMissingProof(target operation.Target) string {
	return fmt.Sprintf("Node %s stays: nothing proves that its machine is off. Set a working fence_command, or once the machine is off, "+
		"run `kubectl taint node %[1]s %s=nodeshutdown:NoExecute --overwrite`. Then run this again.",
		target.NodeName, corev1.TaintNodeOutOfService)
}
