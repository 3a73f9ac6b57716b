package teardown

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/source"
)

var (
	kubernetesNamespaces = []string{metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease}
	networkNamespaces    = []string{"calico-system", "calico-apiserver", "tigera-operator", "cilium", "cilium-secrets"}
)

// scope determines which objects a teardown deletes, and in which order.
type scope struct {
	Options
	namespaces map[string]bool
	// existingNamespaces are the names of all namespaces at the time of planning.
	existingNamespaces []string
	// deployerWaves holds the selected deployers, which may be in any namespace.
	deployerWaves   map[types.UID]int
	definitionNames map[string]bool
	providers       *providerIndex
	// objects holds every object that has been in the scope, including deleted ones, which may still be named as owners.
	objects map[types.UID]*object
	ranks   map[types.UID]rank
	// rootTiers is keyed by the UID of a workload's topmost owner, and claimTiers by namespace/name.
	rootTiers  map[types.UID]tier
	claimTiers map[string]tier
	// mountsClaims holds the pods that mount a claim, and their owners.
	mountsClaims map[types.UID]bool
}

func newScope(options Options) *scope {
	return &scope{
		Options: options, namespaces: map[string]bool{}, definitionNames: map[string]bool{}, objects: map[types.UID]*object{},
		ranks: map[types.UID]rank{}, rootTiers: map[types.UID]tier{}, claimTiers: map[string]tier{},
		mountsClaims: map[types.UID]bool{},
	}
}

func (s *scope) listNamespaces() []string { return slices.Sorted(maps.Keys(s.namespaces)) }

// selectNamespaces applies the options. A namespace that no longer exists is selected too, since its volumes may remain.
func (s *scope) selectNamespaces(plan *operation.Plan, cluster *snapshot) {
	for _, namespace := range cluster.listObjects(namespaceType) {
		s.existingNamespaces = append(s.existingNamespaces, namespace.name)
	}
	for _, name := range operation.ExcludeNames(s.KeepNamespaces, s.existingNamespaces) {
		plan.Block(source.Errorf(source.Position{}, "teardown_keep_namespaces: no namespace is named %q", name).
			Suggest(name, s.existingNamespaces))
	}
	var spared []string
	for _, name := range s.listCandidateNamespaces(cluster) {
		isSystem := strings.HasPrefix(name, "kube-") || slices.Contains(networkNamespaces, name)
		switch {
		case slices.Contains(s.KeepNamespaces, name), s.AllNamespaces && isSystem:
			spared = append(spared, name)
		case len(validation.IsDNS1123Label(name)) > 0:
			plan.Blockf("%q cannot be the name of a namespace", name)
		case slices.Contains(kubernetesNamespaces, name):
			plan.Blockf("%s is part of Kubernetes itself; to remove the whole cluster, use nozzle.kube.reset", name)
		default:
			s.namespaces[name] = true
		}
	}
	for _, name := range operation.ExcludeNames(s.listNamespaces(), s.existingNamespaces) {
		suggestion := ""
		if nearest := source.Nearest(name, s.existingNamespaces); nearest != "" {
			suggestion = fmt.Sprintf(" (%s does)", nearest)
		}
		plan.AddNotef("", "Namespace %s does not exist%s.", name, suggestion)
	}
	plan.AddList("", "Namespaces to spare", spared)
}

func (s *scope) listCandidateNamespaces(cluster *snapshot) []string {
	names := s.Namespaces
	if s.AllNamespaces {
		names = slices.Clone(s.existingNamespaces)
		for _, current := range cluster.listObjects(volumeType) {
			if current.volume.claimNamespace != "" {
				names = append(names, current.volume.claimNamespace)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// selectObjects selects and ranks the objects, once the namespaces are final.
func (s *scope) selectObjects(ctx context.Context, cluster *snapshot) error {
	deployers := cluster.listObjects(slices.Sorted(maps.Keys(deployerKinds))...)
	isLocal, err := newDestinationMatcher(ctx, cluster.api, deployers)
	if err != nil {
		return err
	}
	s.selectDeployers(deployers, isLocal)
	all := cluster.listObjects()
	if s.DeleteDefinitions {
		s.selectDefinitions(all)
	}
	for _, current := range all {
		if s.contains(current) {
			s.objects[current.uid] = current
		}
	}
	s.assignTiers(cluster.permissions)
	return nil
}

// selectDefinitions selects the CRDs that have objects in the scope, or had some in an interrupted run, and none elsewhere.
func (s *scope) selectDefinitions(objects []*object) {
	isShared := map[string]bool{}
	for _, current := range objects {
		switch {
		case current.hasType(definitionType) && s.hasMarked(current):
			s.definitionNames[current.name] = true
		case current.resource.isCustom && s.namespaces[current.namespace]:
			s.definitionNames[current.resource.name] = true
		case current.resource.isCustom:
			isShared[current.resource.name] = true
		}
	}
	maps.DeleteFunc(s.definitionNames, func(name string, _ bool) bool { return isShared[name] })
}

// contains reports whether the teardown has to delete an object, or to suspend it.
func (s *scope) contains(o *object) bool {
	_, isSelectedDeployer := s.deployerWaves[o.uid]
	switch {
	case isSelectedDeployer:
		return !s.suspendsOnly(o) || !o.deployer.isSuspended
	case o.hasType(namespaceType):
		return s.namespaces[o.name] && o.name != metav1.NamespaceDefault
	case o.volume != nil:
		return s.namespaces[o.volume.claimNamespace] && (s.DeleteRetained || !o.volume.isRetained)
	case o.hasType(definitionType):
		return s.definitionNames[o.name]
	case o.isAPIExtension():
		return !slices.ContainsFunc(o.backendNamespaces, func(namespace string) bool { return !s.namespaces[namespace] })
	case o.hasType("serviceaccounts") && o.name == "default", o.hasType("configmaps") && o.name == "kube-root-ca.crt",
		o.hasType(serviceType) && o.getQualifiedName() == "default/kubernetes":
		return false // Kubernetes would recreate these
	}
	return s.namespaces[o.namespace]
}

// findOwner returns the first owner of an object that is in the scope and is not a namespace, or nil.
func (s *scope) findOwner(o *object) *object {
	for _, uid := range o.ownerUIDs {
		if owner := s.objects[uid]; owner != nil && !owner.hasType(namespaceType) {
			return owner
		}
	}
	return nil
}

// listAncestry returns an object followed by its owners in the scope, with the topmost last.
func (s *scope) listAncestry(o *object) (ancestry []*object) {
	for ; o != nil && !slices.Contains(ancestry, o); o = s.findOwner(o) {
		ancestry = append(ancestry, o)
	}
	return ancestry
}

func (s *scope) getRootUID(o *object) types.UID {
	ancestry := s.listAncestry(o)
	return ancestry[len(ancestry)-1].uid
}
