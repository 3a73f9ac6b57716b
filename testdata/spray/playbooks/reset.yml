- import_playbook: facts.yml

- name: Wipe the hosts
  hosts: kube_control_plane:kube_node:etcd
  gather_facts: false
  pre_tasks:
    - name: Ask before wiping
      pause:
        prompt: Type 'yes' to wipe these hosts
      run_once: true
      register: reply
      when: reset_confirmation is undefined and not skip_confirmation | default(false) | bool

    - name: Stop without consent
      assert:
        that: reset_confirmation | default(false) | bool or reply.user_input | default('') == 'yes'
        quiet: true
  roles:
    - kubespray_defaults
    - {role: reset, tags: reset}
