all:
  vars: {ansible_connection: local, ansible_python_interpreter: "{{ ansible_playbook_python }}", ansible_pipelining: true}
  hosts:
    first:
      shared: 1
    second:
      shared: 2
      host_number: "{{ shared + 1 }}"
      host_undefined: "{{ missing }}"
      host_omit: "{{ omit }}"
      host_partial: {a: "{{ shared }}", b: "{{ missing }}"}
      host_list: ["{{ shared }}", "{{ missing }}"]
      host_self: {a: "{{ shared }}", b: "{{ hostvars.second.host_self.a }}"}
