package teardown_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/operation/operationtest"
	"nozzle/runner/kubernetes/operation/teardown"
)

const inCluster = "https://kubernetes.default.svc"

func newResource(group, plural, kind string) fakecluster.Resource {
	return fakecluster.Resource{Group: group, Version: "v1", Plural: plural, Kind: kind, Namespaced: true}
}

var (
	widgets         = newResource("example.test", "widgets", "Widget")
	applications    = newResource("argoproj.io", "applications", "Application")
	applicationSets = newResource("argoproj.io", "applicationsets", "ApplicationSet")
	kustomizations  = newResource("kustomize.toolkit.fluxcd.io", "kustomizations", "Kustomization")
	helmReleases    = newResource("helm.toolkit.fluxcd.io", "helmreleases", "HelmRelease")
	longhornVolumes = newResource("longhorn.io", "volumes", "Volume")
)

// fixture is a cluster with one Node, and the controllers that protect, release and delete volumes.
type fixture struct {
	*operationtest.Environment
	t *testing.T
}

func newFixture(t *testing.T, customResources ...fakecluster.Resource) *fixture {
	f := &fixture{operationtest.New(t, teardown.Definition), t}
	f.Create(fakecluster.NewNode("w1"))
	for _, resource := range customResources {
		f.AddCustomResource(resource)
	}
	return f
}

// parseObject builds an object from an identifier such as "Pod shop/web", and the members of a YAML flow mapping.
func parseObject(identifier, members string, arguments ...any) *unstructured.Unstructured {
	result := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, "{"+members+"}", arguments...), &result.Object); err != nil {
		panic(err)
	}
	kind, name, _ := strings.Cut(identifier, " ")
	result.SetKind(kind)
	if namespace, localName, isNamespaced := strings.Cut(name, "/"); isNamespaced {
		result.SetNamespace(namespace)
		name = localName
	}
	result.SetName(name)
	return result
}

func (f *fixture) add(identifier, members string, arguments ...any) {
	f.Create(parseObject(identifier, members, arguments...))
}

func ownedBy(kind, name string) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: v1, kind: %s, name: %s, controller: true}]", kind, name)
}

// addDeployment adds a Deployment, its ReplicaSet and the pod NAME-1-a. podSpec holds the members of the pod's spec.
func (f *fixture) addDeployment(namespace, name, podSpec string) {
	prefix := namespace + "/" + name
	f.add("Deployment "+prefix, "")
	f.add("ReplicaSet "+prefix+"-1", "metadata: {%s}", ownedBy("Deployment", name))
	f.add("Pod "+prefix+"-1-a", "metadata: {%s}, spec: {nodeName: w1, %s}", ownedBy("ReplicaSet", name+"-1"), podSpec)
}

// addVolume adds a claim and its provisioned CSI volume, both with the given name.
func (f *fixture) addVolume(namespace, name, driver, policy string) {
	f.add("PersistentVolumeClaim "+namespace+"/"+name, "")
	f.add("PersistentVolume "+name, `metadata: {annotations: {pv.kubernetes.io/provisioned-by: %s}},
		spec: {persistentVolumeReclaimPolicy: %s, csi: {driver: %[1]s, volumeHandle: %[3]s},
		claimRef: {namespace: %[4]s, name: %[3]s}}`, driver, policy, name, namespace)
}

func (f *fixture) grantWrite(namespace, account, group, resource string) {
	f.add("ClusterRole "+account, "rules: [{apiGroups: ['%s'], resources: [%s], verbs: [patch]}]", group, resource)
	f.add("ClusterRoleBinding "+account, "roleRef: {name: %s}, subjects: [{kind: ServiceAccount, namespace: %s, name: %[1]s}]",
		account, namespace)
}

func listReleasedVolumes(cluster *fakecluster.Cluster) []*corev1.PersistentVolume {
	return slices.DeleteFunc(fakecluster.List[corev1.PersistentVolume](cluster, ""), func(volume *corev1.PersistentVolume) bool {
		claim := volume.Spec.ClaimRef
		return claim == nil || volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete ||
			fakecluster.Get[corev1.PersistentVolumeClaim](cluster, claim.Namespace, claim.Name) != nil
	})
}

func isRunning(cluster *fakecluster.Cluster, deployment string) bool {
	namespace, name, _ := strings.Cut(deployment, "/")
	return deployment == "" || cluster.GetUnstructured("deployments.apps", namespace, name) != nil
}

// addProvisioner deletes released volumes while a Deployment, given as namespace/name, exists, or always if that is "".
func (f *fixture) addProvisioner(deployment string) {
	f.AddController("provisioner", func(cluster *fakecluster.Cluster) {
		for _, volume := range listReleasedVolumes(cluster) {
			if isRunning(cluster, deployment) {
				cluster.Delete(volume)
			}
		}
	})
}

// addFinalizer calls finalize for each terminating object of a resource that has the finalizer, and then removes that.
func (f *fixture) addFinalizer(deployment, resource, finalizer string, finalize func(*fakecluster.Cluster, *unstructured.Unstructured)) {
	f.AddController(resource, func(cluster *fakecluster.Cluster) {
		for _, current := range cluster.ListUnstructured(resource, "") {
			isPending := current.GetDeletionTimestamp() != nil && slices.Contains(current.GetFinalizers(), finalizer)
			if !isPending || !isRunning(cluster, deployment) {
				continue
			}
			if finalize != nil {
				finalize(cluster, current)
			}
			current.SetFinalizers(slices.DeleteFunc(current.GetFinalizers(), func(name string) bool { return name == finalizer }))
			cluster.Update(current)
		}
	})
}

// deleteIfPresent takes an identifier such as "pods shop/web".
func deleteIfPresent(cluster *fakecluster.Cluster, identifier string) {
	if current := findObject(cluster, identifier); current != nil {
		cluster.Delete(current)
	}
}

func findObject(cluster *fakecluster.Cluster, identifier string) *unstructured.Unstructured {
	resource, _, _ := strings.Cut(identifier, " ")
	named := parseObject(identifier, "")
	return cluster.GetUnstructured(resource, named.GetNamespace(), named.GetName())
}

func (f *fixture) run(variables string) operationtest.Outcome {
	f.t.Helper()
	return f.Run(operationtest.Command{ExtraVariables: "{" + variables + "}", Unattended: true})
}

// expectObjects takes identifiers such as "pods shop/web". One that starts with "!" must not exist.
func (f *fixture) expectObjects(identifiers ...string) {
	f.t.Helper()
	for _, entry := range identifiers {
		identifier, mustBeAbsent := strings.CutPrefix(entry, "!")
		current := findObject(f.Cluster, identifier)
		if mustBeAbsent && current != nil || !mustBeAbsent && (current == nil || current.GetDeletionTimestamp() != nil) {
			f.t.Errorf("expected %s to exist: %t, actual %v", identifier, !mustBeAbsent, current)
		}
	}
}

func (f *fixture) listMutations() []string { return f.FormatMutations("leases.coordination.k8s.io") }

func (f *fixture) expectNoMutations() {
	f.t.Helper()
	if actual := f.listMutations(); len(actual) > 0 {
		f.t.Errorf("expected no write, actual %q", actual)
	}
}
