package removenode

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/etcd"
	"nozzle/runner/kubernetes/hosts"
	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/remote/nodeapi"
)

// controlPlaneChanges is what the removal of a control plane or an etcd member involves beyond that of a worker.
type controlPlaneChanges struct {
	// apiServerAddresses and etcdAddresses are the addresses and names that the remaining hosts must stop using.
	apiServerAddresses, etcdAddresses []string
	// remainingEndpoint is the host:port of an API server that remains.
	remainingEndpoint string
	// etcdHost is a remaining host that runs etcd, and etcdRemovalOrder lists the hosts whose members it removes.
	etcdHost         string
	etcdRemovalOrder []string
	// runningAPIHosts are the remaining hosts that run an API server.
	runningAPIHosts []string
	// apiServerHosts and proxyHosts are the remaining hosts to reconfigure.
	apiServerHosts, proxyHosts []string
}

func (p *planner) planControlPlane(ctx context.Context, pods []*corev1.Pod) error {
	controlPlanes := p.selectHosts(func(host *leavingHost) bool { return host.IsControlPlane })
	etcdHosts := p.selectHosts(func(host *leavingHost) bool { return host.IsEtcd })
	if controlPlanes == nil && etcdHosts == nil {
		return nil
	}
	var remaining []operation.InspectedHost
	var inspection sync.WaitGroup
	inspection.Go(func() {
		remaining = p.state.InspectOptionalHosts(ctx, operation.ExcludeNames(p.inventory.ClusterHosts, p.hostNames))
	})
	var removals []etcd.Removal
	if etcdHosts != nil {
		removals = p.planEtcd(ctx, etcdHosts)
	}
	inspection.Wait()
	remaining = p.reportUninspected(remaining)
	p.collectAddresses(remaining, removals)
	if controlPlanes != nil {
		if p.controlPlane.remainingEndpoint = findRemainingEndpoint(remaining, p.remainingNodes); p.controlPlane.remainingEndpoint == "" {
			p.plan.Block(errLastControlPlane)
			return nil
		}
		p.plan.FollowUps = append(p.plan.FollowUps,
			fmt.Sprintf("If an external load balancer fronts the API, remove %s from it.", strings.Join(controlPlanes, ", ")))
	}
	p.planRemainingHosts(remaining)
	p.checkAPIContinuity()
	p.checkPodEndpoints(pods)
	return p.planConfigMaps(ctx)
}

func (p *planner) planEtcd(ctx context.Context, leavingHosts []string) []etcd.Removal {
	remainingHosts := operation.ExcludeNames(p.inventory.EtcdHosts, p.hostNames)
	if len(remainingHosts) == 0 {
		p.plan.Blockf("%s cannot leave etcd: %s lists no etcd host that would remain; to destroy the whole cluster, use nozzle.kube.reset",
			strings.Join(leavingHosts, ", "), p.inventory.GetPosition())
		return nil
	}
	status, err := p.state.HostClient.GetEtcdStatus(ctx, remainingHosts)
	if err == nil {
		err = status.CheckQuorum()
	}
	if err != nil {
		p.plan.Blockf("%s cannot leave etcd: %w", strings.Join(leavingHosts, ", "), err)
		return nil
	}
	var candidates []etcd.Candidate
	for _, host := range p.leaving {
		candidates = append(candidates, host.Candidate)
	}
	removals, err := etcd.PlanRemovals(candidates, status.Clusters)
	p.plan.Block(err)
	p.controlPlane.etcdHost = status.HostName
	for _, removal := range removals {
		p.describeEtcdRemoval(removal)
	}
	for _, name := range operation.ExcludeNames(leavingHosts, p.controlPlane.etcdRemovalOrder) {
		if err == nil {
			p.plan.AddNotef(name, "It has no etcd member.")
		}
	}
	return removals
}

func (p *planner) describeEtcdRemoval(removal etcd.Removal) {
	name := removal.Cluster.Name
	for _, member := range removal.Leaving {
		target := p.plan.FindTarget(member.HostName)
		if target.EtcdMemberIDs = append(target.EtcdMemberIDs, member.ID); len(target.EtcdMemberIDs) == 1 {
			p.controlPlane.etcdRemovalOrder = append(p.controlPlane.etcdRemovalOrder, target.Name)
		}
		p.plan.AddNotef(target.Name, "%s: take a snapshot, then remove member %s", name, member.EtcdMember)
	}
	var remainingIDs []string
	for _, member := range removal.Remaining {
		remainingIDs = append(remainingIDs, member.ID)
	}
	slices.Sort(remainingIDs)
	voterCount, toleratedCount := removal.CountVoters()
	tolerance := "no failure: the loss of one more member stops the cluster"
	if toleratedCount > 0 {
		tolerance = humanize.FormatCount(toleratedCount, "failure")
	}
	p.plan.Impacts = append(p.plan.Impacts, operation.Impact{
		Category: name, Key: fmt.Sprintf("%s/%s/%s/%d", name, removal.Cluster.ID, strings.Join(remainingIDs, ","), toleratedCount),
		Description: fmt.Sprintf("left with %s, it tolerates %s", humanize.FormatCount(voterCount, "voting member"), tolerance),
	})
	if voterCount%2 == 0 && name == "etcd" {
		p.plan.FollowUps = append(p.plan.FollowUps, fmt.Sprintf("etcd has %d members, and kubespray refuses an even number. "+
			"List a new host last in the groups etcd and kube_control_plane, and run kubespray's cluster.yml. "+
			"Until then, its playbooks need -e ignore_assert_errors=yes.", voterCount))
	}
}

// reportUninspected returns the hosts that responded, and reports the others, which do not block the removal.
func (p *planner) reportUninspected(remaining []operation.InspectedHost) []operation.InspectedHost {
	var descriptions, names []string
	remaining = slices.DeleteFunc(remaining, func(host operation.InspectedHost) bool {
		if host.Err != nil {
			descriptions, names = append(descriptions, fmt.Sprintf("%s: %v", host.Name, host.Err)), append(names, host.Name)
		}
		return host.Err != nil
	})
	p.plan.AddList("", "Hosts that cannot be inspected, and so are not reconfigured", descriptions)
	if names != nil {
		p.plan.FollowUps = append(p.plan.FollowUps, fmt.Sprintf("Once %s can be reached, run this command again to reconfigure it, "+
			"before you edit the inventory.", humanize.JoinNames(names)))
	}
	return remaining
}

// collectAddresses excludes every address of a remaining host, which the leaving one may share as an SSH address behind NAT.
func (p *planner) collectAddresses(remaining []operation.InspectedHost, removals []etcd.Removal) {
	changes := &p.controlPlane
	var remainingAddresses []string
	for _, host := range remaining {
		remainingAddresses = append(remainingAddresses, host.Inspection.Addresses...)
	}
	for _, node := range p.remainingNodes {
		remainingAddresses = append(remainingAddresses, object.ListNodeAddresses(node)...)
	}
	for _, removal := range removals {
		for _, member := range removal.Remaining {
			remainingAddresses = append(remainingAddresses, member.Addresses...)
		}
		for _, member := range removal.Leaving {
			changes.etcdAddresses = append(changes.etcdAddresses, member.Addresses...)
		}
	}
	for _, host := range p.leaving {
		if host.IsControlPlane {
			changes.apiServerAddresses = append(changes.apiServerAddresses, host.listAddresses()...)
		}
		if host.IsEtcd {
			changes.etcdAddresses = append(changes.etcdAddresses, host.listAddresses()...)
		}
	}
	changes.apiServerAddresses = operation.ExcludeNames(hosts.NormalizeAddresses(changes.apiServerAddresses), remainingAddresses)
	changes.etcdAddresses = operation.ExcludeNames(hosts.NormalizeAddresses(changes.etcdAddresses), remainingAddresses)
}

// findRemainingEndpoint prefers the hosts' reports to their Nodes, which may be NotReady after a control plane has died.
func findRemainingEndpoint(remaining []operation.InspectedHost, nodes []*corev1.Node) string {
	for _, host := range remaining {
		if endpoint := host.Inspection.APIServerEndpoint; endpoint != "" {
			return endpoint
		}
	}
	for _, node := range nodes {
		if object.IsControlPlane(node) && object.IsNodeReady(node) {
			return net.JoinHostPort(append(object.ListNodeAddresses(node), node.Name)[0], "6443")
		}
	}
	return ""
}

// isSubset reports whether addresses is not empty, and contains only addresses that leave.
func isSubset(addresses, leaving []string) bool {
	return len(addresses) > 0 && len(operation.ExcludeNames(addresses, leaving)) == 0
}

// planRemainingHosts selects the hosts to reconfigure, and refuses to leave one without an API server or an etcd member.
func (p *planner) planRemainingHosts(remaining []operation.InspectedHost) {
	changes, dependentHosts := &p.controlPlane, map[string][]string{}
	for _, host := range remaining {
		inspection := host.Inspection
		if inspection.APIServerEndpoint != "" {
			changes.runningAPIHosts = append(changes.runningAPIHosts, host.Name)
		}
		for kubeconfig, addresses := range inspection.APIServersByKubeconfig {
			if isSubset(addresses, changes.apiServerAddresses) {
				dependentHosts[kubeconfig] = append(dependentHosts[kubeconfig], host.Name)
			}
		}
		if isSubset(inspection.EtcdServers, changes.etcdAddresses) {
			p.plan.Blockf("the API server on %s uses only the etcd at %s; add the other members to --etcd-servers in its "+
				"manifests/kube-apiserver.yaml first", host.Name, humanize.JoinNames(inspection.EtcdServers))
		} else if hosts.Intersects(inspection.EtcdServers, changes.etcdAddresses) {
			changes.apiServerHosts = append(changes.apiServerHosts, host.Name)
		}
		// A proxy whose file is up to date is included, because an interrupted run may not have reloaded it.
		if len(inspection.ProxyUpstreams) > 0 && len(changes.apiServerAddresses) > 0 {
			changes.proxyHosts = append(changes.proxyHosts, host.Name)
		}
	}
	p.plan.AddList("", "API servers to restart with new --etcd-servers, one at a time", changes.apiServerHosts)
	p.plan.AddList("", "Local API proxies to update, one at a time", changes.proxyHosts)
	for _, kubeconfig := range slices.Sorted(maps.Keys(dependentHosts)) {
		hostNames := humanize.JoinNames(dependentHosts[kubeconfig])
		if kubeconfig == nodeapi.AdminKubeconfig {
			p.plan.FollowUps = append(p.plan.FollowUps, fmt.Sprintf("Point %s at another API server on %s.", kubeconfig, hostNames))
		} else {
			p.plan.Blockf("%s on %s uses only the API server that is leaving; point it at a load balancer or another control plane first",
				kubeconfig, hostNames)
		}
	}
}

// checkAPIContinuity refuses to stop the API server that this run depends on, and names an outage that it cannot avoid.
func (p *planner) checkAPIContinuity() {
	changes := p.controlPlane
	if p.resetsHosts && nodeapi.MatchEndpointHost(p.state.API.PinnedHost, changes.apiServerAddresses) {
		p.plan.Blockf("kubeconfig names the API server that is leaving (%s); pass one for another control plane, or none", p.state.API.PinnedHost)
	}
	runsAPIServer := func(host *leavingHost) bool { return host.Inspection != nil && host.Inspection.APIServerEndpoint != "" }
	if len(changes.runningAPIHosts) == 1 && len(changes.apiServerHosts) == 1 && !slices.ContainsFunc(p.leaving, runsAPIServer) {
		p.plan.Impacts = append(p.plan.Impacts, operation.Impact{
			Category: "Outage", Description: "the API is unavailable while its only server restarts on " + changes.apiServerHosts[0], Key: "api-outage",
		})
	}
}

// checkPodEndpoints refuses to cut off a pod that is configured with one API server's address, as Cilium's agents may be.
func (p *planner) checkPodEndpoints(pods []*corev1.Pod) {
	usesLeavingAddress := func(container corev1.Container) bool {
		return slices.ContainsFunc(container.Env, func(variable corev1.EnvVar) bool {
			return variable.Name == object.APIHostVariable && nodeapi.MatchEndpointHost(variable.Value, p.controlPlane.apiServerAddresses)
		})
	}
	var dependentPods []*corev1.Pod
	for _, pod := range pods {
		if !object.IsMirrorPod(pod) && !object.IsPodFinished(pod) && slices.ContainsFunc(pod.Spec.Containers, usesLeavingAddress) &&
			slices.ContainsFunc(p.remainingNodes, func(node *corev1.Node) bool { return node.Name == pod.Spec.NodeName }) {
			dependentPods = append(dependentPods, pod)
		}
	}
	if dependentPods != nil {
		p.plan.Block(errors.New(object.APIHostVariable + " names only the API server that is leaving in the pods " +
			humanize.JoinNames(object.FormatPodNames(dependentPods)) + "; change it first (for Cilium, the Helm value k8sServiceHost)"))
	}
}
