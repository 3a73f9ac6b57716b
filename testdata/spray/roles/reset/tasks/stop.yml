- name: Stop and disable {{ units | join(', ') }}
  service:
    name: "{{ item }}"
    state: stopped
    enabled: false
  loop: "{{ units }}"
  when: ansible_facts.services[item ~ '.service'].status | default('not-found') != 'not-found'
