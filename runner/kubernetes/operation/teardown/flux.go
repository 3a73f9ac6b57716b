package teardown

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	fluxKustomizationType = "kustomizations.kustomize.toolkit.fluxcd.io"
	fluxHelmReleaseType   = "helmreleases.helm.toolkit.fluxcd.io"
	fluxResourceSetType   = "resourcesets.fluxcd.controlplane.io"
	// fluxReconcileAnnotation suspends an object of the Flux Operator.
	fluxReconcileAnnotation = "fluxcd.controlplane.io/reconcile"
)

// fluxManifest is a Kustomization, a HelmRelease or a ResourceSet.
type fluxManifest struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Suspend          *bool  `json:"suspend"`
		TargetNamespace  string `json:"targetNamespace"`
		StorageNamespace string `json:"storageNamespace"`
		// KubeConfig is set if the object deploys to another cluster.
		KubeConfig *struct{} `json:"kubeConfig"`
	} `json:"spec"`
	Status struct {
		HelmChart string `json:"helmChart"`
		Inventory struct {
			Entries []struct {
				ID string `json:"id"`
			} `json:"entries"`
		} `json:"inventory"`
	} `json:"status"`
}

func decodeFluxDeployer(manifest *fluxManifest, result *object) {
	details, spec := result.deployer, manifest.Spec
	details.targetNamespaces, details.generatedChart = []string{spec.TargetNamespace, spec.StorageNamespace}, manifest.Status.HelmChart
	if spec.KubeConfig == nil {
		details.cluster.server = inClusterServer
	}
	if result.hasType(fluxResourceSetType) {
		setting, isSet := manifest.Annotations[fluxReconcileAnnotation]
		details.isSuspended, details.declaresSuspend = strings.EqualFold(setting, "disabled"), isSet
	} else if spec.Suspend != nil {
		details.isSuspended, details.declaresSuspend = *spec.Suspend, true
	}
	for _, entry := range manifest.Status.Inventory.Entries {
		details.addManagedObject(parseInventoryID(entry.ID))
	}
}

// parseInventoryID parses namespace_name_group_kind, in which only the name may contain underscores.
func parseInventoryID(id string) reference {
	namespace, remainder, _ := strings.Cut(id, "_")
	remainder, kind, _ := strings.CutLast(remainder, "_")
	name, group, _ := strings.CutLast(remainder, "_")
	return reference{Group: group, Kind: kind, Namespace: namespace, Name: name}
}
