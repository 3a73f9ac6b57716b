package removenode

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/hosts"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/remote/nodeapi"
)

const (
	// healthCheckTimeout allows for a kubelet that takes a minute to restart an API server.
	healthCheckTimeout = 2 * time.Minute
	// withdrawalTimeout exceeds the time in which a dead API server's endpoint expires: a 15 s lease, reconciled every 10 s.
	withdrawalTimeout = 45 * time.Second
)

// apiEndpointSlice is the EndpointSlice of the Service kubernetes.
var apiEndpointSlice = client.NewDynamicCollection[endpointSlice](
	schema.GroupVersionResource{Group: "discovery.k8s.io", Version: "v1", Resource: "endpointslices"}).
	InNamespace("default").WithFieldSelector("metadata.name=kubernetes")

type endpointSlice struct {
	Endpoints []struct {
		Addresses []string `json:"addresses"`
	} `json:"endpoints"`
}

// addControlPlaneSteps restarts the remaining API servers while the leaving one still serves, and stops that one while its
// etcd member can still record the withdrawal of its endpoint.
func (p *planner) addControlPlaneSteps() {
	changes := p.controlPlane
	if members := p.selectHosts(func(host *leavingHost) bool { return host.IsControlPlane || host.IsEtcd }); members != nil {
		p.plan.AddStep(operation.PlannedStep{Name: "Update kubeadm's ConfigMaps", Targets: members[:1], Step: updateConfigMapsStep{planner: p}})
	}
	p.plan.AddStep(operation.PlannedStep{
		Name: "Update --etcd-servers", Targets: changes.apiServerHosts, Sequential: true,
		Step: removeEndpointsStep{planner: p, summary: "updated --etcd-servers", etcdAddresses: changes.etcdAddresses},
	})
	p.plan.AddStep(operation.PlannedStep{
		Name: "Update the local API proxy", Targets: changes.proxyHosts, Sequential: true,
		Step: removeEndpointsStep{planner: p, summary: "updated the API proxy", apiServerAddresses: changes.apiServerAddresses},
	})
	p.plan.AddStep(operation.PlannedStep{
		Name: "Stop the API server", Targets: p.selectHosts(func(host *leavingHost) bool { return host.IsControlPlane && p.resetsHosts }),
		Irreversible: true, Sequential: true, EventReason: "APIServerStopped",
		Step: guardedStep{p.procedure.NewAPIServerStopStep(), p.checkAPIServerDispensable},
	})
	// An API server that is neither reset nor known to be down keeps its endpoint.
	isStopped := func(host *leavingHost) bool {
		isDown := host.Node == nil || !object.IsNodeReady(host.Node) || slices.Contains(changes.etcdRemovalOrder, host.Name)
		return host.IsControlPlane && (p.resetsHosts || isDown)
	}
	p.plan.AddStep(operation.PlannedStep{
		Name: "Wait for the API endpoint's withdrawal", Targets: p.selectHosts(isStopped), Step: withdrawalStep{planner: p},
	})
	p.plan.AddStep(operation.PlannedStep{
		Name: "Take a snapshot and leave etcd", Targets: changes.etcdRemovalOrder, Irreversible: true, Sequential: true,
		EventReason: "EtcdMemberRemoved", Step: guardedStep{leaveEtcdStep{planner: p}, p.checkDrained},
	})
}

// guardedStep is a step with the preconditions of its caller.
type guardedStep struct {
	operation.Step
	check func(context.Context, operation.Target) error
}

func (s guardedStep) CheckPreconditions(ctx context.Context, target operation.Target) error {
	return s.check(ctx, target)
}

// removeEndpointsStep reconfigures a remaining host. The module restores the old configuration if its health check fails.
type removeEndpointsStep struct {
	operation.BaseStep
	planner                           *planner
	apiServerAddresses, etcdAddresses []string
	summary                           string
}

func (s removeEndpointsStep) Apply(ctx context.Context, target operation.Target) (operation.Outcome, error) {
	hostClient := s.planner.state.HostClient
	layout, err := hostClient.GetLayout(target.Name)
	if err != nil {
		return operation.Outcome{}, err
	}
	arguments := nodeapi.RemoveEndpointsArguments{
		Layout: layout, APIServerAddresses: s.apiServerAddresses, EtcdAddresses: s.etcdAddresses, TimeoutSeconds: healthCheckTimeout.Seconds(),
	}
	defer s.planner.state.API.StartProgressReports(func() []string { return []string{"the health check on " + target.Name} })()
	if s.etcdAddresses != nil {
		defer s.planner.state.API.ExpectOutage()()
	}
	result, err := hostClient.Call[nodeapi.ChangeResult](ctx, target.Name, nodeapi.ModuleRemoveEndpoints, arguments)
	switch {
	case hosts.IsUnreachable(err) && ctx.Err() == nil:
		return operation.Outcome{
			Warnings:  []string{"not reconfigured, because it is unreachable: " + err.Error()},
			FollowUps: []string{"Once " + target.Name + " can be reached, run this command again to reconfigure it, before you edit the inventory."},
		}, nil
	case err != nil:
		return operation.Outcome{Changed: true, Warnings: result.Warnings}, err
	}
	return operation.Outcome{Changed: result.Changed, Summary: s.summary, Warnings: result.Warnings}, nil
}

// withdrawalStep waits until the Service kubernetes no longer sends requests to a stopped API server.
type withdrawalStep struct {
	operation.BaseStep
	planner *planner
}

func (s withdrawalStep) Apply(ctx context.Context, target operation.Target) (operation.Outcome, error) {
	api, host := s.planner.state.API, s.planner.getHost(target.Name)
	addresses := slices.DeleteFunc(host.listAddresses(), func(address string) bool {
		return !slices.Contains(s.planner.controlPlane.apiServerAddresses, address)
	})
	description := fmt.Sprintf("the endpoint of %s to leave the Service default/kubernetes", target.Name)
	defer api.StartProgressReports(func() []string { return []string{description} })()
	timed, cancel := context.WithTimeout(ctx, withdrawalTimeout)
	defer cancel()
	err := api.WaitUntil(timed, apiEndpointSlice, func(change client.Change[endpointSlice]) bool {
		for _, slice := range change.Objects {
			for _, endpoint := range slice.Endpoints {
				if hosts.Intersects(endpoint.Addresses, addresses) {
					return false
				}
			}
		}
		return true
	})
	if err != nil && timed.Err() != nil && ctx.Err() == nil {
		return operation.Outcome{Warnings: []string{fmt.Sprintf("stopped waiting after %s for %s", withdrawalTimeout, description)}}, nil
	}
	return operation.Outcome{}, err
}

type leaveEtcdStep struct {
	operation.BaseStep
	planner *planner
}

// Apply relies on the module to check the quorum again before each removal.
func (s leaveEtcdStep) Apply(ctx context.Context, target operation.Target) (operation.Outcome, error) {
	hostClient, etcdHost := s.planner.state.HostClient, s.planner.controlPlane.etcdHost
	layout, err := hostClient.GetLayout(etcdHost)
	if err != nil {
		return operation.Outcome{}, err
	}
	layout.SnapshotDir = s.planner.snapshotDirectory
	arguments := nodeapi.EtcdRemoveArguments{Layout: layout, MemberIDs: target.EtcdMemberIDs}
	result, err := hostClient.Call[nodeapi.EtcdRemoveResult](ctx, etcdHost, nodeapi.ModuleEtcdRemove, arguments)
	outcome := operation.Outcome{Changed: result.Changed || err != nil, Details: result}
	if len(result.Snapshots) > 0 {
		outcome.FollowUps = []string{fmt.Sprintf("Once the cluster is healthy, delete %s on %s: a snapshot holds every Secret.",
			strings.Join(result.Snapshots, " and "), etcdHost)}
	}
	if err != nil {
		return outcome, fmt.Errorf("on %s: %s", etcdHost, err.Error()) // not wrapped: it is not the target that may be unreachable
	}
	outcome.Summary = "left etcd"
	return outcome, nil
}

// checkAPIServerDispensable observes that another API server works, and that etcd can still do without the target's members.
// Both were true when the plan was made, but a drain can take minutes.
func (p *planner) checkAPIServerDispensable(ctx context.Context, target operation.Target) error {
	if err := p.checkDrained(ctx, target); err != nil {
		return err
	}
	if hostNames := p.controlPlane.runningAPIHosts; hostNames != nil {
		probe, cancel := context.WithTimeout(ctx, operation.OptionalHostTimeout)
		defer cancel()
		api, err := p.state.HostClient.ConnectAPI(probe, hosts.ClusterAccess{ControlPlanes: hostNames}, p.state.API.Options)
		if err != nil {
			return fmt.Errorf("the API server is not stopped, because it may be the last one: %w", err)
		}
		api.Close()
	}
	if len(target.EtcdMemberIDs) == 0 {
		return nil
	}
	status, err := p.state.HostClient.GetEtcdStatus(ctx, []string{p.controlPlane.etcdHost})
	if err != nil {
		return err
	}
	var leavingIDs []string
	for _, other := range p.plan.Targets {
		leavingIDs = append(leavingIDs, other.EtcdMemberIDs...)
	}
	for _, cluster := range status.Clusters {
		if _, err := cluster.OrderRemovals(leavingIDs); err != nil {
			return err
		}
	}
	return nil
}

// checkEtcdMembersRemoved observes that etcd no longer counts on the target's members.
func (p *planner) checkEtcdMembersRemoved(ctx context.Context, target operation.Target) error {
	if len(target.EtcdMemberIDs) == 0 {
		return nil
	}
	status, err := p.state.HostClient.GetEtcdStatus(ctx, []string{p.controlPlane.etcdHost})
	if err != nil {
		return err
	}
	for _, cluster := range status.Clusters {
		for _, member := range cluster.Members {
			if slices.Contains(target.EtcdMemberIDs, member.ID) {
				return fmt.Errorf("the host is not reset, because %s still has its member %s", cluster.Name, member)
			}
		}
	}
	return nil
}
