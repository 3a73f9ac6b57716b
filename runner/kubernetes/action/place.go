package action

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"nozzle/runner/action"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/kubernetes/operation/placement"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type placeArguments struct {
	ClusterArgument
	Hosts             []placeHostArguments `arg:"hosts"`
	NodeSelectors     *value.Dict          `arg:"namespace_node_selectors" default:"{}"`
	AllowStrandedPods any                  `arg:"allow_stranded_pods"`
}

type placeHostArguments struct {
	Host         hostArguments `arg:"host,required"`
	Labels       any           `arg:"node_labels"`
	AbsentLabels any           `arg:"node_labels_absent"`
	Taints       any           `arg:"node_taints"`
	AbsentTaints any           `arg:"node_taints_absent"`
}

func init() {
	action.Register(spec.Module{
		Name: "nozzle.kube.place", CheckMode: true,
		Summary: "Set and remove nodes' labels and taints and namespaces' node selectors, unless that would strand a pod.",
	}, action.Traits{Once: true}, applyPlacement)
}

func (a *placeArguments) buildOperation() (*placement.Operation, []operation.InspectedHost, error) {
	selectors, err := placement.ParseNodeSelectors(a.NodeSelectors)
	errs := []error{err}
	result := &placement.Operation{
		NodeSpecs: map[string]*placement.NodeSpec{}, NodeSelectors: selectors,
		StrandingPolicy: operation.ParseStrandingPolicy(a.AllowStrandedPods),
	}
	var selectedHosts []operation.InspectedHost
	for _, entry := range a.Hosts {
		reject := func(_ string, err error) { errs = append(errs, fmt.Errorf("host %s: %w", entry.Host.Name, err)) }
		host, err := entry.Host.buildHost()
		if err == nil && result.NodeSpecs[host.Name] != nil {
			err = errors.New("it is in `hosts` twice")
		}
		if err != nil {
			reject("host", err)
		}
		selectedHosts = append(selectedHosts, operation.InspectedHost{Host: host})
		result.NodeSpecs[host.Name] = placement.ParseNodeSpec(placement.NodeVariables{
			Labels: entry.Labels, AbsentLabels: entry.AbsentLabels, Taints: entry.Taints, AbsentTaints: entry.AbsentTaints,
		}, reject)
	}
	return result, selectedHosts, errors.Join(errs...)
}

func applyPlacement(ctx context.Context, task *action.Task, arguments *placeArguments) (*value.Dict, error) {
	change, selectedHosts, err := arguments.buildOperation()
	if err != nil {
		return nil, err
	}
	state, err := arguments.Cluster.connect(ctx, task)
	if err != nil {
		return nil, err
	}
	defer state.API.Close()
	state.Hosts = selectedHosts
	plan, err := change.BuildPlan(ctx, state)
	if err != nil {
		return nil, err
	}
	plan.Operation = placement.Definition.Name
	isNeeded := len(plan.Steps) > 0
	var changed bool
	if task.Check {
		task.Say(plan.Render())
		changed, err = isNeeded && plan.Blockers == nil, plan.CheckBlockers()
	} else {
		var results []operation.StepResult
		results, err = operation.ApplyPlan(ctx, plan, state)
		changed = slices.ContainsFunc(results, func(result operation.StepResult) bool { return result.Changed })
	}
	return value.DictOf(
		"changed", changed, "needed", isNeeded,
		"misplaced", value.ListOf(placement.ListMisplacedPods(plan)), "pending", value.ListOf(placement.ListPendingPods(plan)),
	), err
}
