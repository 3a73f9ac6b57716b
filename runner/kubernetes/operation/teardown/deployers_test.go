package teardown_test

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"nozzle/runner/kubernetes/fakecluster"
)

const (
	argoFinalizer = "resources-finalizer.argocd.argoproj.io"
	fluxFinalizer = "finalizers.fluxcd.io"
)

func (f *fixture) addApplication(name, destination, metadata, resources string) {
	f.add("Application "+name, "metadata: {finalizers: [%s], %s}, spec: {destination: {%s}}, status: {resources: [%s]}",
		argoFinalizer, metadata, destination, resources)
}

// forbidCascade fails the test if a controller would finalize an object of resource that isDisabled does not exempt.
func (f *fixture) forbidCascade(resource fakecluster.Resource, finalizer string, isDisabled func(*unstructured.Unstructured) bool) {
	f.addFinalizer("", resource.Name(), finalizer, func(_ *fakecluster.Cluster, deleted *unstructured.Unstructured) {
		if isDisabled == nil || !isDisabled(deleted) {
			f.t.Errorf("expected no cascade, actual cascade of %s %s", resource.Kind, deleted.GetName())
		}
	})
}

func hasSpecFlag(name string) func(*unstructured.Unstructured) bool {
	return func(current *unstructured.Unstructured) bool {
		isSet, _, _ := unstructured.NestedBool(current.Object, "spec", name)
		return isSet
	}
}

func TestArgoMatchesTheDestinationCluster(t *testing.T) {
	t.Parallel()
	f := newFixture(t, applications, applicationSets)
	f.forbidCascade(applications, argoFinalizer, nil)
	local, remote := "server: '"+inCluster+"', namespace: ", "server: 'https://other.test', namespace: "
	manages := func(name string) string {
		return "{group: argoproj.io, kind: Application, namespace: argocd, name: " + name + "}"
	}
	for name, server := range map[string]string{"hub": inCluster, "spoke": "https://other.test"} {
		f.add("Secret argocd/"+name, "metadata: {labels: {argocd.argoproj.io/secret-type: cluster}}, data: {name: %s, server: %s}",
			base64.StdEncoding.EncodeToString([]byte(name)), base64.StdEncoding.EncodeToString([]byte(server)))
	}
	f.add("ApplicationSet argocd/set", "")
	f.addApplication("argocd/root", local+"argocd", ownedBy("ApplicationSet", "set"), manages("root")+", "+manages("shop"))
	f.addApplication("argocd/shop", "name: hub, namespace: shop", "", "")
	f.addApplication("argocd/reaches-in", local+"other", "", "{kind: Namespace, name: shop}")
	f.addApplication("shop/lives-here", remote+"other", "", "")
	f.addApplication("argocd/remote", remote+"shop", ownedBy("ApplicationSet", "set"), "{kind: Service, namespace: shop, name: s}")
	f.addApplication("argocd/remote-by-name", "name: spoke, namespace: shop", "", "")
	f.addApplication("argocd/remote-parent", remote+"argocd", "", manages("shop"))
	f.addApplication("argocd/unrelated", local+"other", "", "")
	f.run("namespaces: shop").Expect(t, 0, "deleted 5 deployers", "!remote", "!unrelated")
	for _, name := range []string{"remote", "remote-by-name", "remote-parent", "unrelated"} {
		if actual := f.GetUnstructured(applications.Name(), "argocd", name); actual == nil || len(actual.GetFinalizers()) != 1 {
			t.Errorf("expected the Application %s with its finalizer, actual %v", name, actual)
		}
	}
	actual := slices.DeleteFunc(f.listMutations(), func(line string) bool {
		return !strings.HasPrefix(line, "delete app") || strings.Contains(line, "-")
	})
	expected := []string{
		"delete applicationsets.argoproj.io argocd/set", "delete applications.argoproj.io argocd/root",
		"delete applications.argoproj.io argocd/shop",
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
}

func TestArgoFinalizerThatIsRestoredIsRemovedAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, applications)
	f.forbidCascade(applications, argoFinalizer, nil)
	f.addApplication("shop/web", "server: 'https://other.test'", "", "")
	f.onRequest("delete applications", func() {
		application := f.GetUnstructured(applications.Name(), "shop", "web")
		application.SetFinalizers([]string{argoFinalizer})
		f.Update(application)
	})
	f.run("namespaces: shop").Expect(t, 0, "deleted 1 deployer")
}

// newFlux simulates kustomize-controller and helm-controller. Unless an object is suspended, they restore the ConfigMaps in
// its inventory, and delete them when it is deleted.
func newFlux(t *testing.T) *fixture {
	f := newFixture(t, kustomizations, helmReleases)
	listInventory := func(current *unstructured.Unstructured) (names []string) {
		entries, _, _ := unstructured.NestedSlice(current.Object, "status", "inventory", "entries")
		for _, entry := range entries {
			parts := strings.Split(entry.(map[string]any)["id"].(string), "_")
			if parts[3] == "ConfigMap" && !hasSpecFlag("suspend")(current) {
				names = append(names, parts[0]+"/"+parts[1])
			}
		}
		return names
	}
	for _, resource := range []fakecluster.Resource{kustomizations, helmReleases} {
		f.addFinalizer("", resource.Name(), fluxFinalizer, func(cluster *fakecluster.Cluster, deleted *unstructured.Unstructured) {
			for _, name := range listInventory(deleted) {
				deleteIfPresent(cluster, "configmaps "+name)
			}
		})
		f.AddController("flux", func(cluster *fakecluster.Cluster) {
			for _, current := range cluster.ListUnstructured(resource.Name(), "") {
				for _, name := range listInventory(current) {
					if findObject(cluster, "configmaps "+name) == nil {
						cluster.Create(parseObject("ConfigMap "+name, ""))
					}
				}
			}
		})
	}
	return f
}

func (f *fixture) addFluxObject(identifier, spec string, inventoryIDs ...string) {
	var entries []string
	for _, id := range inventoryIDs {
		entries = append(entries, "{id: "+id+"}")
	}
	f.add(identifier, "metadata: {finalizers: [%s]}, spec: {%s}, status: {inventory: {entries: [%s]}}",
		fluxFinalizer, spec, strings.Join(entries, ","))
}

func TestFluxInScopeDoesNotPrune(t *testing.T) {
	t.Parallel()
	f := newFlux(t)
	f.addFluxObject("Kustomization flux-system/root", "prune: true",
		"kube-system_cni__ConfigMap", "db_settings__ConfigMap", "shop_settings__ConfigMap")
	f.addFluxObject("HelmRelease flux-system/csi", "targetNamespace: kube-system", "kube-system_csi__ConfigMap")
	outcome := f.run("all_namespaces: true, teardown_keep_namespaces: db")
	f.expectObjects("configmaps kube-system/cni", "configmaps kube-system/csi", "configmaps db/settings",
		"!namespaces flux-system", "!namespaces shop")
	outcome.Expect(t, 0, "without their cascade: HelmRelease flux-system/csi, Kustomization flux-system/root")
}

func TestFluxOutsideScopeIsSuspended(t *testing.T) {
	t.Parallel()
	f := newFlux(t)
	manages := func(name string) string { return "flux-system_" + name + "_kustomize.toolkit.fluxcd.io_Kustomization" }
	f.addFluxObject("Kustomization flux-system/shop", "prune: true", "shop_settings__ConfigMap", "db_settings__ConfigMap")
	f.addFluxObject("Kustomization flux-system/explicit", "suspend: false", "_shop__Namespace")
	f.addFluxObject("Kustomization flux-system/root", "", manages("shop"))
	f.addFluxObject("Kustomization flux-system/reverting", "", manages("explicit"))
	f.addFluxObject("Kustomization flux-system/remote", "targetNamespace: shop, kubeConfig: {secretRef: {name: spoke}}")
	f.addFluxObject("HelmRelease flux-system/web", "targetNamespace: shop")
	snapshot := f.TakeSnapshot()
	f.run("namespaces: shop").Expect(t, 0, "suspended 4 deployers", "Kustomization flux-system/shop is suspended. Remove these namespaces")
	expected := []string{"deleted configmaps shop/settings", "deleted namespaces shop"}
	expected = append(expected, "modified "+helmReleases.Name()+" flux-system/web")
	for _, name := range []string{"explicit", "reverting", "shop"} {
		expected = append(expected, "modified "+kustomizations.Name()+" flux-system/"+name)
	}
	if actual := f.ListChangesSince(snapshot); !slices.Equal(actual, expected) {
		t.Errorf("expected the changes %q, actual %q", expected, actual)
	}
	f.run("namespaces: shop").Expect(t, 0, "changed=0", "Kustomization flux-system/shop is suspended")
}

func TestResumedDeployerStopsTheRun(t *testing.T) {
	t.Parallel()
	f := newFlux(t)
	f.addFluxObject("HelmRelease flux-system/web", "targetNamespace: shop")
	f.add("Ingress shop/front", "metadata: {finalizers: [test/never]}")
	f.onRequest("delete ingresses", func() {
		f.Update(parseObject("HelmRelease flux-system/web", "spec: {targetNamespace: shop}"))
	})
	f.run("namespaces: shop").Expect(t, 2, "HelmRelease flux-system/web was resumed")
}

func TestOtherDeployersDoNotCascade(t *testing.T) {
	t.Parallel()
	isDisabled := func(current *unstructured.Unstructured) bool {
		return current.GetAnnotations()["fluxcd.controlplane.io/reconcile"] == "disabled"
	}
	for _, test := range []struct {
		resource   fakecluster.Resource
		finalizer  string
		isDisabled func(*unstructured.Unstructured) bool
	}{
		{newResource("helm.cattle.io", "helmcharts", "HelmChart"), "wrangler.cattle.io/on-helm-chart-remove", nil},
		{newResource("kappctrl.k14s.io", "apps", "App"), "finalizers.kapp-ctrl.k14s.io/delete", hasSpecFlag("noopDelete")},
		{newResource("packaging.carvel.dev", "packageinstalls", "PackageInstall"), "finalizers.test/delete", hasSpecFlag("noopDelete")},
		{newResource("fluxcd.controlplane.io", "resourcesets", "ResourceSet"), "fluxcd.controlplane.io/finalizer", isDisabled},
		{newResource("fluxcd.controlplane.io", "fluxinstances", "FluxInstance"), "fluxcd.controlplane.io/finalizer", isDisabled},
	} {
		t.Run(test.resource.Kind, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, test.resource)
			f.forbidCascade(test.resource, test.finalizer, test.isDisabled)
			f.add(test.resource.Kind+" shop/web", "metadata: {finalizers: [%s]}", test.finalizer)
			f.add(test.resource.Kind+" other/web", "")
			f.run("namespaces: shop").Expect(t, 0, "deleted 1 deployer", "!other/web")
		})
	}
}

func TestOwnedDeployerIsNotGarbageCollected(t *testing.T) {
	t.Parallel()
	f := newFixture(t, applications, helmReleases)
	f.forbidCascade(applications, argoFinalizer, nil)
	f.add("HelmRelease shop/parent", "")
	f.addApplication("shop/child", "server: 'https://other.test'", ownedBy("HelmRelease", "parent"), "")
	f.run("namespaces: shop").Expect(t, 0, "deleted 2 deployers")
}

func TestCascadesThatCannotBeDisabled(t *testing.T) {
	t.Parallel()
	for _, resource := range []fakecluster.Resource{
		newResource("cluster.x-k8s.io", "clusters", "Cluster"), newResource("fleet.cattle.io", "gitrepos", "GitRepo"),
	} {
		t.Run(resource.Kind, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, resource)
			f.add(resource.Kind+" hub/production", "")
			f.run("namespaces: hub").Expect(t, 2, "deleting "+resource.Kind+" hub/production would delete")
			f.run("all_namespaces: true").Expect(t, 0, "Namespace hub is spared")
			f.expectNoMutations()
		})
	}
}

func TestUnknownCascadesAreImpacts(t *testing.T) {
	t.Parallel()
	f := newFixture(t, widgets, newResource("operators.coreos.com", "clusterserviceversions", "ClusterServiceVersion"))
	f.add("Widget shop/claim", "metadata: {finalizers: [test/cleanup]}")
	f.add("Widget shop/part", "metadata: {finalizers: [test/cleanup], %s}", ownedBy("Widget", "claim"))
	f.add("Widget shop/plain", "")
	f.add("Secret shop/mirrored", "metadata: {finalizers: [test/cleanup]}")
	f.addFinalizer("", "secrets", "test/cleanup", nil)
	f.add("ClusterServiceVersion shop/operator", "")
	f.addFinalizer("", widgets.Name(), "test/cleanup", nil)
	f.run("namespaces: shop").Expect(t, 0, "may delete what they manage", "ClusterServiceVersion shop/operator", "Widget shop/claim",
		"Secret shop/mirrored", "!shop/part", "!shop/plain")
}
