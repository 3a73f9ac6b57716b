---
# The inventory's groups, under their present names and their old ones.
kube_groups:
  kube_control_plane: [kube_control_plane, kube-master, kube_master]
  kube_node: [kube_node, kube-node]
  k8s_cluster: [k8s_cluster, k8s-cluster, kube_control_plane, kube-master, kube_master, kube_node, kube-node, calico_rr, calico-rr]

kube_control_planes: "{{ kube_groups.kube_control_plane | select('in', groups) | map('extract', groups) | flatten | unique }}"
kube_all_hosts: "{{ (kube_groups.k8s_cluster + ['etcd']) | select('in', groups) | map('extract', groups) | flatten | unique }}"
# Without an etcd group, etcd is stacked on the control planes, as kubeadm does it.
kube_etcd_hosts: "{{ groups['etcd'] | default(kube_control_planes, true) }}"
kube_is_control_plane: "{{ group_names | intersect(kube_groups.kube_control_plane) | length > 0 }}"

# The arguments of the nozzle.kube modules.
kube_layout:
  bin_dir: "{{ bin_dir }}"
  kube_config_dir: "{{ kube_config_dir }}"
  kubelet_root_dir: "{{ kubelet_root_dir }}"
  container_manager: "{{ container_manager }}"
  cri_socket: "{{ cri_socket | default('') }}"
  containerd_bin_dir: "{{ containerd_bin_dir }}"
  containerd_storage_dir: "{{ containerd_storage_dir }}"
  containerd_state_dir: "{{ containerd_state_dir }}"
  etcd_config_dir: "{{ etcd_config_dir }}"
  etcd_data_dir: "{{ etcd_data_dir }}"
  etcd_events_data_dir: "{{ etcd_events_data_dir }}"
  etcd_backup_prefix: "{{ etcd_backup_prefix }}"
  cluster_dns: "{{ [nodelocaldns_ip, manual_dns_server | default('')] | select | list }}"
  dns_domain: "{{ dns_domain }}"
  etcd: "{{ 'etcd' in group_names or (kube_is_control_plane and not groups['etcd'] | default([])) or kube_survey.etcd | default(false) }}"

kube_cluster:
  kubeconfig: "{{ kubeconfig | default('') }}"
  context: "{{ context | default('') }}"
  control_planes: "{{ kube_control_planes }}"
  layout: "{{ kube_layout }}"

kube_host_description:
  name: "{{ inventory_hostname }}"
  node_name: "{{ kube_override_hostname | default('') }}"
  addresses: "{{ [ip | default(''), access_ip | default(''), ip6 | default(''), access_ip6 | default(''), etcd_access_address | default('')] }}"
  ssh_address: "{{ ansible_host | default(ansible_ssh_host) | default(inventory_hostname) }}"
  control_plane: "{{ kube_is_control_plane }}"
  etcd: "{{ 'etcd' in group_names }}"
  etcd_member_ids: "{{ etcd_member_id | default([]) }}"
  survey: "{{ kube_survey | default({}) }}"
