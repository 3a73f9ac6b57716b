- name: Require the control plane's facts, which under --limit only the cache has
  assert:
    that: hostvars[first_control_plane].ansible_hostname is defined
    fail_msg: run playbooks/facts.yml first
    quiet: true

- name: See which services there are
  service_facts:

- name: Stop the kubelet, so that pods stay down
  import_tasks: stop.yml
  vars: {units: [kubelet]}

- name: Remove the pods
  command: "{{ bin_dir }}/crictl --timeout 60s rmp --all --force"
  when: ansible_facts.services['containerd.service'].state | default('') == 'running'
  register: removed
  until: removed is success
  retries: 3
  delay: 1

- name: Stop the other services
  import_tasks: stop.yml
  vars: {units: "{{ reset_units | difference(['kubelet']) }}"}

- name: List the mounts
  command: findmnt --list --noheadings --output TARGET
  register: mounted
  changed_when: false
  check_mode: false

- name: Unmount the pods' volumes, innermost first
  command:
    argv: [umount, "{{ item }}"]
  loop: "{{ mounted.stdout_lines | select('match', '/var/lib/kubelet/') | reverse | list }}"

- name: Remove the pods' bridge
  command: ip link delete cni0
  register: unlinked
  changed_when: unlinked.rc == 0
  failed_when: unlinked.rc != 0 and 'Cannot find device' not in unlinked.stderr

- name: Remove the kubelet's firewall chains
  shell: if {{ item }}-save | grep KUBE-; then {{ item }}-save | grep -v KUBE- | {{ item }}-restore; fi
  loop: [iptables, ip6tables]
  register: chains
  changed_when: chains.stdout != ''

- name: Delete the files
  file:
    path: "{{ item }}"
    state: absent
  loop: "{{ reset_paths + reset_units | map('regex_replace', '^(.+)$', '/etc/systemd/system/\\1.service') | list }}"
  notify: Reload systemd
