# Starts and ends with SELinux enforcing, and the boolean off.
- hosts: guest
  gather_facts: false
  tasks:
    - setup: {gather_subset: ["!all", "!min", selinux]}
    - assert:
        that:
          - ansible_selinux.status == 'enabled'
          - ansible_selinux.mode == 'enforcing'
          - ansible_selinux.config_mode == 'enforcing'
          - ansible_selinux.type == 'default'
          - ansible_selinux.policyvers >= 33

    - name: Set the mode in check mode, for real, and again
      ansible.posix.selinux: {policy: default, state: permissive}
      check_mode: "{{ item }}"
      loop: [true, false, false]
      register: mode_changes
    - name: Set a boolean in check mode, for real, and again
      ansible.posix.seboolean: {name: allow_ftpd_anon_write, state: true}
      check_mode: "{{ item }}"
      loop: [true, false, false]
      register: boolean_changes
    - shell: &print_state getenforce; grep ^SELINUX= /etc/selinux/config; getsebool allow_ftpd_anon_write
      register: state
    - assert:
        that:
          - mode_changes.results | map(attribute='changed') | list == [true, true, false]
          - not mode_changes.results[1].reboot_required
          - boolean_changes.results | map(attribute='changed') | list == [true, true, false]
          - state.stdout_lines == ['Permissive', 'SELINUX=permissive', 'allow_ftpd_anon_write --> on']

    - ansible.posix.selinux: {policy: default, state: enforcing}
    - ansible.posix.seboolean: {name: allow_ftpd_anon_write, state: false}
    - ansible.posix.seboolean: {name: no_such_boolean, state: true}
      register: unknown_boolean
      ignore_errors: true
    - shell: *print_state
      register: state
    - assert:
        that:
          - unknown_boolean is failed and 'no_such_boolean' in unknown_boolean.msg
          - state.stdout_lines == ['Enforcing', 'SELINUX=enforcing', 'allow_ftpd_anon_write --> off']
