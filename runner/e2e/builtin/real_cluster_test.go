//go:build linux

package builtin

import (
	"regexp"
	"strings"
	"testing"

	machines "nozzle/runner/e2e/lab"
)

// realLab is a cluster that kubespray installed.
type realLab struct {
	*lab
	cluster *machines.RealCluster
}

// TestOperationsOnRealCluster runs all five playbooks, one after another, on three control planes and two workers.
func TestOperationsOnRealCluster(t *testing.T) {
	machines.Require(t, "NOZZLE_SOAK", "KUBESPRAY_GIT")
	for _, deployment := range []machines.EtcdDeployment{machines.EtcdOnHost, machines.EtcdAsStaticPod} {
		t.Run("etcd-"+string(deployment), func(t *testing.T) {
			cluster := machines.InstallRealCluster(t, machines.RealClusterOptions{ControlPlaneCount: 3, WorkerCount: 2, Etcd: deployment})
			l := &lab{TB: t, dir: t.TempDir(), scratch: t.TempDir(), inventory: cluster.Inventory}
			l.command("cp", machines.Nozzle(), l.dir+"/nozzle")
			for _, phase := range []struct {
				name  string
				check func(realLab)
			}{
				{"placement", realLab.checkPlacement}, {"teardown", realLab.checkTeardown},
				{"remove_node of the first control plane", realLab.checkControlPlaneRemoval},
				{"the advice on an even member count", realLab.checkReplacementAdvice},
				{"remove_notready", realLab.checkNotReadyRemoval}, {"reset", realLab.checkReset},
			} {
				l.step(phase.name, func(l *lab) { phase.check(realLab{l, cluster}) })
			}
		})
	}
}

func (l realLab) runKubectl(arguments ...string) string {
	l.Helper()
	return l.cluster.RunKubectl(l.TB, arguments...)
}

func (l realLab) expectNodes(expected string, selector ...string) {
	l.Helper()
	actual := l.runKubectl(append([]string{"get", "nodes", "--output=jsonpath={.items[*].metadata.name}"}, selector...)...)
	if actual != expected {
		l.Errorf("expected the Nodes %q, actual %q", expected, actual)
	}
}

func (l realLab) checkPlacement() {
	l.play("placement", "--limit", "w1", `{"node_labels": {"pool": "storage"}}`, "skip_confirmation=yes").succeeds()
	l.expectNodes("w1", "--selector=pool=storage")
}

func (l realLab) checkTeardown() {
	l.runKubectl("create", "namespace", "shop")
	l.runKubectl("create", "deployment", "web", "--namespace=shop", "--replicas=2", "--image=10.77.0.1:5000/pause:3.10")
	l.runKubectl("rollout", "status", "deployment/web", "--namespace=shop", "--timeout=3m")
	l.play("teardown", "namespaces=shop", "teardown_confirmation=yes").succeeds()
	if actual := l.runKubectl("get", "namespace", "shop", "--ignore-not-found"); actual != "" {
		l.Errorf("expected no namespace, actual %s", actual)
	}
}

// serviceProbe logs one line for each request to the Service kubernetes, at kubespray's default address.
const serviceProbe = `systemd-run --quiet --collect --unit probe sh -c \
	'while sleep 0.1; do curl -sk -m 3 -o /dev/null https://10.233.0.1/version && echo ok || echo failed; done >>/srv/probe'`

func (l realLab) checkControlPlaneRemoval() {
	l.sh("w1", serviceProbe)
	result := l.play("remove_node", "node=cp1", "skip_confirmation=yes").succeeds("tolerates no failure")
	during := l.sh("w1", "cat /srv/probe; : >/srv/probe")
	after := l.sh("w1", "until [ $(wc -l </srv/probe) -ge 60 ]; do sleep 0.5; done; systemctl stop probe; cat /srv/probe")
	l.Logf("the removal took %s, during which %d of %d requests failed", result.elapsed, strings.Count(during, "failed"),
		strings.Count(during, "\n"))
	if failureCount := strings.Count(after, "failed"); failureCount > 0 {
		l.Errorf("expected no failed request after the removal, actual %d of %d", failureCount, strings.Count(after, "\n"))
	}
	l.expectNodes("cp2 cp3 w1 w2")
	configuration := l.runKubectl("get", "configmap", "kubeadm-config", "--namespace=kube-system", "--output=jsonpath={.data}")
	for _, host := range []string{"cp2", "cp3"} {
		configuration += l.sh(host, "pgrep -ax kube-apiserver")
	}
	for _, host := range []string{"w1", "w2"} {
		configuration += l.sh(host, "cat /etc/nginx/nginx.conf")
	}
	if strings.Contains(configuration, "10.77.0.11:") {
		l.Errorf("expected no endpoint at 10.77.0.11, actual configuration:\n%s", configuration)
	}
}

// checkReplacementAdvice follows the removal's advice, with the host that was removed as the new one.
func (l realLab) checkReplacementAdvice() {
	original := machines.Read(l.TB, l.inventory)
	machines.Write(l.TB, l.inventory, regexp.MustCompile(`(cp1 .*\n)(cp2 .*\ncp3 .*\n)`).ReplaceAllString(original, "$2$1"))
	l.cluster.RunPlaybook(l.TB, machines.Nozzle(), "cluster.yml").Succeeded(l.TB)
	l.cluster.WaitUntilReady(l.TB)
	l.expectNodes("cp1 cp2 cp3 w1 w2")
	l.play("remove_node", "--check", "node=cp3").succeeds("left with 2 voting members")
}

func (l realLab) checkNotReadyRemoval() {
	l.sh("w2", "systemctl stop kubelet")
	l.runKubectl("wait", "--for=condition=Ready=Unknown", "node/w2", "--timeout=3m")
	l.play("remove_notready", "notready_for=0", "fence_command=true", "skip_confirmation=yes").succeeds()
	l.expectNodes("cp1 cp2 cp3 w1")
}

func (l realLab) checkReset() {
	l.play("reset", "reset_confirmation=yes").succeeds("ALL of it")
	for _, host := range l.cluster.Hosts {
		l.sh(host, `set -x; test ! -e /etc/kubernetes; test ! -e /var/lib/kubelet; test ! -e /var/lib/etcd/member
			test -z "$(ls /etc/ssl/certs /usr/local/share/ca-certificates | grep etcd)"; test ! -e /etc/systemd/logind.conf.d/99-kubelet.conf`)
	}
	l.play("reset", "reset_confirmation=yes").changesNothing()
}
