---
# nozzle nozzle.kube.remove_notready -e kubeconfig=in-cluster -e skip_confirmation=yes
- name: Clear NotReady nodes
  hosts: localhost
  gather_facts: false
  roles: [nozzle.kube.cluster]
  tasks:
    - name: Clear NotReady nodes
      nozzle.kube.operation:
        name: remove_notready
