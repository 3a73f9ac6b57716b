//go:build linux

package builtin

import (
	"fmt"
	"strings"
	"testing"

	"nozzle/runner/compat"
)

// TestWorkloads holds everything that leaves the control planes alone. Its steps share one cluster, and each leaves it
// as it found it.
func TestWorkloads(t *testing.T) {
	l := newLab(t, 3, 2)
	l.defineResources()
	l.step("check mode changes nothing", checkMode)
	l.step("each playbook takes only its own confirmation", confirmations)
	l.step("a wrong request is refused", wrongRequests)
	l.step("a host that is not its Node is refused", wrongIdentity)
	l.step("a Lease lets one removal go on", oneAtATime)
	l.step("a stranded pod stops a removal", stranding)
	l.step("a budget is named, and the cordon lifted", blockingBudget)
	l.step("an interrupt releases the cordon and the Lease", checkInterruptedDrain)
	l.step("drift during the prompt is asked about", checkDriftAtPrompt)
	l.step("a drain outlasts its API server", checkDrainFailover)
	l.step("placement", placement)
	l.step("remove_notready", notReady)
	l.step("teardown", teardown)
	l.step("teardown names what is stuck or comes back", stuckTeardown)
	l.step("a worker in a bad state is removed, and joins again", removeWorker)
	l.step("a half-removed host is finished", halfRemoved)
}

// TestControlPlanes takes a cluster apart, one control plane after another.
func TestControlPlanes(t *testing.T) {
	l := newLab(t, 3, 1, "etcd-events")
	l.step("reset refuses an etcd member", func(l *lab) {
		l.play("reset", "--limit", "cp2", "reset_confirmation=yes").fails("cp2 is a current member of etcd", "nozzle.kube.remove_node")
	})
	l.step("reset refuses an incomplete inventory", func(l *lab) {
		l.edited("cp3 ansible_host", "#").play("reset", "reset_confirmation=yes").fails("lacks Node cp3, etcd member")
	})
	l.step("a lost quorum is named", checkLostQuorum)
	l.step("the quorum is kept", quorum)
	l.step("a dead member is found by address", deadMember)
	l = l.edited("cp3 ansible_host", "#")
	l.step("the first control plane goes", firstControlPlane)
	l = l.edited("cp1 ansible_host", "#")
	l.use("cp2")
	l.step("the last control plane stays", func(l *lab) {
		l.play("remove_node", "node=cp2", "skip_confirmation=yes").fails("last control plane")
	})
	l.step("a reset goes from the workers to etcd", resetAll)
}

// TestStaticEtcd has kubeadm's layout: etcd as a static pod, and no etcd group. It runs with the newest behaviour.
func TestStaticEtcd(t *testing.T) {
	l := newLab(t, 3, 1, "static-etcd").edited("[etcd:children]\nkube_control_plane\n", "")
	l.coreVersion = compat.NewestVersion.String()
	l.use("cp2")
	l.step("the first control plane is dead", func(l *lab) {
		l.sh("cp1", "ip link set eth0 down")
		l.await("etcd to have a leader", func() bool { return !l.play("remove_node", "--check", "node=cp1", "reset_nodes=false").failed })
		l.play("remove_node", "node=cp1", "reset_nodes=false", "allow_ungraceful_removal=true", "skip_confirmation=yes").succeeds("through cp2")
		l.gone(nodeAt("cp1"))
		l.wantMembers("cp2", 2379, "10.77.0.12", "10.77.0.13")
	})
	l = l.edited("cp1 ansible_host", "#")
	l.step("a live one goes", func(l *lab) {
		l.play("remove_node", "node=cp3", "skip_confirmation=yes").succeeds("control plane, etcd")
		l.wantMembers("cp2", 2379, "10.77.0.12")
		l.wantClean("cp3")
	})
}

// versions lists everything in the cluster that only a change writes to.
func (l *lab) versions() (text string) {
	for _, resource := range []string{"namespaces", "deployments.apps", "configmaps", "services"} {
		for _, o := range l.list(at("", resource)) {
			text += fmt.Sprintln(resource, o.GetNamespace(), o.GetName(), o.GetResourceVersion())
		}
	}
	for _, o := range append(l.list(at("", "nodes")), l.list(at("", "pods"))...) {
		text += fmt.Sprintln(o.GetUID(), o.GetLabels(), o.GetDeletionTimestamp(), field(o, "spec.unschedulable"), o.GetAnnotations()["nozzle.kube/cordoned-by"])
	}
	return text + field(l.get(at("kube-system", "leases.coordination.k8s.io", "nozzle-remove-node")), "spec")
}

// hostState is the part of `lab state` that a reset would change, at a fraction of its cost.
const hostState = `ls -AR /etc/{kubernetes,cni,systemd/system} /usr/local/bin; systemctl is-active kubelet containerd; iptables -S; ls /sys/class/net; grep kubelet /proc/mounts || true`

func checkMode(l *lab) {
	l.deadNode("lost", 1e12, "labels: {}")
	l.await("the DaemonSet to settle", func() bool { return strings.Contains(field(l.get(nodeAt("lost")), "spec.taints"), "NoSchedule") })
	snapshot := func() string {
		return l.versions() + l.sh("cp3", hostState) + l.sh("w2", hostState) + l.members("cp1", 2379)
	}
	before := snapshot()
	yes := []string{"--check", "skip_confirmation=yes", "reset_confirmation=yes", "teardown_confirmation=yes"}
	l.play("remove_node", append(yes, "node=cp3,w2")...).succeeds("Cluster: https://", "Pods to evict", "remove member")
	l.play("reset", yes...).succeeds("ALL of it", "cp1 (cp1): reset; runs API server, etcd, kubelet")
	l.play("remove_notready", append(yes, "fence_command='touch fenced'")...).succeeds("lost (NotReady for")
	l.play("placement", append(yes, `{"node_labels": {"a": "b"}, "namespace_node_selectors": {"default": "a=b"}}`)...).succeeds("Node w1: set label a=b")
	l.play("teardown", append(yes, "all_namespaces=true")...).succeeds("1 Deployment", "Namespaces to spare: kube-node-lease, kube-public, kube-system")
	if after := snapshot(); after != before {
		l.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
	l.sh("cp1", "! ls /var/backups/etcd*")
	if files := l.command("ls", l.dir); files != "nozzle\n" {
		l.Errorf("the working directory holds %q", files)
	}
}

func confirmations(l *lab) {
	l.play("reset", "skip_confirmation=yes", "teardown_confirmation=yes").fails("reset_confirmation=yes")
	l.play("teardown", "namespaces=default", "skip_confirmation=yes", "reset_confirmation=yes").fails("teardown_confirmation=yes")
	l.play("remove_node", "node=w2", "reset_confirmation=yes", "skip_confirmation=false").fails("skip_confirmation=yes")
	l.exists(at("default", "deployments.apps", "web"), nodeAt("w2"))
	l.sh("w2", "systemctl is-active kubelet")
}

func wrongRequests(l *lab) {
	l.play("remove_node", "skip_confirmation=yes").fails("-e node=")
	l.play("remove_node", "skip_confirmation=yes", "node=w2,w22").fails("w22")
	l.play("remove_node", "skip_confirmation=yes", "node=w1,w2", "--limit", "w2").fails("--limit")
	l.play("remove_node", "skip_confirmation=yes", "node=w2", "reset_nodes=flase").fails("reset_nodes must be")
	l.play("remove_node", "skip_confirmation=yes", "node=w2", "pre_wipe_tasks=missing.yml").fails("missing.yml")
	l.play("remove_node", "skip_confirmation=yes", "node=w2", "etcd_data_dir=/var/lib/").fails("etcd_data_dir")
	l.play("reset", "reset_confirmation=yes", "node=w2").fails("--limit")
	l.play("teardown", "teardown_confirmation=yes", "namespaces=").fails("all_namespaces")
	l.play("teardown", "teardown_confirmation=yes", "namespaces=kube-system").fails("part of Kubernetes itself")
	l.nozzle("nozzle.kube.teardown", "-e", "namespaces=default").fails("KUBECONFIG is never read")
	l.playByKubeconfig("teardown", "namespaces=default", "context=labb").fails(`did you mean`)
	l.sh("w2", "systemctl is-active kubelet")
}
