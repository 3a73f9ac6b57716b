package scheduling

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

func parseYAML[T any](t testing.TB, format string, args ...any) *T {
	t.Helper()
	result := new(T)
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), result); err != nil {
		t.Fatal(err)
	}
	return result
}

func newNode(t testing.TB, name, labels, spec string) *corev1.Node {
	return parseYAML[corev1.Node](t, `{metadata: {name: %s, labels: {host: %[1]s, %s}}, spec: {%s},
  status: {allocatable: {cpu: 2, memory: 1Gi, pods: 110}, conditions: [{type: Ready, status: 'True'}]}}`, name, labels, spec)
}

// newPod returns a pod of a ReplicaSet. The part of name before a hyphen is its label app and the name of the ReplicaSet.
func newPod(t testing.TB, name, cpu, spec string) *corev1.Pod {
	app, _, _ := strings.Cut(name, "-")
	return parseYAML[corev1.Pod](t, `{metadata: {name: %s, namespace: ns, uid: %[1]s, labels: {app: %s},
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: %[2]s, controller: true}]},
  spec: {containers: [{resources: {requests: {cpu: '%s'}}}], %s}}`, name, app, cpu, spec)
}

// formatAffinity returns a required podAffinity or podAntiAffinity to the pods of app on the same host.
func formatAffinity(kind, app, extraFields string) string {
	return fmt.Sprintf("affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: "+
		"[{labelSelector: {matchLabels: {app: %s}}, topologyKey: host, %s}]}}", kind, app, extraFields)
}

// formatSpread returns a topologySpreadConstraints field for the pods of app web, with one constraint for each argument.
func formatSpread(constraints ...string) string {
	for i, fields := range constraints {
		constraints[i] = "{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}, " + fields + "}"
	}
	return "topologySpreadConstraints: [" + strings.Join(constraints, ", ") + "]"
}

func TestSchedulePods(t *testing.T) {
	newPods := func(spec string, names ...string) (pods []*corev1.Pod) {
		for _, name := range names {
			pods = append(pods, newPod(t, name, "0", spec))
		}
		return pods
	}
	const toleratesAll = "tolerations: [{operator: Exists}], "
	snapshot := newSnapshot(
		[]*corev1.Node{
			newNode(t, "plain", "disk: ssd", "taints: [{key: soft, effect: PreferNoSchedule}]"),
			newNode(t, "gpu", "", "taints: [{key: gpu, effect: NoSchedule}]"),
			newNode(t, "cordoned", "zone: z", "unschedulable: true"),
		},
		[]*corev1.Pod{newPod(t, "db-0", "500m", "nodeName: plain")},
		[]*corev1.Namespace{{Name: "ns", Labels: map[string]string{"team": "a"}}},
		[]*corev1.PersistentVolume{parseYAML[corev1.PersistentVolume](t, `{metadata: {name: local}, spec: {claimRef: {namespace: ns, name: data},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: host, operator: In, values: [removed]}]}]}}}}`)},
	)
	for name, test := range map[string]struct {
		pods     []*corev1.Pod
		selector selectorChange
		// expected is a substring of "name: reason" of the only stranded pod, or "" if there is none.
		expected string
	}{
		"exact fit": {pods: []*corev1.Pod{newPod(t, "a", "1500m", "")}},
		"insufficient CPU": {
			pods:     []*corev1.Pod{newPod(t, "a", "1501m", "")},
			expected: "a: cordoned: cordoned; plain: insufficient cpu; gpu: untolerated taint gpu:NoSchedule",
		},
		"each fits, but not both": {pods: []*corev1.Pod{newPod(t, "a", "1", ""), newPod(t, "b", "1", "")}, expected: "b: cordoned"},
		"higher priority first":   {pods: []*corev1.Pod{newPod(t, "a", "1", ""), newPod(t, "b", "1", "priority: 1")}, expected: "a: cordoned"},
		"fewest feasible nodes first": {
			pods: []*corev1.Pod{newPod(t, "a", "1500m", "tolerations: [{key: gpu, operator: Exists}]"), newPod(t, "b", "1", "")},
		},
		"nodeSelector": {pods: newPods("nodeSelector: {zone: z}", "a"), expected: "plain: no label zone=z, which its nodeSelector requires"},
		"node affinity": {
			pods: newPods(`affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
  {nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: DoesNotExist}]}]}}}`, "a"),
			expected: "plain: does not match its required node affinity",
		},
		"tolerated cordon": {pods: newPods(toleratesAll+"nodeSelector: {zone: z}", "a")},
		"namespace selector": {
			pods: newPods("", "a"), selector: selectorChange{after: labels.Set{"pool": "a"}}, expected: "its namespace's node selector",
		},
		"removed namespace selector": {pods: newPods("nodeSelector: {pool: a}", "a"), selector: selectorChange{before: labels.Set{"pool": "a"}}},
		"local volume": {
			pods: newPods("volumes: [{persistentVolumeClaim: {claimName: data}}]", "a"), expected: "its volume local (claim data)",
		},
		"host port of a sidecar": {
			pods: newPods("initContainers: [{restartPolicy: Always, ports: [{hostPort: 80}]}]", "a", "b"), expected: "host port 80 is in use",
		},
		"host port of an init container": {pods: newPods("initContainers: [{ports: [{hostPort: 80}]}]", "a", "b")},
		"own anti-affinity":              {pods: newPods(formatAffinity("podAntiAffinity", "db", ""), "a"), expected: "anti-affinity"},
		"another pod's anti-affinity": {
			pods: append(newPods(formatAffinity("podAntiAffinity", "web", ""), "web-1"), newPods("", "web-2")...), expected: "anti-affinity",
		},
		"anti-affinity in other namespaces": {pods: newPods(formatAffinity("podAntiAffinity", "db", "namespaces: [other]"), "a")},
		"anti-affinity by namespaceSelector": {
			pods: newPods(formatAffinity("podAntiAffinity", "db", "namespaceSelector: {matchLabels: {team: a}}"), "a"), expected: "anti-affinity",
		},
		"affinity to no pod":      {pods: newPods(formatAffinity("podAffinity", "absent", ""), "a"), expected: "required pod affinity"},
		"affinity to a later pod": {pods: append(newPods(formatAffinity("podAffinity", "b", ""), "a"), newPods("", "b")...)},
		"affinity to itself":      {pods: newPods(formatAffinity("podAffinity", "a", ""), "a")},
		"spread":                  {pods: newPods(formatSpread("topologyKey: host"), "web-1", "web-2"), expected: "topology spread over host"},
		"spread with minDomains": {
			pods: newPods(formatSpread("topologyKey: disk, minDomains: 2"), "web-1", "web-2"), expected: "topology spread over disk",
		},
		"spread ignores nodes that lack any key": {pods: newPods(formatSpread("topologyKey: host", "topologyKey: disk"), "web-1", "web-2")},
	} {
		t.Run(name, func(t *testing.T) {
			var pods []*podInfo
			for _, pod := range test.pods {
				pods = append(pods, snapshot.newPodInfo(pod, test.selector))
			}
			assertStranded(t, snapshot.newSimulator(snapshot.Nodes, pods).schedulePods(pods), test.expected)
		})
	}
}

// assertStranded expects one pod whose "name: reason" contains expected, or none if expected is "".
func assertStranded(t *testing.T, stranded []StrandedPod, expected string) {
	t.Helper()
	actual := ""
	for _, entry := range stranded {
		actual += entry.Pod.Name + ": " + entry.Reason
	}
	if len(stranded) != min(len(expected), 1) || !strings.Contains(actual, expected) {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
}

// BenchmarkStranding reschedules half of 10,000 pods with anti-affinity on half of 1,000 nodes.
func BenchmarkStranding(b *testing.B) {
	snapshot := &Snapshot{}
	for i := range 1000 {
		snapshot.Nodes = append(snapshot.Nodes, newNode(b, fmt.Sprint("n", i), "", ""))
	}
	var pods []*podInfo
	for i := range 10000 {
		app := fmt.Sprint("a", i/10)
		pod := newPod(b, fmt.Sprint(app, "-", i), "50m", fmt.Sprintf("nodeName: n%d, %s", i%1000, formatAffinity("podAntiAffinity", app, "")))
		snapshot.Pods = append(snapshot.Pods, pod)
		if i%1000 >= 500 {
			pods = append(pods, snapshot.newPodInfo(pod, selectorChange{}))
		}
	}
	for b.Loop() {
		if stranded := snapshot.newSimulator(snapshot.Nodes[:500], pods).schedulePods(pods); stranded != nil {
			b.Fatal(stranded[0].Reason)
		}
	}
}
