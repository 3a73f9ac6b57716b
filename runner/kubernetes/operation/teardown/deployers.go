package teardown

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"nozzle/runner/kubernetes/client"
)

const kappAppType = "apps.kappctrl.k14s.io"

// deployerKind describes a type of deployer: an object whose controller creates other objects, and deletes them with it.
type deployerKind struct {
	// A deployer's cascade is disabled by setting specFlag to true, by setting annotations, and by removing the finalizers
	// whose names contain finalizerSubstring. Each is optional.
	specFlag           string
	annotations        client.MergePatch
	finalizerSubstring string
	// resumeHint is set if disabling the cascade also suspends the deployer. One outside the scope is then not deleted.
	resumeHint string
	// ownedType is the type of the deployers that this one controls through owner references.
	ownedType string
}

var (
	fluxKind         = &deployerKind{specFlag: "suspend", resumeHint: "set spec.suspend to false"}
	fluxOperatorKind = &deployerKind{
		annotations: client.MergePatch{fluxReconcileAnnotation: "disabled"}, resumeHint: "remove its annotation " + fluxReconcileAnnotation,
	}
)

// deployerKinds is keyed by the name of the resource type.
var deployerKinds = map[string]*deployerKind{
	argoApplicationType:                    {finalizerSubstring: argoFinalizerSubstring},
	argoApplicationSetType:                 {finalizerSubstring: argoFinalizerSubstring, ownedType: argoApplicationType},
	fluxKustomizationType:                  fluxKind,
	fluxHelmReleaseType:                    fluxKind,
	fluxResourceSetType:                    fluxOperatorKind,
	"fluxinstances.fluxcd.controlplane.io": fluxOperatorKind,
	kappAppType:                            {specFlag: "noopDelete"},
	"packageinstalls.packaging.carvel.dev": {specFlag: "noopDelete", ownedType: kappAppType},
	// The controller of k3s and RKE2 ignores an unmanaged HelmChart, so it would never remove its finalizer.
	"helmcharts.helm.cattle.io": {
		annotations: client.MergePatch{"helmcharts.helm.cattle.io/unmanaged": "true"}, finalizerSubstring: "wrangler.cattle.io/",
	},
}

// reference names an object that a deployer manages.
type reference struct {
	Group     string `json:"group"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// deployerDetails is empty for a kind whose body is not read. Such a deployer is selected only by its own namespace.
type deployerDetails struct {
	cluster destination
	// targetNamespaces are the namespaces that it writes to, or whose Namespace object it manages.
	targetNamespaces []string
	// managedObjects are those that may be deployers themselves.
	managedObjects []reference
	isSuspended    bool
	// declaresSuspend means that its manifest contains the field that suspends it, so its parent would revert a suspension.
	declaresSuspend bool
	// generatedChart is the HelmChart, as namespace/name, that Flux deletes with a HelmRelease.
	generatedChart string
}

// destination is the cluster that a deployer writes to. The zero value is an unknown cluster.
type destination struct{ server, name string }

func (d *deployerDetails) addManagedObject(managed reference) {
	namespace := managed.Namespace
	if managed.Group == "" && managed.Kind == "Namespace" {
		namespace = managed.Name
	}
	if !slices.Contains(d.targetNamespaces, namespace) {
		d.targetNamespaces = append(d.targetNamespaces, namespace)
	}
	if managed.Group != "" {
		d.managedObjects = append(d.managedObjects, managed)
	}
}

// suspendsOnly reports whether a selected object is suspended instead of deleted.
func (s *scope) suspendsOnly(o *object) bool {
	return o.deployer != nil && deployerKinds[o.resource.name].resumeHint != "" && !s.namespaces[o.namespace]
}

// selectDeployers selects the deployers that are in the scope or write to it, and the parents that would restore those.
// A parent's wave precedes those of its children.
func (s *scope) selectDeployers(deployers []*object, isLocal func(destination) bool) {
	parents := findDeployerParents(deployers, isLocal)
	s.deployerWaves = map[types.UID]int{}
	var visit func(deployer *object) int
	visit = func(deployer *object) int {
		if wave, isVisited := s.deployerWaves[deployer.uid]; isVisited {
			return wave
		}
		s.deployerWaves[deployer.uid] = 0 // a deployer may manage itself
		wave := 0
		if !s.suspendsOnly(deployer) || deployer.deployer.declaresSuspend && !deployer.deployer.isSuspended {
			for _, parent := range parents[deployer] {
				wave = max(wave, visit(parent)+1)
			}
		}
		s.deployerWaves[deployer.uid] = wave
		return wave
	}
	for _, current := range deployers {
		writesToScope := slices.ContainsFunc(current.deployer.targetNamespaces, func(name string) bool { return s.namespaces[name] })
		if s.namespaces[current.namespace] || writesToScope && isLocal(current.deployer.cluster) || s.hasMarked(current) {
			visit(current)
		}
	}
}

func findDeployerParents(deployers []*object, isLocal func(destination) bool) map[*object][]*object {
	byReference, byUID := map[reference]*object{}, map[types.UID]*object{}
	for _, current := range deployers {
		byReference[current.getReference()], byUID[current.uid] = current, current
	}
	parents := map[*object][]*object{}
	for _, current := range deployers {
		for _, uid := range current.ownerUIDs {
			if owner := byUID[uid]; owner != nil {
				parents[current] = append(parents[current], owner)
			}
		}
		for _, managed := range current.deployer.managedObjects {
			if child := byReference[managed]; child != nil && isLocal(current.deployer.cluster) {
				parents[child] = append(parents[child], current)
			}
		}
	}
	return parents
}
