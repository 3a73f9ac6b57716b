package teardown

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nozzle/runner/kubernetes/client"
)

// The names of the resource types that have rules of their own.
const (
	podType               = "pods"
	serviceType           = "services"
	claimType             = "persistentvolumeclaims"
	volumeType            = "persistentvolumes"
	namespaceType         = "namespaces"
	ingressType           = "ingresses.networking.k8s.io"
	gatewayType           = "gateways.gateway.networking.k8s.io"
	definitionType        = "customresourcedefinitions.apiextensions.k8s.io"
	apiServiceType        = "apiservices.apiregistration.k8s.io"
	validatingWebhookType = "validatingwebhookconfigurations.admissionregistration.k8s.io"
	mutatingWebhookType   = "mutatingwebhookconfigurations.admissionregistration.k8s.io"
)

// object holds the fields of an API object that a teardown reads. It is immutable.
type object struct {
	resource        *resourceType
	namespace, name string
	uid             types.UID
	ownerUIDs       []types.UID
	finalizers      []string
	isTerminating   bool
	// manager describes the client that created the object.
	manager string
	// markedBy lists the namespaces in the object's markAnnotation.
	markedBy []string

	// isLoadBalancer is set for an Ingress, a Gateway and a Service of type LoadBalancer.
	isLoadBalancer bool
	// backendNamespaces are those of the Services behind a webhook configuration or an APIService. A URL is "".
	backendNamespaces []string
	// conditions are the messages with which a terminating namespace explains its delay.
	conditions []string
	// Each of these is nil for an object of another type.
	pod      *podDetails
	volume   *volumeDetails
	deployer *deployerDetails
}

type podDetails struct {
	// serviceAccount and claims have the form namespace/name.
	serviceAccount    string
	claims            []string
	images, hostPaths []string
	// driverSettings are the arguments and environment variables that may name a storage driver.
	driverSettings []string
}

type volumeDetails struct {
	claimNamespace, claimName string
	// isRetained means that the volume outlives its claim.
	isRetained bool
	// provisioner is empty for a volume that was created manually. driver is the CSI driver, or else the provisioner.
	provisioner, driver, handle string
	// referencedNamespaces hold the volume's Secrets, server or storage cluster.
	referencedNamespaces []string
}

func newObject(resource *resourceType, metadata *metav1.ObjectMeta) *object {
	result := &object{
		resource: resource, namespace: metadata.Namespace, name: metadata.Name, uid: metadata.UID, finalizers: metadata.Finalizers,
		isTerminating: metadata.DeletionTimestamp != nil, manager: describeManager(metadata),
		isLoadBalancer: resource.name == ingressType || resource.name == gatewayType,
	}
	for _, reference := range metadata.OwnerReferences {
		result.ownerUIDs = append(result.ownerUIDs, reference.UID)
	}
	if mark := metadata.Annotations[markAnnotation]; mark != "" {
		result.markedBy = strings.Split(mark, ",")
	}
	if deployerKinds[resource.name] != nil {
		result.deployer = &deployerDetails{}
	}
	return result
}

var managerLabels = []string{
	"argocd.argoproj.io/instance", "kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name", "app.kubernetes.io/managed-by",
}

func describeManager(metadata *metav1.ObjectMeta) string {
	var phrases []string
	if len(metadata.ManagedFields) > 0 {
		phrases = append(phrases, metadata.ManagedFields[0].Manager)
	}
	if owner := metav1.GetControllerOfNoCopy(metadata); owner != nil {
		phrases = append(phrases, "for "+owner.Kind+" "+owner.Name)
	}
	if application, _, _ := strings.Cut(metadata.Annotations["argocd.argoproj.io/tracking-id"], ":"); application != "" {
		phrases = append(phrases, "for the Argo CD Application "+application)
	}
	for _, label := range managerLabels {
		if value := metadata.Labels[label]; value != "" {
			phrases = append(phrases, "with the label "+label+"="+value)
		}
	}
	return cmp.Or(strings.Join(phrases, " "), "an unknown manager")
}

func (o *object) hasType(names ...string) bool { return slices.Contains(names, o.resource.name) }

func (o *object) isWorkload() bool { return o.resource.isWorkload() }

func (t *resourceType) isWorkload() bool {
	return t.Group == "apps" && t.Resource != "controllerrevisions" || t.Group == "batch" || t.name == "replicationcontrollers"
}

func (o *object) isAPIExtension() bool {
	return o.hasType(apiServiceType, validatingWebhookType, mutatingWebhookType)
}

// getQualifiedName returns namespace/name, or the name of a cluster-scoped object.
func (o *object) getQualifiedName() string { return path.Join(o.namespace, o.name) }

// getKey identifies the object and any replacement that has its name.
func (o *object) getKey() string { return o.resource.name + "/" + o.getQualifiedName() }

func (o *object) getReference() reference {
	return reference{Group: o.resource.Group, Kind: o.resource.kind, Namespace: o.namespace, Name: o.name}
}

func (o *object) getCollection() client.Collection[metav1.PartialObjectMetadata] {
	return client.NewMetadataCollection(o.resource.GroupVersionResource).InNamespace(o.namespace)
}

func (o *object) String() string { return o.resource.kind + " " + o.getQualifiedName() }

// describeDelay names the object with whatever delays its deletion.
func (o *object) describeDelay() string {
	reasons := slices.Clone(o.conditions)
	if len(o.finalizers) > 0 {
		reasons = append(reasons, "finalizers "+strings.Join(o.finalizers, ", "))
	}
	if o.volume != nil && !o.isTerminating {
		reasons = append(reasons, strings.TrimSpace("not deleted by its provisioner "+o.volume.provisioner))
	}
	if len(reasons) == 0 {
		return o.String()
	}
	return fmt.Sprintf("%s (%s)", o, strings.Join(reasons, "; "))
}

// describeAll returns the sorted descriptions of objects.
func describeAll(objects []*object, describe func(*object) string) []string {
	descriptions := make([]string, len(objects))
	for i, current := range objects {
		descriptions[i] = describe(current)
	}
	slices.Sort(descriptions)
	return descriptions
}
