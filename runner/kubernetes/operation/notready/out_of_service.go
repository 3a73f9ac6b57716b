package notready

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/drain"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/kubernetes/operation"
)

// markOutOfService adds the out-of-service taint, unless findSkipReason objects to the current Node. Kubernetes detaches a volume
// immediately, instead of after 6 minutes, only while the Node exists and has this taint.
func (s nodeStep) markOutOfService(
	ctx context.Context, target operation.Target, findSkipReason func(*corev1.Node) string,
) (operation.Outcome, error) {
	var skipReason string
	changed, err := s.state.API.Modify(ctx, object.Nodes, target.NodeName, func(node *corev1.Node) (client.MergePatch, error) {
		if err := drain.CheckNodeUID(node, target.NodeUID); err != nil {
			return nil, err
		}
		if skipReason = findSkipReason(node); skipReason != "" || isOutOfService(node) {
			return nil, nil
		}
		return client.MergePatch{"spec": client.MergePatch{"taints": append(listForeignTaints(node), buildOwnTaint(node))}}, nil
	})
	if err == nil && skipReason != "" {
		return s.skipNode(target, skipReason), nil
	}
	return buildOutcome(changed, "marked as out of service", err)
}

// taintStep marks a Node as out of service whose machine a taint proves to be off.
type taintStep struct{ nodeStep }

// Apply implements operation.Step.
func (s taintStep) Apply(ctx context.Context, target operation.Target) (operation.Outcome, error) {
	observed, err := s.observeNode(ctx, target, s.requireProof(target))
	if err != nil {
		return operation.Outcome{}, err
	}
	if observed.skipReason != "" {
		return s.skipNode(target, observed.skipReason), nil
	}
	return s.markOutOfService(ctx, target, s.requireProof(target))
}

// fenceStep runs fence_command, and marks the Node as out of service if that succeeds.
type fenceStep struct{ nodeStep }

// Apply implements operation.Step.
func (s fenceStep) Apply(ctx context.Context, target operation.Target) (operation.Outcome, error) {
	observed, err := s.observeNode(ctx, target, s.findIneligibility)
	switch {
	case err != nil:
		return operation.Outcome{}, err
	case observed.skipReason != "":
		return s.skipNode(target, observed.skipReason), nil
	case isProvenOff(observed.node):
		return s.markOutOfService(ctx, target, s.requireProof(target))
	}
	stopReports := s.state.API.StartProgressReports(func() []string { return []string{"fence_command on " + target.NodeName} })
	err = s.operation.Fence.runCommand(ctx, observed.node)
	stopReports()
	// A command that fails or is terminated may have acted on the machine, so every outcome is a change.
	if ctx.Err() != nil {
		return operation.Outcome{Changed: true}, ctx.Err()
	}
	if err != nil {
		outcome := s.skipNode(target, fmt.Sprintf("fence_command failed: %v", err))
		outcome.Changed, outcome.Summary, outcome.FollowUps = true, "ran fence_command, which failed", []string{describeMissingProof(target)}
		return outcome, nil
	}
	s.nodes[target.Name].observedOff = true
	// A fence that reboots the machine may have made the Node Ready, which is an exemption.
	outcome, err := s.markOutOfService(ctx, target, s.operation.findExemption)
	outcome.Changed, outcome.Summary = true, "fenced"
	return outcome, err
}
