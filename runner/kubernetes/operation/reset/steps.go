package reset

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"nozzle/runner/kubernetes/hosts"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/remote/nodeapi"
)

// HostOptions configures the reset of one host.
type HostOptions struct {
	FlushRules         bool
	GracePeriodSeconds int
	Timeout            time.Duration
	UpstreamDNS        []string
	SSHPort            int
}

// ReadHostOptions returns the reset options of each named host.
func ReadHostOptions(request *operation.Request, hostNames []string) map[string]HostOptions {
	optionsByHost := make(map[string]HostOptions, len(hostNames))
	for _, name := range hostNames {
		options := request.GetOptions(name)
		optionsByHost[name] = HostOptions{
			FlushRules: options.GetBool("flush_iptables", true), GracePeriodSeconds: options.GetInt("cri_stop_containers_grace_period", 0),
			Timeout: options.GetDuration("reset_timeout", "20"), UpstreamDNS: options.GetNames("upstream_dns_servers"),
			SSHPort: options.IgnoreSavedPlan().GetInt("ansible_port", 22),
		}
	}
	return optionsByHost
}

// Procedure is the sequence of steps that resets a set of inspected hosts.
type Procedure struct {
	HostClient *hosts.Client
	Hosts      []*hosts.Host
	Options    map[string]HostOptions
	// IsolateFailures lets the other hosts continue when one fails.
	IsolateFailures bool
	// CheckPreconditions, if set, is checked before the first step and before files are deleted.
	CheckPreconditions func(context.Context, operation.Target) error

	// verified holds the names of the hosts on which nozzle.kube.verify has succeeded.
	verified sync.Map
}

// moduleCall is a module with a function that builds its arguments for a host.
type moduleCall struct {
	module         string
	buildArguments func(nodeapi.Layout, HostOptions) any
}

func buildStopCall(components ...string) moduleCall {
	return moduleCall{nodeapi.ModuleStop, func(layout nodeapi.Layout, options HostOptions) any {
		return nodeapi.StopArguments{
			Layout: layout, Components: components, TimeoutSeconds: options.Timeout.Seconds(), GracePeriodSeconds: options.GracePeriodSeconds,
		}
	}}
}

func buildTimeoutArguments(layout nodeapi.Layout, options HostOptions) any {
	return nodeapi.TimeoutArguments{Layout: layout, TimeoutSeconds: options.Timeout.Seconds()}
}

var (
	cleanNetworkCall = moduleCall{nodeapi.ModuleCleanNetwork, func(layout nodeapi.Layout, options HostOptions) any {
		return nodeapi.NetworkArguments{Layout: layout, Rules: options.FlushRules, SSHPort: options.SSHPort}
	}}
	restoreResolverCall = moduleCall{nodeapi.ModuleRestoreResolver, func(layout nodeapi.Layout, options HostOptions) any {
		return nodeapi.ResolverArguments{Layout: layout, Upstream: options.UpstreamDNS}
	}}
	verifyCall = moduleCall{nodeapi.ModuleVerify, func(layout nodeapi.Layout, options HostOptions) any {
		return nodeapi.VerifyArguments{Layout: layout, Rules: options.FlushRules}
	}}
)

// AddSteps appends the reset to plan. Volumes are unmounted while the pods that serve them run, and pods are removed while
// the network plugin can still reach the API and etcd.
func (p *Procedure) AddSteps(plan *operation.Plan) {
	all := p.selectHosts(func(*hosts.Host) bool { return true })
	add := func(planned operation.PlannedStep, step moduleStep, calls ...moduleCall) {
		step.procedure, step.calls = p, calls
		planned.Step, planned.IsolateFailures = step, p.IsolateFailures
		plan.AddStep(planned)
	}
	add(operation.PlannedStep{Name: "Stop the kubelet and unmount volumes", Targets: all, Irreversible: true, EventReason: "KubeletStopped"},
		moduleStep{summary: "stopped the kubelet", isGuarded: true},
		buildStopCall(nodeapi.ComponentKubelet, nodeapi.ComponentVolumeUsers), moduleCall{nodeapi.ModuleUnmount, buildTimeoutArguments})
	add(operation.PlannedStep{Name: "Remove pods from the pod network", Targets: all}, moduleStep{}, buildStopCall(nodeapi.ComponentPods))
	isWorker := func(host *hosts.Host) bool { return !host.IsControlPlane && !host.IsEtcd }
	add(operation.PlannedStep{Name: "Stop the workers", Targets: p.selectHosts(isWorker)}, moduleStep{},
		buildStopCall(nodeapi.ComponentRuntime))
	isControlPlane := func(host *hosts.Host) bool { return host.IsControlPlane }
	add(operation.PlannedStep{Name: "Stop the control planes", Targets: p.selectHosts(isControlPlane), Irreversible: true},
		moduleStep{}, buildStopCall(nodeapi.ComponentRuntime))
	isEtcd := func(host *hosts.Host) bool { return host.IsEtcd }
	add(operation.PlannedStep{Name: "Stop etcd", Targets: p.selectHosts(isEtcd), Irreversible: true},
		moduleStep{summary: "stopped etcd"}, buildStopCall(nodeapi.ComponentRuntime, nodeapi.ComponentEtcd))
	add(operation.PlannedStep{Name: "Restore the network and the resolver", Targets: all}, moduleStep{}, cleanNetworkCall, restoreResolverCall)
	add(operation.PlannedStep{Name: "Delete files, programs and units", Targets: all, Irreversible: true, EventReason: "HostReset"},
		moduleStep{summary: "reset the host", isGuarded: true}, moduleCall{nodeapi.ModuleWipe, buildTimeoutArguments})
	add(operation.PlannedStep{Name: "Verify the reset", Targets: all}, moduleStep{}, verifyCall)
	for _, host := range p.Hosts {
		plan.AddList(host.Name, "etcd backups, which hold every Secret and are kept", host.Inspection.EtcdBackups)
	}
}

// NewAPIServerStopStep returns a step that stops the kubelet, and then the API server gracefully.
func (p *Procedure) NewAPIServerStopStep() operation.Step {
	calls := []moduleCall{buildStopCall(nodeapi.ComponentKubelet, nodeapi.ComponentAPIServer)}
	return moduleStep{procedure: p, calls: calls, summary: "stopped the API server"}
}

// IsVerified reports whether this run has observed that nothing of Kubernetes remains on the host.
func (p *Procedure) IsVerified(hostName string) bool {
	_, isVerified := p.verified.Load(hostName)
	return isVerified
}

func (p *Procedure) selectHosts(isSelected func(*hosts.Host) bool) (names []string) {
	for _, host := range p.Hosts {
		if isSelected(host) {
			names = append(names, host.Name)
		}
	}
	return names
}

// moduleStep runs idempotent node modules in order.
type moduleStep struct {
	operation.BaseStep
	procedure *Procedure
	calls     []moduleCall
	summary   string
	isGuarded bool
}

func (s moduleStep) CheckPreconditions(ctx context.Context, target operation.Target) error {
	if !s.isGuarded || s.procedure.CheckPreconditions == nil {
		return nil
	}
	return s.procedure.CheckPreconditions(ctx, target)
}

func (s moduleStep) Apply(ctx context.Context, target operation.Target) (outcome operation.Outcome, err error) {
	p := s.procedure
	layout, err := p.HostClient.GetLayout(target.Name)
	if err != nil {
		return outcome, err
	}
	layout.Etcd = p.Hosts[slices.IndexFunc(p.Hosts, func(host *hosts.Host) bool { return host.Name == target.Name })].IsEtcd
	var details struct {
		Removed []string `json:"removed,omitempty"`
	}
	outcome.Details = &details
	for _, call := range s.calls {
		result, err := p.HostClient.Call[nodeapi.ChangeResult](ctx, target.Name, call.module, call.buildArguments(layout, p.Options[target.Name]))
		details.Removed, outcome.Warnings = append(details.Removed, result.Removed...), append(outcome.Warnings, result.Warnings...)
		// A call that fails or is interrupted may have done part of its work.
		outcome.Changed = outcome.Changed || result.Changed || err != nil && call.module != nodeapi.ModuleVerify
		if result.RebootRequired {
			outcome.FollowUps = []string{"Reboot " + target.Name + ": " + strings.Join(result.Warnings, "; ")}
		}
		if err != nil {
			return outcome, err
		}
		if call.module == nodeapi.ModuleVerify {
			p.verified.Store(target.Name, true)
		}
	}
	outcome.Summary = s.summary
	return outcome, nil
}
