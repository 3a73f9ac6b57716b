package teardown

import (
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nozzle/runner/kubernetes/client"
)

const (
	argoApplicationType    = "applications.argoproj.io"
	argoApplicationSetType = "applicationsets.argoproj.io"
	// argoFinalizerSubstring matches the finalizer of the cascade, and those of the deletion hooks.
	argoFinalizerSubstring = "finalizer.argocd.argoproj.io"
	inClusterServer        = "https://kubernetes.default.svc"
)

var inClusterHosts = []string{"kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"}

type argoApplicationSpec struct {
	Destination struct {
		Server    string `json:"server"`
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
	} `json:"destination"`
}

type argoApplicationManifest struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              argoApplicationSpec `json:"spec"`
	Status            struct {
		Resources []reference `json:"resources"`
	} `json:"status"`
}

type argoApplicationSetManifest struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Template struct {
			Spec argoApplicationSpec `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
}

func (s argoApplicationSpec) buildDetails() *deployerDetails {
	target := s.Destination
	return &deployerDetails{cluster: destination{target.Server, target.Name}, targetNamespaces: []string{target.Namespace}}
}

func decodeArgoApplication(manifest *argoApplicationManifest, result *object) {
	result.deployer = manifest.Spec.buildDetails()
	for _, managed := range manifest.Status.Resources {
		result.deployer.addManagedObject(managed)
	}
}

func decodeArgoApplicationSet(manifest *argoApplicationSetManifest, result *object) {
	result.deployer = manifest.Spec.Template.Spec.buildDetails()
}

// newDestinationMatcher returns a function that reports whether a destination is the cluster of api. It reads Argo CD's
// cluster Secrets only if one of deployers refers to a cluster by name.
func newDestinationMatcher(ctx context.Context, api *client.Client, deployers []*object) (func(destination) bool, error) {
	serversByName := map[string]string{"in-cluster": inClusterServer}
	if slices.ContainsFunc(deployers, func(current *object) bool { return current.deployer.cluster.name != "" }) {
		request := api.REST.Get().Resource("secrets").Param("labelSelector", "argocd.argoproj.io/secret-type=cluster")
		secrets, err := requestJSON[corev1.SecretList](ctx, request, nil)
		if err != nil {
			return nil, fmt.Errorf("listing Argo CD's cluster Secrets: %w", err)
		}
		for _, secret := range secrets.Items {
			serversByName[string(secret.Data["name"])] = string(secret.Data["server"])
		}
	}
	apiURL := api.REST.Get().AbsPath().URL()
	return func(cluster destination) bool {
		if cluster.server == "" && cluster.name != "" {
			return isSameServer(serversByName[cluster.name], apiURL)
		}
		return isSameServer(cluster.server, apiURL)
	}, nil
}

// isSameServer reports whether a URL that a pod of the cluster uses leads to the API server at apiURL.
func isSameServer(server string, apiURL *url.URL) bool {
	parsed, err := url.Parse(server)
	if err != nil {
		return false
	}
	if slices.Contains(inClusterHosts, parsed.Hostname()) {
		return true
	}
	normalize := func(location *url.URL) string {
		return strings.ToLower(strings.TrimSuffix(location.Host, ":443")) + strings.TrimSuffix(location.Path, "/")
	}
	// A loopback address denotes another machine in the pod than it does here.
	address, _ := netip.ParseAddr(parsed.Hostname())
	return !address.IsLoopback() && normalize(parsed) == normalize(apiURL)
}
