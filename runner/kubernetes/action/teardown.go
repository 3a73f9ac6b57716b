package action

import (
	"context"
	"errors"
	"strings"

	"nozzle/runner/action"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/kubernetes/operation/teardown"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type teardownArguments struct {
	ClusterArgument
	Namespaces        []string `arg:"namespaces"`
	AllNamespaces     bool     `arg:"all_namespaces"`
	KeepNamespaces    []string `arg:"keep_namespaces"`
	Providers         []string `arg:"providers"`
	Timeout           string   `arg:"timeout" default:"15m"`
	StripFinalizers   bool     `arg:"strip_finalizers"`
	StripAfter        string   `arg:"strip_after" default:"30s"`
	DeleteRetained    bool     `arg:"delete_retained"`
	DeleteDefinitions bool     `arg:"delete_crds"`
}

type teardownResult struct {
	Changed bool `json:"changed"`
	// IsNeeded is set only in check mode, and DeletedCount only otherwise.
	IsNeeded     *bool    `json:"needed,omitempty"`
	DeletedCount *int     `json:"deleted,omitempty"`
	Namespaces   []string `json:"namespaces"`
	Remaining    []string `json:"outside"`
	Warnings     []string `json:"warnings,omitempty"`
}

func init() {
	action.Register(spec.Module{
		Name: "nozzle.kube.tear_down", CheckMode: true,
		Summary: "Delete namespaces and their content in dependency order, and wait until their load balancers and volumes are deleted.",
	}, action.Traits{Once: true}, runTeardown)
}

func (a *teardownArguments) buildOperation(task *action.Task) (*teardown.Operation, error) {
	timeout, timeoutErr := operation.ParseTimeout("timeout", a.Timeout)
	stripAfter, stripErr := operation.ParseDuration("strip_after", a.StripAfter)
	var restrictionErr error
	// The decoded argument does not distinguish null and empty text from an absent one.
	if written, isSet := task.Args.Lookup("keep_namespaces"); isSet {
		restrictionErr = operation.CheckRestriction("keep_namespaces", written)
	}
	if err := errors.Join(timeoutErr, stripErr, restrictionErr); err != nil {
		return nil, err
	}
	parseNames := func(items []string) []string { return operation.ParseNames(value.ListOf(items)) }
	return teardown.New(teardown.Options{
		Namespaces: parseNames(a.Namespaces), AllNamespaces: a.AllNamespaces, KeepNamespaces: parseNames(a.KeepNamespaces),
		Providers: parseNames(a.Providers), Timeout: timeout, StripFinalizers: a.StripFinalizers, StripAfter: stripAfter,
		DeleteRetained: a.DeleteRetained, DeleteDefinitions: a.DeleteDefinitions,
	})
}

func runTeardown(ctx context.Context, task *action.Task, arguments *teardownArguments) (*value.Dict, error) {
	requested, err := arguments.buildOperation(task)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx) // ends the watches that the steps share
	defer cancel()
	state, err := arguments.Cluster.connect(ctx, task)
	if err != nil {
		return nil, err
	}
	defer state.API.Close()
	plan, err := requested.BuildPlan(ctx, state)
	if err != nil {
		return nil, err
	}
	result := teardownResult{Namespaces: plan.ListTargetNames(), Remaining: append([]string{}, requested.Remaining...)}
	if task.Check {
		task.Say(plan.Render())
		result.Changed, result.IsNeeded = len(plan.Steps) > 0, new(len(plan.Steps) > 0)
		return buildResult(result, plan.CheckBlockers())
	}
	steps, err := operation.ApplyPlan(ctx, plan, state)
	result.DeletedCount = new(0)
	for _, step := range steps {
		details, _ := step.Details.(teardown.StepDetails)
		*result.DeletedCount += details.DeletedCount
		result.Changed, result.Warnings = result.Changed || step.Changed, append(result.Warnings, step.Warnings...)
	}
	if err == nil && len(plan.FollowUps) > 0 {
		task.Say(strings.Join(plan.FollowUps, "\n"))
	}
	return buildResult(result, err)
}
