---
# nozzle -i inventory.ini -b nozzle.kube.reset [--limit w1]
- name: Reset hosts
  # The operation selects its own targets. This pattern serves only --list-hosts.
  hosts: "{{ groups | select('in', kube_groups.k8s_cluster + ['etcd']) | list | default('k8s_cluster', true) }}"
  gather_facts: false
  roles: [nozzle.kube.cluster]
  tasks:
    - name: Reset hosts
      nozzle.kube.operation: {name: reset}
