package fakecluster

import (
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
)

// objectList is a consistent list at one resourceVersion.
type objectList struct {
	objects         []*object
	resourceVersion int
}

// getSelectableFields returns the fields that a field selector may name.
func getSelectableFields(stored *object) fields.Set {
	selectable := fields.Set{"metadata.name": stored.Name, "metadata.namespace": stored.Namespace}
	if stored.resource == pods {
		selectable["spec.nodeName"], selectable["status.phase"] = stored.getString("spec", "nodeName"), stored.getString("status", "phase")
	}
	return selectable
}

// parseSelectors returns the predicate of a list or watch request. It is false for nil.
func parseSelectors(resource *Resource, request Request) (func(*object) bool, error) {
	labelSelector, err := labels.Parse(request.Query.Get("labelSelector"))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	fieldSelector, err := fields.ParseSelector(request.Query.Get("fieldSelector"))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	for _, requirement := range fieldSelector.Requirements() {
		if !getSelectableFields(&object{resource: resource}).Has(requirement.Field) {
			return nil, apierrors.NewBadRequest("field label not supported: " + requirement.Field)
		}
	}
	return func(o *object) bool {
		return o != nil && o.resource == resource && (request.Namespace == "" || o.Namespace == request.Namespace) &&
			labelSelector.Matches(labels.Set(o.Labels)) && fieldSelector.Matches(getSelectableFields(o))
	}, nil
}

func (s *state) serveList(resource *Resource, request Request) (any, error) {
	list, err := s.readList(resource, request)
	if err != nil {
		return nil, err
	}
	metadata := metav1.ListMeta{ResourceVersion: strconv.Itoa(list.resourceVersion)}
	limit, _ := strconv.Atoi(request.Query.Get("limit"))
	if s.settings.MaxPageSize > 0 {
		limit = min(limit, s.settings.MaxPageSize)
	}
	if limit > 0 && limit < len(list.objects) {
		metadata.Continue = strconv.Itoa(len(s.continuations))
		s.continuations = append(s.continuations, objectList{list.objects[limit:], list.resourceVersion})
		list.objects = list.objects[:limit]
	}
	items := make([]any, len(list.objects))
	for index, stored := range list.objects {
		items[index] = formatObject(stored, request)
	}
	apiVersion, kind := resource.apiVersion(), resource.Kind+"List"
	if request.acceptsMetadataOnly() {
		apiVersion, kind = "meta.k8s.io/v1", "PartialObjectMetadataList"
	}
	return map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": metadata, "items": items}, nil
}

// readList returns the objects that match request, or those that remain after its continue token.
func (s *state) readList(resource *Resource, request Request) (objectList, error) {
	token := request.Query.Get("continue")
	if token == "" {
		matches, err := parseSelectors(resource, request)
		if err != nil {
			return objectList{}, err
		}
		return objectList{s.selectObjects(matches), len(s.history)}, nil
	}
	index, err := strconv.Atoi(token)
	if err != nil || index < 0 || index >= len(s.continuations) {
		return objectList{}, apierrors.NewBadRequest("continue key is not valid")
	}
	if s.continuations[index].resourceVersion < s.compactedVersion {
		return objectList{}, apierrors.NewResourceExpired("the provided continue parameter is too old")
	}
	return s.continuations[index], nil
}
