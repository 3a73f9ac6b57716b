# Creates the files whose SELinux labels labels_test.go checks.
- hosts: guest
  gather_facts: false
  tasks:
    - copy: {content: new, dest: "{{ item }}"}
      loop: [/usr/bin/kubelet, /srv/labels/copy.public, /srv/labels/plain, /srv/labels/replaced.public]
    - copy: {src: /etc/hostname, remote_src: true, dest: /srv/labels/remote.public}
    - copy: {content: new, dest: /srv/labels/setype.public, setype: httpd_sys_content_t}
    - template: {src: unit.j2, dest: /etc/systemd/system/kubelet.service}
    - lineinfile: {path: /etc/hosts.allow, line: "# comment", create: true}
    - lineinfile: {path: /srv/labels/edited.public, line: new}
    - lineinfile: {path: /srv/labels/backups/file, line: new, backup: true}
    - blockinfile: {path: /srv/labels/block.public, block: new, create: true}
    - get_url: {url: "file:///etc/hostname", dest: /srv/labels/download.public}
    - file: {path: /srv/labels/restored.public, setype: _default}
    - file: {path: /srv/labels/directory.public, state: directory}
    - file: {path: /srv/labels/touched.public, state: touch}
    - ansible.posix.authorized_key:
        user: ops
        key: "{{ lookup('file', public_key_file) }}"
        path: /srv/labels/home/.ssh/authorized_keys

    - name: Set a type twice
      file: {path: /srv/labels/attributes.public, setype: etc_t}
      loop: [1, 2]
      register: relabelled
    - assert:
        that:
          - relabelled.results | map(attribute='changed') | list == [true, false]
          - relabelled.results[1].secontext == 'unconfined_u:object_r:etc_t:s0'
