package safety

import (
	"testing"
	"time"

	"nozzle/runner/e2e/lab"
)

// quickKeepalive has a dead connection noticed in 2 s and not 20.
const quickKeepalive = "--ssh-common-args=-o ServerAliveInterval=1 -o ServerAliveCountMax=1"

func TestHostThatDropsPacketsIsNamedAndWaitedFor(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	sh(t, "iptables -A INPUT -d 127.0.0.12 -j DROP")
	s := newSite(t, "ANSIBLE_SSH_ARGS=-o ConnectionAttempts=100", "ANSIBLE_TIMEOUT=300").tasks("all", markHost)
	start := time.Now()
	session := s.start().Await("waiting for two")
	if silence := time.Since(start); silence > 10*time.Second {
		t.Errorf("it was silent for %s", silence)
	}
	awaitFile(t, "/tmp/reached-one") // held up by nobody
	sh(t, "iptables -F INPUT")
	want(t, session.Wait(), 0, "changed: [two]", "since")

	sh(t, "iptables -A INPUT -d 127.0.0.12 -j DROP")
	s.env = nil
	want(t, s.run("-T", "1"), statusUnreachable, "changed: [one]", "fatal: [two]: UNREACHABLE")
}

func TestNetworkRestartUnderATask(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	for name, outage := range map[string]string{
		"the link goes down":            "ip link set lo down; sleep 3; ip link set lo up",
		"connections are reset":         "iptables -A INPUT -p tcp --dport 22 -j REJECT --reject-with tcp-reset; sleep 3; iptables -F",
		"the firewall is flushed first": "iptables -P INPUT DROP; iptables -F; sleep 3; iptables -P INPUT ACCEPT",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t).tasks("one", `
- {shell: "echo ran >>{{ playbook_dir }}/journal; `+outage+`; echo collected", register: restart}
- {command: "test {{ restart.stdout }} = collected"}`)
			want(t, s.run("-b", quickKeepalive), 0)
			wantFile(t, s.dir+"/journal", "ran\n")
		})
	}
}

func TestFirewallFlushThatLocksUsOut(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	sh(t, "iptables -A INPUT -j ACCEPT; iptables -P INPUT DROP")
	s := newSite(t, "NOZZLE_LEASE=4").tasks("one", "\n- shell: echo ran >>/run/journal; iptables -F; sleep 1001"+markHost)
	want(t, s.run("-b", quickKeepalive), statusUnreachable, "fatal: [one]: UNREACHABLE", "may or may not have been done")
	awaitNoProcess(t, "sleep 1001")
	wantFile(t, "/run/journal", "ran\n")
	sh(t, "test ! -e /tmp/reached-one")
}
