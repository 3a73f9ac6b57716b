# Runs while the server of the NFS mounts below pod_directory does not respond. No task may block.
- hosts: guest
  gather_facts: true
  gather_timeout: 10
  vars:
    volume: "{{ pod_directory }}/volumes/kubernetes.io~nfs/data"
    mounts: "{{ dict(ansible_mounts | map(attribute='mount') | zip(ansible_mounts)) }}"
  tasks:
    - mount_facts: {sources: [dynamic], timeout: 5, on_timeout: warn}
    - file: {path: "{{ pod_directory }}", state: absent}
      register: deletion
      ignore_errors: true
      timeout: 120
    - assert:
        that:
          - mounts['/'].size_total > 0
          - mounts[volume].device == '127.0.0.1:/srv/export'
          - mounts[volume].size_total is undefined
          - ansible_facts.mount_points[volume].device == '127.0.0.1:/srv/export'
          - deletion is failed and volume in deletion.msg
