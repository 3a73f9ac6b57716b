bin_dir: /usr/local/bin
kubectl: "{{ bin_dir }}/kubectl --kubeconfig /etc/kubernetes/admin.conf"
first_control_plane: "{{ groups.kube_control_plane | first }}"
kube_override_hostname: "{{ inventory_hostname }}"
allow_ungraceful_removal: false
drain_timeout: 60s

# A role's default that decides how every host is reached.
ansible_ssh_common_args: >-
  {% if 'bastion' in hostvars %}
  -o ProxyCommand='ssh -W %h:%p -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null
  {{ hostvars.bastion.ansible_user }}@{{ hostvars.bastion.ansible_host }} -p {{ hostvars.bastion.ansible_port | default(22) }}
  {{ '-i ' ~ ansible_ssh_private_key_file if ansible_ssh_private_key_file is defined else '' }}'
  {% endif %}
