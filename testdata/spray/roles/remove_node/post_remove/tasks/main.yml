- name: Forget the node
  command: "{{ kubectl }} delete node {{ kube_override_hostname }} --ignore-not-found"
  delegate_to: "{{ first_control_plane }}"
  register: deleted
  changed_when: deleted.stdout != ''
