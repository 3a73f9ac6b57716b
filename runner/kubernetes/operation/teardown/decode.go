package teardown

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nozzle/runner/kubernetes/client"
)

// newCollection returns the objects of a type in all namespaces. Each type has its own schema, since a field such as
// status.resources has different shapes in different types. The bodies of the other types, Secrets included, are not read.
func newCollection(resource *resourceType) client.Collection[object] {
	switch resource.name {
	case podType:
		return decodeWith(resource, client.Pods, decodePod)
	case serviceType:
		return decodeWith(resource, client.Services, decodeService)
	case volumeType:
		return decodeWith(resource, client.PersistentVolumes, decodeVolume)
	case namespaceType:
		return decodeWith(resource, client.Namespaces, decodeNamespace)
	case apiServiceType, validatingWebhookType, mutatingWebhookType:
		return decodeDynamic(resource, decodeAPIExtension)
	case argoApplicationType:
		return decodeDynamic(resource, decodeArgoApplication)
	case argoApplicationSetType:
		return decodeDynamic(resource, decodeArgoApplicationSet)
	case fluxKustomizationType, fluxHelmReleaseType, fluxResourceSetType:
		return decodeDynamic(resource, decodeFluxDeployer)
	}
	collection := client.NewMetadataCollection(resource.GroupVersionResource)
	return decodeWith(resource, collection, func(*metav1.PartialObjectMetadata, *object) {})
}

// manifestPointer is a pointer to a struct that embeds metav1.ObjectMeta.
type manifestPointer[T any] interface {
	*T
	metav1.ObjectMetaAccessor
}

func decodeWith[T any, P manifestPointer[T]](
	resource *resourceType, collection client.Collection[T], decodeBody func(*T, *object),
) client.Collection[object] {
	return collection.Transform(func(manifest *T) *object {
		result := newObject(resource, P(manifest).GetObjectMeta().(*metav1.ObjectMeta))
		decodeBody(manifest, result)
		return result
	})
}

func decodeDynamic[T any, P manifestPointer[T]](resource *resourceType, decodeBody func(*T, *object)) client.Collection[object] {
	return decodeWith[T, P](resource, client.NewDynamicCollection[T](resource.GroupVersionResource), decodeBody)
}

func decodePod(pod *corev1.Pod, result *object) {
	details := &podDetails{serviceAccount: pod.Namespace + "/" + pod.Spec.ServiceAccountName}
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.PersistentVolumeClaim != nil:
			details.claims = append(details.claims, pod.Namespace+"/"+volume.PersistentVolumeClaim.ClaimName)
		case volume.HostPath != nil:
			details.hostPaths = append(details.hostPaths, volume.HostPath.Path)
		}
	}
	for _, container := range pod.Spec.Containers {
		details.images = append(details.images, container.Image)
		settings := slices.Concat(container.Command, container.Args)
		for _, variable := range container.Env {
			settings = append(settings, variable.Name+"="+variable.Value)
		}
		for _, setting := range settings {
			if setting = strings.ToLower(setting); strings.Contains(setting, "driver") || strings.Contains(setting, "provisioner") {
				details.driverSettings = append(details.driverSettings, setting)
			}
		}
	}
	result.pod = details
}

func decodeService(service *corev1.Service, result *object) {
	result.isLoadBalancer = service.Spec.Type == corev1.ServiceTypeLoadBalancer
}

func decodeNamespace(namespace *corev1.Namespace, result *object) {
	for _, condition := range namespace.Status.Conditions {
		if condition.Status == corev1.ConditionTrue {
			result.conditions = append(result.conditions, condition.Message)
		}
	}
}

// serviceHostPattern matches the DNS name of a Service, and captures its namespace.
var serviceHostPattern = regexp.MustCompile(`\.([a-z0-9-]+)\.svc\b`)

func decodeVolume(volume *corev1.PersistentVolume, result *object) {
	claim := cmp.Or(volume.Spec.ClaimRef, &corev1.ObjectReference{})
	csi := cmp.Or(volume.Spec.CSI, &corev1.CSIPersistentVolumeSource{})
	provisioner := volume.Annotations["pv.kubernetes.io/provisioned-by"]
	// Rook sets clusterID to the namespace of the CephCluster.
	namespaces := []string{csi.VolumeAttributes["clusterID"]}
	for _, secret := range []*corev1.SecretReference{csi.ControllerPublishSecretRef, csi.NodeStageSecretRef, csi.NodePublishSecretRef} {
		if secret != nil {
			namespaces = append(namespaces, secret.Namespace)
		}
	}
	server := cmp.Or(cmp.Or(volume.Spec.NFS, &corev1.NFSVolumeSource{}).Server, csi.VolumeAttributes["server"])
	if match := serviceHostPattern.FindStringSubmatch(server); match != nil {
		namespaces = append(namespaces, match[1])
	}
	result.volume = &volumeDetails{
		claimNamespace: claim.Namespace, claimName: claim.Name, referencedNamespaces: namespaces,
		isRetained:  volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete,
		provisioner: provisioner, driver: cmp.Or(csi.Driver, provisioner), handle: csi.VolumeHandle,
	}
}

type backendManifest struct {
	Service struct {
		Namespace string `json:"namespace"`
	} `json:"service"`
}

// apiExtensionManifest is an APIService, which has spec, or a webhook configuration, which has webhooks.
type apiExtensionManifest struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              backendManifest `json:"spec"`
	Webhooks          []struct {
		ClientConfig backendManifest `json:"clientConfig"`
	} `json:"webhooks"`
}

func decodeAPIExtension(manifest *apiExtensionManifest, result *object) {
	if len(manifest.Webhooks) == 0 {
		result.backendNamespaces = []string{manifest.Spec.Service.Namespace}
	}
	for _, webhook := range manifest.Webhooks {
		result.backendNamespaces = append(result.backendNamespaces, webhook.ClientConfig.Service.Namespace)
	}
}
