---
# nozzle nozzle.kube.teardown -e kubeconfig=PATH -e namespaces=a,b
- name: Tear namespaces down
  hosts: localhost
  gather_facts: false
  roles: [nozzle.kube.cluster]
  tasks:
    - name: Tear namespaces down
      nozzle.kube.operation: {name: teardown}
