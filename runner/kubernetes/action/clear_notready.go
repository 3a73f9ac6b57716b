package action

import (
	"context"
	"errors"
	"os"

	"nozzle/runner/action"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/kubernetes/operation/notready"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type clearNotReadyArguments struct {
	ClusterArgument
	MinNotReadyDuration string `arg:"notready_for" default:"5m"`
	Selector            string `arg:"selector"`
	MaxNodes            *int   `arg:"max_nodes"`
	FenceCommand        string `arg:"fence_command"`
	FenceTimeout        string `arg:"fence_timeout" default:"5m"`
	// ConfirmedNodes, if given, excludes all other Nodes. It takes the result `nodes` of a run in check mode.
	ConfirmedNodes []string `arg:"only"`
}

func init() {
	action.Register(spec.Module{
		Name: "nozzle.kube.clear_notready", CheckMode: true,
		Summary: "Cordon and evict from nodes that have long been NotReady, delete those that are proven off, and uncordon those that recovered.",
	}, action.Traits{Once: true}, clearNotReady)
}

func (a *clearNotReadyArguments) buildOperation(task *action.Task) (*notready.Operation, error) {
	minDuration, durationErr := operation.ParseDuration("notready_for", a.MinNotReadyDuration)
	timeout, timeoutErr := operation.ParseTimeout("fence_timeout", a.FenceTimeout)
	selector, selectorErr := notready.ParseSelector("selector", a.Selector)
	return &notready.Operation{
		MinNotReadyDuration: minDuration, Selector: selector, MaxNodes: a.MaxNodes,
		Fence: notready.Fence{Command: a.FenceCommand, Timeout: timeout, Env: sys.Env(os.Environ()).With(task.Base.Env...)},
	}, errors.Join(durationErr, timeoutErr, selectorErr)
}

func clearNotReady(ctx context.Context, task *action.Task, arguments *clearNotReadyArguments) (*value.Dict, error) {
	clearance, err := arguments.buildOperation(task)
	if err != nil {
		return nil, err
	}
	state, err := arguments.Cluster.connect(ctx, task)
	if err != nil {
		return nil, err
	}
	defer state.API.Close()
	if arguments.ConfirmedNodes != nil {
		state.Confirmed = &operation.Plan{}
		for _, name := range arguments.ConfirmedNodes {
			state.Confirmed.Targets = append(state.Confirmed.Targets, operation.Target{Name: name})
		}
	}
	plan, err := clearance.BuildPlan(ctx, state)
	if err != nil {
		return nil, err
	}
	plan.Operation = notready.Definition.Name
	if task.Check {
		task.Say(plan.Render())
		return value.DictOf("changed", len(plan.Targets) > 0, "nodes", value.ListOf(plan.ListTargetNames())), plan.CheckBlockers()
	}
	results, err := operation.ApplyPlan(ctx, plan, state)
	report := notready.BuildReport(results)
	for _, followUp := range report.FollowUps {
		task.Say(followUp)
	}
	return value.DictOf(
		"changed", report.Changed, "deleted", value.ListOf(report.Deleted), "kept", value.ListOf(report.Kept),
		"uncordoned", value.ListOf(report.Uncordoned), "warnings", value.ListOf(report.Warnings),
	), err
}
