package teardown

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/source"
)

const (
	deletesCluster   = "the cluster that it manages"
	deletesWorkloads = "what Fleet deployed from it, in any namespace and cluster"
	deletesMachine   = "the machine that it manages"
)

// cascadingTypes maps a type to what its controller deletes with it. Unlike a deployer's cascade, this cannot be disabled
// by one write to the object.
var cascadingTypes = map[string]string{
	"clusters.cluster.x-k8s.io":              deletesCluster,
	"machines.cluster.x-k8s.io":              deletesMachine,
	"clusters.provisioning.cattle.io":        deletesCluster,
	"clusterdeployments.hive.openshift.io":   deletesCluster,
	"hostedclusters.hypershift.openshift.io": deletesCluster,
	"gitrepos.fleet.cattle.io":               deletesWorkloads,
	"helmops.fleet.cattle.io":                deletesWorkloads,
	"bundles.fleet.cattle.io":                deletesWorkloads,
	"bundledeployments.fleet.cattle.io":      deletesWorkloads,
	"subnamespaceanchors.hnc.x-k8s.io":       "the namespace of the same name",
}

// protection is the reason why a namespace must not be torn down.
type protection struct{ namespace, reason, remedy string }

func (p protection) toError() error {
	return source.Errorf(source.Position{}, "the namespace %s cannot be torn down: %s", p.namespace, p.reason).
		Hintf("spare it with -e teardown_keep_namespaces=%s, or %s", p.namespace, p.remedy)
}

// excludeProtectedNamespaces spares the protected namespaces under all_namespaces, and refuses those that the user has named.
func (s *scope) excludeProtectedNamespaces(plan *operation.Plan, cluster *snapshot) {
	objects := cluster.listObjects()
	s.providers = s.indexProviders(objects, cluster.permissions)
	// The volumes of a spared namespace stay, and may protect further namespaces.
	for protections := s.findProtections(objects); len(protections) > 0; protections = s.findProtections(objects) {
		for _, current := range protections {
			delete(s.namespaces, current.namespace)
			if s.AllNamespaces {
				plan.AddNotef("", "Namespace %s is spared: %s.", current.namespace, current.reason)
				plan.FollowUps = append(plan.FollowUps,
					fmt.Sprintf("Namespace %s was spared. To tear it down, %s.", current.namespace, current.remedy))
			} else {
				plan.Block(current.toError())
			}
		}
	}
}

// checkProtections returns an error if one of objects protects a namespace in the scope.
func (s *scope) checkProtections(objects []*object) error {
	var errs []error
	for _, current := range s.findProtections(objects) {
		errs = append(errs, current.toError())
	}
	return errors.Join(errs...)
}

// findProtections returns one protection for each namespace in the scope whose teardown would reach beyond the scope.
func (s *scope) findProtections(objects []*object) []protection {
	byNamespace := map[string]protection{}
	for _, current := range slices.Backward(objects) {
		if effect := cascadingTypes[current.resource.name]; effect != "" && s.namespaces[current.namespace] {
			byNamespace[current.namespace] = protection{
				current.namespace, fmt.Sprintf("deleting %s would delete %s", current, effect),
				fmt.Sprintf("delete or move %s first", current),
			}
		}
	}
	for namespace, volumes := range s.groupDependentVolumes(objects) {
		byNamespace[namespace] = protection{
			namespace, "volumes that stay depend on it (" + humanize.JoinNames(describeAll(volumes, (*object).getQualifiedName)) + ")",
			"delete the dependent volumes too (teardown_delete_retained=true includes the selected namespaces' Retain volumes)",
		}
	}
	var protections []protection
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		protections = append(protections, byNamespace[namespace])
	}
	return protections
}

// groupDependentVolumes maps a namespace in the scope to the volumes outside the scope that its teardown would damage.
func (s *scope) groupDependentVolumes(objects []*object) map[string][]*object {
	type disk struct{ driver, handle string }
	var remaining []*object
	// Several PersistentVolumes may refer to one disk, which the driver deletes with the first of them.
	deletingNamespaces := map[disk][]string{}
	for _, current := range objects {
		switch volume := current.volume; {
		case volume == nil:
		case !s.contains(current):
			remaining = append(remaining, current)
		case volume.handle != "" && volume.provisioner != "":
			key := disk{volume.driver, volume.handle}
			deletingNamespaces[key] = append(deletingNamespaces[key], volume.claimNamespace)
		}
	}
	groups := map[string][]*object{}
	for _, current := range remaining {
		sharingNamespaces := deletingNamespaces[disk{current.volume.driver, current.volume.handle}]
		for _, namespace := range append(s.providers.listDependencies(current), sharingNamespaces...) {
			if s.namespaces[namespace] {
				groups[namespace] = append(groups[namespace], current)
			}
		}
	}
	return groups
}
