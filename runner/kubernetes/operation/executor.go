package operation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"nozzle/runner/engine"
	"nozzle/runner/event"
	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/hosts"
	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/source"
	"nozzle/runner/vars"
)

// planTaskName is the task under which the plan and any refusal are reported.
const planTaskName = "Plan"

// errSkipped means that the `when` of an importing playbook is false.
var errSkipped = errors.New("the condition of import_playbook is false")

// Executor runs operations.
type Executor struct {
	Definitions []Definition
	Timeouts    client.Timeouts
	// Connect returns a connection to a host. If it is nil, the session's connections are used.
	Connect func(hostName string) (hosts.Connection, error)
}

// run is one execution of an operation.
type run struct {
	*Executor
	definition   Definition
	session      *engine.Session
	console      *console
	request      *Request
	operation    Operation
	requirements Requirements
	access       hosts.ClusterAccess
	state        *ClusterState
	lease        *client.Lease
	plan         *Plan
	result       Result

	savePlanPath, applyPlanPath, resultPath string
	isUnattended                            bool
	// lastResortControlPlanes are tried for an optional API after those of access have failed.
	lastResortControlPlanes []string

	impactMutex      sync.Mutex
	confirmedImpacts []Impact
}

// Run implements engine.Options.RunOperation.
func (e *Executor) Run(ctx context.Context, session *engine.Session) bool {
	index := slices.IndexFunc(e.Definitions, func(definition Definition) bool { return definition.Name == session.OperationName })
	r := &run{Executor: e, definition: e.Definitions[index], session: session, console: &console{session: session}}
	r.result = Result{
		FormatVersion: resultFormatVersion, Operation: r.definition.Name, Status: StatusRunning, Changed: true,
		Targets: []Target{}, Steps: []StepResult{}, FollowUps: []string{},
	}
	r.console.beginTask(planTaskName, 1)
	err := r.readRequest(ctx)
	if err == nil {
		err = r.execute(ctx)
	} else if !errors.Is(err, errSkipped) {
		err = &RefusalError{err}
	}
	r.console.endTask()
	if errors.Is(err, errSkipped) {
		session.Emit(event.Message{Text: "skipping: " + err.Error()})
		return true
	}
	return r.reportEnd(ctx, err)
}

// readRequest reads and validates all input, and contacts nothing.
func (r *run) readRequest(ctx context.Context) (err error) {
	r.request = &Request{
		session: r.session, store: r.session.Store, optionNames: map[string]bool{}, referringTexts: map[string]bool{},
		recorder: optionRecorder{values: map[string]map[string]json.RawMessage{}, withheld: map[string]bool{}, secrets: map[string]bool{}},
	}
	if r.request.Inventory, err = newInventory(r.request); err != nil {
		return err
	}
	err = r.createOperation()
	if conditionErr := r.checkCondition(); conditionErr != nil {
		return conditionErr
	}
	if err := r.writeResult(ctx); err != nil {
		r.resultPath = ""
		return err
	}
	if err == nil {
		err = r.readCommonOptions()
	}
	r.request.checkExtraVariables(r.definition)
	return errors.Join(r.request.collectErrors(), err)
}

func (r *run) createOperation() (err error) {
	options := r.request.getUnsavedOptions("", &r.request.errs)
	readPath := func(name string) string {
		r.request.AcceptVariable(name)
		if _, isSet := options.Lookup(name); isSet && options.GetString(name, "") == "" {
			options.Reject(name, fmt.Errorf("%s is empty; check for an unset shell or CI variable", name))
		}
		return options.GetString(name, "")
	}
	r.savePlanPath, r.applyPlanPath, r.resultPath = readPath("save_plan"), readPath("apply_plan"), readPath("result_file")
	for _, name := range []string{"kubeconfig", "context", r.definition.ConfirmationVariable} {
		r.request.AcceptVariable(name)
	}
	switch {
	case r.savePlanPath != "" && (!r.session.Check || r.applyPlanPath != ""):
		return errors.New("save_plan requires --check, and excludes apply_plan")
	case r.resultPath != "" && r.resultPath == cmp.Or(r.savePlanPath, r.applyPlanPath):
		r.resultPath = ""
		return errors.New("result_file names the saved plan's file")
	case r.applyPlanPath != "":
		if r.request.SavedPlan, err = loadPlan(r.applyPlanPath, r.definition.Name); err != nil {
			return err
		}
	}
	if r.operation, err = r.definition.New(r.request); err == nil {
		r.requirements = r.operation.GetRequirements()
	}
	return err
}

// listScopeHosts returns the hosts whose variables configure the run.
func (r *run) listScopeHosts() []string {
	if len(r.requirements.Hosts) == 0 {
		return []string{clusterTargetName}
	}
	return r.requirements.Hosts
}

// checkCondition applies the `when` of an importing playbook to the operation as a whole.
func (r *run) checkCondition() error {
	var excluded []string
	for _, name := range r.listScopeHosts() {
		holds, err := r.session.EvaluateCondition(name)
		if err != nil {
			return err
		}
		if !holds {
			excluded = append(excluded, name)
		}
	}
	switch len(excluded) {
	case 0:
		return nil
	case len(r.listScopeHosts()):
		return errSkipped
	}
	return source.Errorf(source.Position{File: r.session.PlaybookPath}, "the condition of import_playbook is false only for %s",
		humanize.JoinNames(excluded)).Hintf("%s", r.definition.SelectionHint)
}

func (r *run) readCommonOptions() (err error) {
	hostNames, inventory := r.listScopeHosts(), r.request.Inventory
	if r.requirements.InspectHosts {
		inventory.loadTargetLayouts(r.requirements.Hosts)
	}
	options := r.request.getUnsavedOptions(hostNames[0], &r.request.errs)
	r.access = hosts.ClusterAccess{
		Kubeconfig: options.GetString("kubeconfig", ""), Context: options.GetString("context", ""),
		ControlPlanes: inventory.ControlPlanes, EtcdHosts: inventory.EtcdHosts,
	}
	if r.requirements.HostsLeave {
		r.orderControlPlanes()
	}
	scopes := make([]*vars.Scope, len(hostNames))
	for i, name := range hostNames {
		scopes[i] = r.session.NewScope(name)
	}
	r.isUnattended, err = IsConfirmedByVariable(scopes, r.definition.ConfirmationVariable)
	return err
}

// execute plans, confirms and applies the operation under its Lease.
func (r *run) execute(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if err := r.observeCluster(ctx); err != nil {
		return err
	}
	if r.state.API != nil {
		defer r.state.API.Close()
	}
	releaseLease, err := r.acquireLease(ctx, cancel)
	defer releaseLease()
	if err == nil {
		err = r.obtainConfirmedPlan(ctx)
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if !r.session.Check {
		r.console.endTask()
		r.confirmedImpacts = slices.Clone(r.plan.Impacts)
		var results []StepResult
		results, err = runSteps(ctx, r.plan, r.state.API, r.session.Forks, r)
		r.result.Steps = append(r.result.Steps, results...)
	}
	if err == nil && len(r.plan.FailedHosts) > 0 {
		return isolatedFailureError{fmt.Errorf("left out: %s", describeFailedHosts(r.plan.FailedHosts))}
	}
	return err
}

func describeFailedHosts(failedHosts []InspectedHost) string {
	var names []string
	for _, host := range failedHosts {
		names = append(names, host.Name)
	}
	return humanize.JoinNames(names)
}

// reportEnd counts the outcome in the recap, writes result_file and queues the summary. It reports whether later plays run.
func (r *run) reportEnd(ctx context.Context, err error) bool {
	r.result.complete(ctx, r.plan, r.session.Check, err)
	if writeErr := r.writeResult(context.WithoutCancel(ctx)); writeErr != nil {
		err = errors.Join(err, writeErr)
		r.result.FollowUps = append(r.result.FollowUps, writeErr.Error())
	}
	if err != nil && !r.console.hasFailure && ctx.Err() == nil {
		r.console.reportResult(newStepResult(planTaskName, r.listScopeHosts()[0], Outcome{}, err))
	}
	r.session.AddSummary(r.result.renderSummary())
	_, isIsolated := errors.AsType[isolatedFailureError](err)
	return err == nil || isIsolated
}

func (r *run) writeResult(ctx context.Context) error {
	if r.resultPath == "" {
		return nil
	}
	if err := writeJSON(ctx, r.resultPath, r.result); err != nil {
		return fmt.Errorf("writing result_file %s: %w", r.resultPath, err)
	}
	return nil
}
