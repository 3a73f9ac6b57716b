---
# Each task ends on every host before the next starts, and the order rests on that: volumes go while the pods that
# serve them run, and pods go while the network plugin can still reach the API and etcd.
- name: Stop the kubelet, and the containers that use volumes
  nozzle.kube.stop: &stop
    what: [kubelet, volume_users]
    layout: "{{ kube_layout }}"
    timeout: "{{ reset_timeout }}"
    grace_period: "{{ cri_stop_containers_grace_period }}"

- name: Unmount the volumes
  nozzle.kube.unmount:
    layout: "{{ kube_layout }}"
    timeout: "{{ reset_timeout }}"

- name: Remove the pods from the pod network
  nozzle.kube.stop: {<<: *stop, what: pods}

- name: Stop the workers
  nozzle.kube.stop: {<<: *stop, what: runtime}
  when: not kube_is_control_plane and not kube_layout.etcd

- name: Stop the control planes
  nozzle.kube.stop: {<<: *stop, what: runtime}
  when: kube_is_control_plane

- name: Stop etcd
  nozzle.kube.stop: {<<: *stop, what: [runtime, etcd]}
  when: kube_layout.etcd

- name: Remove rules, routes and links
  nozzle.kube.clean_network:
    layout: "{{ kube_layout }}"
    rules: "{{ flush_iptables }}"
    ssh_port: "{{ ansible_port | default(22, true) }}"

- name: Restore the resolver
  nozzle.kube.restore_resolver:
    layout: "{{ kube_layout }}"
    upstream: "{{ upstream_dns_servers }}"

- name: Delete files, programs and units
  nozzle.kube.wipe:
    layout: "{{ kube_layout }}"
    timeout: "{{ reset_timeout }}"

- name: Verify that nothing of Kubernetes is left
  nozzle.kube.verify:
    layout: "{{ kube_layout }}"
    rules: "{{ flush_iptables }}"
  when: not ansible_check_mode
