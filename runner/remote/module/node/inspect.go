package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/nodeapi"
	"nozzle/runner/remote/sys"
)

// lookupTimeout limits a DNS lookup, because the resolver may be the cluster's own, and down.
const lookupTimeout = 2 * time.Second

func inspectHost(ctx context.Context, call *module.Call, arguments *nodeapi.LayoutArguments) (module.Result, error) {
	h := newHost(call, arguments.Layout, defaultTimeoutSeconds)
	if err := h.validateCall(); err != nil {
		return nil, err
	}
	processes := listProcesses()
	inspection := nodeapi.Inspection{
		Addresses: listHostAddresses(h.listVirtualIPs(ctx, processes)),
		// The kubelet uses the first of these files that exists.
		SystemUUID:             strings.TrimSpace(cmp.Or(readText("/sys/class/dmi/id/product_uuid"), readText("/etc/machine-id"))),
		CAHashes:               h.listCAHashes(),
		APIServersByKubeconfig: map[string][]string{},
		ProxyUpstreams:         h.resolveProxyUpstreams(ctx),
		RunsKubelet:            len(filterDaemons(processes, "kubelet")) > 0,
		Installed:              slices.ContainsFunc([]string{h.ConfigDir, h.EtcdConfigDir, h.KubeletDir + "/pods"}, pathExists),
		EtcdBackups:            h.listEtcdBackups(),
		LayoutErrors:           h.listLayoutErrors(processes),
	}
	inspection.Hostname, _ = os.Hostname()
	for _, name := range []string{kubeletKubeconfig, "controller-manager.conf", "scheduler.conf", nodeapi.AdminKubeconfig} {
		server := findYAMLValue(readText(filepath.Join(h.ConfigDir, name)), "server")
		if server == "" {
			continue
		}
		addresses := resolveEndpoint(ctx, server)
		if address, _ := netip.ParseAddr(addresses[0]); address.IsLoopback() && inspection.ProxyUpstreams != nil {
			addresses = inspection.ProxyUpstreams
		}
		inspection.APIServersByKubeconfig[name] = addresses
	}
	for _, server := range listAPIServers(processes) {
		_, port, _ := net.SplitHostPort(server.getLocalAddress())
		inspection.APIServerEndpoint = net.JoinHostPort(cmp.Or(server.getFlag("advertise-address"), cmp.Or(inspection.Addresses...)), port)
		for endpoint := range strings.SplitSeq(server.getFlag("etcd-servers"), ",") {
			inspection.EtcdServers = append(inspection.EtcdServers, resolveEndpoint(ctx, endpoint)...)
		}
	}
	for _, daemon := range h.listEtcdDaemons(processes) {
		inspection.RunsEtcd = true
		if identity, found := daemon.readIdentity(); found {
			inspection.EtcdClusterIDs = append(inspection.EtcdClusterIDs, identity.clusterID.String())
			inspection.EtcdMemberIDs = append(inspection.EtcdMemberIDs, identity.memberID.String())
		}
	}
	return encodeResult(inspection)
}

// listLayoutErrors describes the variables with which a reset would miss data, or delete a backup.
func (l layout) listLayoutErrors(processes []process) (messages []string) {
	for _, kubelet := range filterDaemons(processes, "kubelet") {
		if directory := cmp.Or(kubelet.getFlag("root-dir"), "/var/lib/kubelet"); sys.Resolve(directory) != sys.Resolve(l.KubeletDir) {
			messages = append(messages, fmt.Sprintf("the kubelet has --root-dir=%s, but kubelet_root_dir is %s", directory, l.KubeletDir))
		}
	}
	for _, daemon := range l.listEtcdDaemons(processes) {
		if directory := daemon.getSetting("data-dir"); !l.isEtcdDataDirectory(directory) {
			messages = append(messages, fmt.Sprintf("%s has --data-dir=%s, but etcd_data_dir is %s", daemon.name, directory, l.EtcdDataDir))
		}
	}
	if len(l.listEtcdBackups()) > 0 {
		for _, directory := range l.listDataDirectories() {
			if isWithinDirectory(sys.Resolve(l.SnapshotDir), sys.Resolve(directory)) {
				messages = append(messages, fmt.Sprintf("etcd_backup_prefix is %s, whose backups a reset would delete with %s; move them",
					l.SnapshotDir, directory))
			}
		}
	}
	return messages
}

func getAdminAccess(_ context.Context, _ *module.Call, arguments *nodeapi.LayoutArguments) (module.Result, error) {
	kubeconfig, err := os.ReadFile(filepath.Join(arguments.Layout.ConfigDir, nodeapi.AdminKubeconfig))
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("%w; add -b, or become: true", err)
	} else if err != nil {
		return nil, err
	}
	servers := listAPIServers(listProcesses())
	if len(servers) == 0 {
		return nil, errAPIServerNotRunning
	}
	return encodeResult(nodeapi.AdminAccess{
		Kubeconfig: string(kubeconfig), Address: servers[0].getLocalAddress(), ServerName: servers[0].getFlag("advertise-address"),
	})
}

// listHostAddresses omits the addresses that do not identify the host: those of Kubernetes' links, and virtualIPs.
func listHostAddresses(virtualIPs []netip.Addr) (addresses []string) {
	links, _ := net.Interfaces()
	for _, link := range links {
		if isKubernetesLink(link.Name) || link.Name == "docker0" {
			continue
		}
		for _, prefix := range listLinkAddresses(link) {
			if !slices.Contains(virtualIPs, prefix.Addr()) {
				addresses = append(addresses, prefix.Addr().String())
			}
		}
	}
	return addresses
}

// resolveEndpoint returns the IP addresses of the host of a URL or host:port, or that host if the lookup fails.
func resolveEndpoint(ctx context.Context, endpoint string) []string {
	name := nodeapi.ParseEndpointHost(endpoint)
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	addresses, err := sys.Resolver{Env: os.Environ()}.LookupHost(ctx, name)
	if err != nil {
		return []string{name}
	}
	return describeAll(addresses)
}
