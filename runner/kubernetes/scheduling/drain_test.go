package scheduling

import (
	"context"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/fakecluster"
)

func connectAndReadSnapshot(t *testing.T, cluster *fakecluster.Cluster) (*client.Client, *Snapshot) {
	t.Helper()
	connect := func(context.Context) (*client.Endpoint, error) {
		return client.LoadKubeconfig(cluster.DefaultEndpoint().WriteKubeconfig(), "")
	}
	c, err := client.Connect(t.Context(), connect, client.Options{Timeouts: client.DefaultTimeouts, ReportProgress: func(string) {}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	snapshot, err := ReadSnapshot(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	return c, snapshot
}

func TestSimulateDrain(t *testing.T) {
	for name, test := range map[string]struct {
		ownerKind, templateNodeName, podSelector, namespaceSelector string
		isPluginEnabled                                             bool
		forbiddenResource, expected                                 string
	}{
		"feasible":                   {ownerKind: "ReplicaSet"},
		"nodeSelector":               {ownerKind: "ReplicaSet", podSelector: "a", expected: "web: w2: no label pool=a"},
		"unmanaged pod":              {podSelector: "a"},
		"pod of a DaemonSet":         {ownerKind: "DaemonSet", podSelector: "a"},
		"nodeName in the template":   {ownerKind: "ReplicaSet", templateNodeName: "w1", expected: "its template sets nodeName: w1"},
		"enforced later selector":    {ownerKind: "ReplicaSet", namespaceSelector: "pool=a", isPluginEnabled: true, expected: "its namespace's"},
		"selector without admission": {ownerKind: "ReplicaSet", namespaceSelector: "pool=a"},
		"invalid selector":           {ownerKind: "ReplicaSet", namespaceSelector: "pool"},
		"forbidden probe":            {ownerKind: "ReplicaSet", namespaceSelector: "pool=a", forbiddenResource: "pods"},
		"forbidden owner":            {ownerKind: "ReplicaSet", forbiddenResource: "replicasets.apps"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t)
			owner := &appsv1.ReplicaSet{Namespace: "ns", Name: "web"}
			owner.Spec.Template.Spec.NodeName = test.templateNodeName
			pod := fakecluster.NewPod("ns", "web", "w1")
			if test.ownerKind != "" {
				fakecluster.WithController(test.ownerKind, "web")(pod)
			}
			if test.podSelector != "" {
				fakecluster.WithNodeSelector("pool", test.podSelector)(pod)
			}
			namespace := &corev1.Namespace{Name: "ns", Annotations: map[string]string{NodeSelectorAnnotation: test.namespaceSelector}}
			cluster.Create(namespace, fakecluster.NewNode("w1"), fakecluster.NewNode("w2"), owner, pod)
			cluster.Configure(func(settings *fakecluster.Settings) { settings.PodNodeSelector = test.isPluginEnabled })
			cluster.Forbid(test.forbiddenResource, "get", "create")

			c, snapshot := connectAndReadSnapshot(t, cluster)
			stranded, err := snapshot.SimulateDrain(t.Context(), c, snapshot.Nodes[1:], snapshot.Pods)
			if expectsError := test.forbiddenResource != ""; expectsError != apierrors.IsForbidden(err) || !expectsError && err != nil {
				t.Fatalf("unexpected result %v", err)
			}
			assertStranded(t, stranded, test.expected)
			if mutations := cluster.FormatMutations(); mutations != nil {
				t.Errorf("expected no mutation, actual %q", mutations)
			}
		})
	}
}
