package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/nodeapi"
	"nozzle/runner/spec"
)

func init() {
	module.Register(spec.Module{
		Name: nodeapi.ModuleInspect, ReadOnly: true, Summary: "Report a host's identity, its cluster and its running components.",
	}, inspectHost)
	module.Register(spec.Module{Name: nodeapi.ModuleAdminAccess, ReadOnly: true, Internal: true}, getAdminAccess)
	module.Register(spec.Module{
		Name: nodeapi.ModuleEtcdStatus, ReadOnly: true, Summary: "List the members of this host's etcd clusters, with their health.",
	}, getEtcdStatus)
	module.Register(spec.Module{
		Name: nodeapi.ModuleEtcdRemove, CheckMode: true,
		Summary: "On a remaining etcd host, save a snapshot and remove members by ID, one at a time, unless etcd would lose its quorum.",
	}, removeEtcdMembers)
	module.Register(spec.Module{
		Name: nodeapi.ModuleRemoveEndpoints, CheckMode: true,
		Summary: "On a remaining host, remove addresses from the API server's etcd endpoints and from the local API proxy, and check both.",
	}, removeEndpoints)
	module.Register(spec.Module{
		Name: nodeapi.ModuleStop, CheckMode: true,
		Summary: "Stop the kubelet, the API server, the containers that use volumes, the pods on the pod network, the runtime, or etcd.",
	}, stopComponents)
	module.Register(spec.Module{
		Name: nodeapi.ModuleUnmount, CheckMode: true, Summary: "Unmount the pods' volumes, and keep their data.",
	}, unmountVolumes)
	module.Register(spec.Module{
		Name: nodeapi.ModuleCleanNetwork, CheckMode: true,
		Summary: "Remove the rules, routes, addresses, links and network namespaces of Kubernetes and its network plugin.",
	}, cleanNetwork)
	module.Register(spec.Module{
		Name: nodeapi.ModuleRestoreResolver, CheckMode: true, Summary: "Remove the cluster's DNS from the host's resolver configuration.",
	}, restoreResolver)
	module.Register(spec.Module{
		Name: nodeapi.ModuleWipe, CheckMode: true, Summary: "Delete the files, programs, units and trusted CAs of a stopped installation.",
	}, wipeFiles)
	module.Register(spec.Module{
		Name: nodeapi.ModuleVerify, ReadOnly: true, Summary: "Fail if Kubernetes objects remain on the host, and list them.",
	}, verifyReset)
}

func listStopFinders(components ...string) (finders []finder) {
	findersByComponent := map[string][]finder{
		nodeapi.ComponentKubelet:     {(*host).findKubeletUnits},
		nodeapi.ComponentAPIServer:   {(*host).findKubeVIP, (*host).findAPIServers},
		nodeapi.ComponentVolumeUsers: {(*host).findVolumeUsers},
		nodeapi.ComponentPods:        {(*host).findPodNetworkPods},
		nodeapi.ComponentRuntime:     {(*host).findKubeVIP, (*host).findAllPods, (*host).findRuntimeUnits, (*host).findPodProcesses},
		nodeapi.ComponentEtcd:        {(*host).findEtcdUnits},
	}
	for _, component := range components {
		finders = append(finders, findersByComponent[component]...)
	}
	return finders
}

// listNetworkFinders orders the finders by dependency: IPVS services are identified by ipsets and link addresses, and an
// ipset cannot be destroyed while a rule refers to it.
func listNetworkFinders(includeRules bool) (finders []finder) {
	if includeRules {
		finders = []finder{(*host).findIPVSServices, (*host).findIPTablesRules, (*host).findNFTables, (*host).findIPSets}
	}
	return append(finders, (*host).findVirtualIPs, (*host).findRoutes, (*host).findLinks, (*host).findNetworkNamespaces)
}

func listResolverFinders() []finder {
	return []finder{(*host).findResolverSources, (*host).findResolvConf}
}

// listWipeFinders includes findVirtualIPs because the wipe deletes the manifest that identifies those addresses.
func listWipeFinders() []finder {
	return []finder{
		(*host).findVirtualIPs, (*host).findMounts,
		combineConcurrently((*host).findInstallation, (*host).findTrustedCAs, (*host).findLogindDropIn),
	}
}

// findInstallation deletes the unit files last, because isPackagedUnit needs them to resume an interrupted wipe.
func (h *host) findInstallation(ctx context.Context) (finding, error) {
	files, filesErr := h.findFiles(ctx)
	unitFiles, unitsErr := h.findUnitFiles(ctx)
	return joinFindings(files, unitFiles), errors.Join(filesErr, unitsErr)
}

func stopComponents(ctx context.Context, call *module.Call, arguments *nodeapi.StopArguments) (module.Result, error) {
	h := newHost(call, arguments.Layout, arguments.TimeoutSeconds)
	h.gracePeriod = time.Duration(max(arguments.GracePeriodSeconds, 0)) * time.Second
	return h.removeFindings(ctx, listStopFinders(arguments.Components...)...)
}

func unmountVolumes(ctx context.Context, call *module.Call, arguments *nodeapi.TimeoutArguments) (module.Result, error) {
	return newHost(call, arguments.Layout, arguments.TimeoutSeconds).removeFindings(ctx, (*host).findVolumeMounts)
}

func cleanNetwork(ctx context.Context, call *module.Call, arguments *nodeapi.NetworkArguments) (module.Result, error) {
	h := newHost(call, arguments.Layout, defaultTimeoutSeconds)
	h.sshPort = arguments.SSHPort
	return h.removeFindings(ctx, listNetworkFinders(arguments.Rules)...)
}

func restoreResolver(ctx context.Context, call *module.Call, arguments *nodeapi.ResolverArguments) (module.Result, error) {
	h := newHost(call, arguments.Layout, defaultTimeoutSeconds)
	h.upstreamDNS = arguments.Upstream
	return h.removeFindings(ctx, listResolverFinders()...)
}

func wipeFiles(ctx context.Context, call *module.Call, arguments *nodeapi.TimeoutArguments) (module.Result, error) {
	return newHost(call, arguments.Layout, arguments.TimeoutSeconds).removeFindings(ctx, listWipeFinders()...)
}

func verifyReset(ctx context.Context, call *module.Call, arguments *nodeapi.VerifyArguments) (module.Result, error) {
	h := newHost(call, arguments.Layout, defaultTimeoutSeconds)
	if err := h.validateCall(); err != nil {
		return nil, err
	}
	found, err := combineConcurrently(slices.Concat(
		listStopFinders(nodeapi.ComponentKubelet, nodeapi.ComponentRuntime, nodeapi.ComponentEtcd),
		listNetworkFinders(arguments.Rules), listResolverFinders(), listWipeFinders(),
	)...)(h, ctx)
	remaining := slices.Compact(slices.Sorted(slices.Values(found.descriptions)))
	if err == nil && len(remaining) > 0 {
		err = fmt.Errorf("the reset is incomplete; these objects remain: %s", strings.Join(remaining, ", "))
	}
	return module.Result{"left": remaining}, err
}
