package teardown

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nozzle/runner/kubernetes/client"
)

// discoveryTimeout limits the wait for one API group. An aggregated API whose backend is down may never respond.
const discoveryTimeout = 10 * time.Second

// resourceType is a resource that the cluster serves, and that can be watched and deleted.
type resourceType struct {
	schema.GroupVersionResource
	// name is the name that kubectl accepts, such as deployments.apps.
	name, kind   string
	isNamespaced bool
	// isCustom means that a CustomResourceDefinition defines the type.
	isCustom bool
}

// unavailableGroup is a version of an API group whose discovery failed.
type unavailableGroup struct {
	schema.GroupVersion
	err error
}

func (g unavailableGroup) String() string { return fmt.Sprintf("%s (%v)", g.GroupVersion, g.err) }

// discovery holds the cluster's resource types by name.
type discovery struct {
	types             map[string]*resourceType
	unavailableGroups []unavailableGroup
}

func getGroupPath(version schema.GroupVersion) string {
	if version.Group == "" {
		return "/api/" + version.Version
	}
	return "/apis/" + version.String()
}

func discoverTypes(ctx context.Context, api *client.Client) (*discovery, error) {
	groupList, err := requestJSON[metav1.APIGroupList](ctx, api.REST.Get().AbsPath("/apis"), nil)
	if err != nil {
		return nil, fmt.Errorf("listing the API groups: %w", err)
	}
	coreGroup := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{Version: "v1"}}}
	result := &discovery{types: map[string]*resourceType{}}
	var mutex sync.Mutex
	err = client.ForEach(ctx, append(groupList.Groups, coreGroup), func(ctx context.Context, group metav1.APIGroup) error {
		ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
		defer cancel()
		// Versions are in order of preference, and the preferred one may lack a resource.
		for _, listed := range group.Versions {
			version := schema.GroupVersion{Group: group.Name, Version: listed.Version}
			served, err := requestJSON[metav1.APIResourceList](ctx, api.REST.Get().AbsPath(getGroupPath(version)).MaxRetries(0), nil)
			mutex.Lock()
			if err == nil {
				result.addTypes(version, served.APIResources)
			} else {
				result.unavailableGroups = append(result.unavailableGroups, unavailableGroup{version, err})
			}
			mutex.Unlock()
		}
		return nil
	})
	return result, err
}

func (d *discovery) addTypes(version schema.GroupVersion, resources []metav1.APIResource) {
	for _, resource := range resources {
		name := version.WithResource(resource.Name).GroupResource().String()
		isDeletable := slices.Contains(resource.Verbs, "watch") && slices.Contains(resource.Verbs, "delete")
		if d.types[name] == nil && isDeletable && !strings.Contains(resource.Name, "/") {
			d.types[name] = &resourceType{
				GroupVersionResource: version.WithResource(resource.Name), name: name, kind: resource.Kind,
				isNamespaced: resource.Namespaced,
			}
		}
	}
}

// checkGroups returns an error if the discovery of a group failed whose objects could not be left out of a plan safely:
// one that is built in, or that one of the named CustomResourceDefinitions belongs to.
func (d *discovery) checkGroups(definitionNames []string) error {
	for _, group := range d.unavailableGroups {
		isInGroup := func(name string) bool { return schema.ParseGroupResource(name).Group == group.Group }
		if !strings.Contains(group.Group, ".") || slices.ContainsFunc(definitionNames, isInGroup) {
			return fmt.Errorf("discovering the resources of %s: %w", group.GroupVersion, group.err)
		}
	}
	return nil
}
