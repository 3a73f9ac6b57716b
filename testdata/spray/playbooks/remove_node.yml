- name: Get consent
  hosts: "{{ node }}"
  gather_facts: false
  tasks:
    - name: Ask before removing
      pause:
        prompt: Type 'yes' to take these nodes out of the cluster
      run_once: true
      register: reply
      when: not skip_confirmation | default(false) | bool

    - name: Stop without consent
      assert:
        that: reply is skipped or reply.user_input == 'yes'
        quiet: true

- import_playbook: facts.yml
  when: reset_nodes | default(true) | bool

- name: Take the nodes out
  hosts: "{{ node }}"
  gather_facts: false
  roles:
    - kubespray_defaults
    - {role: remove_node/pre_remove, tags: pre-remove}
    - {role: reset, tags: reset, when: reset_nodes | default(true) | bool}
    - {role: remove_node/post_remove, tags: post-remove}
