package safety

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"nozzle/runner/e2e/lab"
)

// secrets are the login and sudo password, a vault's password, and values that only no_log or a module protects.
var secrets = []string{"labpass", "vault-opener", "hidden-token", "url-password"}

const secretTasks = `
- {copy: {content: "{{ token }}", dest: /root/token, mode: "600"}, no_log: true}
- {lineinfile: {line: "again {{ token }}", path: /root/token}, no_log: true}
- {command: {cmd: "sh -c 'cat; sleep 0.1'", stdin: "{{ token }}"}, no_log: true, register: echoed}
- {shell: echo $TOKEN; sleep 0.1; false, environment: {TOKEN: "{{ token }}"}, no_log: true, ignore_errors: true}
- {command: cat /root/token, no_log: true, register: polled, until: false, retries: 1, delay: 0, ignore_errors: true}
- {command: cat /root/token, no_log: true, async: 30, poll: 1}
- {raw: cat /root/token, no_log: true}
- {ping: {data: "{{ item }}"}, loop: ["{{ token }}"], no_log: true}
- {ping: , loop: ["{{ token }}"], when: item == '', no_log: true}
- {include_tasks: empty.yml, loop: ["{{ token }}"], no_log: true}
- {debug: {var: echoed}, no_log: true}
- {set_fact: {kept: "{{ token }}", cacheable: true}, no_log: true}
- {include_vars: secrets.yml, no_log: true}
- {talkative: {token: "{{ token }}"}, no_log: true}
- {file: {path: /root/token, state: "{{ token }}"}, no_log: true, ignore_errors: true}
- {debug: {msg: "{{ {}[token] }}"}, no_log: true, ignore_errors: true}
- {debug: , when: "{}[token]", no_log: true, ignore_errors: true}
- {debug: , loop: "{{ token }}", no_log: true, ignore_errors: true}
- {assert: {that: false, fail_msg: "{{ token }}"}, no_log: true, ignore_errors: true}
- {uri: {url: "http://127.0.0.1:23/", url_username: me, url_password: "{{ web }}"}, ignore_errors: true}
- {user: {name: newcomer, password: "{{ web }}"}}
- {debug: {var: "hostvars[inventory_hostname] | dict2items | selectattr('key', 'match', 'ansible_.*pass') | items2dict"}}
- setup: {gather_subset: min}
- assert: {that: echoed.stdout == kept}`

func TestSecretsReachNoOutput(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	for _, callback := range []string{"default", "json", "minimal"} {
		t.Run(callback, func(t *testing.T) {
			left := t.TempDir()
			s := newSite(t, "ANSIBLE_STDOUT_CALLBACK="+callback, "ANSIBLE_CALLBACKS_ENABLED=junit,profile_tasks",
				"JUNIT_OUTPUT_DIR="+left+"/junit", "ANSIBLE_LOG_PATH="+left+"/log", "ANSIBLE_DISPLAY_ARGS_TO_STDOUT=true",
				"ANSIBLE_CACHE_PLUGIN=jsonfile", "ANSIBLE_CACHE_PLUGIN_CONNECTION="+left+"/facts").tasks("one", secretTasks)
			s.write("host_vars/one.yml", "{ansible_user: guarded, ansible_password: labpass, ansible_become_password: labpass}")
			s.write("secrets.yml", "{token: hidden-token, web: url-password}")
			s.write("opener", "vault-opener")
			s.write("empty.yml", "- ping:")
			s.write("library/talkative", "#!/bin/sh\n. \"$1\"\necho '{\"warnings\": [\"'$token'\"], \"ansible_facts\": {\"told\": \"'$token'\"}}'\n")
			lab.Measure(t, s.command("vault", "encrypt", "--vault-password-file", "opener", "secrets.yml")).Succeeded(t)
			sh(t, "rm -f /root/token")

			stop := watchArguments(t)
			run := s.run("-b", "-vvvv", "--diff", "-e", "@secrets.yml", "--vault-password-file", "opener", withoutKeys)
			stop()
			want(t, run, 0)
			wantNone(t, "the output", run.Output, secrets...)
			wantNone(t, "the host's journal", sh(t, "journalctl"), secrets...)
			wantFile(t, "/root/token", "hidden-token\nagain hidden-token\n")
			files := 0
			lab.Must(t, filepath.WalkDir(left, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() {
					files++
					wantNone(t, path, lab.Read(t, path), secrets...)
				}
				return err
			}))
			if files != 3 {
				t.Errorf("%d files, want a log, a report and cached facts", files)
			}
			sh(t, "! grep -rsl --exclude=secrets_test.go --exclude-dir=.git hidden-token /root/.ansible_async /home /var/cache/nozzle-0 /var/tmp")
		})
	}
}

// watchArguments looks for secrets in every process's arguments until it is told to stop.
func watchArguments(t *testing.T) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			if seen := processes(secrets...); len(seen) > 0 {
				t.Errorf("a secret is in the arguments of %v", seen)
				return
			}
			select {
			case <-stopping:
				return
			case <-time.After(2 * time.Millisecond):
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

// hostileReply is what a host might say in order to take over the controller, or the user's terminal.
const hostileReply = `{"planted": "{{ lookup('pipe', 'touch /root/evaluated') }}", "escape": "\u001b]0;title\u0007\u001b[2J\u009b2J",
 "ansible_connection": "local", "ansible_host": "127.0.0.99", "ansible_user": "root", "ansible_become": true, "ansible_port": 23,
 "ansible_ssh_common_args": "-o ProxyCommand='touch /root/evaluated'", "ansible_sh_interpreter": "/bin/false"}`

func TestHostsRepliesAreOnlyData(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	lab.Write(t, "/etc/ansible/facts.d/planted.fact", hostileReply)
	lab.Write(t, "/srv/reply.json", `{"warnings": ["\u001b[2J"], "msg": "\u001b[2J", "ansible_facts": `+hostileReply+`,
 "add_host": {"host_name": "planted", "groups": [], "host_vars": {}}, "add_group": "planted"}`)
	sh(t, `chmod -R a+rX /etc/ansible /srv/reply.json; printf '\033[2J\n' >/srv/escape; echo $'x\n\033[2J' >/home/ops/motd; chown ops /home/ops/motd`)
	s := newSite(t, "ANSIBLE_CACHE_PLUGIN=jsonfile", "ANSIBLE_CACHE_PLUGIN_CONNECTION="+t.TempDir())
	s.write("hosts", "127.0.0.11\n") // no variable of the inventory stands in a fact's way
	s.write("library/reply", "#!/bin/sh\ncat /srv/reply.json\n")
	s.write("uses.j2", "{{ planted }} {{ ansible_local.planted.planted }}")
	const use = `
- {shell: 'echo $USER $SSH_CONNECTION', register: login, failed_when: "login.stdout is not match('ops .* 127.0.0.11 22')"}
- {set_fact: {copied: "{{ planted }}"}}
- {debug: {msg: "{{ item }}"}, loop: "{{ [copied, escape, ansible_local.planted, lookup('template', 'uses.j2'), hostvars[inventory_hostname].planted] }}"}
- {debug: {msg: "{{ item }}"}, with_items: "{{ [planted] }}"}
- {name: "{{ escape }} {{ planted }}", template: {src: uses.j2, dest: /home/ops/uses}}
- {debug: {var: "{{ planted }}"}, ignore_errors: true}
- {debug: , when: "{{ planted }}", ignore_errors: true}
- {assert: {that: "{{ planted }}"}, ignore_errors: true}
- {assert: {that: "'lookup' in copied and groups.all | length == 1 and 'planted' not in groups"}}
- {raw: cat /srv/escape; false, ignore_errors: true}
- {copy: {content: "x\n", dest: /home/ops/motd}, check_mode: true}
- {pause: {prompt: "{{ escape }}"}}`
	fresh := s.tasks("all", "\n- setup: {gather_subset: min}\n- reply:"+use).run("-vv", "--diff")
	cached := s.tasks("all", use).run("-vv", "--diff")
	s.env = append(s.env, "ANSIBLE_STDOUT_CALLBACK=minimal")
	minimal := s.run("--diff")
	s.env = append(s.env, "ANSIBLE_STDOUT_CALLBACK=default", "ANSIBLE_CALLBACK_RESULT_FORMAT=yaml")
	for name, run := range map[string]lab.Run{"fresh": fresh, "cached": cached, "minimal": minimal, "yaml": s.run("-v")} {
		want(t, run, 0, "[2J")
		wantNone(t, "the output ("+name+")", run.Output, "\x1b", "\a", "\u009b")
	}
	sh(t, "test ! -e /root/evaluated; grep -q 'lookup.*lookup' /home/ops/uses")
}

func TestFetchStaysInItsDestination(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	s := newSite(t).tasks("one", `
- {command: echo ../../../../../../../etc/hostname, register: named}
- {fetch: {src: "{{ named.stdout }}", dest: out/a/b}, ignore_errors: true}
- {fetch: {src: "/srv/{{ named.stdout }}", dest: out/a/b}, ignore_errors: true}
- {fetch: {src: /srv/../etc/hostname, dest: out/a/b}, ignore_errors: true}
- {fetch: {src: "{{ named.stdout }}", dest: out/a/b/, flat: true}}
- {fetch: {src: /etc/hostname, dest: out/a/b}}`)
	before, err := os.Stat("/etc/hostname")
	lab.Must(t, err)
	want(t, s.run(), 0)
	after, err := os.Stat("/etc/hostname")
	lab.Must(t, err)
	outside := sh(t, "cd "+s.dir+"; test -f out/a/b/hostname; find out -type f -not -path 'out/a/b/one/*' -not -path out/a/b/hostname; find .. -name hostname -not -path '*/out/*'")
	if outside != "" || !os.SameFile(before, after) {
		t.Errorf("it wrote outside the destination: %s", outside)
	}
}

func TestFactsPlantedByAnotherUserAreNotRead(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	sh(t, `echo '{"planted": true}' | tee /tmp/one >/tmp/two; chown guarded /tmp/two`)
	s := newSite(t, "ANSIBLE_CACHE_PLUGIN=jsonfile", "ANSIBLE_CACHE_PLUGIN_CONNECTION=/tmp")
	run := s.tasks("all", "\n- assert: {that: (planted is defined) == (inventory_hostname == 'one')}").run()
	want(t, run, 0, "/tmp/two: it belongs to another user")
}
