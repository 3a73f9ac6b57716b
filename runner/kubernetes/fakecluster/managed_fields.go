package fakecluster

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// fieldPath is the path of a scalar or a list in FieldsV1 notation, joined with fieldSeparator. Lists are atomic.
type fieldPath string

const fieldSeparator = "\x00"

// flattenFields returns the value of each field that a manager can own.
func flattenFields(source *object) map[fieldPath]any {
	values := map[fieldPath]any{}
	var visit func(path string, value any)
	visit = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for name, child := range value {
				visit(path+fieldSeparator+"f:"+name, child)
			}
		case map[string]string:
			for name, child := range value {
				visit(path+fieldSeparator+"f:"+name, child)
			}
		default:
			values[fieldPath(strings.TrimPrefix(path, fieldSeparator))] = value
		}
	}
	visit("", source.fields)
	visit("f:metadata", map[string]any{"labels": source.Labels, "annotations": source.Annotations})
	return values
}

// updateManagedFields applies the rules of an Update operation: fieldManager takes over the fields whose values it adds or changes,
// and a removed field has no owner. previous is nil for a new object.
func (s *state) updateManagedFields(previous, next *object, fieldManager string) {
	if previous == nil {
		previous = &object{}
	}
	timestamps := map[string]*metav1.Time{}
	for _, entry := range previous.ManagedFields {
		timestamps[entry.Manager] = entry.Time
	}
	previousValues := flattenFields(previous)
	fieldSets := map[string]map[string]any{}
	next.fieldOwners = map[fieldPath]string{}
	for path, value := range flattenFields(next) {
		owner := previous.fieldOwners[path]
		if !reflect.DeepEqual(value, previousValues[path]) {
			owner, timestamps[fieldManager] = fieldManager, new(metav1.NewTime(s.now()).Rfc3339Copy())
		}
		if owner == "" {
			continue
		}
		next.fieldOwners[path] = owner
		if fieldSets[owner] == nil {
			fieldSets[owner] = map[string]any{}
		}
		s.checkError(unstructured.SetNestedMap(fieldSets[owner], map[string]any{}, strings.Split(string(path), fieldSeparator)...))
	}
	next.ManagedFields = nil
	for _, owner := range slices.Sorted(maps.Keys(fieldSets)) {
		entry := metav1.ManagedFieldsEntry{
			Manager: owner, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: next.resource.apiVersion(),
			Time: timestamps[owner], FieldsType: "FieldsV1", FieldsV1: &metav1.FieldsV1{},
		}
		encoded, err := json.Marshal(fieldSets[owner])
		s.checkError(err)
		s.checkError(entry.FieldsV1.UnmarshalJSON(encoded))
		next.ManagedFields = append(next.ManagedFields, entry)
	}
}
