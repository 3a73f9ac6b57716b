# Kubespray's variables for `real-cluster`. Every download URL, image registry and name server is on the lab's gateway address.
mirror: 10.77.0.1:5000
kube_version: 1.34.3
etcd_version: 3.5.16
containerd_version: 1.7.24

github_url: "http://{{ mirror }}/none"
dl_k8s_io_url: "http://{{ mirror }}/none"
storage_googleapis_url: "http://{{ mirror }}/none"
get_helm_url: "http://{{ mirror }}/none"
argocd_install_url: "http://{{ mirror }}/none"
kubeadm_download_url: "http://{{ mirror }}/files/kubeadm-{{ kube_version }}"
kubectl_download_url: "http://{{ mirror }}/files/kubectl-{{ kube_version }}"
kubelet_download_url: "http://{{ mirror }}/files/kubelet-{{ kube_version }}"
etcd_download_url: "http://{{ mirror }}/files/etcd"
cni_download_url: "http://{{ mirror }}/files/cni"
crictl_download_url: "http://{{ mirror }}/files/crictl"
runc_download_url: "http://{{ mirror }}/files/runc"
nerdctl_download_url: "http://{{ mirror }}/files/nerdctl"
containerd_download_url: "http://{{ mirror }}/files/containerd"
kubeadm_binary_checksum: "{{ mirror_checksums['kubeadm-' ~ kube_version] }}"
kubectl_binary_checksum: "{{ mirror_checksums['kubectl-' ~ kube_version] }}"
kubelet_binary_checksum: "{{ mirror_checksums['kubelet-' ~ kube_version] }}"
etcd_binary_checksum: "{{ mirror_checksums.etcd }}"
cni_binary_checksum: "{{ mirror_checksums.cni }}"
crictl_binary_checksum: "{{ mirror_checksums.crictl }}"
runc_binary_checksum: "{{ mirror_checksums.runc }}"
nerdctl_archive_checksum: "{{ mirror_checksums.nerdctl }}"
containerd_archive_checksum: "{{ mirror_checksums.containerd }}"

kube_image_repo: "{{ mirror }}"
gcr_image_repo: "{{ mirror }}"
docker_image_repo: "{{ mirror }}"
quay_image_repo: "{{ mirror }}"
github_image_repo: "{{ mirror }}"
image_command_tool: crictl
containerd_registries_mirrors:
  - prefix: "{{ mirror }}"
    server: "http://{{ mirror }}"
    mirrors: [{host: "http://{{ mirror }}", capabilities: [pull, resolve]}]

upstream_dns_servers: [10.77.0.1]
ntp_enabled: false
ntp_servers: []
enable_nodelocaldns: false # the kernel has no dummy interfaces
enable_dns_autoscaler: false # the mirror lacks its image
kube_network_plugin: cni
# Otherwise the scheduler picks the nodes at random, and two runs leave different hosts.
coredns_deployment_nodeselector: 'node-role.kubernetes.io/control-plane: ""'

# A privileged kube-proxy would resize the machine's conntrack table.
kube_proxy_conntrack_max_per_core: 0
kube_proxy_conntrack_min: 0

# Hosts have read-only cgroups, an overlayfs root, and the machine's swap.
containerd_use_systemd_cgroup: false
containerd_snapshotter: native
containerd_disable_apparmor: true
# Kubespray has no variable for these settings of containerd 1.x, so they are appended to a value in the same TOML table.
containerd_max_container_log_line_size: |-
  16384
  disable_cgroup = true
  restrict_oom_score_adj = true
  cni.conf_template = "/srv/cni.template"
containerd_runc_runtime:
  {name: runc, type: io.containerd.runc.v2, engine: "", root: "", options: {BinaryName: "{{ bin_dir }}/runc"}}
kubelet_fail_swap_on: false
kubelet_swap_behavior: NoSwap
kubelet_feature_gates: [KubeletInUserNamespace=true]
kubelet_kubelet_cgroups_cgroupfs: '""'
kubelet_runtime_cgroups_cgroupfs: ""
kubelet_config_extra_args_cgroupfs: {}
kubelet_config_extra_args:
  cgroupsPerQOS: false
  enforceNodeAllocatable: []
  localStorageCapacityIsolation: false
  imageGCHighThresholdPercent: 100
  evictionHard: {memory.available: 1Mi}
kubeadm_ignore_preflight_errors:
  - SystemVerification
  - ExternalEtcdVersion # kubeadm 1.34 requires etcd 3.5.24
  - CreateJob # its timeout of 15 s can expire during an upgrade, while the control plane restarts under the new kubelet
kubeadm_init_timeout: 90s
