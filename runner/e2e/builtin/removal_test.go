//go:build linux

package builtin

import (
	"regexp"
	"strings"
	"time"
)

// wantClean fails if `lab state` shows anything of Kubernetes that a fresh host does not have.
func (l *lab) wantClean(host string) {
	l.Helper()
	ours := regexp.MustCompile(`(?i)kube|cni|etcd|containerd|cali|flannel|veth|crictl|busybox`)
	for line := range strings.Lines(l.tool("state", host)) {
		words := strings.Fields(line)
		inImage := (words[0] == "file" || words[0] == "content") && existsInImage(words[1])
		if ours.MatchString(line) && !inImage && !strings.Contains(line, "keep") && !strings.Contains(line, "/var/backups/") {
			l.Errorf("%s still has: %s", host, line)
		}
	}
}

func wrongIdentity(l *lab) {
	l.play("remove_node", "node=w2", "kube_override_hostname=w1", "skip_confirmation=yes").fails("host w2 (addresses 10.77.0.22", "is not Node w1 (addresses 10.77.0.21")
	renamed := l.edited("w2 ansible_host", "second ansible_host")
	renamed.play("remove_node", "--check", "node=second").succeeds("delete Node w2")
	renamed.play("remove_node", "node=second", "reset_nodes=false", "skip_confirmation=yes").fails("kube_override_hostname=w2")

	l.sh("w2", `cd /etc/kubernetes; cp kubelet.conf /srv/
		openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=other -keyout /dev/null -out /srv/other.crt
		sed -i "s|certificate-authority-data: [^}]*|certificate-authority-data: $(base64 -w0 /srv/other.crt)|" kubelet.conf`)
	defer l.sh("w2", "mv /srv/kubelet.conf /etc/kubernetes/")
	l.play("remove_node", "node=w2", "skip_confirmation=yes").fails("belongs to another cluster: its CA is sha256:", "this cluster's is sha256:")
	l.play("reset", "reset_confirmation=yes").fails("belongs to another cluster")
}

func oneAtATime(l *lab) {
	// The hook keeps the first removal inside its Lease until the second has tried, and then fails it.
	gate := l.scratch + "/gate"
	hook := l.write("hold.yml", "- wait_for: {path: "+gate+"}\n  delegate_to: localhost\n  become: false\n- fail: {msg: held}\n")
	first := make(chan outcome)
	go func() { first <- l.play("remove_node", "node=w2", "skip_confirmation=yes", "pre_drain_tasks="+hook) }()
	lease := at("kube-system", "leases.coordination.k8s.io", "nozzle-remove-node")
	l.await("the Lease", func() bool { return l.get(lease) != nil })
	second := l.play("remove_node", "node=w1", "skip_confirmation=yes")
	l.write("gate", "")
	(<-first).fails("held")
	second.fails("another operation is in progress: remove_node w2")
	l.gone(lease)
}

func stranding(l *lab) {
	l.play("remove_node", "node=w1,w2", "skip_confirmation=yes").fails("pod default/web-", "cp1, cp2, cp3: untolerated taint node-role.kubernetes.io/control-plane:NoSchedule")
	l.play("remove_node", "--check", "node=w1,w2", "allow_stranded_pods=other").fails("no node to run on")
	l.play("remove_node", "--check", "node=w1,w2", "allow_stranded_pods=other,default").succeeds("as allow_stranded_pods permits")
	if l.cordoned("w1") || l.cordoned("w2") {
		l.Error("a refused removal cordoned a node")
	}
}

func blockingBudget(l *lab) {
	l.namespace("budget")
	pod := l.boundPod("budget", "guarded", "w2", "")
	l.patch(pod, "{metadata: {labels: {app: guarded}}}")
	l.create(at("budget", "poddisruptionbudgets.policy"), "{metadata: {name: strict}, spec: {minAvailable: 1, selector: {matchLabels: {app: guarded}}}}")
	l.await("the pod to run", func() bool { return condition(l.get(pod), "Ready") == "True" })
	l.patch(nodeAt("w1"), "{spec: {unschedulable: true}}")
	l.play("remove_node", "node=w1,w2", "skip_confirmation=yes", "drain_timeout=2s", "allow_stranded_pods=true").
		fails("budget/strict allows 0", "pod budget/guarded, whose eviction is blocked by a PodDisruptionBudget: The disruption budget strict",
			"timed out on Node w2 after 2s")
	if !l.cordoned("w1") || l.cordoned("w2") {
		l.Error("only our own cordon should have been lifted")
	}
	l.exists(pod)
	l.sh("w2", "systemctl is-active kubelet containerd")
	l.patch(nodeAt("w1"), "{spec: {unschedulable: null}}")
	l.delete(pod)
}

// mess is what makes resets go wrong. Whatever has "keep" in its name is the host's own.
const mess = `
pod=/var/lib/kubelet/pods/keep-none/volumes/kubernetes.io~csi
mkdir -p /srv/keep/{data,disk,busy} "$pod"/{"odd name's;\$x",stacked,tree,busy}
echo precious >/srv/keep/data/file
mount -t tmpfs disk /srv/keep/disk; echo precious >/srv/keep/disk/file
mount --bind /srv/keep/data "$pod/odd name's;\$x"
mount -t tmpfs lower $pod/stacked; mount --bind /srv/keep/data $pod/stacked
mount --rbind /srv/keep $pod/tree
mount --bind /srv/keep/busy $pod/busy; systemd-run --quiet --unit keep-busy --working-directory $pod/busy sleep 999

mkdir -p /etc/ssl/etcd; mount -t tmpfs own-disk /etc/ssl/etcd; touch /etc/ssl/etcd/data
mkdir /var/lib/kubelet/frozen; touch /var/lib/kubelet/frozen/file; chattr +i /var/lib/kubelet/frozen{/file,}

iptables -A INPUT -p tcp --dport 22 -j ACCEPT
iptables -A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT
iptables -A INPUT -i lo -j ACCEPT
iptables -A INPUT -p tcp --dport 10250 -m comment --comment "kubernetes: keep" -j ACCEPT
iptables -P INPUT DROP
for tool in iptables ip6tables; do for table in filter nat mangle raw; do
  $tool -t $table -N KUBE-TEST; $tool -t $table -N cali-test; $tool -t $table -A KUBE-TEST -j cali-test
  $tool -t $table -A OUTPUT -m comment --comment "kubernetes service portals" -j KUBE-TEST
  $tool -t $table -A OUTPUT -m comment --comment "cali:abc" -m mark --mark 0x10000 -j ACCEPT
done; done
nft add table ip kube-proxy; nft add table inet keep
mkdir -p /var/lib/calico; ip route add blackhole 10.233.99.0/26 proto bird; ip route add blackhole 10.99.0.0/24
ip link add cali0123456789a type veth peer name flannel.1; ip link add keep0 type bridge

printf '# Ansible entries BEGIN\nsearch default.svc.cluster.local svc.cluster.local corp.test\nnameserver 169.254.25.10\n# Ansible entries END\n' >/etc/resolv.conf
echo 'nameserver 10.77.0.1' >'/etc/resolv.conf.99.2026-01-01@00:00:00~'
`

func removeWorker(l *lab) {
	l.awaitReady(at("default", "deployments.apps", "web"))
	l.namespace("scratch")
	lone := l.boundPod("scratch", "lone", "w2", "volumes: [{name: cache, emptyDir: {}}]")
	l.await("the pod to run", func() bool { return condition(l.get(lone), "Ready") == "True" })
	l.sh("w2", "rm -f /etc/resolv.conf\n"+mess)
	drain := l.write("drain.yml", "- shell: systemctl is-active kubelet && echo drain >>/srv/hooks\n")
	wipe := l.write("wipe.yml", "- shell: test -d /etc/kubernetes && echo wipe >>/srv/hooks\n")
	// The inventory has the old group names, and begins with a control plane that drops every packet.
	old := l.edited("[kube_control_plane]\n", "[kube-master]\nvoid ansible_host=10.77.0.99\n", "kube_control_plane", "kube-master", "kube_node", "kube-node")
	old.play("remove_node", "node=w2", "skip_confirmation=yes", "pre_drain_tasks="+drain, "pre_wipe_tasks="+wipe).
		succeeds("Unmanaged pods", "scratch/lone (cache)", "Reboot w2", "Remove w2 from ").omits("default/agent-")
	l.gone(nodeAt("w2"), lone)
	l.sh("w2", `set -x
		test "$(cat /srv/hooks)" = $'drain\nwipe'
		grep precious /srv/keep/data/file; grep precious /srv/keep/disk/file; mountpoint /srv/keep/disk
		mountpoint /etc/ssl/etcd; test -z "$(ls -A /etc/ssl/etcd)"; umount /etc/ssl/etcd; rmdir /etc/ssl/etcd
		iptables -S | grep 'P INPUT DROP'; iptables -S | grep 'kubernetes: keep'; nft list table inet keep; ip link show keep0
		test "$(ip route | grep blackhole)" = 'blackhole 10.99.0.0/24 '
		test "$(cat /etc/resolv.conf)" = $'search corp.test\nnameserver 10.77.0.1'`)
	l.wantClean("w2")
	l.play("remove_node", "node=w2", "skip_confirmation=yes").changesNothing()
	l.awaitReady(at("default", "deployments.apps", "web"))

	l.tool("cluster", "join", "w2")
	back := l.boundPod("scratch", "back", "w2", "")
	l.await("a pod to run on the host again", func() bool { return condition(l.get(back), "Ready") == "True" })
}

func halfRemoved(l *lab) {
	// The Node was deleted, its daemons run, and its runtime has died and left the containers.
	l.sh("w2", "systemctl stop containerd; pgrep busybox")
	l.delete(nodeAt("w2"))
	l.play("remove_node", "node=w2", "skip_confirmation=yes").succeeds("it has no Node")
	l.wantClean("w2")

	// The host was reset, here through a bastion, and its Node remains.
	jump := l.edited("[kube_node]\n", "[bastion]\nbastion ansible_host=10.77.0.22 ansible_user=ops\n[kube_node]\n")
	l.sh("w1", "iptables -A INPUT -p tcp --dport 22 -s 10.77.0.1 -j REJECT")
	jump.play("reset", "--limit", "w1", "reset_confirmation=yes").succeeds("will stay in the cluster as NotReady", "nozzle.kube.remove_node")
	l.sh("w1", "iptables -F INPUT")
	l.exists(nodeAt("w1"))
	l.wantClean("w1")
	l.play("reset", "--limit", "w1", "reset_confirmation=yes").changesNothing()
	l.play("remove_node", "node=w1", "skip_confirmation=yes", "allow_stranded_pods=true").succeeds()
	l.gone(nodeAt("w1"))

	// The machine is gone, and its pods never end.
	l.deadNode("vanished", time.Hour, "labels: {}")
	pod := l.boundPod("default", "stuck", "vanished", "")
	gone := l.edited("[kube_node]\n", "[kube_node]\nvanished ansible_host=10.77.0.1 ansible_port=1\n")
	gone.play("remove_node", "node=vanished", "skip_confirmation=yes").fails("reset_nodes=false")
	gone.play("remove_node", "node=vanished", "skip_confirmation=yes", "reset_nodes=false", "allow_ungraceful_removal=false", "drain_timeout=1").
		fails("pod default/stuck to terminate", "allow_ungraceful_removal=true")
	if l.get(pod) == nil {
		l.Error("the pod was deleted by force, unasked")
	}
	gone.play("remove_node", "node=vanished", "skip_confirmation=yes", "reset_nodes=false", "allow_ungraceful_removal=true").succeeds("Reinstall vanished")
	l.gone(pod, nodeAt("vanished"))
}
