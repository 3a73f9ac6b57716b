---
# nozzle -i inventory.ini -b nozzle.kube.placement
- name: Apply labels, taints and node selectors
  hosts: "{{ 'all' if groups['all'] else 'localhost' }}"
  gather_facts: false
  roles: [nozzle.kube.cluster]
  tasks:
    - name: Apply labels, taints and node selectors
      nozzle.kube.operation:
        name: placement
