package operationtest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"nozzle/runner/kubernetes/hosts"
	"nozzle/runner/remote/nodeapi"
	"nozzle/runner/wire"
)

const etcdClusterID = "c1"

// moduleArguments is the union of the arguments that the simulation reads.
type moduleArguments struct {
	Components         []string `json:"what"`
	MemberIDs          []string `json:"members"`
	APIServerAddresses []string `json:"api_server_addresses"`
	EtcdAddresses      []string `json:"etcd_addresses"`
}

// simulateModule requires the fleet's mutex.
func (f *Fleet) simulateModule(host *Host, call wire.Call) (any, error) {
	var arguments moduleArguments
	if err := hosts.DecodeDict(call.Args, &arguments); err != nil {
		return nil, err
	}
	changeCount := len(f.changes)
	switch call.Module {
	case nodeapi.ModuleInspect:
		return host.Inspection, nil
	case nodeapi.ModuleAdminAccess:
		if host.Inspection.APIServerEndpoint == "" {
			return nil, errors.New("it runs no API server")
		}
		return nodeapi.AdminAccess{Kubeconfig: string(host.Endpoint.Kubeconfig()), Address: host.Endpoint.Address()}, nil
	case nodeapi.ModuleEtcdStatus, nodeapi.ModuleEtcdRemove:
		return f.simulateEtcd(host, call.Module, arguments.MemberIDs)
	case nodeapi.ModuleVerify:
		if !host.IsReset() {
			return nil, fmt.Errorf("these remain: %s", strings.Join(slices.Sorted(maps.Keys(host.remaining)), ", "))
		}
	case nodeapi.ModuleRemoveEndpoints:
		f.removeAddresses(host, "etcd_servers", &host.Inspection.EtcdServers, arguments.EtcdAddresses)
		f.removeAddresses(host, "proxy_upstreams", &host.Inspection.ProxyUpstreams, arguments.APIServerAddresses)
	case nodeapi.ModuleStop:
		for _, component := range arguments.Components {
			f.stopComponent(host, component)
		}
	default:
		f.removePart(host, call.Module)
	}
	return nodeapi.ChangeResult{Changed: len(f.changes) > changeCount}, nil
}

func (f *Fleet) recordChange(host *Host, change string) {
	f.changes = append(f.changes, host.Name+" "+strings.TrimPrefix(change, "nozzle.kube."))
}

func (f *Fleet) removeAddresses(host *Host, setting string, addresses *[]string, removed []string) {
	if hosts.Intersects(*addresses, removed) {
		*addresses = slices.DeleteFunc(slices.Clone(*addresses), func(address string) bool { return slices.Contains(removed, address) })
		f.recordChange(host, setting)
	}
}

func (f *Fleet) removePart(host *Host, part string) {
	if host.remaining[part] {
		delete(host.remaining, part)
		f.recordChange(host, part)
	}
	if part == nodeapi.ModuleWipe {
		host.Inspection.Installed, host.Inspection.CAHashes = false, nil
	}
}

func (f *Fleet) stopComponent(host *Host, component string) {
	f.removePart(host, component)
	switch component {
	case nodeapi.ComponentKubelet:
		host.Inspection.RunsKubelet = false
	case nodeapi.ComponentEtcd:
		host.Inspection.RunsEtcd, host.Inspection.EtcdClusterIDs, host.Inspection.EtcdMemberIDs = false, nil, nil
	case nodeapi.ComponentAPIServer, nodeapi.ComponentRuntime:
		if host.Inspection.APIServerEndpoint != "" {
			f.recordChange(host, nodeapi.ComponentAPIServer)
			f.stopAPIServer(host)
		}
	}
}

func (f *Fleet) stopAPIServer(host *Host) {
	if host.Inspection.APIServerEndpoint != "" {
		host.Inspection.APIServerEndpoint, host.Inspection.EtcdServers = "", nil
		f.publishAPIServers()
		host.Endpoint.Stop()
	}
}

func (f *Fleet) describeEtcd() nodeapi.EtcdCluster {
	cluster := nodeapi.EtcdCluster{Name: "etcd", ID: etcdClusterID, Members: slices.Clone(f.EtcdMembers)}
	var runningIDs []string
	for i, member := range cluster.Members {
		isRunning := func(host *Host) bool {
			return !host.IsDown && slices.Contains(host.Inspection.EtcdMemberIDs, member.ID)
		}
		if cluster.Members[i].Answers = slices.ContainsFunc(f.hosts, isRunning); cluster.Members[i].Answers {
			runningIDs = append(runningIDs, member.ID)
		}
	}
	if len(runningIDs) > len(cluster.Members)/2 {
		cluster.Leader = runningIDs[0]
	}
	for i, member := range cluster.Members {
		cluster.Members[i].Healthy = member.Answers && cluster.Leader != ""
	}
	return cluster
}

func (f *Fleet) simulateEtcd(host *Host, module string, memberIDs []string) (any, error) {
	isOwnMember := func(member nodeapi.EtcdMember) bool { return slices.Contains(host.Inspection.EtcdMemberIDs, member.ID) }
	if !slices.ContainsFunc(f.EtcdMembers, isOwnMember) {
		return nil, errors.New("it runs no etcd")
	}
	cluster := f.describeEtcd()
	if module == nodeapi.ModuleEtcdStatus {
		return nodeapi.EtcdStatus{Clusters: []nodeapi.EtcdCluster{cluster}}, nil
	}
	removals, err := cluster.OrderRemovals(memberIDs)
	var result nodeapi.EtcdRemoveResult
	for _, removed := range removals {
		f.EtcdMembers = slices.DeleteFunc(f.EtcdMembers, func(member nodeapi.EtcdMember) bool { return member.ID == removed.ID })
		f.changes = append(f.changes, "etcd remove "+removed.ID)
		result = nodeapi.EtcdRemoveResult{Changed: true, Removed: append(result.Removed, removed.ID), Snapshots: []string{"/var/backups/etcd.db"}}
	}
	return result, err
}
