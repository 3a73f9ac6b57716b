// Package reset is the operation nozzle.kube.reset, which removes Kubernetes from hosts without changing their cluster.
package reset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/etcd"
	"nozzle/runner/kubernetes/hosts"
	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/remote/nodeapi"
	"nozzle/runner/source"
)

const selectionHint = "select hosts with --limit; to take a host out of the cluster, use nozzle.kube.remove_node -e node=NAME"

// Definition declares the operation.
var Definition = operation.Definition{
	Name: "reset", ConfirmationVariable: "reset_confirmation", SelectionHint: selectionHint, New: newOperation,
}

type resetOperation struct {
	inventory *operation.Inventory
	// hostNames are the selected hosts, and excludedNames the inventory's other cluster hosts.
	hostNames, excludedNames              []string
	hostOptions                           map[string]HostOptions
	allowForeignHosts, allowUnlistedNodes bool
}

func newOperation(request *operation.Request) (operation.Operation, error) {
	inventory := request.Inventory
	hostNames, err := inventory.SelectHosts(inventory.ClusterHosts)
	if err != nil {
		return nil, err
	}
	if len(hostNames) == 0 {
		return nil, source.Errorf(inventory.GetPosition(), "no selected host is in the groups kube_control_plane, kube_node, calico_rr or etcd")
	}
	acceptRedundantSelectors(request, hostNames)
	return &resetOperation{
		inventory: inventory, hostNames: hostNames, excludedNames: operation.ExcludeNames(inventory.ClusterHosts, hostNames),
		hostOptions:        ReadHostOptions(request, hostNames),
		allowForeignHosts:  request.GetUniformBool(hostNames, "allow_foreign_hosts", false),
		allowUnlistedNodes: request.GetUniformBool(hostNames, "allow_unlisted_nodes", false),
	}, nil
}

// acceptRedundantSelectors accepts remove_node's variables only where ignoring them spares no host.
func acceptRedundantSelectors(request *operation.Request, hostNames []string) {
	if extra := request.GetOptions(""); !extra.GetBool("reset_nodes", true) {
		extra.Reject("reset_nodes", source.Errorf(source.Position{}, "reset does not read the variable reset_nodes").Hintf(selectionHint))
	}
	options := request.GetOptions(hostNames[0])
	for _, name := range []string{"node", "nodes"} {
		pattern, isSet := options.Lookup(name)
		if !isSet {
			continue
		}
		named, err := request.Inventory.MatchPattern(strings.Join(operation.ParseNames(pattern), ","))
		hasSelection := request.Inventory.HasLimit() || request.SavedPlan != nil
		if err != nil || !hasSelection || len(operation.ExcludeNames(hostNames, named)) > 0 {
			options.Reject(name, source.Errorf(source.Position{}, "reset does not read the variable %s, and would reset %s",
				name, humanize.JoinNames(hostNames)).Hintf(selectionHint))
		}
	}
}

func (o *resetOperation) GetRequirements() operation.Requirements {
	requirements := operation.Requirements{Hosts: o.hostNames, InspectHosts: true, HostsLeave: true, APIOptional: true}
	if len(o.excludedNames) > 0 { // a complete reset destroys the API, which holds the Lease
		requirements.LeaseName = operation.BuildLeaseName("reset", o.hostNames...)
	}
	return requirements
}

// planner holds the observations for one plan. nodes and etcdClusters are nil if the API or etcd does not respond.
type planner struct {
	*resetOperation
	state        *operation.ClusterState
	plan         *operation.Plan
	hosts        []*hosts.Host
	nodes        []*corev1.Node
	etcdClusters []nodeapi.EtcdCluster
}

func (o *resetOperation) BuildPlan(ctx context.Context, state *operation.ClusterState) (*operation.Plan, error) {
	p := &planner{resetOperation: o, state: state, plan: &operation.Plan{}}
	for _, host := range state.Hosts {
		if host.Err != nil {
			p.plan.FailedHosts = append(p.plan.FailedHosts, host)
			continue
		}
		host.IsControlPlane = host.IsControlPlane || host.Inspection.APIServerEndpoint != ""
		host.IsEtcd = host.Inspection.RunsEtcd || slices.Contains(o.inventory.EtcdHosts, host.Name)
		p.hosts = append(p.hosts, host.Host)
	}
	if err := p.observeCluster(ctx); err != nil {
		return nil, err
	}
	p.addTargets()
	if isPartial := len(o.excludedNames) > 0 || !p.checkComplete(); isPartial {
		p.checkPartial()
	}
	procedure := &Procedure{HostClient: state.HostClient, Hosts: p.hosts, Options: o.hostOptions, IsolateFailures: true}
	procedure.AddSteps(p.plan)
	p.plan.Question = fmt.Sprintf("Remove Kubernetes from %s?", humanize.FormatCount(len(p.hosts), "host"))
	return p.plan, nil
}

func (p *planner) includesControlPlane() bool {
	return slices.ContainsFunc(p.hosts, func(host *hosts.Host) bool { return host.IsControlPlane || host.IsEtcd })
}

func (p *planner) listNodes(ctx context.Context) (err error) {
	if p.state.API == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, operation.OptionalHostTimeout)
	defer cancel()
	p.nodes, err = p.state.API.List(ctx, object.Nodes)
	return err
}

func (p *planner) observeCluster(ctx context.Context) error {
	if err := p.listNodes(ctx); err != nil && len(p.excludedNames) > 0 {
		return err
	} else if err != nil {
		p.plan.AddNotef("", "The Nodes cannot be compared with the inventory: %v", err) // a broken API must not prevent its reset
	}
	if !p.includesControlPlane() {
		return nil
	}
	// The inspected hosts are known to respond, but the hosts that remain are the better witnesses.
	etcdHosts := operation.ExcludeNames(p.inventory.EtcdHosts, p.hostNames)
	for _, host := range p.hosts {
		if host.Inspection.RunsEtcd {
			etcdHosts = append(etcdHosts, host.Name)
		}
	}
	query, cancel := context.WithTimeout(ctx, operation.OptionalHostTimeout)
	defer cancel()
	// An etcd that is down is a common reason for a reset, and so no error.
	if status, err := p.state.HostClient.GetEtcdStatus(query, etcdHosts); err == nil && status.CheckQuorum() == nil {
		p.etcdClusters = status.Clusters
	}
	return context.Cause(ctx)
}

func (p *planner) addTargets() {
	caHashes := p.state.CAHashes
	for _, host := range p.hosts {
		if caHashes == nil {
			caHashes = host.Inspection.CAHashes
		}
		if err := host.CheckCA(caHashes); err != nil && !p.allowForeignHosts {
			p.plan.Block(err.Hintf("to reset it regardless, pass -e allow_foreign_hosts=true"))
		}
		p.plan.Block(CheckLayout(host, p.inventory))
		target := operation.Target{
			Name: host.Name, SystemUUID: host.Inspection.SystemUUID, EtcdMemberIDs: host.Inspection.EtcdMemberIDs,
			Description: fmt.Sprintf("%s (%s): reset; %s", host.Name, host.Inspection.Hostname, host.Inspection.DescribeComponents()),
		}
		if index := slices.IndexFunc(p.nodes, host.SharesAddress); index >= 0 && len(p.excludedNames) > 0 {
			target.NodeName, target.NodeUID = p.nodes[index].Name, p.nodes[index].UID
		}
		p.plan.Targets = append(p.plan.Targets, target)
	}
	for _, host := range p.plan.FailedHosts {
		p.plan.Targets = append(p.plan.Targets,
			operation.Target{Name: host.Name, Description: host.Name + ": cannot be inspected, and is left as it is"})
	}
	p.plan.ClusterCAHash = cmp.Or(caHashes...)
}

// CheckLayout returns an error if a process on the inspected host uses a directory that a reset would miss.
func CheckLayout(host *hosts.Host, inventory *operation.Inventory) error {
	var errs []error
	for _, description := range host.Inspection.LayoutErrors {
		errs = append(errs, source.Errorf(inventory.GetPosition(), "host %s: %s", host.Name, description).
			Hintf("correct the variable in this inventory or its group_vars"))
	}
	return errors.Join(errs...)
}

// checkComplete plans the reset of the whole inventory. It returns false if that is only some workers of a larger cluster.
func (p *planner) checkComplete() bool {
	running, stopped := p.findUnlisted()
	if len(running) > 0 && !p.includesControlPlane() {
		return false
	}
	p.plan.Cluster = "ALL of it, with every pod and all data in etcd"
	switch {
	case len(running) > 0 && !p.allowUnlistedNodes:
		p.plan.Cluster = p.describeLiveCluster()
		p.plan.Block(source.Errorf(p.inventory.GetPosition(), "the inventory does not list all of this running cluster; it lacks %s",
			strings.Join(running, ", ")).Hintf("add their hosts; to destroy the cluster and leave them running, pass -e allow_unlisted_nodes=true"))
	case !p.includesControlPlane():
		p.plan.Cluster = "unknown; no control plane was inspected"
	}
	for _, description := range slices.Concat(running, stopped) {
		p.plan.Impacts = append(p.plan.Impacts,
			operation.Impact{Category: "Not in the inventory, and not reset", Description: description, Key: description})
	}
	return true
}

// findUnlisted describes the Nodes and etcd members that belong to no selected host.
func (p *planner) findUnlisted() (running, stopped []string) {
	add := func(description string, isRunning bool) {
		if isRunning {
			running = append(running, description)
		} else {
			stopped = append(stopped, description)
		}
	}
	listedNames := map[string]bool{}
	for _, host := range p.state.Hosts {
		listedNames[host.GetExpectedNodeName()] = true
	}
	for _, node := range p.nodes {
		hasAddress := func(host operation.InspectedHost) bool { return host.SharesAddress(node) }
		if !listedNames[node.Name] && !slices.ContainsFunc(p.state.Hosts, hasAddress) {
			add("Node "+node.Name, object.IsNodeReady(node))
		}
	}
	for _, cluster := range p.etcdClusters {
		for _, member := range cluster.Members {
			ownsMember := func(host operation.InspectedHost) bool { return etcd.Candidate{Host: host.Host}.OwnsMember(member) }
			if !slices.ContainsFunc(p.state.Hosts, ownsMember) {
				add(fmt.Sprintf("%s member %s", cluster.Name, member), member.Answers)
			}
		}
	}
	return running, stopped
}

func (p *planner) describeLiveCluster() string {
	if p.state.API == nil {
		return "part of it; no API server responds"
	}
	return fmt.Sprintf("%s (%s), which is running", p.state.API.Description, humanize.FormatCount(len(p.nodes), "node"))
}

// checkPartial plans a reset that the rest of the cluster must survive.
func (p *planner) checkPartial() {
	p.plan.Cluster = p.describeLiveCluster()
	for _, host := range p.hosts {
		removal := "use nozzle.kube.remove_node -e node=" + host.Name
		if index := slices.IndexFunc(p.nodes, host.SharesAddress); index >= 0 {
			p.plan.AddNotef(host.Name, "Node %s is not drained, and will stay in the cluster as NotReady.", p.nodes[index].Name)
			p.plan.FollowUps = append(p.plan.FollowUps, fmt.Sprintf("Join %s again, or %s.", host.Name, removal))
		}
		if p.state.API != nil && p.etcdClusters == nil && host.Inspection.RunsEtcd {
			p.plan.Blockf("%s runs etcd in a running cluster, and no member reports the membership; %s", host.Name, removal)
		}
		for _, cluster := range p.etcdClusters {
			if index := slices.IndexFunc(cluster.Members, etcd.Candidate{Host: host}.OwnsMember); index >= 0 {
				p.plan.Blockf("%s is a current member of %s, %s; %s, which removes the member first",
					host.Name, cluster.Name, cluster.Members[index], removal)
			}
		}
	}
}
