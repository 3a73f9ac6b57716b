package fakecluster

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// The methods in this file bypass HTTP, the interceptors and the mutation log. An error fails the test.
// Objects are pointers to types of k8s.io/api, or *unstructured.Unstructured.

// Create stores objects, and sets their names (from generateName) and UIDs. It creates missing namespaces, keeps a preset UID or
// creationTimestamp, and completes an owner reference that has no UID from the stored object of that kind and name.
func (c *Cluster) Create(objects ...metav1.Object) {
	c.t.Helper()
	defer c.lock()()
	for _, source := range objects {
		next := c.importObject(source)
		if next.Namespace != "" && c.objects[objectKey{namespaces, "", next.Namespace}] == nil {
			namespace := c.importObject(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: next.Namespace}})
			_, err := c.createObject(namespace, writeOptions{fieldManager: c.fieldManager})
			c.checkError(err)
		}
		for index, reference := range next.OwnerReferences {
			next.OwnerReferences[index].UID = cmp.Or(reference.UID, c.resolveOwnerUID(next.Namespace, reference))
		}
		if next.isTerminating() && next.DeletionGracePeriodSeconds == nil {
			next.DeletionGracePeriodSeconds = new(getGracePeriod(next, metav1.DeleteOptions{}))
		}
		_, err := c.createObject(next, writeOptions{fieldManager: c.fieldManager})
		c.checkError(err)
		source.SetName(next.Name)
		source.SetUID(next.UID)
	}
}

func (s *state) resolveOwnerUID(namespace string, reference metav1.OwnerReference) types.UID {
	owners := s.selectObjects(func(o *object) bool {
		return o.resource.Kind == reference.Kind && o.Name == reference.Name && (o.Namespace == "" || o.Namespace == namespace)
	})
	if len(owners) == 0 {
		return types.UID(fmt.Sprintf("unstored-%s-%s-%s", reference.Kind, namespace, reference.Name))
	}
	return owners[0].UID
}

// Update replaces a stored object with source, whatever its resourceVersion.
func (c *Cluster) Update(source metav1.Object) {
	c.t.Helper()
	defer c.lock()()
	next := c.importObject(source)
	next.ResourceVersion = ""
	_, err := c.updateObject(next, writeOptions{fieldManager: c.fieldManager})
	c.checkError(err)
}

// Delete deletes the object that has the type, namespace and name of source, as kubectl delete does.
func (c *Cluster) Delete(source metav1.Object) {
	c.t.Helper()
	c.DeleteWithOptions(source, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
}

// DeleteWithOptions is Delete with a grace period, a propagation policy or preconditions.
func (c *Cluster) DeleteWithOptions(source metav1.Object, options metav1.DeleteOptions) {
	c.t.Helper()
	defer c.lock()()
	_, err := c.deleteObject(c.importObject(source).key(), options)
	c.checkError(err)
}

// Get returns a copy of an object, or nil if it does not exist. namespace is "" for a cluster-scoped one.
func Get[T any](c *Cluster, namespace, name string) *T {
	defer c.lock()()
	stored := c.objects[objectKey{c.getResourceOf(new(T)), namespace, name}]
	if stored == nil {
		return nil
	}
	return convertTo[T](c.state, stored)
}

// List returns copies of the objects in namespace, or in all namespaces if that is "", sorted by namespace and name.
func List[T any](c *Cluster, namespace string) []*T {
	defer c.lock()()
	return convertAll[T](c.state, c.listObjects(c.getResourceOf(new(T)), namespace))
}

// Edit atomically applies edit to an object, which must exist. edit runs under the cluster's lock.
func Edit[T any, P interface {
	*T
	metav1.Object
}](c *Cluster, namespace, name string, edit func(P)) {
	c.t.Helper()
	defer c.lock()()
	handle := &Cluster{state: c.state, fieldManager: c.fieldManager, holdsLock: true}
	current := Get[T](handle, namespace, name)
	if current == nil {
		c.t.Errorf("fakecluster: %T %s/%s does not exist", current, namespace, name)
		return
	}
	edit(current)
	handle.Update(P(current))
}

// ListUnstructured is List for a resource name such as "applications.argoproj.io". An unknown resource has no objects.
func (c *Cluster) ListUnstructured(resourceName, namespace string) []*unstructured.Unstructured {
	defer c.lock()()
	resource := c.findResource(func(r *Resource) bool { return r.Name() == resourceName })
	return convertAll[unstructured.Unstructured](c.state, c.listObjects(resource, namespace))
}

// GetUnstructured is Get for a resource name such as "applications.argoproj.io".
func (c *Cluster) GetUnstructured(resourceName, namespace, name string) *unstructured.Unstructured {
	objects := c.ListUnstructured(resourceName, namespace)
	if index := slices.IndexFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetName() == name }); index >= 0 {
		return objects[index]
	}
	return nil
}

func convertAll[T any](s *state, objects []*object) []*T {
	var converted []*T
	for _, stored := range objects {
		converted = append(converted, convertTo[T](s, stored))
	}
	return converted
}

// getResourceOf returns the resource of source. The name of a Go type is its kind. It panics if the kind is not served.
func (s *state) getResourceOf(source any) *Resource {
	kind, apiVersion := reflect.TypeOf(source).Elem().Name(), ""
	if generic, ok := source.(*unstructured.Unstructured); ok {
		kind, apiVersion = generic.GetKind(), generic.GetAPIVersion()
	}
	resource := s.findResource(func(r *Resource) bool { return r.Kind == kind && (apiVersion == "" || r.apiVersion() == apiVersion) })
	if resource == nil {
		panic(fmt.Sprintf("fakecluster: no resource has kind %q; call AddResource or AddCustomResource first", kind))
	}
	return resource
}

func (s *state) importObject(source metav1.Object) *object {
	imported, err := decodeObject(s.getResourceOf(source), source)
	if err != nil {
		panic(fmt.Sprintf("fakecluster: cannot encode %T %s: %v", source, source.GetName(), err))
	}
	return imported
}
