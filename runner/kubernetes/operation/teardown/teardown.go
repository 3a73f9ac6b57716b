// Package teardown deletes namespaces and their content in dependency order, and waits until their load balancers and
// volumes no longer exist.
//
// Planning reads a snapshot, selects the scope from it and gives each object a rank. Each phase of that order becomes a
// step. The steps share a mirror of the scope that watches keep current, so an object that appears later is ranked too.
//
// Nothing outside the plan is deleted, by a step or by a controller that a step triggers. Deployers lose their cascade,
// a namespace whose deletion would reach further is spared or refused, and an effect that cannot be determined is an impact.
package teardown

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/kubernetes/operation"
)

const operationName = "teardown"

// Definition declares nozzle.kube.teardown.
var Definition = operation.Definition{
	Name:                 operationName,
	ConfirmationVariable: "teardown_confirmation",
	SelectionHint:        "select with -e namespaces=a,b or -e all_namespaces=true, and spare with -e teardown_keep_namespaces=c",
	New:                  func(request *operation.Request) (operation.Operation, error) { return New(readOptions(request)) },
}

// Options specifies what to delete.
type Options struct {
	Namespaces []string
	// AllNamespaces selects every namespace except the system's.
	AllNamespaces  bool
	KeepNamespaces []string
	// Providers names namespaces, and workloads as namespace/name, that are providers in addition to the detected ones.
	Providers []string
	// Timeout limits all steps together.
	Timeout time.Duration
	// StripFinalizers removes the finalizers of an object that is still terminating after StripAfter.
	StripFinalizers bool
	StripAfter      time.Duration
	// DeleteRetained and DeleteDefinitions extend the scope to Retain volumes, and to the CRDs that only it uses.
	DeleteRetained, DeleteDefinitions bool
}

func readOptions(request *operation.Request) Options {
	options := request.GetOptions("localhost")
	return Options{
		Namespaces:        options.GetNames("namespaces"),
		AllNamespaces:     options.GetBool("all_namespaces", false),
		KeepNamespaces:    options.GetRestriction("teardown_keep_namespaces"),
		Providers:         options.GetNames("teardown_providers"),
		Timeout:           options.GetTimeout("teardown_timeout", "15m"),
		StripFinalizers:   options.GetBool("teardown_strip_finalizers", false),
		StripAfter:        options.GetDuration("teardown_strip_after", "30s"),
		DeleteRetained:    options.GetBool("teardown_delete_retained", false),
		DeleteDefinitions: options.GetBool("teardown_delete_crds", false),
	}
}

// Operation is one teardown.
type Operation struct {
	options Options
	// Remaining describes the load balancers and volumes that the latest plan does not delete.
	Remaining []string
}

// New validates options.
func New(options Options) (*Operation, error) {
	if options.AllNamespaces == (len(options.Namespaces) > 0) {
		return nil, errors.New("give either -e namespaces=a,b or -e all_namespaces=true")
	}
	const minStripAfter = 100 * time.Millisecond
	options.StripAfter = max(options.StripAfter, minStripAfter)
	return &Operation{options: options}, nil
}

// GetRequirements implements operation.Operation. Teardowns of different namespaces have different Leases.
func (o *Operation) GetRequirements() operation.Requirements {
	return operation.Requirements{LeaseName: operation.BuildLeaseName(operationName, o.options.Namespaces...)}
}

// BuildPlan implements operation.Operation.
func (o *Operation) BuildPlan(ctx context.Context, state *operation.ClusterState) (*operation.Plan, error) {
	plan := &operation.Plan{Cluster: state.API.Description}
	cluster, err := readClusterObjects(ctx, state.API)
	if err != nil {
		return nil, err
	}
	selected := newScope(o.options)
	if selected.selectNamespaces(plan, cluster); len(plan.Blockers) > 0 {
		return plan, nil
	}
	if err := cluster.readNamespaceContent(ctx, selected.listNamespaces(), o.options.DeleteDefinitions); err != nil {
		return nil, err
	}
	if selected.excludeProtectedNamespaces(plan, cluster); len(plan.Blockers) > 0 {
		return plan, nil
	}
	if err := selected.selectObjects(ctx, cluster); err != nil {
		return nil, err
	}
	for _, name := range selected.listNamespaces() {
		plan.Targets = append(plan.Targets, operation.Target{Name: name})
	}
	plan.Question = "Delete everything in " + humanize.JoinNames(plan.ListTargetNames()) + "?"
	addSteps(plan, newMirror(state, selected, cluster.feeds))
	o.Remaining = selected.describeRemaining(cluster)
	selected.describe(plan, cluster, o.Remaining)
	if len(o.Remaining) > 0 {
		plan.FollowUps = append(plan.FollowUps,
			"These stay, and may block the deletion of their network or cluster:\n      "+strings.Join(o.Remaining, "\n      "))
	}
	return plan, nil
}

// addSteps adds a step for each phase that has objects.
func addSteps(plan *operation.Plan, mirror *mirror) {
	selected := mirror.scope
	if len(selected.definitionNames) > 0 {
		step := &markStep{api: mirror.api, scope: selected}
		plan.AddClusterStep(operation.PlannedStep{Name: "Mark custom resource definitions", Step: step})
	}
	phases := slices.SortedFunc(maps.Keys(selected.groupByPhase()), phase.compare)
	for index, current := range phases {
		step := &deletionStep{mirror: mirror, phase: current, isLast: index == len(phases)-1}
		plan.AddClusterStep(operation.PlannedStep{Name: current.getStepName(), Irreversible: true, Step: step})
	}
}
