package notready

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/drain"
	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/kubernetes/operation"
)

const detachTimeout = time.Minute

// forceDeleteStep deletes the pods of a machine that is off, and waits for its volumes to detach.
type forceDeleteStep struct {
	nodeStep
	detachTimeout time.Duration
}

// Apply implements operation.Step.
func (s forceDeleteStep) Apply(ctx context.Context, target operation.Target) (operation.Outcome, error) {
	observed, err := s.observeNode(ctx, target, s.requireProof(target))
	if err != nil {
		return operation.Outcome{}, err
	}
	if observed.skipReason != "" {
		return s.skipNode(target, observed.skipReason), nil
	}
	errs := processPods(ctx, observed.pods, func(ctx context.Context, pod *corev1.Pod) error {
		return drain.ForceDelete(ctx, s.state.API, pod)
	})
	var outcome operation.Outcome
	var details drain.Result
	for i, pod := range observed.pods {
		outcome.Changed = outcome.Changed || client.MayHaveChanged(errs[i])
		if errs[i] == nil {
			details.ForceDeleted = append(details.ForceDeleted, object.FormatPodName(pod))
		}
	}
	if outcome.Details = details; details.ForceDeleted != nil {
		outcome.Summary = "force-deleted " + humanize.FormatCount(len(details.ForceDeleted), "pod")
	}
	if err := errors.Join(errs...); err != nil || observed.node == nil {
		return outcome, err
	}
	outcome.Warnings, err = s.waitForDetachment(ctx, target.NodeName)
	return outcome, err
}

// waitForDetachment returns a warning, not an error, at the timeout: Kubernetes detaches the volumes of a deleted Node later.
func (s forceDeleteStep) waitForDetachment(ctx context.Context, nodeName string) (warnings []string, err error) {
	var pending client.PendingSet
	defer s.state.API.StartProgressReports(pending.ListDescriptions)()
	timed, cancel := context.WithTimeout(ctx, s.detachTimeout)
	defer cancel()
	err = drain.WaitForDetachment(timed, s.state.API, nodeName, &pending)
	if descriptions := pending.ListDescriptions(); err != nil && timed.Err() != nil && ctx.Err() == nil && descriptions != nil {
		return []string{fmt.Sprintf("timed out after %s waiting for %s", s.detachTimeout, strings.Join(descriptions, ", "))}, nil
	}
	return nil, err
}

// deleteStep deletes the Node of a machine that is off.
type deleteStep struct{ nodeStep }

// deletionDetails is the result of deleteStep on a Node that no longer exists.
type deletionDetails struct {
	Deleted bool `json:"deleted"`
}

// Apply implements operation.Step.
func (s deleteStep) Apply(ctx context.Context, target operation.Target) (operation.Outcome, error) {
	observed, err := s.observeNode(ctx, target, s.requireProof(target))
	if err != nil {
		return operation.Outcome{}, err
	}
	if observed.skipReason != "" {
		return s.skipNode(target, observed.skipReason), nil
	}
	changed, err := drain.DeleteNode(ctx, s.state.API, target.NodeName, target.NodeUID)
	outcome, err := buildOutcome(changed, "deleted the Node", err)
	if err == nil {
		outcome.Details = deletionDetails{Deleted: true}
	}
	return outcome, err
}
