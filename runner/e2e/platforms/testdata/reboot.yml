# The tag persistence adds settings that must survive the reboot. The tag banner makes root's shell print a new line at each login.
- hosts: guest
  gather_facts: false
  tasks:
    - community.general.modprobe: {name: nbd, params: nbds_max=3, persistent: present}
      tags: [never, persistence]
    - name: Set a boolean persistently, twice
      ansible.posix.seboolean: {name: allow_cvs_read_shadow, state: true, persistent: true}
      loop: [1, 2]
      register: boolean_changes
      tags: [never, persistence]
    - lineinfile: {path: /root/.bashrc, line: 'echo "Welcome, session $RANDOM"', insertbefore: BOF}
      tags: [never, banner]

    - slurp: {src: /proc/sys/kernel/random/boot_id}
      register: boot_id_before
    - reboot: {reboot_timeout: 1000, connect_timeout: 60}
      register: reboot_result
    - slurp: {src: /proc/sys/kernel/random/boot_id}
      register: boot_id_after
    - assert:
        that:
          - reboot_result is changed and reboot_result.rebooted
          - boot_id_after.content != boot_id_before.content

    - lineinfile: {path: /root/.bashrc, search_string: Welcome, state: absent}
      tags: [never, banner]
    - shell: cat /sys/module/nbd/parameters/nbds_max; getsebool allow_cvs_read_shadow
      register: state
      tags: [never, persistence]
    - assert:
        that:
          - boolean_changes.results | map(attribute='changed') | list == [true, false]
          - state.stdout_lines == ['3', 'allow_cvs_read_shadow --> on']
      tags: [never, persistence]
