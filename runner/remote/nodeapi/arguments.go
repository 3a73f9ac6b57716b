// Package nodeapi defines the interface between the nozzle.kube modules that run on a host and the controller that calls
// them: module names, arguments, results, and the pure functions that both sides apply to them.
//
// An argument struct has arg tags, by which a module binds it, and json tags of the same names, by which the controller
// encodes it. The package imports only the standard library, because the agent links it.
package nodeapi

// The names of the modules, each with its argument and result types.
const (
	ModuleInspect         = "nozzle.kube.inspect"          // LayoutArguments, Inspection
	ModuleAdminAccess     = "nozzle.kube.admin_access"     // LayoutArguments, AdminAccess
	ModuleEtcdStatus      = "nozzle.kube.etcd_status"      // LayoutArguments, EtcdStatus
	ModuleEtcdRemove      = "nozzle.kube.etcd_remove"      // EtcdRemoveArguments, EtcdRemoveResult
	ModuleStop            = "nozzle.kube.stop"             // StopArguments, ChangeResult
	ModuleUnmount         = "nozzle.kube.unmount"          // TimeoutArguments, ChangeResult
	ModuleCleanNetwork    = "nozzle.kube.clean_network"    // NetworkArguments, ChangeResult
	ModuleRestoreResolver = "nozzle.kube.restore_resolver" // ResolverArguments, ChangeResult
	ModuleWipe            = "nozzle.kube.wipe"             // TimeoutArguments, ChangeResult
	ModuleVerify          = "nozzle.kube.verify"           // VerifyArguments; fails with the remaining objects
	ModuleRemoveEndpoints = "nozzle.kube.remove_endpoints" // RemoveEndpointsArguments, ChangeResult
)

// The values of StopArguments.Components.
const (
	// ComponentKubelet is the kubelet's unit and the certificate renewal timer.
	ComponentKubelet = "kubelet"
	// ComponentAPIServer is kube-vip and kube-apiserver. Stop it after the kubelet, and while etcd is reachable.
	ComponentAPIServer = "api_server"
	// ComponentVolumeUsers is the containers that mount a volume which another pod may serve.
	ComponentVolumeUsers = "volume_users"
	// ComponentPods is the pods on the pod network.
	ComponentPods = "pods"
	// ComponentRuntime is all remaining pods and the container runtime.
	ComponentRuntime = "runtime"
	// ComponentEtcd is the units etcd and etcd-events.
	ComponentEtcd = "etcd"
)

// Layout holds a host's paths and DNS settings, under kubespray's variable names.
type Layout struct {
	BinDir               string `arg:"bin_dir" json:"bin_dir" default:"/usr/local/bin"`
	ConfigDir            string `arg:"kube_config_dir" json:"kube_config_dir" default:"/etc/kubernetes"`
	KubeletDir           string `arg:"kubelet_root_dir" json:"kubelet_root_dir" default:"/var/lib/kubelet"`
	ContainerManager     string `arg:"container_manager" json:"container_manager" choices:"auto,containerd,crio,docker" default:"auto"`
	CRISocket            string `arg:"cri_socket" json:"cri_socket"`
	ContainerdBinDir     string `arg:"containerd_bin_dir" json:"containerd_bin_dir" default:"/usr/local/bin"`
	ContainerdStorageDir string `arg:"containerd_storage_dir" json:"containerd_storage_dir" default:"/var/lib/containerd"`
	ContainerdStateDir   string `arg:"containerd_state_dir" json:"containerd_state_dir" default:"/run/containerd"`
	EtcdConfigDir        string `arg:"etcd_config_dir" json:"etcd_config_dir" default:"/etc/ssl/etcd"`
	EtcdDataDir          string `arg:"etcd_data_dir" json:"etcd_data_dir" default:"/var/lib/etcd"`
	EtcdEventsDataDir    string `arg:"etcd_events_data_dir" json:"etcd_events_data_dir" default:"/var/lib/etcd-events"`
	SnapshotDir          string `arg:"etcd_backup_prefix" json:"etcd_backup_prefix" default:"/var/backups"`
	// ClusterDNS are addresses of the cluster's resolvers, in addition to the kubelet's clusterDNS.
	ClusterDNS []string `arg:"cluster_dns" json:"cluster_dns,omitzero" default:"169.254.25.10"`
	DNSDomain  string   `arg:"dns_domain" json:"dns_domain" default:"cluster.local"`
	// Etcd is true if an etcd on this host belongs to the cluster. If it is false, a reset keeps etcd and its data.
	Etcd bool `arg:"etcd" json:"etcd"`
}

// LayoutArguments are the arguments of the modules that take only a layout.
type LayoutArguments struct {
	Layout Layout `arg:"layout" json:"layout,omitzero" default:"{}"`
}

// StopArguments are the arguments of ModuleStop.
type StopArguments struct {
	Layout Layout `arg:"layout" json:"layout,omitzero" default:"{}"`
	// Components are stopped in the given order.
	Components         []string `arg:"what,required" json:"what" choices:"kubelet,api_server,volume_users,pods,runtime,etcd"`
	TimeoutSeconds     float64  `arg:"timeout" json:"timeout" default:"20"`
	GracePeriodSeconds int      `arg:"grace_period" json:"grace_period"`
}

// TimeoutArguments are the arguments of ModuleUnmount and ModuleWipe.
type TimeoutArguments struct {
	Layout         Layout  `arg:"layout" json:"layout,omitzero" default:"{}"`
	TimeoutSeconds float64 `arg:"timeout" json:"timeout" default:"20"`
}

// NetworkArguments are the arguments of ModuleCleanNetwork.
type NetworkArguments struct {
	Layout Layout `arg:"layout" json:"layout,omitzero" default:"{}"`
	// Rules includes iptables rules, nftables tables, ipsets and IPVS services.
	Rules   bool `arg:"rules" json:"rules" default:"true"`
	SSHPort int  `arg:"ssh_port" json:"ssh_port,omitzero" default:"22"`
}

// ResolverArguments are the arguments of ModuleRestoreResolver.
type ResolverArguments struct {
	Layout Layout `arg:"layout" json:"layout,omitzero" default:"{}"`
	// Upstream are the name servers to configure if resolv.conf names only the cluster's.
	Upstream []string `arg:"upstream" json:"upstream,omitzero"`
}

// VerifyArguments are the arguments of ModuleVerify.
type VerifyArguments struct {
	Layout Layout `arg:"layout" json:"layout,omitzero" default:"{}"`
	// Rules has the meaning of NetworkArguments.Rules.
	Rules bool `arg:"rules" json:"rules" default:"true"`
}

// EtcdRemoveArguments are the arguments of ModuleEtcdRemove.
type EtcdRemoveArguments struct {
	Layout Layout `arg:"layout" json:"layout,omitzero" default:"{}"`
	// MemberIDs are hexadecimal.
	MemberIDs []string `arg:"members,required" json:"members"`
}

// RemoveEndpointsArguments are the arguments of ModuleRemoveEndpoints. An address is an IP address or a host name, without a port.
type RemoveEndpointsArguments struct {
	Layout Layout `arg:"layout" json:"layout,omitzero" default:"{}"`
	// APIServerAddresses are removed from the configuration of the host's nginx or HAProxy.
	APIServerAddresses []string `arg:"api_server_addresses" json:"api_server_addresses,omitzero"`
	// EtcdAddresses are removed from the configuration of the host's API server.
	EtcdAddresses []string `arg:"etcd_addresses" json:"etcd_addresses,omitzero"`
	// TimeoutSeconds limits each health check.
	TimeoutSeconds float64 `arg:"timeout" json:"timeout" default:"120"`
}
