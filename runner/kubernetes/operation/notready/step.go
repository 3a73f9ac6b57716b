package notready

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/drain"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/kubernetes/operation"
)

// nodeStep is the common part of the steps.
//
// A Node can recover at any time, and a step may wait long for a free worker or for a confirmation. Each Apply therefore observes
// its preconditions immediately before it writes, and skips a Node that no longer meets them, which is a warning and no failure.
type nodeStep struct {
	operation.BaseStep
	operation *Operation
	state     *operation.ClusterState
	nodes     map[string]*plannedNode
}

// IsComplete implements operation.Step.
func (s nodeStep) IsComplete(_ context.Context, target operation.Target) (bool, error) {
	return s.nodes[target.Name].isSkipped, nil
}

// skipNode excludes target from the remaining steps, and returns the outcome that reports it.
func (s nodeStep) skipNode(target operation.Target, reason string) operation.Outcome {
	s.nodes[target.Name].isSkipped = true
	return operation.Outcome{Warnings: []string{fmt.Sprintf("Node %s is skipped: %s", target.NodeName, reason)}}
}

// observation is the current state of a target.
type observation struct {
	// node is nil if the Node no longer exists.
	node *corev1.Node
	// pods are the evictable pods, whose loss has been confirmed.
	pods []*corev1.Pod
	// skipReason is empty if the step may proceed.
	skipReason string
}

// observeNode reads the target's Node and pods, and passes the Node, or nil, to findSkipReason. If a pod has appeared, it has
// the loss confirmed and starts again, since the prompt may have been open for a long time.
func (s nodeStep) observeNode(ctx context.Context, target operation.Target, findSkipReason func(*corev1.Node) string) (observation, error) {
	planned := s.nodes[target.Name]
	for {
		var observed observation
		var hasNewPods bool
		group, groupContext := errgroup.WithContext(ctx)
		group.Go(func() (err error) {
			observed.pods, hasNewPods, err = planned.listEvictablePods(groupContext, s.state.API)
			return err
		})
		group.Go(func() (err error) {
			if observed.node, err = s.state.API.Get(groupContext, object.Nodes, target.NodeName); observed.node == nil {
				return err
			}
			return drain.CheckNodeUID(observed.node, target.NodeUID)
		})
		if err := group.Wait(); err != nil {
			return observation{}, err
		}
		if observed.skipReason = findSkipReason(observed.node); observed.skipReason != "" || !hasNewPods {
			return observed, nil
		}
		if err := s.state.ConfirmImpacts(ctx, listImpacts(planned, observed.pods)); err != nil {
			return observation{}, err
		}
	}
}

const missingNodeReason = "it no longer exists"

// findIneligibility is the precondition of the steps that act on a machine which may be running.
func (s nodeStep) findIneligibility(node *corev1.Node) string {
	if node == nil {
		return missingNodeReason
	}
	return s.operation.findIneligibility(node, s.state.API.GetServerTime())
}

// requireProof returns the precondition of the steps that need the machine to be off. It does not require MinNotReadyDuration,
// which restarts when the Ready condition of a fenced machine goes from False to Unknown.
func (s nodeStep) requireProof(target operation.Target) func(*corev1.Node) string {
	planned := s.nodes[target.Name]
	return func(node *corev1.Node) string {
		switch {
		case node == nil && planned.observedOff:
			return "" // a cloud controller deletes the Node of a terminated machine
		case node == nil:
			return missingNodeReason
		}
		planned.observedOff = isProvenOff(node)
		if reason := s.operation.findExemption(node); reason != "" || planned.observedOff {
			return reason
		}
		return "no taint proves any longer that its machine is off"
	}
}

// buildOutcome returns the result of a single write. Its summary is set only if the write is known to have been applied.
func buildOutcome(changed bool, summary string, err error) (operation.Outcome, error) {
	if !changed || err != nil {
		return operation.Outcome{Changed: changed}, err
	}
	return operation.Outcome{Changed: true, Summary: summary}, nil
}
