package removenode

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/drain"
	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/kubernetes/operation"
)

type cordonStep struct {
	operation.BaseStep
	planner *planner
	// cordoned holds the names of the targets that this run has cordoned.
	cordoned sync.Map
}

func (s *cordonStep) Apply(ctx context.Context, target operation.Target) (operation.Outcome, error) {
	changed, err := drain.Cordon(ctx, s.planner.state.API, target.NodeName, target.NodeUID, Name)
	if changed {
		s.cordoned.Store(target.Name, true)
	}
	return operation.Outcome{Changed: changed, Summary: "cordoned"}, err
}

// Rollback also lifts the cordon of an earlier run that was killed, unless that run has already stopped the kubelet.
func (s *cordonStep) Rollback(ctx context.Context, target operation.Target) (operation.Outcome, error) {
	if _, isOwn := s.cordoned.Load(target.Name); !isOwn && s.planner.getHost(target.Name).lacksKubelet() {
		return operation.Outcome{}, nil
	}
	changed, err := drain.Uncordon(ctx, s.planner.state.API, target.NodeName, Name)
	if err != nil {
		return operation.Outcome{FollowUps: []string{"If " + target.Name + " is to stay, run: kubectl uncordon " + target.NodeName}}, err
	}
	return operation.Outcome{Changed: changed, Summary: "uncordoned"}, nil
}

// getCordonedNode returns the target's Node, or nil if it does not exist. It fails if that is another object, or schedulable.
func (p *planner) getCordonedNode(ctx context.Context, target operation.Target) (*corev1.Node, error) {
	if target.NodeName == "" {
		return nil, nil
	}
	node, err := p.state.API.Get(ctx, object.Nodes, target.NodeName)
	switch {
	case node == nil:
		return nil, err
	case node.UID == target.NodeUID && !node.Spec.Unschedulable:
		return nil, fmt.Errorf("Node %s was uncordoned during the removal", node.Name)
	}
	return node, drain.CheckNodeUID(node, target.NodeUID)
}

type drainStep struct {
	operation.BaseStep
	planner *planner
}

func (s drainStep) Apply(ctx context.Context, target operation.Target) (operation.Outcome, error) {
	p := s.planner
	node, err := p.getCordonedNode(ctx, target)
	if node == nil || err != nil {
		return operation.Outcome{}, err
	}
	// The scheduler binds no more pods to a cordoned Node, so this list is what the drain will lose.
	pods, err := drain.ListEvictablePods(ctx, p.state.API, node.Name)
	if err != nil {
		return operation.Outcome{}, err
	}
	impacts := operation.ListEvictionImpacts(target.Name, pods)
	if p.drainOptions.Force && !object.IsNodeReady(node) && len(pods) > 0 {
		impacts = append(impacts, buildForceImpact(target.Name))
	}
	if err := p.state.ConfirmImpacts(ctx, impacts); err != nil {
		return operation.Outcome{}, err
	}
	options := p.drainOptions
	options.SkipWait = p.getHost(target.Name).lacksKubelet()
	result, err := drain.Drain(ctx, p.state.API, node, pods, options)
	var phrases []string
	for _, part := range []struct {
		verb string
		pods []string
	}{{"evicted", result.Evicted}, {"force-deleted", result.ForceDeleted}, {"did not evict", result.NotEvicted}} {
		if len(part.pods) > 0 {
			phrases = append(phrases, part.verb+" "+humanize.FormatCount(len(part.pods), "pod"))
		}
	}
	// An eviction that was cancelled in flight may have been applied.
	changed := len(result.Evicted)+len(result.ForceDeleted) > 0 || len(pods) > 0 && ctx.Err() != nil
	return operation.Outcome{Changed: changed, Summary: strings.Join(phrases, ", "), Details: result}, err
}

// checkDrained observes that the target's Node is cordoned, and runs no pod whose loss has not been confirmed.
func (p *planner) checkDrained(ctx context.Context, target operation.Target) error {
	node, err := p.getCordonedNode(ctx, target)
	if node == nil || err != nil {
		return err
	}
	pods, err := drain.ListEvictablePods(ctx, p.state.API, node.Name)
	if err != nil {
		return err
	}
	for _, planned := range p.getHost(target.Name).evictablePods {
		if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.UID == planned.UID && pod.DeletionTimestamp == nil }) {
			return fmt.Errorf("Node %s is not drained: pod %s has not been evicted", node.Name, object.FormatPodName(planned))
		}
	}
	return p.state.ConfirmImpacts(ctx, operation.ListEvictionImpacts(target.Name, pods))
}

// checkResettable observes that the target's host holds neither pods nor etcd members that the cluster relies on.
func (p *planner) checkResettable(ctx context.Context, target operation.Target) error {
	if err := p.checkDrained(ctx, target); err != nil {
		return err
	}
	return p.checkEtcdMembersRemoved(ctx, target)
}

type deleteNodeStep struct {
	operation.BaseStep
	planner *planner
}

var errNotVerified = errors.New("the Node is not deleted, because the reset of its host has not been verified")

func (s deleteNodeStep) CheckPreconditions(ctx context.Context, target operation.Target) error {
	if !s.planner.resetsHosts {
		return s.planner.checkDrained(ctx, target)
	}
	if !s.planner.procedure.IsVerified(target.Name) {
		return errNotVerified
	}
	return nil
}

func (s deleteNodeStep) Apply(ctx context.Context, target operation.Target) (operation.Outcome, error) {
	changed, err := drain.DeleteNode(ctx, s.planner.state.API, target.NodeName, target.NodeUID)
	if err != nil {
		return operation.Outcome{Changed: changed}, err
	}
	return operation.Outcome{Changed: changed, Summary: "deleted the Node"}, nil
}
