//go:build linux

package builtin

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (l *lab) members(host string, port int) string {
	return l.sh(host, fmt.Sprintf("cd /etc/ssl/etcd/ssl; etcdctl --endpoints https://127.0.0.1:%d --cacert ca.pem --cert admin-%s.pem --key admin-%[2]s-key.pem member list", port, host))
}

func (l *lab) wantMembers(host string, port int, addresses ...string) {
	l.Helper()
	got := regexp.MustCompile(`10\.77\.0\.\d+`).FindAllString(l.members(host, port), -1)
	if slices.Sort(got); !slices.Equal(slices.Compact(got), addresses) {
		l.Errorf("the etcd on port %d has the members %v, want %v", port, got, addresses)
	}
}

func quorum(l *lab) {
	l.play("remove_node", "node=cp3", "reset_nodes=false", "skip_confirmation=yes").fails("presumed dead", "responds")
	l.sh("cp3", "systemctl stop etcd etcd-events")
	l.play("remove_node", "node=cp2", "skip_confirmation=yes").fails("etcd would lose its quorum", "10.77.0.13")
	l.wantMembers("cp1", 2379, "10.77.0.11", "10.77.0.12", "10.77.0.13")
}

func deadMember(l *lab) {
	l.sh("cp3", "systemctl stop etcd etcd-events kubelet containerd ssh")
	l.delete(nodeAt("cp3"))
	dead := []string{"reset_nodes=false", "skip_confirmation=yes"}
	// Its name and its place in the inventory are those of a member, and its address is a prefix of all of theirs.
	l.edited("cp3 ansible_host=10.77.0.13 ip=10.77.0.13", "etcd3 ansible_host=10.77.0.1 ip=10.77.0.1").
		play("remove_node", append(dead, "node=etcd3")...).fails("etcd_member_id=ID", "https://10.77.0.13:2380")
	id, _, _ := strings.Cut(regexp.MustCompile(`(?m)^.*10\.77\.0\.13.*$`).FindString(l.members("cp1", 2379)), ",")
	l.edited("ansible_host=10.77.0.13 ip=10.77.0.13", "ansible_host=10.77.0.1").
		play("remove_node", append(dead, "--check", "node=cp3", "etcd_member_id=none,"+id)...).succeeds("remove member " + id)

	// As far as the inventory knows, it is a host for etcd alone.
	line := regexp.MustCompile(`(?m)^cp3 .*\n`).FindString(l.command("cat", l.inventory))
	l.edited(line, "", "[etcd:children]", "[etcd]\n"+line+"[etcd:children]").play("remove_node", append(dead, "node=cp3")...).succeeds("cp3 (etcd): it has no Node", "--etcd-servers, one at a time: cp1, cp2")
	l.wantMembers("cp1", 2379, "10.77.0.11", "10.77.0.12")
	l.wantMembers("cp1", 2383, "10.77.0.11", "10.77.0.12")
	l.sh("cp1", `cd /var/backups; for file in etcd-2*.db etcd-events-2*.db; do test $(stat -c %a $file) = 600; etcdctl snapshot restore $file --data-dir /tmp/$file; done`)
}

func firstControlPlane(l *lab) {
	const first = "https://10.77.0.11:6443"
	l.create(at("kube-public", "configmaps"), `{metadata: {name: cluster-info}, data: {kubeconfig: "clusters:\n- cluster:\n    server: %s\n"}}`, first)
	l.create(at("kube-system", "configmaps"), `{metadata: {name: kubeadm-config}, data: {ClusterConfiguration: "controlPlaneEndpoint: 10.77.0.11:6443\nkind: X\n"}}`)
	l.create(at("kube-system", "configmaps"), `{metadata: {name: kube-proxy}, data: {kubeconfig.conf: "    server: %s\n"}}`, first)
	l.sh("w1", "sed -i s/api.lab/10.77.0.11/ /etc/kubernetes/kubelet.conf")
	l.play("remove_node", "node=cp1", "skip_confirmation=yes").fails("kubelet.conf on w1 uses only", "kube-proxy names only")
	l.sh("w1", "sed -i s/10.77.0.11/api.lab/ /etc/kubernetes/kubelet.conf")
	l.delete(at("kube-system", "configmaps", "kube-proxy"))

	// As under kubeadm, the survivor's admin.conf names the first control plane.
	l.use("cp2")
	l.sh("cp2", "sed -i s/10.77.0.12/10.77.0.11/ /etc/kubernetes/admin.conf")
	l.play("remove_node", "node=cp1", "skip_confirmation=yes").succeeds("through cp2", "Point admin.conf at another API server on cp2", "etcd backups")
	removed := time.Now().UTC().Format(metav1.RFC3339Micro)
	l.sh("cp2", "sed -i s/10.77.0.11/10.77.0.12/ /etc/kubernetes/admin.conf")
	l.gone(nodeAt("cp1"))
	l.wantMembers("cp2", 2379, "10.77.0.12")
	l.wantClean("cp1")
	records := field(l.get(at("kube-public", "configmaps", "cluster-info")), "data") + field(l.get(at("kube-system", "configmaps", "kubeadm-config")), "data")
	if strings.Count(records, "10.77.0.12:6443") != 2 || strings.Contains(records, "10.77.0.11") {
		l.Errorf("not repointed: %s", records)
	}
	for _, name := range []string{"cp2", "w1"} {
		lease := at("kube-node-lease", "leases.coordination.k8s.io", name)
		l.await(name+" to be heard from", func() bool { return field(l.get(lease), "spec.renewTime") > removed })
		l.await(name+" to be Ready", func() bool { return condition(l.get(nodeAt(name)), "Ready") == "True" })
	}
}

func resetAll(l *lab) {
	// Like Calico's, this plugin needs the API, and so etcd, to take a pod's network down.
	l.sh("w1", `cd /usr/lib/cni; mv bridge bridge.real; cat >bridge <<'SH'
#!/bin/sh
[ $CNI_COMMAND = DEL ] && echo "$(curl -sk https://10.77.0.12:6443/readyz || echo none)" >>/srv/teardowns
exec /usr/lib/cni/bridge.real
SH
chmod +x bridge`)
	for _, unit := range [][2]string{{"w1", "containerd"}, {"cp2", "containerd"}, {"cp2", "etcd"}} {
		l.sh(unit[0], fmt.Sprintf(`printf '[Service]\nExecStopPost=/bin/sh -c "date +%%%%%%%%s%%%%%%%%N >/srv/%[1]s"\n' >>/etc/systemd/system/%[1]s.service; systemctl daemon-reload`, unit[1]))
	}
	l.play("reset", "reset_confirmation=yes").succeeds("ALL of it")
	if answers := slices.Compact(strings.Fields(l.sh("w1", "cat /srv/teardowns; mv /usr/lib/cni/bridge{.real,}"))); !slices.Equal(answers, []string{"ok"}) {
		l.Errorf("the API answered the network plugin with %q", answers)
	}
	if stops := []string{l.sh("w1", "cat /srv/containerd; rm /srv/containerd"), l.sh("cp2", "cat /srv/containerd"), l.sh("cp2", "cat /srv/etcd; rm /srv/{etcd,containerd}")}; !slices.IsSorted(stops) {
		l.Errorf("the worker, the control plane and etcd stopped at %q", stops)
	}
	l.wantClean("w1")
	l.wantClean("cp2")
	l.play("reset", "reset_confirmation=yes").changesNothing()
}
