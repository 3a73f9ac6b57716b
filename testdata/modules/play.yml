# Each module on a small input, after prepare.sh. Only a task that can never be idempotent has changed_when.
- hosts: one
  gather_facts: false
  vars:
    work: /srv/work
    key: "{{ lookup('file', '/etc/ssh/ssh_host_ed25519_key.pub') }}"
  tasks:
    - wait_for_connection:
    - raw: "true"
      changed_when: false
    - ping:
    - setup:
    - service_facts:
    - mount_facts: {fstypes: [proc], include_aggregate_mounts: false}
    - getent: {database: passwd, key: ops}

    - file: {path: "{{ work }}", state: directory, mode: "755"}
    - copy: {content: "old\n", dest: "{{ work }}/text", force: false}
    - replace: {path: "{{ work }}/text", regexp: old, replace: new}
    - lineinfile: {path: "{{ work }}/text", line: line}
    - blockinfile: {path: "{{ work }}/text", block: block, marker: "{mark}"}
    - ini_file: {path: "{{ work }}/ini", section: s, option: o, value: v}
    - template: {src: page.j2, dest: "{{ work }}/page"}
    - assemble: {src: parts, dest: "{{ work }}/whole", remote_src: false}
    - synchronize: {src: parts, dest: "{{ work }}"}
    - unarchive: {src: /srv/web.tgz, dest: "{{ work }}"}
    - archive: {path: "{{ work }}/whole", dest: "{{ work }}/whole.tgz", force_archive: true}
    - fetch: {src: "{{ work }}/whole", dest: fetched}
    - slurp: {src: "{{ work }}/text"}
      register: text
    - stat: {path: "{{ work }}/web/page"}
      register: unpacked
    - find: {paths: "{{ work }}/parts"}
      register: found
    - tempfile: {path: "{{ work }}"}
      changed_when: false

    - command: touch {{ work }}/command creates={{ work }}/command
    - shell: echo $0 >{{ work }}/shell creates={{ work }}/shell
    - script: script.sh creates={{ work }}/script
    - expect:
        command: sh -c 'printf "Word? "; read word; echo $word >{{ work }}/expect'
        responses: {Word: answered}
        creates: "{{ work }}/expect"
    - command: echo later
      async: 60
      poll: 0
      register: job
      changed_when: false

    - wait_for: {port: 8080}
    - uri: {url: "http://127.0.0.1:8080/page", return_content: true}
      register: page
    - get_url: {url: "http://127.0.0.1:8080/page", dest: "{{ work }}/download"}
    - git: {repo: /srv/origin, dest: "{{ work }}/clone"}

    - apt: {deb: /srv/probe.deb}
    - package: {name: probe}
    - dpkg_selections: {name: probe, selection: hold}
    - package_facts:
    - debconf: {name: probe, question: probe/word, vtype: string, value: set}
    - apt_key: {file: /usr/share/keyrings/debian-archive-bookworm-stable.gpg, keyring: "{{ work }}/key.gpg"}
    - apt_repository: {repo: "deb [trusted=yes] file:/srv/apt/ ./", filename: probe, update_cache: false}
    - deb822_repository: {name: off-duty, uris: "file:/srv/apt", suites: ./, enabled: false}
    - yum_repository: {name: probe, description: probe, baseurl: "file:///srv/yum", reposdir: "{{ work }}"}

    - group: {name: probes}
    - user: {name: probe, group: probes}
    - authorized_key: {user: probe, key: "{{ key }}"}
    - known_hosts: {path: "{{ work }}/known_hosts", name: probe, key: "probe {{ key }}"}
    - openssh_keypair: {path: "{{ work }}/id", type: ed25519}
    - pam_limits: {domain: probe, limit_type: soft, limit_item: nofile, value: "512"}
    - pamd: {name: chsh, type: auth, control: required, module_path: pam_shells.so, state: args_present, module_arguments: [debug]}
    - cron: {name: probe, user: probe, special_time: yearly, job: "true"}
    - systemd_service: {name: cron, enabled: true}
    - service: {name: cron, state: started}
    - sysvinit: {name: cron, state: started}
    - hostname: {name: probe}
    - timezone: {name: Europe/Paris}
    - locale_gen: {name: en_US.ISO-8859-15}
    - alternatives: {name: probe, link: "{{ work }}/probe", path: /usr/bin/true}
    - mount: {path: /srv/memory, src: none, fstype: tmpfs, state: mounted}
    - sysctl: {name: net.ipv4.ip_forward, value: 1, reload: false}
    - modprobe: {name: probe, state: absent}
    - iptables: {chain: INPUT, protocol: tcp, destination_port: 23, jump: DROP}

    - async_status: {jid: "{{ job.ansible_job_id }}"}
      register: job_status
      until: job_status.finished
      retries: 30
      delay: 1
      changed_when: false
    - include_vars: vars.yml
    - set_fact: {fact: true}
    - set_stats: {data: {runs: 1}}
    - add_host: {name: three}
      changed_when: false
    - group_by: {key: probed}
      changed_when: false
    - import_tasks: tasks.yml
    - include_tasks: tasks.yml
    - import_role: {name: probe}
    - include_role: {name: probe}
    - validate_argument_spec: {argument_spec: {fact: {type: bool, required: true}}}
    - validate: {data: {runs: 1}, criteria: {type: object, required: [runs]}}
    - meta: reset_connection
    - pause: {prompt: Nobody is there to answer}
    - debug: {var: ansible_distribution}
    - fail:
      register: failure
      ignore_errors: true

    - shell: >-
        cd {{ work }}; cat ini page whole expect download; ls command shell script probe clone/.git key.gpg probe.repo known_hosts >/dev/null &&
        hostname && crontab -lu probe | tail -1 && apt-mark showhold && debconf-show probe && mountpoint -q /srv/memory &&
        iptables -C INPUT -p tcp --dport 23 -j DROP && locale -a | grep -q en_US && grep -q ^net.ipv4.ip_forward /etc/sysctl.conf &&
        test -s id.pub && grep -q '^probe.*512' /etc/security/limits.conf && grep -q 'pam_shells.*debug' /etc/pam.d/chsh &&
        test -s /home/probe/.ssh/authorized_keys && readlink /etc/localtime | grep -q Paris && systemctl is-enabled cron
      register: seen
      changed_when: false
    - assert:
        that:
          - seen.stdout.split() | join(' ') == '[s] o = v one a b answered served probe @yearly true probe * probe/word:' ~ ' set enabled'
          - text.content | b64decode == 'new\nline\nBEGIN\nblock\nEND\n'
          - unpacked.stat.size == 7 and found.matched == 2 and page.content == 'served\n' and job_status.stdout == 'later'
          - lookup('file', 'fetched/one/srv/work/whole') == 'a\nb'
          - ansible_distribution == 'Debian' and 'probe' in packages and 'ssh.service' in services and 'ops' in getent_passwd
          - ansible_facts.mount_points['/proc'].fstype == 'proc'
          - included and fact and failure is failed and groups.probed == ['one'] and 'three' in hostvars
        fail_msg: "{{ seen.stdout }}"
