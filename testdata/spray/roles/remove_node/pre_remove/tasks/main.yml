- name: List the cluster's nodes
  command: "{{ kubectl }} get nodes --output name"
  delegate_to: "{{ first_control_plane }}"
  run_once: true
  register: registered
  changed_when: false
  check_mode: false

- name: Move the pods away
  command: "{{ kubectl }} drain {{ kube_override_hostname }} --force --ignore-daemonsets --delete-emptydir-data --timeout {{ drain_timeout }}"
  delegate_to: "{{ first_control_plane }}"
  when: ('node/' ~ kube_override_hostname) in registered.stdout_lines
  register: drained
  failed_when: drained.rc != 0 and not allow_ungraceful_removal
