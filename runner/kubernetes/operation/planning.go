package operation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

// obtainConfirmedPlan sets r.plan to a plan that the user has confirmed and that reflects the cluster as it is now. In
// check mode it only shows and saves the plan.
func (r *run) obtainConfirmedPlan(ctx context.Context) error {
	if err := r.buildPlan(ctx); err != nil {
		return err
	}
	r.showPlan()
	if saved := r.request.SavedPlan; saved != nil {
		if err := r.compareWithConfirmed(ctx, saved); err != nil {
			return &RefusalError{err}
		}
	}
	if err := r.plan.CheckBlockers(); err != nil {
		return err
	}
	if r.savePlanPath != "" {
		return r.savePlan(ctx)
	}
	if r.session.Check || len(r.plan.Steps) == 0 || r.isUnattended {
		return nil
	}
	if err := r.confirm(ctx, r.plan.Question); err != nil {
		return &RefusalError{err}
	}
	return r.refreshPlan(ctx)
}

// refreshPlan builds the plan again after each prompt, until it does no more than the plan that was last confirmed.
func (r *run) refreshPlan(ctx context.Context) error {
	for {
		confirmed := cmp.Or(r.request.SavedPlan, r.plan)
		r.state.Confirmed = confirmed
		if err := r.inspectHosts(ctx); err != nil {
			return err
		}
		if err := r.buildPlan(ctx); err != nil {
			return err
		}
		if err := r.plan.CheckBlockers(); err != nil {
			return err
		}
		if err := r.compareWithConfirmed(ctx, confirmed); err != nil {
			return &RefusalError{err}
		}
		if len(findDrift(confirmed, r.plan)) == 0 {
			r.reportFailedHosts()
			return nil
		}
	}
}

func (r *run) buildPlan(ctx context.Context) error {
	plan, err := r.operation.BuildPlan(ctx, r.state)
	if err != nil {
		return err
	}
	plan.FormatVersion, plan.Operation, plan.Options = planFormatVersion, r.definition.Name, r.request.recorder.buildSavedOptions()
	plan.ClusterCAHash = cmp.Or(plan.ClusterCAHash, cmp.Or(r.state.CAHashes...))
	r.request.recorder.concealSecrets(plan)
	r.plan = plan
	return nil
}

// compareWithConfirmed returns nil if r.plan has not drifted from confirmed, or if the user confirms the drift.
func (r *run) compareWithConfirmed(ctx context.Context, confirmed *Plan) error {
	if err := r.checkSameCluster(confirmed, r.plan); err != nil {
		return err
	}
	if drift := findDrift(confirmed, r.plan); len(drift) > 0 {
		return r.confirmDrift(ctx, drift)
	}
	return nil
}

func (r *run) showPlan() {
	r.console.showReport(r.plan.Render())
	if len(r.plan.Blockers) > 0 {
		return
	}
	r.reportFailedHosts()
	names := r.plan.ListTargetNames()
	if len(names) == 0 || len(r.plan.Steps) > 0 && len(r.plan.Steps[0].Targets) == 0 {
		names = []string{clusterTargetName}
	}
	for _, name := range slices.DeleteFunc(names, r.session.HasFailed) {
		r.console.reportResult(newStepResult(planTaskName, name, Outcome{}, nil))
	}
}

// reportFailedHosts counts each of the plan's failed hosts in the recap, once.
func (r *run) reportFailedHosts() {
	for _, host := range r.plan.FailedHosts {
		if !r.session.HasFailed(host.Name) {
			result := newStepResult(planTaskName, host.Name, Outcome{}, host.Err)
			r.result.Steps = append(r.result.Steps, result)
			r.console.reportResult(result)
		}
	}
}

func (r *run) savePlan(ctx context.Context) error {
	if err := savePlan(ctx, r.savePlanPath, r.plan); err != nil {
		return fmt.Errorf("writing save_plan %s: %w", r.savePlanPath, err)
	}
	r.result.FollowUps = append(r.result.FollowUps, fmt.Sprintf("Review %s, then apply it with -e apply_plan=%[1]s.", r.savePlanPath))
	return nil
}
