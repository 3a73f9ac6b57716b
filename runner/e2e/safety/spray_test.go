package safety

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
)

// fixture is the folder of our own playbooks in kubespray's shape.
func fixture(t *testing.T) string {
	dir, err := filepath.Abs("../../../testdata/spray")
	lab.Must(t, err)
	return dir
}

func TestFixtureTakesOnlyItsNodeOutOfACluster(t *testing.T) {
	lab.Require(t)
	t.Parallel()
	inventory, facts := lab.Up(t, 1, 3), t.TempDir()
	lab.Do(t, "cluster")
	// Cordoned, so that it gets none of the evicted pods and has no reason to change.
	lab.Sh(t, "cp1", "kubectl cordon w1")
	play := func(args string) lab.Run {
		command := lab.Command(append([]string{lab.Nozzle(), "-i", inventory, "-b"}, strings.Fields(args)...)...)
		command.Dir, command.Env = fixture(t), append(os.Environ(), "ANSIBLE_CACHE_PLUGIN_CONNECTION="+facts)
		return lab.Start(t, command).Wait()
	}
	bystanders := func() string { return lab.Do(t, "state", "cp1") + lab.Do(t, "state", "w1") }
	before := bystanders()
	wantReset := func(host, nodes string) {
		t.Helper()
		wantNone(t, host+"'s state", lab.Do(t, "state", host),
			"/etc/kubernetes", "/var/lib/kubelet", "/etc/cni", "active kubelet", "active containerd", "link cni0", "KUBE-", "\nmount ", "\nprocess ")
		if got := lab.Sh(t, "cp1", "kubectl get nodes -o jsonpath='{.items[*].metadata.name}'"); got != nodes {
			t.Errorf("the nodes are %q, want %q", got, nodes)
		}
		if after := bystanders(); after != before {
			diff := exec.Command("diff", lab.Write(t, facts+"/before", before), lab.Write(t, facts+"/after", after))
			t.Errorf("other hosts have changed:\n%s", lab.Measure(t, diff).Output)
		}
	}

	want(t, play("playbooks/facts.yml"), 0)
	want(t, play("reset.yml --limit w3 -e reset_confirmation=yes"), 0)
	wantReset("w3", "cp1 w1 w2 w3")
	want(t, play("reset.yml --limit w3 -e reset_confirmation=yes"), 0, "changed=0")

	want(t, play("remove-node.yml -e node=w2 -e skip_confirmation=yes"), 0, "changed: [w2 -> cp1")
	wantReset("w2", "cp1 w1 w3")
}

func TestKubesprayEndsAsUnderAnsible(t *testing.T) {
	lab.Require(t, "KUBESPRAY_DIR", "NOZZLE_SOAK")
	for _, scenario := range []string{"reset-limit", "reset-all", "remove-node", "remove-etcd", "remove-dead"} {
		t.Run(scenario, func(t *testing.T) {
			outcome := func(runner string) string {
				out := t.TempDir()
				t.Log(lab.Output(t, lab.Tool("trial"), runner, os.Getenv("KUBESPRAY_DIR"), scenario, out))
				if !strings.HasPrefix(lab.Read(t, out+"/outcome"), "exit 0\n") {
					t.Errorf("%s failed:\n%s", runner, lab.Read(t, out+"/output"))
				}
				return out + "/outcome"
			}
			lab.Output(t, "diff", outcome("ansible"), outcome(lab.Nozzle()))
		})
	}
}
