// Package removenode is the operation nozzle.kube.remove_node, which takes hosts out of a cluster that keeps running.
//
// The steps that can be reverted or repeated come first: cordon, drain, hooks, and the reconfiguration of the hosts that
// remain. The irreversible steps follow: stop the API server, leave etcd, reset the host, delete the Node.
package removenode

import (
	"strings"

	"nozzle/runner/kubernetes/drain"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/kubernetes/operation/reset"
	"nozzle/runner/source"
)

const (
	// Name is the operation's name, and the owner of its cordons.
	Name = "remove_node"
	// LeaseName is the Lease that lets one removal run at a time.
	LeaseName = "nozzle-remove-node"
)

// Definition declares the operation.
var Definition = operation.Definition{
	Name: Name, ConfirmationVariable: "skip_confirmation", SelectionHint: "name the hosts to remove with -e node=a,b", New: newOperation,
}

type removal struct {
	inventory *operation.Inventory
	hostNames []string

	resetsHosts                 bool
	drainOptions                drain.Options
	strandingPolicy             operation.StrandingPolicy
	preDrainHooks, preWipeHooks []operation.Hook
	resetOptions                map[string]reset.HostOptions
	etcdMemberIDs               map[string][]string
	snapshotDirectory           string
}

func newOperation(request *operation.Request) (operation.Operation, error) {
	hostNames, err := selectHosts(request)
	if err != nil {
		return nil, err
	}
	options := request.GetOptions(hostNames[0])
	r := &removal{
		inventory: request.Inventory, hostNames: hostNames, resetsHosts: request.GetUniformBool(hostNames, "reset_nodes", true),
		drainOptions: drain.Options{
			Timeout: options.GetTimeout("drain_timeout", "360s"), GracePeriodSeconds: options.GetInt("drain_grace_period", drain.PodGracePeriod),
			Force: request.GetUniformBool(hostNames, "allow_ungraceful_removal", false),
		},
		strandingPolicy: options.GetStrandingPolicy(),
		preDrainHooks:   request.LoadHooks(hostNames, "pre_drain_tasks"), preWipeHooks: request.LoadHooks(hostNames, "pre_wipe_tasks"),
		resetOptions: reset.ReadHostOptions(request, hostNames), etcdMemberIDs: map[string][]string{},
		snapshotDirectory: options.GetString("etcd_backup_prefix", ""),
	}
	for _, name := range hostNames {
		r.etcdMemberIDs[name] = request.GetOptions(name).GetNames("etcd_member_id")
	}
	return r, nil
}

func selectHosts(request *operation.Request) (hostNames []string, err error) {
	inventory, pattern := request.Inventory, strings.Join(request.GetOptions("").GetNames("node"), ",")
	if request.SavedPlan != nil {
		hostNames = request.SavedPlan.ListTargetNames()
	} else if pattern != "" {
		hostNames, err = inventory.MatchPattern(pattern)
	}
	switch {
	case err != nil:
		return nil, source.Locate(request.LocateVariable("", "node"), err)
	case len(hostNames) == 0:
		return nil, source.Errorf(request.LocateVariable("", "node"), "no host is selected").Hintf("name the hosts to remove with -e node=a,b")
	case len(inventory.ControlPlanes) > 0 && len(operation.ExcludeNames(inventory.ControlPlanes, hostNames)) == 0:
		return nil, errLastControlPlane
	}
	return hostNames, inventory.CheckWithinLimit(hostNames)
}

var errLastControlPlane = source.Errorf(source.Position{}, "this would remove the last control plane").
	Hintf("to destroy the whole cluster, use nozzle.kube.reset")

func (r *removal) GetRequirements() operation.Requirements {
	return operation.Requirements{Hosts: r.hostNames, InspectHosts: r.resetsHosts, HostsLeave: true, LeaseName: LeaseName, LeaseRequired: true}
}
