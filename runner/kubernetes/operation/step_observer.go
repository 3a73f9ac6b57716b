package operation

import (
	"context"
	"errors"

	"nozzle/runner/value"
)

var errHookIncomplete = errors.New("the hook did not run to its end on this host")

func (r *run) beginStep(ctx context.Context, step PlannedStep) error {
	r.console.beginTask(step.Name, len(step.listTargetNames()))
	if !step.Irreversible {
		return nil
	}
	return r.verifyLease(ctx)
}

func (r *run) endStep() { r.console.endTask() }

func (r *run) beginRollback(step PlannedStep) {
	r.console.beginTask("Roll back: "+step.Name, len(step.listTargetNames()))
}

func (r *run) reportResult(result StepResult) {
	switch {
	case result.isHook && result.err != nil && r.session.HasFailed(result.Target):
		r.console.hasFailure = true // the hook's own task has reported it
	case !result.isHook || result.err != nil:
		r.console.reportResult(result)
	}
}

// runHook runs a hook as a child play. Its variable kube_plan describes the plan.
func (r *run) runHook(ctx context.Context, step PlannedStep) ([]StepResult, error) {
	r.console.endTask()
	nodeNames, nodeNamesByHost := value.NewList(), &value.Dict{}
	for _, target := range r.plan.Targets {
		if target.NodeName != "" {
			nodeNames.Items = append(nodeNames.Items, target.NodeName)
			nodeNamesByHost.Set(target.Name, target.NodeName)
		}
	}
	variables := value.DictOf("kube_plan", value.DictOf("nodes", nodeNames, "node_of", nodeNamesByHost))
	hookResults, err := r.session.RunHook(ctx, step.Hook, step.Targets, variables)
	results := make([]StepResult, len(hookResults))
	for i, hookResult := range hookResults {
		var failure error
		if !hookResult.Completed {
			failure = errHookIncomplete
		}
		results[i] = newStepResult(step.Name, step.Targets[i], Outcome{Changed: hookResult.Changed}, failure)
		results[i].isHook = true
	}
	return results, err
}
