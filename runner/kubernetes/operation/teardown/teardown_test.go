package teardown_test

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/operation/operationtest"
)

// newShop returns a cluster in which the deletion of each object in shop needs a controller in shop or infra.
func newShop(t *testing.T) *fixture {
	f := newFixture(t, widgets)
	f.addDeployment("infra", "balancer", "serviceAccountName: balancer")
	f.grantWrite("infra", "balancer", "", "services/status")
	f.addDeployment("infra", "disks", "containers: [{image: 'registry.test/disk-csi:1'}]")
	f.addDeployment("shop", "operator", "")
	f.addDeployment("shop", "database", "volumes: [{persistentVolumeClaim: {claimName: data}}]")
	f.addVolume("shop", "data", "disk.csi.k8s.io", "Delete")
	f.add("Service shop/front", "metadata: {finalizers: [test/balancer]}, spec: {type: LoadBalancer}")
	f.add("Widget shop/w", "metadata: {finalizers: [test/operator]}")
	f.add("ConfigMap shop/settings", "")
	f.add("Service other/kept", "spec: {type: LoadBalancer}")
	f.addFinalizer("infra/balancer", "services", "test/balancer", nil)
	f.addFinalizer("shop/operator", widgets.Name(), "test/operator", nil)
	f.addProvisioner("infra/disks")
	return f
}

func TestStepsFollowDependencies(t *testing.T) {
	t.Parallel()
	f := newShop(t)
	outcome := f.run("namespaces: 'shop,infra'")
	outcome.Expect(t, 0, "Load balancers to delete: Service shop/front", "Volumes to delete with their data: PersistentVolume data",
		"Namespaces to delete: infra, shop", "Widget shop/w", "Deployment infra/balancer, Deployment infra/disks", "Service other/kept",
		"those in infra may serve 1 load balancer", "deleted 1 volume", "deleted 2 namespaces")
	var actual []string
	for _, match := range regexp.MustCompile(`TASK \[(.*)\]`).FindAllStringSubmatch(outcome.Output, -1) {
		actual = append(actual, strings.TrimPrefix(match[1], "Delete "))
	}
	expected := []string{
		"Plan", "load balancers", "custom resources", "workloads", "pods", "claims", "volumes", "workloads (providers)", "pods (providers)",
		"other objects", "namespaces",
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("expected the tasks %q, actual %q", expected, actual)
	}
	f.expectObjects("!namespaces shop", "!namespaces infra", "!persistentvolumes data", "services other/kept")
	f.run("namespaces: 'shop,infra'").Expect(t, 0, "Nothing is left to delete", "changed=0")
}

func TestFaults(t *testing.T) {
	t.Parallel()
	for name, addObjects := range map[string]func(f *fixture){
		"providers": func(f *fixture) {
			f.add("Service shop/front", "spec: {type: LoadBalancer}")
			f.addVolume("shop", "data", "disk.csi.k8s.io", "Retain")
			f.addDeployment("infra", "disk-csi", "")
			f.addProvisioner("infra/disk-csi")
		},
		"extensions": func(f *fixture) {
			for _, resource := range []fakecluster.Resource{widgets, applications, applicationSets, helmReleases} {
				f.AddCustomResource(resource)
			}
			f.forbidCascade(applications, argoFinalizer, nil)
			f.add("ApplicationSet argocd/all", "")
			f.addApplication("argocd/shop", "server: '"+inCluster+"', namespace: shop", ownedBy("ApplicationSet", "all"), "")
			f.addFluxObject("HelmRelease flux-system/web", "targetNamespace: shop")
			f.add("Widget shop/w", "")
			f.add("ValidatingWebhookConfiguration policy", "webhooks: [{clientConfig: {service: {namespace: shop}}}]")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			operationtest.RunFaultSuite(t, operationtest.Scenario{
				Setup: func(t *testing.T) *operationtest.Environment {
					f := newFixture(t)
					f.addVolume("other", "archive", "other.test", "Delete")
					addObjects(f)
					return f.Environment
				},
				Command: operationtest.Command{
					ExtraVariables: "{namespaces: [shop, infra], teardown_delete_crds: true, teardown_delete_retained: true}",
				},
				CheckInvariants: func(t *testing.T, environment *operationtest.Environment) {
					(&fixture{environment, t}).expectObjects("persistentvolumeclaims other/archive", "persistentvolumes archive")
				},
			})
		})
	}
}

func TestInvalidOptionsAreRefused(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ name, variables, expected string }{
		{"no selection", "", "give either"},
		{"both selections", "namespaces: shop, all_namespaces: true", "give either"},
		{"empty text", "all_namespaces: true, teardown_keep_namespaces: ''", "teardown_keep_namespaces is empty"},
		{"empty item", "all_namespaces: true, teardown_keep_namespaces: ['']", "teardown_keep_namespaces is empty"},
		{"null", "all_namespaces: true, teardown_keep_namespaces: null", "teardown_keep_namespaces is empty"},
		{"unknown namespace to keep", "all_namespaces: true, teardown_keep_namespaces: shpo", `no namespace is named "shpo"`},
		{"misnamed option", "all_namespaces: true, keep_namespaces: shop", "did you mean teardown_keep_namespaces"},
		{"system namespace", "namespaces: kube-system", "part of Kubernetes itself"},
		{"invalid name", "namespaces: ../shop", "cannot be the name of a namespace"},
		{"invalid timeout", "namespaces: shop, teardown_timeout: soon", "teardown_timeout must be a duration"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.add("ConfigMap shop/settings", "")
			f.run(test.variables).Expect(t, 2, test.expected, "nothing was changed")
			f.expectNoMutations()
		})
	}
}

func TestCheckModeChangesNothing(t *testing.T) {
	t.Parallel()
	f := newShop(t)
	f.Run(operationtest.Command{ExtraVariables: "{namespaces: [shop, infar], teardown_delete_crds: true}", Check: true}).
		Expect(t, 0, "Namespace infar does not exist (infra does).", "CustomResourceDefinition widgets.example.test")
	if actual := f.FormatMutations(); len(actual) > 0 {
		t.Errorf("expected no write, actual %q", actual)
	}
}

func TestAllNamespaces(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for _, namespace := range []string{"default", "shop", "kept", "calico-system", "kube-flannel", "a", "b"} {
		f.add("ConfigMap "+namespace+"/settings", "")
	}
	f.add("Service default/kubernetes", "")
	f.add("PersistentVolume orphan", "spec: {persistentVolumeReclaimPolicy: Retain, claimRef: {namespace: absent, name: data}}")
	f.addVolume("shop", "archive", "disk.test", "Retain")
	f.addProvisioner("")
	f.run("all_namespaces: true, teardown_keep_namespaces: kept").Expect(t, 0, "PersistentVolume archive (its policy is Retain")
	f.expectObjects("!namespaces shop", "!configmaps default/settings", "configmaps default/kube-root-ca.crt",
		"services default/kubernetes", "configmaps kept/settings", "configmaps calico-system/settings",
		"configmaps kube-flannel/settings", "persistentvolumes archive")
	f.run("all_namespaces: true, teardown_keep_namespaces: kept, teardown_delete_retained: true").
		Expect(t, 0, "PersistentVolume orphan was not created by a provisioner")
	f.expectObjects("!persistentvolumes archive", "!persistentvolumes orphan")
	if actual := f.listMutations(); slices.Contains(actual, "delete persistentvolumes archive") {
		t.Errorf("expected the provisioner to delete the volume, actual %q", actual)
	}
}

func TestPodWithPodLevelResourcesIsDecoded(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add("Pod shop/web", "spec: {nodeName: w1}, status: {resources: {requests: {cpu: 100m}}}")
	f.run("namespaces: shop").Expect(t, 0, "deleted 1 pod")
}

func TestStuckObjects(t *testing.T) {
	t.Parallel()
	f := newFixture(t, widgets)
	f.add("Widget shop/w", "metadata: {finalizers: [test/never]}")
	f.run("namespaces: shop, teardown_timeout: 0.3").Expect(t, 2, "did not end within 300ms", "Widget shop/w (finalizers test/never)")
	f.run("namespaces: shop, teardown_strip_finalizers: true, teardown_strip_after: 0").
		Expect(t, 0, "Widget shop/w: finalizers were stripped, so check for what they guarded: test/never")
	f.addVolume("shop", "data", "disk.test", "Delete")
	f.Delete(parseObject("Namespace shop", ""))
	f.run("namespaces: shop, teardown_timeout: 0.3").Expect(t, 2, "PersistentVolume data (not deleted by its provisioner disk.test)")
}

// onRequest calls action once, before the first request whose description starts with prefix.
func (f *fixture) onRequest(prefix string, action func()) {
	once := sync.OnceFunc(action)
	f.Intercept(func(_ context.Context, request fakecluster.Request) error {
		if strings.HasPrefix(request.String(), prefix) {
			once()
		}
		return nil
	})
}

func TestRecreatedObjects(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name, identifier, resource, members string
		exitStatus                          int
		expected                            string
	}{
		{"load balancer", "Service shop/x", "services shop/x", "spec: {type: LoadBalancer}", 2, "Service shop/x came back"},
		{"configuration", "ConfigMap shop/x", "configmaps shop/x", "", 0, "deleted 1 namespace"},
		{
			"webhook", "MutatingWebhookConfiguration x", "mutatingwebhookconfigurations.admissionregistration.k8s.io x",
			"webhooks: [{clientConfig: {service: {namespace: shop}}}]", 0, "deleted 1 API extension",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.addDeployment("shop", "engine", "")
			f.AddController("syncer", func(cluster *fakecluster.Cluster) {
				namespace := fakecluster.Get[corev1.Namespace](cluster, "", "shop")
				isActive := namespace != nil && namespace.DeletionTimestamp == nil &&
					(test.name != "webhook" || isRunning(cluster, "shop/engine"))
				if isActive && findObject(cluster, test.resource) == nil {
					cluster.Create(parseObject(test.identifier, test.members))
				}
			})
			outcome := f.run("namespaces: shop")
			outcome.Expect(t, test.exitStatus, test.expected)
			if test.exitStatus == 0 {
				f.expectObjects("!" + test.resource)
			} else {
				outcome.Expect(t, test.exitStatus, "made by syncer")
			}
		})
	}
}

var driftCases = []struct {
	name, expected string
	change         func(f *fixture)
}{
	{"volume", "PersistentVolume late", func(f *fixture) { f.addVolume("shop", "late", "disk.test", "Delete") }},
	{"load balancer", "Ingress shop/late", func(f *fixture) { f.add("Ingress shop/late", "") }},
	{"namespace", "late was not a target", func(f *fixture) { f.add("ConfigMap late/settings", "") }},
	{"replaced namespace", "Namespaces to delete: shop", func(f *fixture) {
		f.Delete(parseObject("Namespace shop", ""))
		f.add("ConfigMap shop/settings", "")
	}},
}

func TestDriftIsConfirmedAgain(t *testing.T) {
	t.Parallel()
	for _, test := range driftCases {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.add("ConfigMap shop/settings", "")
			outcome := f.Run(operationtest.Command{ExtraVariables: "{all_namespaces: true}", Answer: func(prompt string) string {
				if !strings.HasPrefix(prompt, "Delete everything in default, shop?") {
					return "no"
				}
				test.change(f)
				return "yes"
			}})
			_, outcome.Output, _ = strings.Cut(outcome.Output, "has changed since the plan was shown")
			outcome.Expect(t, 2, test.expected, "not confirmed")
			f.expectNoMutations()
		})
	}
}

// savePlan returns the variable that applies the plan.
func (f *fixture) savePlan(variables string) string {
	path := filepath.Join(f.Directory, "plan.json")
	f.Run(operationtest.Command{ExtraVariables: fmt.Sprintf("{%s, save_plan: %q}", variables, path), Check: true}).Expect(f.t, 0)
	return fmt.Sprintf("apply_plan: %q", path)
}

func TestDriftFromSavedPlanIsRefused(t *testing.T) {
	t.Parallel()
	for _, test := range driftCases {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.add("ConfigMap shop/settings", "")
			applyPlan := f.savePlan("all_namespaces: true")
			test.change(f)
			outcome := f.run(applyPlan)
			_, outcome.Output, _ = strings.Cut(outcome.Output, "has changed since the plan was saved")
			outcome.Expect(t, 2, test.expected)
			f.expectNoMutations()
		})
	}
}

func TestChangesDuringTheRun(t *testing.T) {
	t.Parallel()
	gadgets, clusters := newResource("example.test", "gadgets", "Gadget"), newResource("cluster.x-k8s.io", "clusters", "Cluster")
	for _, test := range []struct {
		name       string
		change     func(f *fixture)
		exitStatus int
		expected   string
		objects    []string
	}{
		{"none", func(*fixture) {}, 0, "deleted 1 custom resource definition", []string{"!namespaces shop", "!persistentvolumes data"}},
		{
			"new volume", func(f *fixture) { f.addVolume("shop", "late", "other.test", "Delete") },
			2, "since the plan was saved", []string{"persistentvolumeclaims shop/late", "persistentvolumes late"},
		},
		{
			"new dependent volume", func(f *fixture) { f.addVolume("other", "late", "disk.csi.k8s.io", "Delete") },
			2, "volumes that stay depend on it (late)", []string{"deployments.apps infra/disks"},
		},
		{
			"volume becomes Retain", func(f *fixture) {
				fakecluster.Edit(f.Cluster, "", "data", func(volume *corev1.PersistentVolume) {
					volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
				})
			}, 2, "volumes that stay depend on it (data)", []string{"persistentvolumes data"},
		},
		{
			"new finalized object", func(f *fixture) { f.add("Gadget shop/late", "metadata: {finalizers: [test/cleanup]}") },
			2, "Gadget shop/late", []string{"gadgets.example.test shop/late"},
		},
		{
			"new managed cluster", func(f *fixture) { f.add("Cluster shop/late", "") },
			2, "would delete the cluster that it manages", []string{"clusters.cluster.x-k8s.io shop/late"},
		},
		{
			"new user of a CRD", func(f *fixture) { f.add("Widget other/late", "") },
			2, "would delete Widget other/late, which is not in the plan", []string{"widgets.example.test other/late"},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			f := newShop(t)
			f.AddCustomResource(gadgets)
			f.AddCustomResource(clusters)
			applyPlan := f.savePlan("namespaces: [shop, infra], teardown_delete_crds: true")
			f.onRequest("delete services shop/front", func() { test.change(f) })
			f.run(applyPlan).Expect(t, test.exitStatus, test.expected)
			f.expectObjects(test.objects...)
		})
	}
}

func TestExpiredWatchesAreResumed(t *testing.T) {
	t.Parallel()
	f := newShop(t)
	f.onRequest("watch ", func() {
		deleteIfPresent(f.Cluster, "configmaps shop/settings")
		f.CompactHistory()
	})
	f.run("namespaces: [shop, infra]").Expect(t, 0, "deleted 1 other object", "deleted 2 namespaces")
}

func TestUnavailableGroups(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name, path, expected string
		exitStatus           int
	}{
		{"aggregated", "/apis/metrics.test/v1", "API groups that do not respond", 0},
		{"custom", "/apis/example.test/v1", "discovering the resources of example.test/v1", 2},
		{"built-in", "/apis/apps/v1", "discovering the resources of apps/v1", 2},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, widgets)
			f.AddResource(newResource("metrics.test", "samples", "Sample"))
			f.Intercept(func(_ context.Context, request fakecluster.Request) error {
				if request.Path == test.path {
					return apierrors.NewServiceUnavailable("no backend")
				}
				return nil
			})
			f.run("namespaces: shop").Expect(t, test.exitStatus, test.expected)
		})
	}
}

func TestClusterScopedOwnersDoNotCascade(t *testing.T) {
	t.Parallel()
	f := newFixture(t, widgets)
	f.add("Widget shop/w", "")
	f.add("ValidatingWebhookConfiguration policy", "webhooks: [{clientConfig: {service: {namespace: shop}}}]")
	f.add("MutatingWebhookConfiguration shared",
		"webhooks: [{clientConfig: {service: {namespace: shop}}}, {clientConfig: {url: 'https://x.test'}}]")
	f.add("APIService v1.local.test", "spec: {}")
	f.add("APIService v1.served.test", "spec: {service: {namespace: shop}}")
	f.add("Secret other/of-namespace", "metadata: {%s}", ownedBy("Namespace", "shop"))
	f.add("Secret other/of-webhook", "metadata: {%s}", ownedBy("ValidatingWebhookConfiguration", "policy"))
	f.add("ClusterRole of-definition", "metadata: {%s}", ownedBy("CustomResourceDefinition", widgets.Name()))
	outcome := f.run("namespaces: shop, teardown_delete_crds: true")
	f.expectObjects("secrets other/of-namespace", "secrets other/of-webhook", "clusterroles.rbac.authorization.k8s.io of-definition",
		"mutatingwebhookconfigurations.admissionregistration.k8s.io shared", "apiservices.apiregistration.k8s.io v1.local.test")
	outcome.Expect(t, 0, "deleted 2 API extensions", "deleted 1 custom resource definition")
}

func TestPodPrecedesTheClaimThatOwnsIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const protection = "kubernetes.io/pvc-protection"
	f.add("PersistentVolumeClaim shop/disk", "metadata: {finalizers: [%s]}", protection)
	f.add("Pod shop/importer", "metadata: {%s}, spec: {volumes: [{persistentVolumeClaim: {claimName: disk}}]}",
		ownedBy("PersistentVolumeClaim", "disk"))
	f.addFinalizer("", "persistentvolumeclaims", protection, func(cluster *fakecluster.Cluster, _ *unstructured.Unstructured) {
		if findObject(cluster, "pods shop/importer") != nil {
			t.Error("expected the pod to be deleted first, actual deletion of the claim that it blocks")
		}
	})
	f.run("namespaces: shop").Expect(t, 0, "deleted 1 pod, deleted 1 claim")
}

func TestSharedDefinitionStays(t *testing.T) {
	t.Parallel()
	f := newFixture(t, widgets)
	f.add("Widget shop/w", "")
	f.add("Widget other/w", "")
	f.run("namespaces: shop, teardown_delete_crds: true").Expect(t, 0, "!definition")
	f.expectObjects("widgets.example.test other/w")
}
