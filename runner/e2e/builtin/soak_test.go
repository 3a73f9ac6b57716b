//go:build linux

package builtin

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	machines "nozzle/runner/e2e/lab"
)

const layoutCount = 50

// workload is a number of replicas with the same spec.
type workload struct {
	name, spec, cpu string
	replicas        int
}

func chooseRandom[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// createReadyNode registers a Node with no machine. The scheduler treats it as Ready until the node controller misses its heartbeat.
func (l *lab) createReadyNode(name, labels, taints string, cpu int) {
	l.create(at("", "nodes"), `{metadata: {name: %s, labels: {kubernetes.io/hostname: %[1]s, %s}}, spec: {taints: [%s]},
  status: {allocatable: {cpu: %d, memory: 8Gi, pods: 110}, conditions: [{type: Ready, status: 'True', lastHeartbeatTime: '%s'}]}}`,
		name, labels, taints, cpu, time.Now().UTC().Format(time.RFC3339))
	// Admission taints a new Node as not ready, and the node controller takes seconds to notice that it is.
	l.patch(nodeAt(name), "{spec: {taints: [%s]}}", taints)
}

// generateWorkload requests CPU only if requestsCPU is set. If several workloads competed for CPU, the stranded pods would depend
// on the order of eviction, and the comparison would have no unique expected result.
func generateWorkload(r *rand.Rand, name string, requestsCPU bool) workload {
	w := workload{name: name, replicas: 1 + r.IntN(3), cpu: "0"}
	if requestsCPU {
		w.cpu = chooseRandom(r, "300m", "700m", "1200m")
	}
	ownSelector := "labelSelector: {matchLabels: {app: " + name + "}}"
	const required = "requiredDuringSchedulingIgnoredDuringExecution"
	w.spec = chooseRandom(r, "",
		"tolerations: [{key: dedicated, operator: Exists}], ", "tolerations: [{key: dedicated, value: a, effect: NoSchedule}], ")
	w.spec += chooseRandom(r,
		"", "",
		"nodeSelector: {disk: ssd}",
		"affinity: {nodeAffinity: {"+required+": {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: NotIn, values: [b]}]}]}}}",
		"affinity: {podAntiAffinity: {"+required+": [{"+ownSelector+", topologyKey: "+
			chooseRandom(r, "zone", "kubernetes.io/hostname")+"}]}}",
		"affinity: {podAffinity: {"+required+": [{labelSelector: {matchLabels: {app: anchor}}, topologyKey: zone}]}}",
		"topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, "+ownSelector+"}]",
		"volumes: [{name: v, persistentVolumeClaim: {claimName: local}}]")
	return w
}

// TestStrandingAgreesWithTheScheduler predicts what removing a node strands, then removes it and asks the scheduler.
func TestStrandingAgreesWithTheScheduler(t *testing.T) {
	machines.Require(t, "NOZZLE_SOAK")
	l := newLab(t, 1, 1)
	l.delete(at("default", "daemonsets.apps", "agent"))
	strandingCount := 0
	for seed := range uint64(layoutCount) {
		l.step(fmt.Sprint("seed ", seed), func(l *lab) {
			if compareWithScheduler(l, seed) {
				strandingCount++
			}
		})
	}
	t.Logf("%d of %d layouts strand a pod", strandingCount, layoutCount)
}

func compareWithScheduler(l *lab, seed uint64) (hasStrandedPod bool) {
	r, namespace := rand.New(rand.NewPCG(seed, 0)), fmt.Sprint("layout-", seed)
	l.create(at("", "namespaces"), "{metadata: {name: %s, annotations: {scheduler.alpha.kubernetes.io/node-selector: 'layout=%[1]s%s'}}}",
		namespace, chooseRandom(r, "", "", ",disk=ssd"))
	nodes := make([]string, 3+r.IntN(3))
	for i := range nodes {
		nodes[i] = fmt.Sprintf("%s-%d", namespace, i)
		disk, taint := chooseRandom(r, "ssd", "ssd", "hdd"), chooseRandom(r, "", "", "", "{key: dedicated, value: a, effect: NoSchedule}",
			"{key: dedicated, value: b, effect: NoSchedule}", "{key: soft, effect: PreferNoSchedule}")
		if i == 0 {
			disk = "ssd"
		}
		labels := fmt.Sprintf("layout: %s, disk: %s, zone: %s", namespace, disk, chooseRandom(r, "a", "b", "c"))
		l.createReadyNode(nodes[i], labels, taint, 1+r.IntN(3))
		defer l.delete(nodeAt(nodes[i]))
	}
	removedNode := nodes[0]
	claim := l.create(at(namespace, "persistentvolumeclaims"),
		"{metadata: {name: local}, spec: {volumeName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}", namespace)
	l.create(at("", "persistentvolumes"), `{metadata: {name: %s}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
  local: {path: /x}, claimRef: {namespace: %[1]s, name: local, uid: %s},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%s, %s]}]}]}}}}`,
		namespace, claim.GetUID(), removedNode, chooseRandom(r, nodes...))
	owner := l.create(at(namespace, "configmaps"), "{metadata: {name: owner}}")
	l.await("the layout to settle", func() bool {
		return !strings.Contains(fmt.Sprint(l.get(at("", "nodes")+"?labelSelector=layout="+namespace)), "node.kubernetes.io/not-ready") &&
			l.get(at(namespace, "serviceaccounts", "default")) != nil &&
			field(l.get(at(namespace, "persistentvolumeclaims", "local")), "status.phase") == "Bound"
	})
	createPod := func(w workload, name, node string) {
		l.create(at(namespace, "pods"), `{metadata: {name: %s, labels: {app: %s},
  ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: %s, controller: true}]},
  spec: {nodeName: '%s', containers: [{name: c, image: x, resources: {requests: {cpu: '%s'}}}], %s}}`,
			name, w.name, owner.GetUID(), node, w.cpu, w.spec)
	}
	createPod(workload{name: "anchor", cpu: chooseRandom(r, "200m", "900m")}, "anchor", chooseRandom(r, nodes[1:]...))
	workloads := []workload{generateWorkload(r, "first", true), generateWorkload(r, "second", false)}
	for _, w := range workloads {
		createPod(w, w.name+"-stays", chooseRandom(r, nodes[1:]...))
		for i := range w.replicas {
			createPod(w, fmt.Sprint(w.name, "-", i), removedNode)
		}
	}
	plan := l.playByKubeconfig("remove_node", "--check", "-i", removedNode+",", "node="+removedNode,
		"reset_nodes=false", "allow_stranded_pods=true").succeeds("Pods to evict")
	_, predicted, _ := strings.Cut(plan.output, "Pods that will have no node to run on")

	l.delete(nodeAt(removedNode))
	for _, w := range workloads {
		for i := range w.replicas {
			l.delete(at(namespace, "pods", fmt.Sprint(w.name, "-", i)))
		}
	}
	for _, w := range workloads {
		pendingCount := 0
		for i := range w.replicas {
			name := fmt.Sprint(w.name, "-new-", i)
			createPod(w, name, "")
			l.await("the scheduler", func() bool { return condition(l.get(at(namespace, "pods", name)), "PodScheduled") != "" })
			if field(l.get(at(namespace, "pods", name)), "spec.nodeName") == "" {
				pendingCount++
			}
		}
		if predictedCount := strings.Count(predicted, namespace+"/"+w.name+"-"); predictedCount != pendingCount {
			l.Errorf("%+v: expected %d stranded pods, as the scheduler leaves, actual %d in the plan:\n%s",
				w, pendingCount, predictedCount, plan.output)
		}
		hasStrandedPod = hasStrandedPod || pendingCount > 0
	}
	l.delete(at(namespace, "pods"))
	return hasStrandedPod
}
