package operationtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"

	discoveryv1 "k8s.io/api/discovery/v1"

	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/hosts"
	"nozzle/runner/remote/nodeapi"
	"nozzle/runner/transport"
	"nozzle/runner/value"
	"nozzle/runner/wire"
)

// Role is a set of a host's roles.
type Role int

// The roles, which are also the host's inventory groups.
const (
	Worker Role = 1 << iota
	ControlPlane
	Etcd
)

// Host is a fake machine. Tests change its fields between runs, or inside Fleet.Edit during one.
type Host struct {
	Name, Address string
	Roles         Role
	// Variables are appended to the host's line in the inventory. IsUnlisted leaves the host out of it.
	Variables  string
	IsUnlisted bool
	// IsDown makes the host unreachable, and its etcd member silent. Hangs makes a connection to it block instead of failing.
	IsDown, Hangs bool
	// Inspection is the host's state, which the modules read and change.
	Inspection nodeapi.Inspection
	// Endpoint is the host's API server, if it is a control plane.
	Endpoint *fakecluster.Endpoint
	// remaining holds what a reset has not removed yet, by module or component name.
	remaining map[string]bool
}

// IsReset reports whether nothing of Kubernetes is left on the host.
func (h *Host) IsReset() bool { return len(h.remaining) == 0 }

// Fleet is the fake hosts of a cluster, with their etcd.
type Fleet struct {
	// EtcdMembers is the membership of etcd. A member's health is derived from its host.
	EtcdMembers []nodeapi.EtcdMember
	// Interceptor, if set, is called before each module runs. Its error fails the module.
	Interceptor func(ctx context.Context, hostName, module string) error

	cluster *fakecluster.Cluster
	mutex   sync.Mutex
	hosts   []*Host
	changes []string
}

// AddHost adds a host of a kubespray cluster with a local API proxy, and its Node unless it runs only etcd. The n-th host
// has the address 10.0.0.n and, if it runs etcd, the member ID en.
func (f *Fleet) AddHost(name string, roles Role, nodeOptions ...fakecluster.NodeOption) *Host {
	number := len(f.hosts) + 1
	host := &Host{Name: name, Address: fmt.Sprintf("10.0.0.%d", number), Roles: roles, remaining: map[string]bool{nodeapi.ModuleWipe: true}}
	host.Inspection = nodeapi.Inspection{
		Hostname: name, Addresses: []string{host.Address}, SystemUUID: "uuid-" + name, Installed: true,
		CAHashes: nodeapi.HashCertificates(f.cluster.CACertificate()), APIServersByKubeconfig: map[string][]string{},
	}
	f.hosts = append(f.hosts, host)
	if roles&Etcd != 0 {
		memberID := fmt.Sprintf("e%d", number)
		host.remaining[nodeapi.ComponentEtcd] = true
		host.Inspection.RunsEtcd = true
		host.Inspection.EtcdClusterIDs, host.Inspection.EtcdMemberIDs = []string{etcdClusterID}, []string{memberID}
		f.EtcdMembers = append(f.EtcdMembers, nodeapi.EtcdMember{
			ID: memberID, PeerURLs: []string{"https://" + host.Address + ":2380"}, Addresses: []string{host.Address},
		})
	}
	if roles&ControlPlane != 0 {
		host.Endpoint, host.Inspection.APIServerEndpoint = f.cluster.AddEndpoint(), host.Address+":6443"
		nodeOptions = append(nodeOptions, fakecluster.WithControlPlaneRole())
	}
	if roles != Etcd {
		host.Inspection.RunsKubelet = true
		for _, part := range []string{
			nodeapi.ComponentKubelet, nodeapi.ModuleUnmount, nodeapi.ComponentPods, nodeapi.ComponentRuntime, nodeapi.ModuleCleanNetwork,
		} {
			host.remaining[part] = true
		}
		identity := fakecluster.WithIdentity(host.Address, host.Inspection.SystemUUID)
		f.cluster.Create(fakecluster.NewNode(name, append([]fakecluster.NodeOption{identity}, nodeOptions...)...))
	}
	f.configureEndpoints()
	return host
}

func (f *Fleet) listAddresses(role Role) (addresses []string) {
	for _, host := range f.hosts {
		if host.Roles&role != 0 {
			addresses = append(addresses, host.Address)
		}
	}
	return addresses
}

func (f *Fleet) configureEndpoints() {
	for _, host := range f.hosts {
		if host.Roles&ControlPlane != 0 {
			host.Inspection.EtcdServers = f.listAddresses(Etcd)
		} else if host.Roles&Worker != 0 {
			host.Inspection.ProxyUpstreams = f.listAddresses(ControlPlane)
			host.Inspection.APIServersByKubeconfig["kubelet.conf"] = f.listAddresses(ControlPlane)
		}
	}
	f.publishAPIServers()
}

// publishAPIServers lists the running API servers in the EndpointSlice of the Service kubernetes.
func (f *Fleet) publishAPIServers() {
	if fakecluster.Get[discoveryv1.EndpointSlice](f.cluster, "default", "kubernetes") == nil {
		f.cluster.Create(&discoveryv1.EndpointSlice{Namespace: "default", Name: "kubernetes"})
	}
	fakecluster.Edit(f.cluster, "default", "kubernetes", func(slice *discoveryv1.EndpointSlice) {
		slice.Endpoints = nil
		for _, host := range f.hosts {
			if host.Inspection.APIServerEndpoint != "" {
				slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{host.Address}})
			}
		}
	})
}

// GetHost returns the named host, or nil.
func (f *Fleet) GetHost(name string) *Host {
	index := slices.IndexFunc(f.hosts, func(host *Host) bool { return host.Name == name })
	if index < 0 {
		return nil
	}
	return f.hosts[index]
}

// Edit runs edit while no module is running.
func (f *Fleet) Edit(edit func()) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	edit()
}

// PowerOff makes a host unreachable, and stops its API server and etcd member. Its Node is not changed.
func (f *Fleet) PowerOff(name string) {
	f.Edit(func() {
		host := f.GetHost(name)
		host.IsDown = true
		f.stopAPIServer(host)
	})
}

// ListHostChanges returns, in order, a line such as "w1 wipe" for each change that a module has made.
func (f *Fleet) ListHostChanges() (changes []string) {
	f.Edit(func() { changes = slices.Clone(f.changes) })
	return changes
}

func (f *Fleet) hasControlPlane() bool { return f.listAddresses(ControlPlane) != nil }

func (f *Fleet) formatInventory() string {
	var text strings.Builder
	text.WriteString("[all]\n")
	listed := slices.DeleteFunc(slices.Clone(f.hosts), func(host *Host) bool { return host.IsUnlisted })
	for _, host := range listed {
		fmt.Fprintf(&text, "%s ansible_host=%s ip=%[2]s %s\n", host.Name, host.Address, host.Variables)
	}
	for role, group := range map[Role]string{Worker: "kube_node", ControlPlane: "kube_control_plane", Etcd: "etcd"} {
		fmt.Fprintf(&text, "[%s]\n", group)
		for _, host := range listed {
			if host.Roles&role != 0 {
				text.WriteString(host.Name + "\n")
			}
		}
	}
	return text.String()
}

func (f *Fleet) connect(hostName string) (hosts.Connection, error) {
	return &connection{f, f.GetHost(hostName)}, nil
}

type connection struct {
	fleet *Fleet
	host  *Host
}

func (c *connection) checkReachable(ctx context.Context) error {
	var isDown, hangs bool
	c.fleet.Edit(func() { isDown, hangs = c.host.IsDown, c.host.Hangs })
	if isDown && hangs {
		<-ctx.Done()
	}
	if isDown && ctx.Err() == nil {
		return &transport.UnreachableError{Err: errors.New("no route to host")}
	}
	return context.Cause(ctx)
}

func (c *connection) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if err := c.checkReachable(ctx); err != nil {
		return nil, err
	}
	return c.host.Endpoint.DialContext(ctx, network, address)
}

func (c *connection) Run(ctx context.Context, calls []wire.Call, onResult func(int, *value.Dict)) error {
	for i, call := range calls {
		if err := c.checkReachable(ctx); err != nil {
			return err
		}
		result, err := c.runModule(ctx, call)
		if err != nil {
			result = value.DictOf("failed", true, "msg", err.Error())
		}
		onResult(i, result)
	}
	return nil
}

func (c *connection) runModule(ctx context.Context, call wire.Call) (*value.Dict, error) {
	var interceptor func(context.Context, string, string) error
	if c.fleet.Edit(func() { interceptor = c.fleet.Interceptor }); interceptor != nil {
		if err := interceptor(ctx, c.host.Name, call.Module); err != nil {
			return nil, err
		}
	}
	c.fleet.mutex.Lock()
	defer c.fleet.mutex.Unlock()
	result, err := c.fleet.simulateModule(c.host, call)
	if err != nil {
		return nil, err
	}
	return hosts.EncodeDict(result)
}
