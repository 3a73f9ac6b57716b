package action

import (
	"context"

	"nozzle/runner/action"
	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/hosts"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/kubernetes/operation/removenode"
	"nozzle/runner/remote/nodeapi"
	"nozzle/runner/value"
)

// ClusterArgument is the argument that every module here takes.
type ClusterArgument struct {
	Cluster clusterAccess `arg:"cluster,required"`
}

type clusterAccess struct {
	Kubeconfig string `arg:"kubeconfig" json:"kubeconfig"`
	Context    string `arg:"context" json:"context"`
	// ControlPlanes are the hosts through which to reach the API if there is no kubeconfig.
	ControlPlanes []string       `arg:"control_planes" json:"control_planes"`
	Layout        nodeapi.Layout `arg:"layout" json:"layout" default:"{}"`
	// LeaseHolder, if set, must still hold the Lease that nozzle.kube.lock acquired.
	LeaseHolder string `arg:"lock" json:"lock"`
}

// connect returns the state through which a module builds and applies a plan. The caller closes its API.
func (a clusterAccess) connect(ctx context.Context, task *action.Task) (*operation.ClusterState, error) {
	hostClient := &hosts.Client{
		Connect:   func(hostName string) (hosts.Connection, error) { return task.ConnTo(hostName) },
		GetLayout: func(string) (nodeapi.Layout, error) { return a.Layout, nil },
		BaseCall:  task.Base,
	}
	access := hosts.ClusterAccess{Kubeconfig: a.Kubeconfig, Context: a.Context, ControlPlanes: a.ControlPlanes}
	api, err := hostClient.ConnectAPI(ctx, access, client.Options{Timeouts: client.DefaultTimeouts, ReportProgress: task.Say})
	if err != nil {
		return nil, err
	}
	if a.LeaseHolder != "" && !task.Check {
		if err := (&client.Lease{Client: api, Name: removenode.LeaseName, Holder: a.LeaseHolder}).Renew(ctx); err != nil {
			api.Close()
			return nil, err
		}
	}
	return &operation.ClusterState{API: api, HostClient: hostClient, ConfirmImpacts: operation.AcceptImpacts}, nil
}

// hostArguments describes an inventory host, as the variable kube_host_description of the role nozzle.kube.cluster does.
type hostArguments struct {
	Name           string   `arg:"name,required"`
	NodeName       string   `arg:"node_name"`
	Addresses      []string `arg:"addresses"`
	SSHAddress     string   `arg:"ssh_address"`
	IsControlPlane bool     `arg:"control_plane"`
	IsEtcd         bool     `arg:"etcd"`
	// EtcdMemberIDs is accepted because kube_host_description has it.
	EtcdMemberIDs []string `arg:"etcd_member_ids"`
	// Inspection is the result of nozzle.kube.inspect. A skipped result counts as none.
	Inspection *value.Dict `arg:"survey"`
}

func (a hostArguments) buildHost() (*hosts.Host, error) {
	host := &hosts.Host{
		Name: a.Name, NodeName: a.NodeName, Addresses: operation.ParseNames(value.ListOf(a.Addresses)), SSHAddress: a.SSHAddress,
		IsControlPlane: a.IsControlPlane, IsEtcd: a.IsEtcd,
	}
	if !a.Inspection.Has("hostname") {
		return host, nil
	}
	return host, hosts.DecodeDict(a.Inspection, &host.Inspection)
}

// buildResult converts a struct with json tags to a task's result, and passes taskErr through.
func buildResult(result any, taskErr error) (*value.Dict, error) {
	encoded, err := hosts.EncodeDict(result)
	if err != nil {
		return nil, err
	}
	return encoded, taskErr
}
