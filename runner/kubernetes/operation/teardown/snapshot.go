package teardown

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"nozzle/runner/kubernetes/client"
)

// maxSeparateNamespaces is the number of namespaces up to which each is listed separately. Beyond it, listing the whole
// cluster takes fewer requests.
const maxSeparateNamespaces = 3

// clusterWideTypes are read in all namespaces whatever the scope is, as are the deployers.
var clusterWideTypes = []string{
	namespaceType, definitionType, volumeType, serviceType, ingressType, gatewayType,
	apiServiceType, validatingWebhookType, mutatingWebhookType,
}

// derivedTypes follow from other objects, and are deleted with those or with their namespace.
var derivedTypes = []string{"events", "events.events.k8s.io", "endpoints", "endpointslices.discovery.k8s.io", "leases.coordination.k8s.io"}

// feed is one collection as it was listed. A watch continues from resourceVersion.
type feed struct {
	resource        *resourceType
	collection      client.Collection[object]
	objects         []*object
	resourceVersion string
}

// snapshot is what planning has read from the cluster.
type snapshot struct {
	*discovery
	api         *client.Client
	feeds       []*feed
	permissions permissions
}

// readClusterObjects reads what does not depend on the scope.
func readClusterObjects(ctx context.Context, api *client.Client) (*snapshot, error) {
	discovered, err := discoverTypes(ctx, api)
	if err != nil {
		return nil, err
	}
	s := &snapshot{discovery: discovered, api: api}
	group, groupContext := errgroup.WithContext(ctx)
	group.Go(func() error {
		return s.readFeeds(groupContext, slices.AppendSeq(slices.Clone(clusterWideTypes), maps.Keys(deployerKinds)), []string{""})
	})
	group.Go(func() (err error) {
		s.permissions, err = readPermissions(groupContext, api)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var definitionNames []string
	for _, definition := range s.listObjects(definitionType) {
		definitionNames = append(definitionNames, definition.name)
		if resource := s.types[definition.name]; resource != nil {
			resource.isCustom = true
		}
	}
	return s, s.checkGroups(definitionNames)
}

// readNamespaceContent reads the remaining types in namespaces, or in the whole cluster if needsAllNamespaces is set.
func (s *snapshot) readNamespaceContent(ctx context.Context, namespaces []string, needsAllNamespaces bool) error {
	var typeNames []string
	for name, resource := range s.types {
		isRead := slices.Contains(clusterWideTypes, name) || deployerKinds[name] != nil
		if resource.isNamespaced && !isRead && !slices.Contains(derivedTypes, name) {
			typeNames = append(typeNames, name)
		}
	}
	if needsAllNamespaces || len(namespaces) > maxSeparateNamespaces {
		namespaces = []string{""}
	}
	return s.readFeeds(ctx, typeNames, namespaces)
}

func (s *snapshot) readFeeds(ctx context.Context, typeNames, namespaces []string) error {
	var feeds []*feed
	for _, name := range slices.Sorted(slices.Values(typeNames)) {
		for _, namespace := range namespaces {
			if resource := s.types[name]; resource != nil {
				feeds = append(feeds, &feed{resource: resource, collection: newCollection(resource).InNamespace(namespace)})
			}
		}
	}
	s.feeds = append(s.feeds, feeds...)
	return client.ForEach(ctx, feeds, func(ctx context.Context, current *feed) (err error) {
		current.objects, current.resourceVersion, err = s.api.ListWithVersion(ctx, current.collection)
		return client.IgnoreNotFound(err) // the type's CRD was deleted after discovery
	})
}

// listObjects returns the objects of the named types, or of all types if there are none.
func (s *snapshot) listObjects(typeNames ...string) (objects []*object) {
	for _, current := range s.feeds {
		if len(typeNames) == 0 || slices.Contains(typeNames, current.resource.name) {
			objects = append(objects, current.objects...)
		}
	}
	return objects
}
