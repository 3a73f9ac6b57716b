# Starts and ends with the module dummy not loaded.
- hosts: guest
  gather_facts: false
  tasks:
    - name: Load a module in check mode, for real, and again
      community.general.modprobe: {name: dummy, params: numdummies=2}
      check_mode: "{{ item }}"
      loop: [true, false, false]
      register: loads
    - command: ls /sys/class/net
      register: links_after_load
    - name: Unload it twice
      community.general.modprobe: {name: dummy, state: absent}
      loop: [1, 2]
      register: unloads
    - command: ls /sys/class/net
      register: links_after_unload
    - community.general.modprobe: {name: ext4}
      register: built_in
    - name: Load a module that this kernel lacks, as kubespray does
      community.general.modprobe: {name: nf_conntrack_ipv4}
      register: missing
      ignore_errors: true
    - assert:
        that:
          - loads.results | map(attribute='changed') | list == [true, true, false]
          - links_after_load.stdout_lines == ['dummy0', 'dummy1', 'eth0', 'lo']
          - unloads.results | map(attribute='changed') | list == [true, false]
          - links_after_unload.stdout_lines == ['eth0', 'lo']
          - built_in is not changed
          - missing is failed and 'not found' in missing.msg
