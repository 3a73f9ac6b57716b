package operation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"nozzle/inventory"
	"nozzle/runner/kubernetes/hosts"
	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/remote/nodeapi"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// The names of kubespray's groups, the current name first.
var (
	controlPlaneGroups = []string{"kube_control_plane", "kube-master", "kube_master"}
	workerGroups       = []string{"kube_node", "kube-node"}
	nodeGroups         = slices.Concat([]string{"k8s_cluster", "k8s-cluster"}, controlPlaneGroups, workerGroups,
		[]string{"calico_rr", "calico-rr"})
)

const etcdGroup = "etcd"

// Inventory interprets the inventory by kubespray's conventions. Its methods are safe for concurrent use.
type Inventory struct {
	// ControlPlanes are the hosts that run an API server. NodeHosts are all that run a kubelet.
	ControlPlanes, NodeHosts []string
	// EtcdHosts is the group etcd, or ControlPlanes if that group is empty, as with kubeadm's stacked etcd.
	EtcdHosts []string
	// ClusterHosts is the union of NodeHosts and EtcdHosts.
	ClusterHosts []string

	request   *Request
	inventory *inventory.Inventory
	// layouts holds a nodeapi.Layout for each host name.
	layouts sync.Map
}

// newInventory also adds hosts to the groups that their other groups imply, since variables may be defined for those.
func newInventory(request *Request) (*Inventory, error) {
	i := &Inventory{request: request, inventory: request.store.Inventory}
	i.ControlPlanes, i.NodeHosts = i.listMembers(controlPlaneGroups...), i.listMembers(nodeGroups...)
	i.ClusterHosts = i.listMembers(slices.Concat(nodeGroups, []string{etcdGroup})...)
	if i.EtcdHosts = i.listMembers(etcdGroup); i.EtcdHosts == nil {
		i.EtcdHosts = i.ControlPlanes
	}
	defer request.store.InventoryChanged()
	for _, groupNames := range [][]string{controlPlaneGroups, workerGroups, nodeGroups} {
		for _, name := range ExcludeNames(i.listMembers(groupNames...), i.listMembers(groupNames[0])) {
			if _, err := i.inventory.AddToGroup(i.inventory.Host(name), groupNames[0], nil); err != nil {
				return nil, err
			}
		}
	}
	if slices.Contains(i.listMembers("all"), "bastion") {
		return i, request.session.ExposeRoleVariables("nozzle.kube.bastion")
	}
	return i, nil
}

func (i *Inventory) listMembers(groupNames ...string) (names []string) {
	isListed := map[string]bool{}
	for _, groupName := range groupNames {
		group := i.inventory.Group(groupName)
		if group == nil {
			continue
		}
		for _, host := range group.Hosts() {
			if !isListed[host.Name] {
				isListed[host.Name], names = true, append(names, host.Name)
			}
		}
	}
	return names
}

// ExcludeNames returns names without those in excluded.
func ExcludeNames(names, excluded []string) []string {
	isExcluded := make(map[string]bool, len(excluded))
	for _, name := range excluded {
		isExcluded[name] = true
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return isExcluded[name] })
}

// ListAllHosts returns every host of the inventory.
func (i *Inventory) ListAllHosts() []string { return i.listMembers("all") }

// GetPosition names the inventory's sources.
func (i *Inventory) GetPosition() source.Position {
	return source.Position{File: strings.Join(value.Strings(i.request.store.Magic.Value("ansible_inventory_sources")), ", ")}
}

// MatchPattern returns the hosts that a pattern selects. A plain name that is no host or group is an error.
func (i *Inventory) MatchPattern(pattern string) ([]string, error) {
	if err := i.inventory.CheckNames(pattern); err != nil {
		return nil, err
	}
	matched, _, err := i.inventory.Match(pattern)
	return listHostNames(matched), err
}

// HasLimit reports whether --limit was given.
func (i *Inventory) HasLimit() bool { return i.request.session.HasLimit() }

// ApplyLimit returns those of hostNames that --limit admits.
func (i *Inventory) ApplyLimit(hostNames []string) ([]string, error) {
	members := make([]*inventory.Host, len(hostNames))
	for index, name := range hostNames {
		if members[index] = i.inventory.Host(name); members[index] == nil {
			return nil, source.Errorf(i.GetPosition(), "host %s is not in the inventory", name)
		}
	}
	admitted, err := i.request.session.ApplyLimit(members)
	return listHostNames(admitted), err
}

// SelectHosts returns the hosts that an operation without a selecting option acts on: the targets of the saved plan, or
// else those of candidates that --limit admits.
func (i *Inventory) SelectHosts(candidates []string) ([]string, error) {
	if saved := i.request.SavedPlan; saved != nil {
		return saved.ListTargetNames(), i.CheckWithinLimit(saved.ListTargetNames())
	}
	return i.ApplyLimit(candidates)
}

// CheckWithinLimit returns an error if --limit excludes any of hostNames, or if one is not in the inventory.
func (i *Inventory) CheckWithinLimit(hostNames []string) error {
	admitted, err := i.ApplyLimit(hostNames)
	if excluded := ExcludeNames(hostNames, admitted); err == nil && len(excluded) > 0 {
		return fmt.Errorf("--limit excludes %s, and must include every target", humanize.JoinNames(excluded))
	}
	return err
}

func listHostNames(members []*inventory.Host) (names []string) {
	for _, member := range members {
		names = append(names, member.Name)
	}
	return names
}

// LoadHost reads a host's description from its variables.
func (i *Inventory) LoadHost(name string) (*hosts.Host, error) {
	var errs []error
	variables, groupNames := i.request.getUnsavedOptions(name, &errs).allowUndefined(), i.inventory.HostOrStranger(name).GroupNames()
	// The connection variables have computed defaults, of which ansible_ssh_host's would hide ansible_host.
	getDefined := func(variable string) string {
		if _, isDefined, _ := variables.scope.Defined(variable); !isDefined {
			return ""
		}
		return variables.GetString(variable, "")
	}
	host := &hosts.Host{
		Name: name, NodeName: strings.TrimSpace(variables.GetString("kube_override_hostname", "")),
		SSHAddress:     cmp.Or(getDefined("ansible_ssh_host"), getDefined("ansible_host"), name),
		IsControlPlane: slices.Contains(groupNames, controlPlaneGroups[0]), IsEtcd: slices.Contains(groupNames, etcdGroup),
		Position: cmp.Or(i.request.LocateVariable(name, "kube_override_hostname"), i.request.LocateVariable(name, "ip"), i.GetPosition()),
	}
	for _, variable := range []string{"ip", "access_ip", "ip6", "access_ip6", "etcd_access_address"} {
		host.Addresses = append(host.Addresses, variables.GetNames(variable)...)
	}
	return host, errors.Join(errs...)
}

// GetLayout returns the directories and runtime of a host.
func (i *Inventory) GetLayout(name string) (nodeapi.Layout, error) {
	if layout, isLoaded := i.layouts.Load(name); isLoaded {
		return layout.(nodeapi.Layout), nil
	}
	var errs []error
	layout := i.readLayout(i.request.getUnsavedOptions(name, &errs))
	return layout, errors.Join(errs...)
}

// loadTargetLayouts makes the layouts of hostNames part of the plan, because they determine what a reset deletes.
func (i *Inventory) loadTargetLayouts(hostNames []string) {
	for _, name := range hostNames {
		i.layouts.Store(name, i.readLayout(i.request.GetOptions(name)))
	}
}

// readLayout takes its defaults from the role nozzle.kube.cluster.
func (i *Inventory) readLayout(options *Options) nodeapi.Layout {
	get := func(name string) string { return options.GetString(name, "") }
	optional := options.allowUndefined()
	return nodeapi.Layout{
		BinDir: get("bin_dir"), ConfigDir: get("kube_config_dir"), KubeletDir: get("kubelet_root_dir"),
		ContainerManager: get("container_manager"), CRISocket: optional.GetString("cri_socket", ""),
		ContainerdBinDir:     get("containerd_bin_dir"),
		ContainerdStorageDir: get("containerd_storage_dir"), ContainerdStateDir: get("containerd_state_dir"),
		EtcdConfigDir: get("etcd_config_dir"), EtcdDataDir: get("etcd_data_dir"), EtcdEventsDataDir: get("etcd_events_data_dir"),
		SnapshotDir: get("etcd_backup_prefix"), DNSDomain: get("dns_domain"),
		ClusterDNS: append(options.GetNames("nodelocaldns_ip"), optional.GetNames("manual_dns_server")...),
		Etcd:       slices.Contains(i.EtcdHosts, options.hostName),
	}
}
