---
# As in kubespray, a host named bastion is the way to all others. It is given their key if it has none of its own.
ansible_ssh_common_args: "{{ '' if inventory_hostname == 'bastion' else '-o ' ~ ('ProxyCommand=' ~ kube_bastion_command) | quote }}"

kube_bastion_user: "{{ hostvars.bastion.ansible_user | default(hostvars.bastion.ansible_ssh_user) | default(ansible_user) | default('') }}"
kube_bastion_key: "{{ hostvars.bastion.ansible_ssh_private_key_file | default(ansible_ssh_private_key_file) | default('') }}"
kube_bastion_command: >-
  ssh -W %h:%p -p {{ hostvars.bastion.ansible_port | default(hostvars.bastion.ansible_ssh_port) | default(22) | int }}
  {{ '-l ' ~ kube_bastion_user | quote if kube_bastion_user else '' }}
  {{ '-i ' ~ kube_bastion_key | quote if kube_bastion_key else '' }}
  {{ '' if lookup('config', 'HOST_KEY_CHECKING') else '-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null' }}
  {{ hostvars.bastion.ansible_host | default(hostvars.bastion.ansible_ssh_host) | default('bastion') | quote }}
