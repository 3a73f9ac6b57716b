package operation

import (
	"context"
	"errors"
	"slices"
	"strings"

	"nozzle/runner/action"
	"nozzle/runner/source"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// IsConfirmedByVariable reports whether the variable is true in every scope: one host's confirmation does not cover another.
func IsConfirmedByVariable(scopes []*vars.Scope, variable string) (bool, error) {
	for _, scope := range scopes {
		current, _, err := scope.First(variable)
		if isTrue, _ := value.ParseBool(current); err != nil || !isTrue {
			return false, err
		}
	}
	return true, nil
}

// AskConfirmation asks question, and returns an error unless the answer is yes. variable is the unattended alternative.
func AskConfirmation(ctx context.Context, ask func(context.Context, string) (string, error), question, variable string) error {
	answer, err := ask(ctx, question+" Type 'yes' to continue: ")
	switch {
	case errors.Is(err, action.ErrNoTerminal):
		return source.Errorf(source.Position{}, "not confirmed: there is no terminal to ask on").
			Hintf("to run unattended, pass -e %s=yes", variable)
	case err == nil && !strings.EqualFold(strings.TrimSpace(answer), "yes"):
		return errors.New("not confirmed")
	}
	return err
}

func (r *run) confirm(ctx context.Context, question string) error {
	if r.isUnattended {
		return nil
	}
	return AskConfirmation(ctx, r.session.Ask, question, r.definition.ConfirmationVariable)
}

// confirmDrift refuses drift from a saved plan. Otherwise it shows the drift and repeats the confirmation.
func (r *run) confirmDrift(ctx context.Context, drift []string) error {
	description := "\n" + indent + strings.Join(drift, "\n"+indent)
	if r.request.SavedPlan != nil {
		return source.Errorf(source.Position{File: r.applyPlanPath}, "the cluster has changed since the plan was saved:%s", description).
			Hintf("save a new plan with --check -e save_plan=FILE, and review it")
	}
	r.console.showReport("The cluster has changed since the plan was shown:" + description)
	return r.confirm(ctx, "Proceed with these changes too?")
}

// confirmImpacts implements ClusterState.ConfirmImpacts.
func (r *run) confirmImpacts(ctx context.Context, impacts []Impact) error {
	r.impactMutex.Lock()
	defer r.impactMutex.Unlock()
	observed := Plan{Impacts: slices.Clone(impacts)}
	r.request.recorder.concealSecrets(&observed)
	excess := findExcessImpacts(r.confirmedImpacts, observed.Impacts)
	if len(excess) == 0 {
		return nil
	}
	if err := r.confirmDrift(ctx, describeImpacts(excess)); err != nil {
		return err
	}
	r.confirmedImpacts = append(r.confirmedImpacts, excess...)
	return nil
}

// checkSameCluster returns an error if current was built for another cluster than confirmed.
func (r *run) checkSameCluster(confirmed, current *Plan) error {
	if current.ClusterCAHash == "" || current.ClusterCAHash == confirmed.ClusterCAHash {
		return nil
	}
	return source.Errorf(source.Position{File: r.applyPlanPath}, "the plan is for another cluster: its CA is %q, and that of %s is %q",
		confirmed.ClusterCAHash, current.Cluster, current.ClusterCAHash)
}
