//go:build linux

package builtin

import (
	"path/filepath"
	"strings"
	"testing"

	testlab "nozzle/runner/e2e/lab"
)

// runPlaybookOnLab runs the binary with privilege escalation, and returns the output of a run that must succeed.
func runPlaybookOnLab(t *testing.T, inventory string, arguments ...string) string {
	t.Helper()
	command := []string{"run", "env", "ANSIBLE_HOST_KEY_CHECKING=False", testlab.Nozzle(), "-i", inventory, "-b"}
	return testlab.Do(t, append(command, arguments...)...)
}

const withdrawEndpointsPlaybook = `
- hosts: cp1
  gather_facts: false
  tasks:
    - nozzle.kube.remove_endpoints: {etcd_addresses: [10.77.0.12]}
- hosts: cp2
  gather_facts: false
  tasks:
    - nozzle.kube.stop: {what: [kubelet, api_server]}
`

// packageContainerdScript makes containerd's unit a package's, so that a reset keeps the runtime and its records.
const packageContainerdScript = "mv /etc/systemd/system/containerd.service /lib/systemd/system/; systemctl daemon-reload\n"

// TestHostModules needs real programs: kube-apiserver for its shutdown sequence, and containerd for its use of CNI.
func TestHostModules(t *testing.T) {
	testlab.Require(t, "NOZZLE_SOAK")
	inventory := testlab.Up(t, 2, 2)
	testlab.Do(t, "cluster")

	t.Run("a stopped API server has left the Service", func(t *testing.T) {
		playbook := testlab.Write(t, filepath.Join(t.TempDir(), "playbook.yml"), withdrawEndpointsPlaybook)
		runPlaybookOnLab(t, inventory, playbook)
		const listEndpoints = "kubectl get endpointslice kubernetes -o 'jsonpath={.endpoints[*].addresses[*]}'"
		if actual := strings.TrimSpace(testlab.Sh(t, "cp1", listEndpoints)); actual != "10.77.0.11" {
			t.Errorf("expected the endpoint 10.77.0.11, actual %q", actual)
		}
		if actual := testlab.Sh(t, "cp1", "ps -C kube-apiserver -ww -o args="); strings.Contains(actual, "10.77.0.12") {
			t.Errorf("expected no etcd endpoint on cp2, actual %s", actual)
		}
	})

	t.Run("a packaged containerd keeps no pod when the CNI plugin fails", func(t *testing.T) {
		// Calico's plugin fails in this way without the API.
		testlab.Sh(t, "w1", packageContainerdScript+`mv /usr/lib/cni/bridge /srv/
			printf '#!/bin/sh\necho "error getting ClusterInformation" >&2; exit 1\n' | install /dev/stdin /usr/lib/cni/bridge`)
		testlab.Sh(t, "w2", packageContainerdScript+"rm -r /etc/cni/net.d")
		output := runPlaybookOnLab(t, inventory, "nozzle.kube.reset", "-e", "reset_confirmation=yes")
		if !strings.Contains(output, "without the network plugin") {
			t.Errorf("expected a warning about the network plugin, actual:\n%s", output)
		}
		for _, host := range []string{"w1", "w2"} {
			if actual := testlab.Sh(t, host, "ctr --namespace k8s.io containers list --quiet; ls -A /etc/cni/net.d"); actual != "" {
				t.Errorf("%s: expected no container and no CNI configuration, actual %q", host, actual)
			}
		}
	})
}
