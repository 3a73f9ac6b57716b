//go:build linux

package builtin

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// reported adds a run's time and memory to the benchmark's figures.
func (o outcome) reported(b *testing.B, name string) time.Duration {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(o.elapsed.Seconds(), name+"-s")
	b.ReportMetric(float64(o.peakMB), name+"-MB")
	return o.elapsed
}

// inBulk creates objects, many at a time.
func (l *lab) inBulk(n int, path string, body func(i int) string) {
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error {
			_, err := l.send(http.MethodPost, path, body(i))
			return err
		})
	}
	l.must(group.Wait())
}

// fill gives a new namespace 2,000 objects, with the ReplicaSets that its Deployments make.
func (l *lab) fill(namespace string) {
	l.namespace(namespace)
	for _, kind := range []struct {
		n              int
		resource, body string
	}{
		{100, "ingresses.networking.k8s.io", "spec: {defaultBackend: {service: {name: s, port: {number: 80}}}}"},
		{100, "services", "spec: {type: LoadBalancer, ports: [{port: 80}]}"},
		{300, widgets, "apiVersion: lab.test/v1, kind: Widget"},
		{100, "deployments.apps", "spec: {replicas: 0, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {" + container + "}}}"},
		{200, "pods", "spec: {schedulerName: none, " + container + "}"},
		{100, "persistentvolumeclaims", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"},
		{500, "configmaps", "data: {a: b}"},
		{500, "secrets", "stringData: {a: b}"},
	} {
		l.inBulk(kind.n, at(namespace, kind.resource), func(i int) string { return fmt.Sprintf("{metadata: {name: o%d}, %s}", i, kind.body) })
	}
	l.await("the controllers", func() bool {
		return len(l.list(at(namespace, "replicasets.apps"))) >= 100 && len(l.list(at(namespace, "events"))) >= 100
	})
}

// BenchmarkTeardown stops kubectl at three times our own time, since it can take many minutes. A ratio of 3 means "more".
func BenchmarkTeardown(b *testing.B) {
	l := newLab(b, 1, 1)
	l.defineResources()
	l.fill("ours")
	ours := l.play("teardown", "namespaces=ours", "teardown_confirmation=yes").succeeds().reported(b, "nozzle")
	l.fill("theirs")
	start := time.Now()
	l.sh("cp1", fmt.Sprintf(`timeout %.1f bash -ec '
		for kinds in ingresses,services widgets deployments pods persistentvolumeclaims configmaps,secrets; do
			kubectl -n theirs delete --wait --all $kinds
		done
		kubectl delete --wait namespace theirs' || [ $? = 124 ]`, 3*ours.Seconds()))
	b.ReportMetric(float64(time.Since(start))/float64(ours), "kubectl-ratio")
}

func BenchmarkRemoveNotReady(b *testing.B) {
	l := newLab(b, 1, 2)
	l.sh("w2", "ip link set eth0 down")
	l.await("w2 to be NotReady", func() bool { return condition(l.get(nodeAt("w2")), "Ready") == "Unknown" })
	l.play("remove_notready", "notready_for=0", "fence_command=true", "skip_confirmation=yes").
		succeeds("fenced,", "deleted the Node").reported(b, "nozzle")
}

// BenchmarkPlans has 1,000 Node objects and 10,000 pods, of which placement moves half.
func BenchmarkPlans(b *testing.B) {
	l := newLab(b, 1, 2)
	// Nothing is there to keep these nodes Ready, so nothing may notice.
	l.sh("cp1", "systemctl stop kube-controller-manager kube-scheduler")
	l.inBulk(1000, at("", "nodes"), func(i int) string {
		return fmt.Sprintf("{metadata: {name: n%d}, status: {allocatable: {cpu: 8, memory: 32Gi, pods: 110}, conditions: [{type: Ready, status: 'True'}]}}", i)
	})
	l.inBulk(10000, at("default", "pods"), func(i int) string {
		return fmt.Sprintf(`{metadata: {name: p%d, labels: {app: a%d}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: a%[2]d, uid: u, controller: true}]},
  spec: {nodeName: n%d, tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}], containers: [{name: c, image: x, resources: {requests: {cpu: 100m}}}]}}`, i, i/50, i%1000)
	})
	l.playByKubeconfig("remove_node", "--check", "-i", "n1,", "node=n1", "reset_nodes=false").succeeds("1003 nodes").reported(b, "remove_node")
	var hosts strings.Builder
	for i := range 500 {
		fmt.Fprintf(&hosts, "n%d,", i)
	}
	l.playByKubeconfig("placement", "--check", "-i", hosts.String(), "node_taints=a:NoSchedule").succeeds("default/p9499 on n499").reported(b, "placement")
	l.playByKubeconfig("teardown", "--check", "all_namespaces=true").succeeds().reported(b, "teardown")
}
