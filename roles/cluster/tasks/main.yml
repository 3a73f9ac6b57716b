---
# An inventory may have only the old name of a group, or leave k8s_cluster out, and still keep variables under it.
- name: Join the groups that the inventory implies
  ansible.builtin.group_by:
    key: "{{ item }}"
  loop: >-
    {% set implied = [] -%}
    {% for name, members in kube_groups.items() if name not in group_names and group_names | intersect(members) -%}
    {% set _ = implied.append(name) -%}
    {% endfor -%}
    {{ implied }}
  changed_when: false

# Loaded only if there is one, as its default would outrank --ssh-common-args and ansible.cfg.
- name: Go through the bastion
  ansible.builtin.include_role:
    name: nozzle.kube.bastion
    public: true
  when: "'bastion' in groups['all']"
