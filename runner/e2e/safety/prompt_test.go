package safety

import (
	"os"
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
)

const (
	controlC = "\x03"
	controlD = "\x04"
)

func TestPromptOfTheFixture(t *testing.T) {
	if !lab.RanInSandbox(t) {
		testPrompt(t, fixture(t))
	}
}

func TestPromptOfKubespray(t *testing.T) {
	if !lab.RanInSandbox(t, "KUBESPRAY_DIR") {
		testPrompt(t, os.Getenv("KUBESPRAY_DIR"))
	}
}

func testPrompt(t *testing.T, checkout string) {
	// The sandbox has no cluster: to this kubectl no node is registered, so there is nothing to drain.
	sh(t, `printf '#!/bin/sh\n' >/usr/local/bin/kubectl; chmod +x /usr/local/bin/kubectl`)
	for name, c := range map[string]struct{ args, hosts string }{
		"reset":       {"reset.yml --limit cp1,w2", "Hosts in this play (2): cp1, w2"},
		"remove-node": {"remove-node.yml -e node=w2", "Hosts in this play (1): w2"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "ANSIBLE_CACHE_PLUGIN_CONNECTION="+t.TempDir())
			inventory := s.write("hosts", `
[kube_control_plane]
cp1 ansible_host=127.0.0.11
[etcd]
cp1
[kube_node]
w2 ansible_host=127.0.0.22
[all:vars]
ansible_user=ops
override_system_hostname=False
kube_proxy_mode=iptables
dns_mode=none
enable_nodelocaldns=False
`)
			s.dir = checkout
			const wiped = "/etc/kubernetes/kubelet.conf"
			lab.Write(t, wiped, "in use")
			answer := func(keys string) lab.Run {
				// One fork, as both hosts are the same machine.
				session := lab.StartOnTerminal(t, s.command(append(strings.Fields(c.args), "-b", "-f", "1", "-i", inventory)...))
				if asked := session.Await("Type 'yes'").Output(); !strings.Contains(asked, c.hosts) {
					t.Fatalf("%q is not above the question:\n%s", c.hosts, asked)
				}
				return session.Type(keys).Wait()
			}
			for keys, status := range map[string]int{
				"no\n": statusFailed, "\n": statusFailed, "y\n": statusFailed, "yes please\n": statusFailed,
				controlD: statusFailed, "yes" + controlC: statusInterrupted,
			} {
				run := answer(keys)
				if run.Status != status || strings.Contains(run.Output, "TASK [reset :") || !exists(wiped) {
					t.Fatalf("after %q: status %d, want %d and no reset:\n%s", keys, run.Status, status, run.Output)
				}
			}
			want(t, answer("yes\n"), 0, "TASK [reset :")
			sh(t, "test ! -e "+wiped)
		})
	}
}
