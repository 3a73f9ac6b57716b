package fakecluster

import (
	"maps"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
)

type objectKey struct {
	resource        *Resource
	namespace, name string
}

func (k objectKey) String() string { return k.resource.Name() + " " + path.Join(k.namespace, k.name) }

// object is one version of an object. It is immutable once stored.
type object struct {
	resource *Resource
	metav1.ObjectMeta
	// fields are the top-level fields other than apiVersion, kind and metadata.
	fields map[string]any
	// fieldOwners is the source of ObjectMeta.ManagedFields.
	fieldOwners map[fieldPath]string
}

func (o *object) key() objectKey { return objectKey{o.resource, o.Namespace, o.Name} }

func (o *object) isTerminating() bool { return o.DeletionTimestamp != nil }

// clone returns a mutable copy.
func (o *object) clone() *object {
	return &object{o.resource, *o.DeepCopy(), runtime.DeepCopyJSON(o.fields), o.fieldOwners}
}

// getString returns the string at fieldNames, or "".
func (o *object) getString(fieldNames ...string) string {
	value, _, _ := unstructured.NestedString(o.fields, fieldNames...)
	return value
}

// setField sets a field of a top-level object such as spec. A nil value removes the field.
func (o *object) setField(parent, name string, value any) {
	o.fields = applyMergePatch(o.fields, map[string]any{parent: map[string]any{name: value}})
}

func (o *object) MarshalJSON() ([]byte, error) {
	document := map[string]any{"apiVersion": o.resource.apiVersion(), "kind": o.resource.Kind, "metadata": &o.ObjectMeta}
	maps.Copy(document, o.fields)
	return json.Marshal(document)
}

// decodeObject converts source, which is any value that encodes as a JSON object, to an object of resource.
func decodeObject(resource *Resource, source any) (*object, error) {
	var document map[string]any
	if err := convertJSON(source, &document); err != nil {
		return nil, err
	}
	result := &object{resource: resource, fields: applyMergePatch(nil, document)}
	for _, name := range []string{"apiVersion", "kind", "metadata"} {
		delete(result.fields, name)
	}
	// The real server decodes into a struct, which omits this field when it is false.
	if unschedulable, _, _ := unstructured.NestedBool(result.fields, "spec", "unschedulable"); resource == nodes && !unschedulable {
		result.setField("spec", "unschedulable", nil)
	}
	return result, convertJSON(document["metadata"], &result.ObjectMeta)
}

// convertJSON encodes source and decodes it into destination.
func convertJSON(source, destination any) error {
	encoded, err := json.Marshal(source)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, destination)
}

// convertTo returns stored as a T.
func convertTo[T any](s *state, stored *object) *T {
	result := new(T)
	s.checkError(convertJSON(stored, result))
	return result
}

// applyMergePatch implements RFC 7386 without modifying its arguments.
func applyMergePatch(target, patch map[string]any) map[string]any {
	result := make(map[string]any, len(target))
	maps.Copy(result, target)
	for name, value := range patch {
		switch value := value.(type) {
		case nil:
			delete(result, name)
		case map[string]any:
			nestedTarget, _ := result[name].(map[string]any)
			result[name] = applyMergePatch(nestedTarget, value)
		default:
			result[name] = value
		}
	}
	return result
}
