- name: Learn about the hosts
  hosts: kube_control_plane:kube_node:etcd
  gather_facts: false
  roles: [kubespray_defaults]
  tasks:
    - name: Read and cache the basic facts
      setup:
        gather_subset: min
