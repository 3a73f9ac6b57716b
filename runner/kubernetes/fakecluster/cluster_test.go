package fakecluster

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/pager"
)

var (
	podsResource  = corev1.SchemeGroupVersion.WithResource("pods")
	nodesResource = corev1.SchemeGroupVersion.WithResource("nodes")
)

func newClient(c *Cluster) *dynamic.DynamicClient {
	return dynamic.NewForConfigOrDie(c.DefaultEndpoint().RESTConfig())
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertLines(t *testing.T, actual []string, expected ...string) {
	t.Helper()
	if !slices.Equal(actual, expected) {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
}

func getPath(ctx context.Context, endpoint *Endpoint, path string) (string, error) {
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(endpoint.RESTConfig()))
	if err != nil {
		return "", err
	}
	body, err := client.Get().AbsPath(path).MaxRetries(0).DoRaw(ctx)
	return string(body), err
}

func TestListPaginatesSelectedMetadata(t *testing.T) {
	c := New(t)
	c.Configure(func(settings *Settings) { settings.MaxPageSize = 1 })
	web := WithPodLabel("app", "web")
	c.Create(NewPod("b", "one", "w1", web), NewPod("a", "two", "w1", web))
	c.Create(NewPod("a", "other-node", "w2", web), NewPod("a", "unlabeled", "w1"))
	config, err := clientcmd.BuildConfigFromFlags("", c.DefaultEndpoint().WriteKubeconfig())
	requireNoError(t, err)
	client := metadata.NewForConfigOrDie(config).Resource(podsResource)
	var names []string
	pageCount := 0
	selectors := metav1.ListOptions{LabelSelector: "app=web", FieldSelector: "spec.nodeName=w1"}
	requireNoError(t, pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		pageCount++
		return client.List(ctx, options)
	}).EachListItem(t.Context(), selectors, func(item runtime.Object) error {
		names = append(names, item.(*metav1.PartialObjectMetadata).Name)
		return nil
	}))
	assertLines(t, names, "two", "one")
	if pageCount != 2 {
		t.Errorf("expected 2 pages, actual %d", pageCount)
	}
}

func TestWatch(t *testing.T) {
	for name, test := range map[string]struct {
		isWatchList, isCompacted bool
		expected                 []string
	}{
		"from a resourceVersion": {expected: []string{"MODIFIED", "DELETED"}},
		"watch list":             {isWatchList: true, expected: []string{"ADDED", "BOOKMARK"}},
		"expired":                {isCompacted: true, expected: []string{"ERROR"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := New(t)
			pod := NewPod("default", "web", "w1")
			c.Create(NewNode("w1"), NewPod("default", "db", "w1"), pod)
			options := metav1.ListOptions{ResourceVersion: Get[corev1.Pod](c, "default", "web").ResourceVersion}
			options.SendInitialEvents = &test.isWatchList
			c.Delete(pod)
			if test.isCompacted {
				c.CompactHistory()
			}
			watcher, err := newClient(c).Resource(podsResource).Watch(t.Context(), options)
			requireNoError(t, err)
			defer watcher.Stop()
			var actual []string
			for range test.expected {
				actual = append(actual, string((<-watcher.ResultChan()).Type))
			}
			assertLines(t, actual, test.expected...)
		})
	}
}

func TestPatchTracksConflictsAndFieldOwners(t *testing.T) {
	c := New(t)
	c.Create(NewNode("w1"))
	patchNode := func(patch string) error {
		options := metav1.PatchOptions{FieldManager: "nozzle"}
		_, err := newClient(c).Resource(nodesResource).Patch(t.Context(), "w1", types.MergePatchType, []byte(patch), options)
		return err
	}
	listCordonOwners := func() (owners []string) {
		for _, entry := range Get[corev1.Node](c, "", "w1").ManagedFields {
			if strings.Contains(entry.FieldsV1.String(), "f:unschedulable") {
				owners = append(owners, entry.Manager)
			}
		}
		return owners
	}
	snapshot := c.TakeSnapshot()
	if err := patchNode(`{"metadata": {"resourceVersion": "1"}, "spec": {"unschedulable": true}}`); !apierrors.IsConflict(err) {
		t.Errorf("expected a Conflict, actual %v", err)
	}
	requireNoError(t, patchNode(`{"spec": {"unschedulable": true}}`))
	Edit(c, "", "w1", WithUnschedulable(true))
	assertLines(t, listCordonOwners(), "nozzle")
	assertLines(t, c.ListChangesSince(snapshot), "modified nodes w1")
	requireNoError(t, patchNode(`{"spec": {"unschedulable": false}}`))
	assertLines(t, listCordonOwners())
	assertLines(t, c.ListChangesSince(snapshot))
	Edit(c.As("operator"), "", "w1", WithUnschedulable(true))
	assertLines(t, listCordonOwners(), "operator")
	assertLines(t, c.FormatMutations(), "patch nodes w1", "patch nodes w1")
}

func TestEviction(t *testing.T) {
	newBudget := func(name string) metav1.Object { return NewBlockingBudget("default", name, "app", "web") }
	isBlocked := func(err error) bool {
		return apierrors.IsTooManyRequests(err) && apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause)
	}
	isNil := func(err error) bool { return err == nil }
	for name, test := range map[string]struct {
		ownerKind     string
		nodeStatus    corev1.ConditionStatus
		budgets       []metav1.Object
		isExpected    func(error) bool
		expectedNodes []string
	}{
		"replaced":                     {"ReplicaSet", corev1.ConditionTrue, nil, isNil, []string{"w2"}},
		"terminating and replaced":     {"ReplicaSet", corev1.ConditionUnknown, nil, isNil, []string{"w1", "w2"}},
		"terminating in StatefulSet":   {"StatefulSet", corev1.ConditionUnknown, nil, isNil, []string{"w1"}},
		"recreated by its StatefulSet": {"StatefulSet", corev1.ConditionTrue, nil, isNil, []string{"w2"}},
		"one budget":                   {"ReplicaSet", corev1.ConditionTrue, []metav1.Object{newBudget("a")}, isBlocked, []string{"w1"}},
		"two budgets": {
			"ReplicaSet", corev1.ConditionTrue, []metav1.Object{newBudget("a"), newBudget("b")}, apierrors.IsInternalError, []string{"w1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := New(t)
			c.Create(NewNode("cp1", WithControlPlaneRole()), NewNode("w1", WithReadyStatus(test.nodeStatus, time.Hour)), NewNode("w2"))
			c.Create(NewPod("default", "web", "w1", WithPodLabel("app", "web"), WithController(test.ownerKind, "web")))
			c.Create(test.budgets...)
			eviction := Resource{Group: "policy", Version: "v1", Kind: "Eviction"}.NewObject("default", "web", nil)
			client := newClient(c).Resource(podsResource).Namespace("default")
			_, err := client.Create(t.Context(), eviction, metav1.CreateOptions{}, "eviction")
			if !test.isExpected(err) {
				t.Errorf("unexpected result %v", err)
			}
			var nodeNames []string
			for _, pod := range List[corev1.Pod](c, "") {
				nodeNames = append(nodeNames, pod.Spec.NodeName)
			}
			assertLines(t, nodeNames, test.expectedNodes...)
		})
	}
}

func TestDeletionPropagation(t *testing.T) {
	for policy, expected := range map[metav1.DeletionPropagation][]string{
		metav1.DeletePropagationBackground: {"deleted pods a/free", "deleted replicasets.apps a/web", "modified pods a/held"},
		metav1.DeletePropagationForeground: {"deleted pods a/free", "modified pods a/held", "modified replicasets.apps a/web"},
		metav1.DeletePropagationOrphan:     {"deleted replicasets.apps a/web", "modified pods a/free", "modified pods a/held"},
	} {
		t.Run(string(policy), func(t *testing.T) {
			c := New(t)
			owned := WithController("ReplicaSet", "web")
			c.Create(NewNode("w1"), &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "web"}})
			c.Create(NewPod("a", "free", "w1", owned),
				NewPod("a", "held", "w1", owned, func(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/hold"} }))
			snapshot := c.TakeSnapshot()
			client := newClient(c).Resource(appsv1.SchemeGroupVersion.WithResource("replicasets")).Namespace("a")
			if err := client.Delete(t.Context(), "web", *metav1.NewPreconditionDeleteOptions("other")); !apierrors.IsConflict(err) {
				t.Errorf("expected a Conflict, actual %v", err)
			}
			requireNoError(t, client.Delete(t.Context(), "web", metav1.DeleteOptions{PropagationPolicy: &policy}))
			assertLines(t, c.ListChangesSince(snapshot), expected...)
		})
	}
}

func TestNamespaceAndDefinitionWaitForFinalizers(t *testing.T) {
	c := New(t)
	widgets := Resource{"example.com", "v1", "widgets", "Widget", true}
	c.AddCustomResource(widgets)
	widget := widgets.NewObject("a", "one", nil)
	widget.SetFinalizers([]string{"example.com/hold"})
	c.Create(widget)
	if body, err := getPath(t.Context(), c.DefaultEndpoint(), "/apis/example.com/v1"); !strings.Contains(body, `"widgets"`) {
		t.Errorf("expected widgets in discovery, actual %q, %v", body, err)
	}
	snapshot := c.TakeSnapshot()
	c.Delete(Get[corev1.Namespace](c, "", "a"))
	c.Delete(c.GetUnstructured(definitions.Name(), "", widgets.Name()))
	definition := definitions.Name() + " widgets.example.com"
	assertLines(t, c.ListChangesSince(snapshot), "modified "+definition, "modified namespaces a", "modified widgets.example.com a/one")
	c.AddController("operator", func(c *Cluster) {
		for _, widget := range c.ListUnstructured(widgets.Name(), "") {
			widget.SetFinalizers(nil)
			c.Update(widget)
		}
	})
	assertLines(t, c.ListChangesSince(snapshot), "deleted "+definition, "deleted namespaces a", "deleted widgets.example.com a/one")
	if body, err := getPath(t.Context(), c.DefaultEndpoint(), "/apis"); err != nil || strings.Contains(body, "example.com") {
		t.Errorf("expected no example.com in discovery, actual %q, %v", body, err)
	}
}

func TestDryRunShowsPodNodeSelectorAdmission(t *testing.T) {
	for isEnabled, expected := range map[bool]string{true: "storage", false: ""} {
		c := New(t)
		c.Configure(func(settings *Settings) { settings.PodNodeSelector = isEnabled })
		annotations := map[string]string{nodeSelectorAnnotation: "pool=storage"}
		c.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: annotations}})
		snapshot := c.TakeSnapshot()
		pod := pods.NewObject("a", "", nil)
		pod.SetGenerateName("probe-")
		options := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
		pod, err := newClient(c).Resource(podsResource).Namespace("a").Create(t.Context(), pod, options)
		requireNoError(t, err)
		actual, _, _ := unstructured.NestedString(pod.Object, "spec", "nodeSelector", "pool")
		assertLines(t, []string{actual}, expected)
		assertLines(t, append(c.ListChangesSince(snapshot), c.FormatMutations()...))
	}
}

func TestInterceptors(t *testing.T) {
	c := New(t)
	c.Create(NewNode("w1"))
	deleteNode := func() error {
		return newClient(c).Resource(nodesResource).Delete(t.Context(), "w1", metav1.DeleteOptions{})
	}
	remove := c.AllowOnly([]rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"get"}}})
	if err := deleteNode(); !apierrors.IsForbidden(err) {
		t.Errorf("expected Forbidden, actual %v", err)
	}
	remove()
	c.Forbid("secrets")
	_, err := newClient(c).Resource(schema.GroupVersionResource{Version: "v1", Resource: "secrets"}).List(t.Context(), metav1.ListOptions{})
	if !apierrors.IsForbidden(err) {
		t.Errorf("expected Forbidden, actual %v", err)
	}
	c.Intercept(func(context.Context, Request) error { return ErrDropResponse })
	if deleteNode() == nil {
		t.Error("expected a stream error")
	}
	assertLines(t, c.FormatMutations(), "delete nodes w1")
}

func TestEndpointsShareOneStore(t *testing.T) {
	c := New(t)
	first, second := c.DefaultEndpoint(), c.AddEndpoint()
	first.Stop()
	if _, err := getPath(t.Context(), first, "/readyz"); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("expected ECONNREFUSED, actual %v", err)
	}
	_, err := getPath(t.Context(), second, "/api/v1/namespaces/kube-system/configmaps/kube-root-ca.crt")
	requireNoError(t, err)
	first.Start()
	c.Configure(func(settings *Settings) { settings.EtcdUnavailable = true })
	if body, err := getPath(t.Context(), first, "/readyz"); !strings.Contains(body, "[-]etcd failed") {
		t.Errorf("expected a failed etcd check, actual %q, %v", body, err)
	}
}
