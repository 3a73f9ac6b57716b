package fakecluster

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Resource is a type of object that the cluster serves, in one version.
type Resource struct {
	Group, Version, Plural, Kind string
	Namespaced                   bool
}

// Name returns the name that kubectl accepts, such as "pods" or "deployments.apps".
func (r Resource) Name() string { return r.groupResource().String() }

func (r Resource) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.Group, Resource: r.Plural}
}

func (r Resource) apiVersion() string {
	return schema.GroupVersion{Group: r.Group, Version: r.Version}.String()
}

// NewObject returns an object of this resource with the given top-level fields, such as "spec". fields may be nil.
func (r Resource) NewObject(namespace, name string, fields map[string]any) *unstructured.Unstructured {
	result := &unstructured.Unstructured{Object: applyMergePatch(nil, fields)}
	result.SetAPIVersion(r.apiVersion())
	result.SetKind(r.Kind)
	result.SetNamespace(namespace)
	result.SetName(name)
	return result
}

// The built-in resources that have no Go type in k8s.io/api.
var (
	CustomResourceDefinitions = Resource{"apiextensions.k8s.io", "v1", "customresourcedefinitions", "CustomResourceDefinition", false}
	APIServices               = Resource{"apiregistration.k8s.io", "v1", "apiservices", "APIService", false}
)

var (
	namespaces        = &Resource{"", "v1", "namespaces", "Namespace", false}
	nodes             = &Resource{"", "v1", "nodes", "Node", false}
	pods              = &Resource{"", "v1", "pods", "Pod", true}
	disruptionBudgets = &Resource{"policy", "v1", "poddisruptionbudgets", "PodDisruptionBudget", true}
	definitions       = &CustomResourceDefinitions
)

var builtinResources = []*Resource{
	namespaces, nodes, pods, disruptionBudgets, definitions, &APIServices,
	{"", "v1", "configmaps", "ConfigMap", true},
	{"", "v1", "endpoints", "Endpoints", true},
	{"", "v1", "events", "Event", true},
	{"", "v1", "persistentvolumeclaims", "PersistentVolumeClaim", true},
	{"", "v1", "persistentvolumes", "PersistentVolume", false},
	{"", "v1", "replicationcontrollers", "ReplicationController", true},
	{"", "v1", "secrets", "Secret", true},
	{"", "v1", "serviceaccounts", "ServiceAccount", true},
	{"", "v1", "services", "Service", true},
	{"admissionregistration.k8s.io", "v1", "mutatingwebhookconfigurations", "MutatingWebhookConfiguration", false},
	{"admissionregistration.k8s.io", "v1", "validatingwebhookconfigurations", "ValidatingWebhookConfiguration", false},
	{"apps", "v1", "daemonsets", "DaemonSet", true},
	{"apps", "v1", "deployments", "Deployment", true},
	{"apps", "v1", "replicasets", "ReplicaSet", true},
	{"apps", "v1", "statefulsets", "StatefulSet", true},
	{"batch", "v1", "cronjobs", "CronJob", true},
	{"batch", "v1", "jobs", "Job", true},
	{"coordination.k8s.io", "v1", "leases", "Lease", true},
	{"discovery.k8s.io", "v1", "endpointslices", "EndpointSlice", true},
	{"networking.k8s.io", "v1", "ingresses", "Ingress", true},
	{"rbac.authorization.k8s.io", "v1", "clusterrolebindings", "ClusterRoleBinding", false},
	{"rbac.authorization.k8s.io", "v1", "clusterroles", "ClusterRole", false},
	{"rbac.authorization.k8s.io", "v1", "rolebindings", "RoleBinding", true},
	{"rbac.authorization.k8s.io", "v1", "roles", "Role", true},
	{"storage.k8s.io", "v1", "csidrivers", "CSIDriver", false},
	{"storage.k8s.io", "v1", "csinodes", "CSINode", false},
	{"storage.k8s.io", "v1", "storageclasses", "StorageClass", false},
	{"storage.k8s.io", "v1", "volumeattachments", "VolumeAttachment", false},
}

// AddResource serves resource without a CustomResourceDefinition, as for a built-in or aggregated API.
func (c *Cluster) AddResource(resource Resource) {
	defer c.lock()()
	c.resources = append(c.resources, &resource)
}

// AddCustomResource serves resource and creates its CustomResourceDefinition. Deleting that deletes the resource and its objects.
func (c *Cluster) AddCustomResource(resource Resource) {
	c.AddResource(resource)
	scope := "Cluster"
	if resource.Namespaced {
		scope = "Namespaced"
	}
	c.Create(definitions.NewObject("", resource.Name(), map[string]any{"spec": map[string]any{
		"group":    resource.Group,
		"scope":    scope,
		"names":    map[string]any{"plural": resource.Plural, "singular": strings.ToLower(resource.Kind), "kind": resource.Kind},
		"versions": []any{map[string]any{"name": resource.Version, "served": true, "storage": true}},
	}}))
}

// findResource returns the first resource that matches, or nil.
func (s *state) findResource(matches func(*Resource) bool) *Resource {
	if index := slices.IndexFunc(s.resources, matches); index >= 0 {
		return s.resources[index]
	}
	return nil
}

// getDiscoveryDocument returns the unaggregated discovery document at path, or nil if there is none.
func (s *state) getDiscoveryDocument(path string) any {
	newTypeMeta := func(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }
	switch path {
	case "/api":
		return metav1.APIVersions{TypeMeta: newTypeMeta("APIVersions"), Versions: []string{"v1"}}
	case "/apis":
		return metav1.APIGroupList{TypeMeta: newTypeMeta("APIGroupList"), Groups: s.listGroups()}
	}
	list := metav1.APIResourceList{TypeMeta: newTypeMeta("APIResourceList")}
	for _, resource := range s.resources {
		if path != "/api/"+resource.apiVersion() && path != "/apis/"+resource.apiVersion() {
			continue
		}
		list.GroupVersion = resource.apiVersion()
		list.APIResources = append(list.APIResources, metav1.APIResource{
			Name: resource.Plural, Kind: resource.Kind, Namespaced: resource.Namespaced,
			Verbs: []string{"create", "delete", "get", "list", "patch", "update", "watch"},
		})
		if resource == pods {
			list.APIResources = append(list.APIResources, metav1.APIResource{
				Name: "pods/eviction", Group: "policy", Version: "v1", Kind: "Eviction", Namespaced: true, Verbs: []string{"create"},
			})
		}
	}
	if list.APIResources == nil {
		return nil
	}
	return list
}

func (s *state) listGroups() []metav1.APIGroup {
	var groups []metav1.APIGroup
	for _, resource := range s.resources {
		if resource.Group == "" {
			continue
		}
		version := metav1.GroupVersionForDiscovery{GroupVersion: resource.apiVersion(), Version: resource.Version}
		index := slices.IndexFunc(groups, func(group metav1.APIGroup) bool { return group.Name == resource.Group })
		if index < 0 {
			index, groups = len(groups), append(groups, metav1.APIGroup{Name: resource.Group, PreferredVersion: version})
		}
		if !slices.Contains(groups[index].Versions, version) {
			groups[index].Versions = append(groups[index].Versions, version)
		}
	}
	return groups
}
