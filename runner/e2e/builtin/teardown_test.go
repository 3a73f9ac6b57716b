//go:build linux

package builtin

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	apps           = "applications.argoproj.io"
	appSets        = "applicationsets.argoproj.io"
	kustomizations = "kustomizations.kustomize.toolkit.fluxcd.io"
	widgets        = "widgets.lab.test"
	cascade        = "resources-finalizer.argocd.argoproj.io"
	here           = "https://kubernetes.default.svc"
)

// defineResources comes early, as the garbage collector looks for new types only twice a minute.
func (l *lab) defineResources() {
	for _, d := range [][4]string{
		{"applications", "argoproj.io", "Application", "v1alpha1"}, {"applicationsets", "argoproj.io", "ApplicationSet", "v1alpha1"},
		{"kustomizations", "kustomize.toolkit.fluxcd.io", "Kustomization", "v1"}, {"widgets", "lab.test", "Widget", "v1"},
	} {
		l.create(at("", "customresourcedefinitions.apiextensions.k8s.io"), `{metadata: {name: %[1]s.%[2]s}, spec: {group: %[2]s, scope: Namespaced, names: {plural: %[1]s, kind: %[3]s},
  versions: [{name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, d[0], d[1], d[2], d[3])
		l.await(d[0], func() bool { return l.get(at("", d[0]+"."+d[1])) != nil })
	}
}

// controller runs reconcile again and again until the step ends. Its requests may fail: the cluster changes under it.
func (l *lab) controller(reconcile func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			reconcile()
		}
	})
	l.Cleanup(func() {
		cancel()
		running.Wait()
	})
}

func (l *lab) try(method, path, body string) *object {
	o, _ := l.send(method, path, body)
	return o
}

func (l *lab) alive(path string) bool {
	o := l.try(http.MethodGet, path, "")
	return o != nil && o.GetDeletionTimestamp() == nil
}

// finalize releases the deleted objects of a collection, but only while the Deployment that stands for it exists.
func (l *lab) finalize(deployment, collection string) {
	for _, o := range itemsOf(l.try(http.MethodGet, collection, "")) {
		if o.GetDeletionTimestamp() != nil && l.alive(deployment) {
			l.try(http.MethodPatch, collection+"/"+o.GetName(), "{metadata: {finalizers: null}}")
		}
	}
}

func application(name, server, namespace, metadata, resources string) string {
	return fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: %s, finalizers: [%s], %s},
  spec: {destination: {server: '%s', namespace: %s}}, status: {resources: [%s]}}`, name, cascade, metadata, server, namespace, resources)
}

func (l *lab) volume(name, namespace, policy string) {
	claim := l.create(at(namespace, "persistentvolumeclaims"), "{metadata: {name: %s}, spec: {volumeName: %[1]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}", name)
	l.create(at("", "persistentvolumes"), `{metadata: {name: %s, annotations: {pv.kubernetes.io/provisioned-by: csi.lab.test}}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
  persistentVolumeReclaimPolicy: %s, csi: {driver: csi.lab.test, volumeHandle: %[1]s}, claimRef: {namespace: %[3]s, name: %[1]s, uid: %[4]s}}}`, name, policy, namespace, claim.GetUID())
	l.await("the claim to bind", func() bool { return field(l.get(at("", "persistentvolumes", name)), "status.phase") == "Bound" })
}

func teardown(l *lab) {
	for _, name := range []string{"argocd", "shop", "infra", "unrelated"} {
		l.namespace(name)
	}
	const unplaced = "nodeSelector: {nowhere: 'true'}"
	balancer, driver, operator := l.deploy("infra", "aws-load-balancer-controller", 1, unplaced), l.deploy("infra", "ebs-csi-controller", 1, unplaced), l.deploy("shop", "operator", 1, unplaced)
	const service = "{metadata: {name: %s, finalizers: [%s]}, spec: {type: LoadBalancer, ports: [{port: 80}]}}"
	l.create(at("shop", "services"), service, "front", "service.k8s.aws/resources")
	l.create(at("unrelated", "services"), service, "other", "")
	l.create(at("shop", "ingresses.networking.k8s.io"), "{metadata: {name: front, finalizers: [ingress.k8s.aws/resources]}, spec: {defaultBackend: {service: {name: front, port: {number: 80}}}}}")
	widget := l.create(at("shop", widgets), "{apiVersion: lab.test/v1, kind: Widget, metadata: {name: w, finalizers: [lab.test/cleanup]}}")
	l.volume("disk", "shop", "Delete")
	l.volume("archive", "shop", "Retain")
	l.deploy("shop", "database", 1, unplaced+", volumes: [{name: v, persistentVolumeClaim: {claimName: disk}}]")

	set := l.create(at("argocd", appSets), "{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {name: fleet}}")
	generated := fmt.Sprintf("ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, name: fleet, uid: %s, controller: true}]", set.GetUID())
	l.create(at("argocd", apps), "%s", application("shop-remote", "https://other.test", "shop", generated, ""))
	root := application("root", here, "argocd", generated, "{group: argoproj.io, kind: Application, namespace: argocd, name: shop}")
	l.controller(func() {
		for _, step := range [][3]string{
			{at("argocd", appSets, "fleet"), at("argocd", apps), root},
			{at("argocd", apps, "root"), at("argocd", apps), application("shop", here, "shop", "", "")},
			{at("argocd", apps, "shop"), at("shop", "deployments.apps"), "{metadata: {name: synced}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {" + container + "}}}}"},
		} {
			if l.alive(step[0]) {
				l.try(http.MethodPost, step[1], step[2])
			}
		}
		if l.alive(at("shop", widgets, "w")) {
			l.try(http.MethodPost, at("shop", "services"), fmt.Sprintf(`{metadata: {name: owned, ownerReferences: [{apiVersion: lab.test/v1, kind: Widget, name: w, uid: %s, controller: true}]},
  spec: {type: LoadBalancer, ports: [{port: 80}]}}`, widget.GetUID()))
		}
		l.finalize(balancer, at("shop", "services"))
		l.finalize(balancer, at("shop", "ingresses.networking.k8s.io"))
		l.finalize(operator, at("shop", widgets))
		for _, volume := range itemsOf(l.try(http.MethodGet, at("", "persistentvolumes"), "")) {
			if field(volume, "status.phase") == "Released" && field(volume, "spec.persistentVolumeReclaimPolicy") == "Delete" && (l.alive(driver) || !l.alive(at("", "namespaces", "infra"))) {
				l.try(http.MethodDelete, at("", "persistentvolumes", volume.GetName()), "")
			}
		}
	})
	l.await("Argo CD to sync", func() bool {
		return field(l.get(at("shop", "deployments.apps", "synced")), "status.readyReplicas") == "1"
	})

	const kustomization = "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: shop}, spec: {%s}}"
	l.create(at("shop", kustomizations), kustomization, "prune: true")
	l.create(at("unrelated", kustomizations), kustomization, "targetNamespace: shop")
	l.create(at("unrelated", "configmaps"),
		"{metadata: {name: dependent, ownerReferences: [{apiVersion: v1, kind: Namespace, name: shop, uid: %s}]}}",
		l.get(at("", "namespaces", "shop")).GetUID())

	request := []string{"namespaces=shop,infra", "teardown_confirmation=yes", "teardown_timeout=80s"}
	l.play("teardown", request...).succeeds("Application argocd/root", "ApplicationSet argocd/fleet", "Workloads (providers)", "Service unrelated/other", "PersistentVolume archive (its policy is Retain").omits("shop-remote")
	l.gone(at("", "namespaces", "shop"), at("", "namespaces", "infra"), at("", "persistentvolumes", "disk"), at("argocd", apps, "shop"), at("argocd", apps, "root"))
	l.exists(at("argocd", apps, "shop-remote"), at("", "persistentvolumes", "archive"), at("unrelated", "services", "other"), at("", "customresourcedefinitions.apiextensions.k8s.io", widgets))
	if !slices.Contains(l.get(at("argocd", apps, "shop-remote")).GetFinalizers(), cascade) {
		l.Error("another cluster's Application was changed")
	}
	if actual := field(l.get(at("unrelated", kustomizations, "shop")), "spec.suspend"); actual != "true" {
		l.Errorf("expected spec.suspend of the Kustomization outside the scope to be true, actual %q", actual)
	}
	l.play("teardown", request...).changesNothing()
	l.exists(at("unrelated", "configmaps", "dependent"))
	l.play("teardown", append(request, "teardown_delete_retained=true")...).succeeds()
	l.gone(at("", "persistentvolumes", "archive"))
}

func stuckTeardown(l *lab) {
	l.namespace("stuck")
	l.create(at("stuck", widgets), "{apiVersion: lab.test/v1, kind: Widget, metadata: {name: w, finalizers: [lab.test/never]}}")
	request := []string{"namespaces=stuck", "teardown_confirmation=yes"}
	l.playByKubeconfig("teardown", append(request, "teardown_timeout=1s")...).fails("Widget stuck/w (finalizers lab.test/never)")
	l.step("with a manager that it does not know", func(l *lab) {
		l.controller(func() {
			l.try(http.MethodPost, at("stuck", "services")+"?fieldManager=flux", "{metadata: {name: phoenix}, spec: {type: LoadBalancer, ports: [{port: 80}]}}")
		})
		l.await("the Service", func() bool { return l.alive(at("stuck", "services", "phoenix")) })
		l.playByKubeconfig("teardown", request...).fails("Service stuck/phoenix came back", "made by flux")
	})
	l.playByKubeconfig("teardown", append(request, "teardown_strip_finalizers=true", "teardown_strip_after=0.2", "teardown_delete_crds=true")...).succeeds("finalizers were stripped")
	l.gone(at("", "namespaces", "stuck"), at("", "customresourcedefinitions.apiextensions.k8s.io", widgets))
	l.exists(at("", "customresourcedefinitions.apiextensions.k8s.io", apps))
}
