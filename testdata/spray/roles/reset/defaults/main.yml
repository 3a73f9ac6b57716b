reset_units: [kubelet, containerd, etcd]
reset_paths:
  - /etc/kubernetes
  - /etc/cni
  - /etc/containerd
  - /opt/cni
  - /var/lib/cni
  - /var/lib/containerd
  - /var/lib/etcd
  - /var/lib/kubelet
  - /var/log/pods
  - "{{ bin_dir }}/crictl"
  - "{{ bin_dir }}/kubelet"
