package client

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// The collections of the core API group, in all namespaces.
var (
	Nodes                  = newCoreCollection[corev1.Node]("nodes")
	Pods                   = newCoreCollection[corev1.Pod]("pods")
	Namespaces             = newCoreCollection[corev1.Namespace]("namespaces")
	PersistentVolumes      = newCoreCollection[corev1.PersistentVolume]("persistentvolumes")
	PersistentVolumeClaims = newCoreCollection[corev1.PersistentVolumeClaim]("persistentvolumeclaims")
	ConfigMaps             = newCoreCollection[corev1.ConfigMap]("configmaps")
	Services               = newCoreCollection[corev1.Service]("services")
)

// Collection selects objects of one resource, and decodes each as a T. It is an immutable value.
type Collection[T any] struct {
	Resource schema.GroupVersionResource
	// Namespace is empty for all namespaces, and for a cluster-scoped resource.
	Namespace     string
	FieldSelector string
	newReader     func(c *Client, resource schema.GroupVersionResource, namespace string) reader
	decode        func(runtime.Object) (*T, error)
}

// reader is the part that client-go's REST, dynamic and metadata clients have in common.
type reader struct {
	get   func(ctx context.Context, name string) (runtime.Object, error)
	list  func(context.Context, metav1.ListOptions) (runtime.Object, error)
	watch func(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func newCoreCollection[T any](resource string) Collection[T] {
	return Collection[T]{Resource: corev1.SchemeGroupVersion.WithResource(resource), newReader: newCoreReader, decode: assertType[T]}
}

// NewDynamicCollection returns a collection of any resource. T is a struct with json tags for the fields that are needed.
func NewDynamicCollection[T any](resource schema.GroupVersionResource) Collection[T] {
	return Collection[T]{Resource: resource, newReader: newDynamicReader, decode: convertUnstructured[T]}
}

// NewMetadataCollection returns a collection whose objects the server sends without their bodies, such as a Secret's data.
func NewMetadataCollection(resource schema.GroupVersionResource) Collection[metav1.PartialObjectMetadata] {
	return Collection[metav1.PartialObjectMetadata]{
		Resource: resource, newReader: newMetadataReader, decode: assertType[metav1.PartialObjectMetadata],
	}
}

// InNamespace restricts the collection to one namespace.
func (c Collection[T]) InNamespace(namespace string) Collection[T] {
	c.Namespace = namespace
	return c
}

// WithFieldSelector restricts List and Watch to the objects that match selector.
func (c Collection[T]) WithFieldSelector(selector string) Collection[T] {
	c.FieldSelector = selector
	return c
}

// Transform applies transform to each object as it is decoded, so that unneeded fields are freed page by page.
func (c Collection[T]) Transform[U any](transform func(*T) *U) Collection[U] {
	decode := func(object runtime.Object) (*U, error) {
		decoded, err := c.decode(object)
		if err != nil {
			return nil, err
		}
		return transform(decoded), nil
	}
	return Collection[U]{Resource: c.Resource, Namespace: c.Namespace, FieldSelector: c.FieldSelector, newReader: c.newReader, decode: decode}
}

func assertType[T any](object runtime.Object) (*T, error) {
	typed, ok := any(object).(*T)
	if !ok {
		return nil, fmt.Errorf("the API server returned a %T, expected a %T", object, typed)
	}
	return typed, nil
}

func convertUnstructured[T any](object runtime.Object) (*T, error) {
	content, err := assertType[unstructured.Unstructured](object)
	if err != nil {
		return nil, err
	}
	converted := new(T)
	return converted, runtime.DefaultUnstructuredConverter.FromUnstructured(content.Object, converted)
}

func newCoreReader(c *Client, resource schema.GroupVersionResource, namespace string) reader {
	newRequest := func(options metav1.ListOptions) *rest.Request {
		return c.REST.Get().NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource).
			SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
	}
	return reader{
		get: func(ctx context.Context, name string) (runtime.Object, error) {
			return newRequest(metav1.ListOptions{}).Name(name).Do(ctx).Get()
		},
		list: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return newRequest(options).Do(ctx).Get()
		},
		watch: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.Watch = true
			return newRequest(options).Watch(ctx)
		},
	}
}

func newDynamicReader(c *Client, resource schema.GroupVersionResource, namespace string) reader {
	return adaptResourceClient(c.dynamic.Resource(resource).Namespace(namespace))
}

func newMetadataReader(c *Client, resource schema.GroupVersionResource, namespace string) reader {
	return adaptResourceClient(c.metadata.Resource(resource).Namespace(namespace))
}

type resourceClient[Object, List runtime.Object] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions, subresources ...string) (Object, error)
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func adaptResourceClient[Object, List runtime.Object](client resourceClient[Object, List]) reader {
	return reader{
		get: func(ctx context.Context, name string) (runtime.Object, error) {
			return client.Get(ctx, name, metav1.GetOptions{})
		},
		list: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		watch: client.Watch,
	}
}
