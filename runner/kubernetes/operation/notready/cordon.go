package notready

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/drain"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/kubernetes/operation"
)

// cordonStep cordons a Node that is still eligible.
type cordonStep struct{ nodeStep }

// Apply implements operation.Step.
func (s cordonStep) Apply(ctx context.Context, target operation.Target) (operation.Outcome, error) {
	skipReason := missingNodeReason
	changed, err := s.state.API.Modify(ctx, object.Nodes, target.NodeName, func(node *corev1.Node) (client.MergePatch, error) {
		skipReason = s.findIneligibility(node)
		if err := drain.CheckNodeUID(node, target.NodeUID); err != nil || skipReason != "" || node.Spec.Unschedulable {
			return nil, err
		}
		s.nodes[target.Name].cordonedByThisRun = true
		return drain.BuildCordonPatch(operationName), nil
	})
	if err == nil && skipReason != "" {
		return s.skipNode(target, skipReason), nil
	}
	return buildOutcome(changed, "cordoned", err)
}

// Rollback implements operation.Step. The cordon of an earlier run stays.
func (s cordonStep) Rollback(ctx context.Context, target operation.Target) (operation.Outcome, error) {
	if !s.nodes[target.Name].cordonedByThisRun {
		return operation.Outcome{}, nil
	}
	changed, err := drain.Uncordon(ctx, s.state.API, target.NodeName, operationName)
	return buildOutcome(changed, "uncordoned", err)
}

// uncordonStep removes this operation's cordon and taint from a Node that is Ready again.
type uncordonStep struct{ nodeStep }

// Apply implements operation.Step.
func (s uncordonStep) Apply(ctx context.Context, target operation.Target) (operation.Outcome, error) {
	var phrases []string
	changed, err := s.state.API.Modify(ctx, object.Nodes, target.NodeName, func(node *corev1.Node) (client.MergePatch, error) {
		if err := drain.CheckNodeUID(node, target.NodeUID); err != nil || !hasRecovered(node) {
			return nil, err
		}
		patch := client.MergePatch{"spec": client.MergePatch{}}
		phrases = []string{"recovered"}
		if object.GetCordonOwner(node) == operationName {
			patch, phrases = drain.BuildUncordonPatch(), append(phrases, "uncordoned")
		}
		if hasOwnTaint(node) {
			patch["spec"].(client.MergePatch)["taints"] = listForeignTaints(node)
			phrases = append(phrases, "removed the taint "+corev1.TaintNodeOutOfService)
		}
		return patch, nil
	})
	return buildOutcome(changed, strings.Join(phrases, ", "), err)
}
