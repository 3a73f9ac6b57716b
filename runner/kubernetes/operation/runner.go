package operation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"nozzle/runner/kubernetes/client"
)

const (
	// cleanupTimeout limits the rollback, and the release of the Lease.
	cleanupTimeout = 10 * time.Second
	// clusterTargetName is the target of a step that runs once.
	clusterTargetName = "localhost"
)

// StepStatus is how a step ended on one target.
type StepStatus string

// The step statuses. A step that was never reached has no result.
const (
	StepSucceeded  StepStatus = "succeeded"
	StepFailed     StepStatus = "failed"
	StepRolledBack StepStatus = "rolled_back"
)

// StepResult is the result of one step on one target.
type StepResult struct {
	Step   string     `json:"step"`
	Target string     `json:"target"`
	Status StepStatus `json:"status"`
	Outcome
	Error string `json:"error,omitempty"`

	err error
	// isHook means that the tasks of a hook have reported their own results.
	isHook bool
}

// stepObserver is the executor's part in running steps. A module that applies a plan has none.
type stepObserver interface {
	// beginStep verifies that the step may start. It is followed by endStep.
	beginStep(ctx context.Context, step PlannedStep) error
	endStep()
	beginRollback(step PlannedStep)
	reportResult(result StepResult)
	runHook(ctx context.Context, step PlannedStep) ([]StepResult, error)
}

// stepRunner applies the steps of a plan in order, with a barrier after each.
type stepRunner struct {
	plan     *Plan
	targets  map[string]Target
	api      *client.Client
	forks    int
	observer stepObserver

	mutex   sync.Mutex
	results []StepResult
	// committed holds the targets on which an irreversible step has started, and failed those that later steps exclude.
	committed, failed map[string]bool
	eventWriters      sync.WaitGroup
}

// isolatedFailureError means that some targets failed while the others completed every step.
type isolatedFailureError struct{ error }

func (e isolatedFailureError) Unwrap() error { return e.error }

// ApplyPlan applies a plan without a confirmation, for a module that is an entry point to an operation's steps.
func ApplyPlan(ctx context.Context, plan *Plan, state *ClusterState) ([]StepResult, error) {
	if err := plan.CheckBlockers(); err != nil {
		return nil, err
	}
	const moduleForks = 32
	return runSteps(ctx, plan, state.API, moduleForks, silentObserver{})
}

// AcceptImpacts is ClusterState.ConfirmImpacts for a module, which asks no questions.
func AcceptImpacts(context.Context, []Impact) error { return nil }

type silentObserver struct{}

func (silentObserver) beginStep(context.Context, PlannedStep) error { return nil }
func (silentObserver) endStep()                                     {}
func (silentObserver) beginRollback(PlannedStep)                    {}
func (silentObserver) reportResult(StepResult)                      {}
func (silentObserver) runHook(_ context.Context, step PlannedStep) ([]StepResult, error) {
	return nil, fmt.Errorf("a module cannot run the hook %q", step.Name)
}

func runSteps(ctx context.Context, plan *Plan, api *client.Client, forks int, observer stepObserver) ([]StepResult, error) {
	r := &stepRunner{
		plan: plan, targets: indexTargets(plan.Targets), api: api, forks: forks, observer: observer,
		committed: map[string]bool{}, failed: map[string]bool{},
	}
	reachedCount, err := r.applySteps(ctx)
	if err != nil {
		err = errors.Join(err, r.rollBack(ctx, plan.Steps[:reachedCount], func(string) bool { return true }))
	} else if err = r.joinFailures(); err != nil {
		err = isolatedFailureError{errors.Join(err, r.rollBack(ctx, plan.Steps, func(name string) bool { return r.failed[name] }))}
	}
	r.eventWriters.Wait()
	return r.results, err
}

func (s PlannedStep) listTargetNames() []string {
	if len(s.Targets) == 0 {
		return []string{clusterTargetName}
	}
	return s.Targets
}

func (r *stepRunner) getTarget(name string) Target {
	target := r.targets[name]
	target.Name = name
	return target
}

// applySteps returns the number of steps that were reached.
func (r *stepRunner) applySteps(ctx context.Context) (reachedCount int, err error) {
	for index, step := range r.plan.Steps {
		names := slices.DeleteFunc(slices.Clone(step.listTargetNames()), func(name string) bool { return r.failed[name] })
		if len(names) == 0 {
			continue
		}
		failedCount := len(r.failed)
		err := cmp.Or(context.Cause(ctx), r.observer.beginStep(ctx, step))
		if err == nil {
			err = r.applyStep(ctx, step, names)
		}
		r.observer.endStep()
		if err == nil && len(r.failed) > failedCount && (!step.IsolateFailures || ctx.Err() != nil) {
			err = r.joinFailures()
		}
		if err != nil {
			return index + 1, cmp.Or(context.Cause(ctx), err)
		}
	}
	return len(r.plan.Steps), nil
}

func (r *stepRunner) applyStep(ctx context.Context, step PlannedStep, names []string) error {
	if step.Hook != nil {
		results, err := r.observer.runHook(ctx, step)
		for _, result := range results {
			r.record(result)
		}
		return err
	}
	groupSize := len(names)
	if step.Sequential {
		groupSize = 1
	}
	for group := range slices.Chunk(names, groupSize) {
		// Unless failures are isolated, one failed precondition prevents the step on every target of the group.
		failedCount := len(r.failed)
		pending := r.selectPending(ctx, step, group)
		mayContinue := func() bool { return step.IsolateFailures || len(r.failed) == failedCount }
		if mayContinue() {
			r.forEach(pending, func(target Target) { r.apply(ctx, step, target) })
		}
		if !mayContinue() {
			break
		}
	}
	return nil
}

// selectPending returns the targets on which the step is incomplete and its preconditions hold.
func (r *stepRunner) selectPending(ctx context.Context, step PlannedStep, names []string) []string {
	var isPending sync.Map
	r.forEach(names, func(target Target) {
		isComplete, err := step.Step.IsComplete(ctx, target)
		if err == nil && !isComplete {
			err = step.Step.CheckPreconditions(ctx, target)
		}
		if err != nil || isComplete {
			r.finish(ctx, step, target, Outcome{}, err)
		} else {
			isPending.Store(target.Name, true)
		}
	})
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, found := isPending.Load(name)
		return !found
	})
}

func (r *stepRunner) forEach(names []string, process func(Target)) {
	var group errgroup.Group
	group.SetLimit(r.forks)
	for _, name := range names {
		group.Go(func() error {
			process(r.getTarget(name))
			return nil
		})
	}
	_ = group.Wait() // process records its own errors
}

func (r *stepRunner) apply(ctx context.Context, step PlannedStep, target Target) {
	if ctx.Err() != nil {
		r.finish(ctx, step, target, Outcome{}, ctx.Err())
		return
	}
	if step.Irreversible {
		r.mutex.Lock()
		r.committed[target.Name] = true
		r.mutex.Unlock()
	}
	outcome, err := step.Step.Apply(ctx, target)
	if err == nil {
		r.recordEvent(ctx, step.EventReason, target, outcome)
	}
	r.finish(ctx, step, target, outcome, err)
}

func (r *stepRunner) finish(ctx context.Context, step PlannedStep, target Target, outcome Outcome, err error) {
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	r.record(newStepResult(step.Name, target.Name, outcome, err))
}

func newStepResult(stepName, targetName string, outcome Outcome, err error) StepResult {
	result := StepResult{Step: stepName, Target: targetName, Status: StepSucceeded, Outcome: outcome, err: err}
	if err != nil {
		result.Status, result.Error = StepFailed, err.Error()
	}
	return result
}

func (r *stepRunner) record(result StepResult) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.results = append(r.results, result)
	if result.err != nil {
		r.failed[result.Target] = true
	}
	r.observer.reportResult(result)
}

func (r *stepRunner) joinFailures() error {
	var failures []error
	for _, result := range r.results {
		if result.err != nil {
			failures = append(failures, fmt.Errorf("%s: %s: %w", result.Target, result.Step, result.err))
		}
	}
	return errors.Join(failures...)
}

// recordEvent writes the Event in the background. It is best effort, as Events are for every Kubernetes component.
func (r *stepRunner) recordEvent(ctx context.Context, reason string, target Target, outcome Outcome) {
	if reason == "" || r.api == nil || target.NodeName == "" || !outcome.Changed {
		return
	}
	r.eventWriters.Go(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.api.Timeouts.Probe)
		defer cancel()
		message := fmt.Sprintf("nozzle.kube.%s: %s", r.plan.Operation, cmp.Or(outcome.Summary, reason))
		_ = r.api.RecordNodeEvent(ctx, target.NodeName, target.NodeUID, reason, message)
	})
}

// rollBack reverts steps in reverse order on the selected targets that are not committed. It runs after cancellation too.
func (r *stepRunner) rollBack(ctx context.Context, steps []PlannedStep, isSelected func(targetName string) bool) error {
	if r.committed[clusterTargetName] {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	var failures []error
	for _, step := range slices.Backward(steps) {
		if step.Step == nil {
			continue
		}
		names := slices.DeleteFunc(slices.Clone(step.listTargetNames()), func(name string) bool { return r.committed[name] || !isSelected(name) })
		r.observer.beginRollback(step)
		r.forEach(names, func(target Target) {
			outcome, err := step.Step.Rollback(ctx, target)
			result := newStepResult(step.Name, target.Name, outcome, err)
			if err == nil {
				result.Status = StepRolledBack
				r.recordEvent(ctx, "RolledBack", target, outcome)
			} else {
				r.mutex.Lock()
				failures = append(failures, fmt.Errorf("%s: rolling back %q: %w", target.Name, step.Name, err))
				r.mutex.Unlock()
			}
			if err != nil || outcome.Changed {
				r.record(result)
			}
		})
		r.observer.endStep()
	}
	return errors.Join(failures...)
}
