package teardown

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"nozzle/runner/kubernetes/operation"
)

// Kubernetes does not record which workload implements a storage driver or a load balancer. The rules in this file infer
// that from what a pod may write, what it mounts and what it is named.
var (
	storageProducts   = []string{"rook", "longhorn", "openebs", "mayastor", "linstor", "piraeus", "portworx", "topolvm"}
	storageTerms      = append([]string{"csi", "cephcsi", "provisioner"}, storageProducts...)
	loadBalancerTerms = []string{"load-balancer-controller", "cloud-controller-manager", "metallb", "kube-vip"}
	// genericDriverWords do not distinguish one driver's name from another's.
	genericDriverWords = strings.Fields("csi io com org net dev k8s sigs kubernetes driver provisioner storage cluster local")
)

// providerIndex describes the providers of load balancers and volumes in the selected namespaces.
type providerIndex struct {
	workloads  map[types.UID]bool
	namespaces map[string]*providerNamespace
	// volumeRecords maps the name of a custom resource that represents a volume to its namespaces. Longhorn and OpenEBS
	// name it after the PersistentVolume or its handle, and delete the data with it.
	volumeRecords map[string][]string
}

// providerNamespace is a namespace that contains a provider.
type providerNamespace struct {
	hasLoadBalancers bool
	// storageIdentifiers are the names, images, host paths and settings of its storage providers.
	storageIdentifiers map[string]bool
	// implementsDriver caches the results of the method implements.
	implementsDriver map[string]bool
}

func (s *scope) indexProviders(objects []*object, granted permissions) *providerIndex {
	index := &providerIndex{
		workloads: map[types.UID]bool{}, namespaces: map[string]*providerNamespace{}, volumeRecords: map[string][]string{},
	}
	for _, current := range objects {
		if !s.namespaces[current.namespace] {
			continue
		}
		if current.resource.isCustom && strings.HasSuffix(current.resource.kind, "Volume") {
			index.volumeRecords[current.name] = append(index.volumeRecords[current.name], current.namespace)
		}
		if current.pod == nil && !current.isWorkload() {
			continue
		}
		isStorage, isLoadBalancer := classifyProvider(current, granted)
		isNamed := slices.Contains(s.Providers, current.getQualifiedName())
		index.workloads[current.uid] = isStorage || isLoadBalancer || isNamed
		if isNamed || slices.Contains(s.Providers, current.namespace) {
			isStorage, isLoadBalancer = true, true
		}
		if isStorage || isLoadBalancer {
			index.addProvider(current, isStorage, isLoadBalancer)
		}
	}
	for _, name := range s.Providers {
		index.addNamespace(name)
	}
	return index
}

func (p *providerIndex) addNamespace(name string) *providerNamespace {
	if p.namespaces[name] == nil {
		p.namespaces[name] = &providerNamespace{storageIdentifiers: map[string]bool{}, implementsDriver: map[string]bool{}}
	}
	return p.namespaces[name]
}

func (p *providerIndex) addProvider(provider *object, isStorage, isLoadBalancer bool) {
	namespace := p.addNamespace(provider.namespace)
	namespace.hasLoadBalancers = namespace.hasLoadBalancers || isLoadBalancer
	if !isStorage {
		return
	}
	identifiers := []string{provider.getQualifiedName()}
	if pod := provider.pod; pod != nil {
		identifiers = slices.Concat(identifiers, pod.hostPaths, pod.driverSettings)
		for _, image := range pod.images {
			identifiers = append(identifiers, trimRegistry(image))
		}
	}
	for _, identifier := range identifiers {
		namespace.storageIdentifiers[identifier] = true
	}
}

// trimRegistry removes the registry's host name from an image reference, since it says nothing about the program.
func trimRegistry(image string) string {
	if host, repository, hasSlash := strings.Cut(image, "/"); hasSlash && strings.ContainsAny(host, ".:") {
		return repository
	}
	return image
}

// classifyProvider reports what a pod provides. A workload is classified through its pods.
func classifyProvider(o *object, granted permissions) (isStorage, isLoadBalancer bool) {
	pod := o.pod
	if pod == nil {
		return false, false
	}
	words := "-" + strings.Join(splitWords(o.name+" "+strings.Join(pod.images, " ")), "-") + "-"
	isNamed := func(term string) bool { return strings.Contains(words, "-"+term+"-") }
	isStorage = slices.ContainsFunc(storageTerms, isNamed) ||
		granted.allowsResources(pod.serviceAccount, volumeType, "volumeattachments") ||
		slices.ContainsFunc(pod.hostPaths, func(path string) bool { return strings.Contains(path, "/kubelet/plugins") })
	isLoadBalancer = slices.ContainsFunc(loadBalancerTerms, isNamed) ||
		granted.allowsResources(pod.serviceAccount, "services/status", "ingresses/status", "gateways/status")
	return isStorage, isLoadBalancer
}

func splitWords(text string) []string {
	return strings.FieldsFunc(text, func(character rune) bool { return strings.ContainsRune(" /:._-", character) })
}

// implements reports whether the namespace's storage providers mention every distinctive word of a driver's name, or the
// product that the name contains.
func (n *providerNamespace) implements(driver string) bool {
	if cached, isCached := n.implementsDriver[driver]; isCached {
		return cached
	}
	text := strings.Join(slices.Collect(maps.Keys(n.storageIdentifiers)), " ")
	words := operation.ExcludeNames(splitWords(strings.ToLower(driver)), genericDriverWords)
	mentioned := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !strings.Contains(text, word) })
	n.implementsDriver[driver] = len(words) > 0 && len(mentioned) == len(words) || containsAny(mentioned, storageProducts...)
	return n.implementsDriver[driver]
}

// listDependencies returns the namespaces without which a volume loses its data, its driver or its credentials.
func (p *providerIndex) listDependencies(o *object) []string {
	namespaces := slices.Concat(p.volumeRecords[o.name], p.volumeRecords[o.volume.handle])
	for _, name := range o.volume.referencedNamespaces {
		// A Secret next to the claim belongs to the consumer.
		if name != o.volume.claimNamespace {
			namespaces = append(namespaces, name)
		}
	}
	for name, namespace := range p.namespaces {
		if namespace.implements(o.volume.driver) {
			namespaces = append(namespaces, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(namespaces)))
}
