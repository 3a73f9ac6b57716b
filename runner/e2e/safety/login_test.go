package safety

import (
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
)

const (
	markHost    = "\n- command: touch /tmp/reached-{{ inventory_hostname }}"
	withoutKeys = "--ssh-common-args=-o PubkeyAuthentication=no"
)

func TestFailedLoginsGiveOneClearMessage(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	for _, c := range []struct {
		name, args string
		status     int
		message    string
	}{
		{"unknown user", "-u stranger", statusUnreachable, "Permission denied"},
		{"wrong password", "-u guarded -e ansible_password=mistyped -e @no-keys.yml", statusUnreachable, "Permission denied"},
		{"closed port", "-e ansible_port=23", statusUnreachable, "onnection refused"},
		{"missing sudo password", "-u guarded -b", statusFailed, "Missing sudo password"},
		{"wrong sudo password", "-u guarded -b -e ansible_become_password=mistyped", statusFailed, "Incorrect sudo password"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t).tasks("one", markHost+markHost)
			s.write("no-keys.yml", "ansible_ssh_common_args: -o PubkeyAuthentication=no")
			run := s.run(strings.Fields(c.args)...)
			want(t, run, c.status, c.message, "PLAY RECAP")
			wantNone(t, "the output", run.Output, "mistyped", "goroutine")
			if strings.Count(run.Output, c.message) != 1 || exists("/tmp/reached-one") {
				t.Errorf("want one message and no task:\n%s", run.Output)
			}
		})
	}
}

func TestChangedHostKeyStopsThatHost(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	s := newSite(t, "ANSIBLE_HOST_KEY_CHECKING=true").tasks("all", markHost)
	want(t, s.run(), statusUnreachable, "known_hosts")
	sh(t, `test ! -e /tmp/reached-one -a ! -e /tmp/reached-two
		echo "127.0.0.11 $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >/root/.ssh/known_hosts
		echo "127.0.0.12 $(ssh-keygen -yf /root/.ssh/id_ed25519)" >>/root/.ssh/known_hosts`)
	known := lab.Read(t, "/root/.ssh/known_hosts")

	// On a terminal too: a changed key is nothing to say yes to.
	for _, run := range []lab.Run{s.run(), s.startOnTerminal().Wait()} {
		want(t, run, statusUnreachable, "changed: [one]", "fatal: [two]: UNREACHABLE", "has changed", "ssh-keygen -R")
	}
	sh(t, "test -e /tmp/reached-one -a ! -e /tmp/reached-two")
	// UpdateHostKeys appends the other keys of the authenticated host. The entries of the rejected host must not change.
	if actual := lab.Read(t, "/root/.ssh/known_hosts"); !strings.HasPrefix(actual, known) {
		t.Errorf("known_hosts: expected the prefix %q, actual %q", known, actual)
	}
	if actual := strings.TrimSpace(sh(t, "ssh-keygen -F 127.0.0.12 | grep -vc '^#'")); actual != "1" {
		t.Errorf("known_hosts entries of 127.0.0.12: expected 1, actual %s", actual)
	}
}

func TestPasswordsAreAskedForUnseen(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	s := newSite(t).tasks("one", markHost)
	args := []string{"-u", "guarded", "-b", "-k", "-K", "-vvvv", withoutKeys}
	for keys, becomePassword := range map[string]string{"typed twice": "labpass\n", "left empty, which means the same": "\n"} {
		run := s.startOnTerminal(args...).Await("SSH password:").Type("labpass\n").Await("BECOME password").Type(becomePassword).Wait()
		want(t, run, 0)
		wantNone(t, "the terminal, with the password "+keys, run.Output, "labpass")
		sh(t, `test "$(stat -c %U /tmp/reached-one)" = root; rm /tmp/reached-one`)
	}
	want(t, s.startOnTerminal(args...).Await("SSH password:").Type(controlC).Wait(), statusInterrupted)
	sh(t, "test ! -e /tmp/reached-one")
}

func TestKubespraysBastionIsOneConnection(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	s := newSite(t)
	s.write("hosts", "bastion ansible_host=127.0.0.9 ansible_user=guarded\n[behind]\n127.0.0.[101:106]\n")
	s.write("play.yml", `
- hosts: behind
  gather_facts: false
  roles: [`+fixture(t)+`/roles/kubespray_defaults]
  tasks:
    - ping:
    - shell: ss -Htnp state established dst 127.0.0.0/8 dport 22 | awk '{ print $4, $5 }' | cut -d'"' -f1,2
      become: true
      run_once: true
      register: dialled
    - assert:
        that:
          - dialled.stdout_lines | select('search', 'nozzle') | list == ['127.0.0.9:22 users:(("nozzle']
          - dialled.stdout_lines | select('search', 'sshd') | list | length == 6
        fail_msg: "{{ dialled.stdout }}"
`)
	sh(t, "rm /usr/bin/ssh")
	want(t, s.run(), 0)
}
