---
# Where things are. The names and values are kubespray's, and fit a kubeadm cluster too.
bin_dir: /usr/local/bin
kube_config_dir: /etc/kubernetes
kubelet_root_dir: /var/lib/kubelet
container_manager: auto
containerd_bin_dir: "{{ bin_dir }}"
containerd_storage_dir: /var/lib/containerd
containerd_state_dir: /run/containerd
etcd_config_dir: /etc/ssl/etcd
etcd_data_dir: /var/lib/etcd
etcd_events_data_dir: /var/lib/etcd-events
etcd_backup_prefix: /var/backups
nodelocaldns_ip: 169.254.25.10
dns_domain: "{{ cluster_name | default('cluster.local') }}"
upstream_dns_servers: []

# Resetting a host.
flush_iptables: true
cri_stop_containers_grace_period: 0
reset_timeout: 20
allow_foreign_hosts: false

# Removing a node.
reset_nodes: true
allow_ungraceful_removal: false
allow_stranded_pods: false
drain_timeout: 360s
drain_grace_period: -1
pre_drain_tasks: []
pre_wipe_tasks: []
