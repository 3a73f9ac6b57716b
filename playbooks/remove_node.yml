---
# nozzle -i inventory.ini -b nozzle.kube.remove_node -e node=w1,w2
- name: Remove nodes
  # The operation selects its own targets. This pattern serves only --list-hosts.
  hosts: "{{ node | default('!all') }}"
  gather_facts: false
  roles: [nozzle.kube.cluster]
  tasks:
    - name: Remove nodes
      nozzle.kube.operation: {name: remove_node}
