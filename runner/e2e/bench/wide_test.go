package bench

import (
	"fmt"
	"testing"
	"time"

	"nozzle/runner/e2e/lab"
	"nozzle/runner/shellwords"
)

// The shell commands that make the inputs. k, which tasks see too, is 10 for the full size and 1 for a tenth.
const (
	bigFile   = `seq -f 'setting_%07.0f = a value that fills a line of 50' ${k}00000 >big`
	manyFiles = `mkdir tree; for d in $(seq $((20 * k))); do mkdir tree/$d; (cd tree/$d; seq 1000 | xargs touch); done`
	someFiles = `mkdir parts; seq $((20000 * k)) | split -l 100 - parts/`
	fragments = `mkdir parts; ` + bigFile + `; split -l 500 big parts/`
	served    = bigFile + `; systemd-run --quiet busybox httpd -f -p 127.0.0.1:8080 -h /srv/wide; sleep 0.2`
	many      = `seq $((500 * k))`
	manyUsers = many + ` | awk '{print "u" $1 ":x:" 10000 + $1 ":100::/:/bin/sh"}' >>/etc/passwd; ` +
		many + ` | awk '{print "g" $1 ":x:" 10000 + $1 ":u" $1}' >>/etc/group; pwconv; grpconv`
	manyPackages = many + ` | sed 's/.*/Package: p&\nStatus: install ok installed\nArchitecture: all\nVersion: 1\nMaintainer: none\nDescription: none\n/' >>/var/lib/dpkg/status`
	manyUnits    = `for i in $(seq $((100 * k))); do printf '[Service]\nExecStart=true\n' >/etc/systemd/system/s$i.service; done; systemctl daemon-reload`
	manyKeys     = `python3 -c 'import base64, os, sys
for i in range(500 * int(sys.argv[1])): print("ssh-ed25519", base64.b64encode(b"\0\0\0\x0bssh-ed25519\0\0\0 " + os.urandom(32)).decode())' $k >keys`
	manyVariables = `seq -f 'v%.0f: value' ${k}0000 >many.yml`
	// items is a template's list of 5,000.
	items = `range(500 * k) | list`
)

var largeInputs = []struct{ name, prepare, task string }{
	{"lineinfile", bigFile, `lineinfile: {path: big, regexp: '^setting_0000007 ', line: gone}`},
	{"replace", bigFile, `replace: {path: big, regexp: '^setting_(\d+7) =', replace: 'option_\1 ='}`},
	{"replace-no-literal", bigFile, `replace: {path: big, regexp: '[0-9]{3,}', replace: N}`},
	{"blockinfile", bigFile, `blockinfile: {path: big, block: added, insertafter: '^setting_0000007'}`},
	{"wait_for", bigFile + `; echo ready >>big`, `wait_for: {path: big, search_regex: 'read[y]'}`},
	{"slurp", bigFile, `slurp: {src: big}, register: out`},
	{"stat", bigFile, `stat: {path: big, checksum_algorithm: sha256}`},
	{"assemble", fragments, `assemble: {src: parts, dest: /srv/wide/whole}`},
	{"unarchive", fragments + `; tar czf parts.tgz parts; mkdir out`, `unarchive: {src: /srv/wide/parts.tgz, dest: /srv/wide/out, remote_src: true}`},
	{"archive", fragments, `archive: {path: /srv/wide/parts, dest: /srv/wide/parts.tgz}`},
	{"template", `echo '{% for i in range(50000 * k) %}line {{ i }} of {{ inventory_hostname }}{{ "\n" }}{% endfor %}' >t.j2`, `template: {src: t.j2, dest: /srv/wide/out}`},
	{"command", bigFile, `command: cat big big, register: out`},
	{"script", bigFile + `; (echo '#!/bin/sh'; echo exit; cat big) >s.sh`, `script: s.sh`},
	{"get_url", served, `get_url: {url: 'http://127.0.0.1:8080/big', dest: /srv/wide/out}`},
	{"uri", served, `uri: {url: 'http://127.0.0.1:8080/big', return_content: true}, register: out`},
	{"copy-tree", someFiles, `copy: {src: /srv/wide/parts, dest: /srv/wide/out}`},
	{"synchronize", someFiles, `ansible.posix.synchronize: {src: /srv/wide/parts, dest: /srv/wide/out}`},
	{"git", someFiles + `; git -C parts init -q; git -C parts add .; git -C parts -c user.name=lab -c user.email=lab commit -qm all`, `git: {repo: /srv/wide/parts, dest: /srv/wide/out}`},
	{"find", manyFiles, `find: {paths: tree, recurse: true}, register: out`},
	{"file-recurse", manyFiles, `file: {path: tree, recurse: true, owner: daemon, mode: 'g+w'}`},
	{"file-absent", manyFiles, `file: {path: tree, state: absent}`},
	{"known_hosts", manyKeys + `; nl -w1 -s' ' keys | sed s/^/node/ >known`, `known_hosts: {path: known, name: node77, state: absent}`},
	{"authorized_key", manyKeys + `; sed -n '1~2p' keys >held`, `ansible.posix.authorized_key: {user: root, path: /srv/wide/held, manage_dir: false, key: "{{ lookup('file', 'keys') }}"}`},
	{"cron", many + ` | sed 's/.*/#Ansible: job&\n* * * * * root true/' >/etc/cron.d/many`, `cron: {cron_file: many, user: root, name: job400, job: date}`},
	{"ini_file", many + ` | sed 's/.*/[s&]\nkey = &/' >ini`, `community.general.ini_file: {path: ini, section: s400, option: key, value: new}`},
	{"yum_repository", many + ` | sed 's|.*|[r&]\nbaseurl = file:///&|' >many.repo`, `yum_repository: {name: new, file: many, description: new, baseurl: 'file:///', reposdir: /srv/wide}`},
	{"apt_repository", many + ` | sed 's|.*|deb file:/& ./|' >/etc/apt/sources.list.d/many.list`, `apt_repository: {repo: 'deb file:/new ./', update_cache: false}`},
	{"sysctl", many + ` | sed 's/.*/net.key&=1/' >conf`, `ansible.posix.sysctl: {sysctl_file: /srv/wide/conf, name: net.key400, value: '2', reload: false}`},
	{"pam_limits", many + ` | sed 's/.*/u& soft nofile 1/' >limits`, `community.general.pam_limits: {dest: /srv/wide/limits, domain: u400, limit_type: soft, limit_item: nofile, value: '2'}`},
	{"mount", many + ` | sed 's|.*|tmpfs /mnt/& tmpfs defaults 0 0|' >fstab`, `ansible.posix.mount: {fstab: /srv/wide/fstab, path: /mnt/400, src: tmpfs, fstype: tmpfs, opts: ro, state: present}`},
	{"iptables", `(echo '*filter'; ` + many + ` | sed 's/.*/-A FORWARD -p tcp --dport & -j DROP/'; echo COMMIT) | iptables-restore`, `iptables: {chain: FORWARD, protocol: udp, jump: DROP}`},
	{"getent", manyUsers, `getent: {database: passwd}`},
	{"user", manyUsers, `user: {name: u400, groups: [g1, g2], create_home: false}`},
	{"group", manyUsers, `group: {name: new}`},
	{"package_facts", manyPackages, `package_facts: {}`},
	{"apt", manyPackages, `apt: {name: "{{ range(1, 500 * k) | map('regex_replace', '^', 'p') | list }}"}`},
	{"service_facts", manyUnits, `service_facts: {}`},
	{"service", manyUnits, `service: {name: s7, state: started}`},
	{"interfaces", `seq $((25 * k)) | sed 's/.*/link add a& type veth peer name b&/' | ip -batch -`, `setup: {gather_subset: network}`},
	{"include_vars", manyVariables, `include_vars: many.yml`},
	{"include_tasks", `echo '- set_fact: {x: 1}' >tasks.yml`, `include_tasks: tasks.yml, loop: "{{ ` + items + ` }}"`},
	{"include_role", `mkdir -p roles/r/tasks; echo '- set_fact: {x: 1}' >roles/r/tasks/main.yml`, `include_role: {name: r}, loop: "{{ ` + items + ` }}"`},
	{"add_host", "true", `add_host: {name: 'h{{ item }}', groups: 'g{{ item }},added'}, loop: "{{ ` + items + ` }}"`},
	{"group_by", "true", `group_by: {key: 'g{{ item }}'}, loop: "{{ ` + items + ` }}"`},
	{"set_stats", "true", `set_stats: {data: {sum: 1}}, loop: "{{ ` + items + ` }}"`},
	{"assert", "true", `assert: {that: item >= 0}, loop: "{{ ` + items + ` }}"`},
	{"debug", "true", `debug: {msg: "{{ range(10000 * k) | list }}"}`},
	{"validate_argument_spec", "true", `validate_argument_spec: {argument_spec: {x: {type: list, elements: int}}, provided_arguments: {x: "{{ range(10000 * k) | list }}"}}`},
	{"accumulate-list", "true", `set_fact: {x: "{{ x | default([]) + [item] }}"}, loop: "{{ ` + items + ` }}"`},
	{"accumulate-dict", "true", `set_fact: {x: "{{ x | default({}) | combine({'k' ~ item: item}) }}"}, loop: "{{ ` + items + ` }}"`},
	{"list-lookups", "true", `set_fact: {x: "{% set l = q('sequence', 'end=' ~ 10000 * k) %}{{ [q('list', *l), q('items', l), q('indexed_items', *l), q('together', l, l),
      q('nested', l, [1]), q('community.general.flattened', l), q('random_choice', *l), q('dict', dict(l | zip(l))), q('subelements', [{'l': l}], 'l'), q('env', *l)] | map('length') }}"}`},
	{"file-lookups", bigFile + `; head -$((20000 * k)) big >text; (echo [s]; head -${k}0000 big) >ini; mkdir d; (cd d; seq ${k}000 | xargs touch)`,
		`set_fact: {x: "{{ [lookup('file', 'text'), lookup('unvault', 'text'), lookup('template', 'text'), lookup('pipe', 'cat text'), q('lines', 'cat text'), q('fileglob', 'd/*'),
      lookup('csvfile', 'setting_0020000 file=text delimiter=\" \"'), q('ini', '.*', section='s', file='ini', re=true)] | map('length') }}"}`},
	{"variable-lookups", manyVariables + `; mkdir group_vars; mv many.yml group_vars/all.yml`,
		`set_fact: {x: "{{ [q('vars', *q('varnames', '^v[0-9]')), q('config', *['DEFAULT_FORKS'] * 500 * k), q('inventory_hostnames', *['all'] * 500 * k)] | map('length') }}"}`},
	{"first_found", "touch last", `set_fact: {x: "{{ lookup('first_found', q('sequence', 'end=' ~ 500 * k) + ['last']) }}"}`},
	{"password", "true", `set_fact: {x: "{{ q('password', *q('sequence', 'end=' ~ 100 * k ~ ' format=secrets/%d')) | length }}"}`},
	{"url", served, `set_fact: {x: "{{ q('url', 'http://127.0.0.1:8080/big') | length }}"}`},
}

// mitogenLimit is when a run that would take minutes is stopped. Its ratio is then a lower bound.
const mitogenLimit = 12 * time.Second

// BenchmarkLargeInput times the whole run of one task on a large input and on a tenth of it, over a local connection.
func BenchmarkLargeInput(b *testing.B) {
	for _, row := range largeInputs {
		b.Run(row.name, func(b *testing.B) {
			s := newSite(b, "")
			play := shellwords.Quote("- hosts: all\n  gather_facts: false\n  tasks:\n  - {" + row.task + "}\n")
			medians := contest(b, []string{nozzle, "tenth", mitogen}, func(contender string) lab.Run {
				k, limit := 10, time.Hour
				switch contender {
				case "tenth":
					k = 1
				case mitogen:
					limit = mitogenLimit
				}
				run := s.sandboxed(contender, fmt.Sprintf("k=%d; printf %%s %s >play.yml; %s", k, play, row.prepare), limit, "-c", "local", "-e", fmt.Sprintf(`{"k": %d}`, k))
				if run.Stopped {
					b.ReportMetric(1, "mitogen-stopped")
				}
				return run.Run
			})
			b.ReportMetric(float64(medians[nozzle].Elapsed)/float64(medians["tenth"].Elapsed), "growth")
		})
	}
}
