package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/remote/nodeapi"
	"nozzle/runner/source"
)

// InCluster is the kubeconfig name that selects the service account of the pod in which the program runs.
const InCluster = "in-cluster"

// maxHealthResponseSize limits the part of a /readyz response that is read.
const maxHealthResponseSize = 64 << 10

// ErrStorageUnavailable means that an API server responds but cannot read from etcd.
var ErrStorageUnavailable = errors.New("the API server cannot read from etcd")

// Connector returns an endpoint that has passed CheckHealth. It is called again whenever the endpoint in use fails.
type Connector func(context.Context) (*Endpoint, error)

// Endpoint is one API server with the credentials for it.
type Endpoint struct {
	Description string
	serverURL   *url.URL
	caHashes    []string
	httpClient  *http.Client
	isTunneled  bool
}

func newEndpoint(config *rest.Config, route string) (*Endpoint, error) {
	config.UserAgent = FieldManager
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, err
	}
	serverURL, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	httpClient, err := rest.HTTPClientFor(config)
	return &Endpoint{
		Description: fmt.Sprintf("%s://%s, %s", serverURL.Scheme, serverURL.Host, route),
		serverURL:   serverURL, caHashes: nodeapi.HashCertificates(config.CAData), httpClient: httpClient, isTunneled: config.Dial != nil,
	}, err
}

// LoadKubeconfig returns the endpoint of a kubeconfig file on the controller. KUBECONFIG and ~/.kube are never read.
func LoadKubeconfig(path, contextName string) (*Endpoint, error) {
	if path == InCluster {
		config, err := rest.InClusterConfig()
		if err != nil {
			return nil, err
		}
		return newEndpoint(config, "as this pod's service account")
	}
	kubeconfig, err := clientcmd.LoadFromFile(path)
	if err == nil {
		err = clientcmd.ResolveLocalPaths(kubeconfig)
	}
	if err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", path, err)
	}
	kubeconfig.CurrentContext = cmp.Or(contextName, kubeconfig.CurrentContext)
	config, err := resolveCurrentContext(kubeconfig, path)
	if err != nil {
		return nil, err
	}
	return newEndpoint(config, fmt.Sprintf("context %s of %s", kubeconfig.CurrentContext, path))
}

// NewTunneledEndpoint returns the endpoint of a control plane's own API server, which dial connects to. The kubeconfig
// comes from that host, so only its embedded credentials are used: it must not run a program or read a file here.
func NewTunneledEndpoint(hostName string, access nodeapi.AdminAccess, dial func(context.Context) (net.Conn, error)) (*Endpoint, error) {
	origin := nodeapi.AdminKubeconfig + " on " + hostName
	kubeconfig, err := clientcmd.Load([]byte(access.Kubeconfig))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	for name, user := range kubeconfig.AuthInfos {
		kubeconfig.AuthInfos[name] = &clientcmdapi.AuthInfo{
			ClientCertificateData: user.ClientCertificateData, ClientKeyData: user.ClientKeyData, Token: user.Token,
		}
	}
	for name, cluster := range kubeconfig.Clusters {
		kubeconfig.Clusters[name] = &clientcmdapi.Cluster{
			Server: cluster.Server, TLSServerName: cmp.Or(access.ServerName, cluster.TLSServerName),
			CertificateAuthorityData: cluster.CertificateAuthorityData,
		}
	}
	config, err := resolveCurrentContext(kubeconfig, origin)
	if err != nil {
		return nil, err
	}
	if len(config.CAData) == 0 || len(config.KeyData) == 0 && config.BearerToken == "" {
		return nil, source.Errorf(source.Position{}, "%s does not embed its certificates", origin).Hintf("pass -e kubeconfig=PATH")
	}
	if _, port, err := net.SplitHostPort(access.Address); err == nil && access.ServerName != "" {
		config.Host = "https://" + net.JoinHostPort(access.ServerName, port) // the kubeconfig may name another API server
	}
	config.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	return newEndpoint(config, "through "+hostName)
}

func resolveCurrentContext(kubeconfig *clientcmdapi.Config, origin string) (*rest.Config, error) {
	contextName := kubeconfig.CurrentContext
	if kubeconfig.Contexts[contextName] == nil {
		names := slices.Sorted(maps.Keys(kubeconfig.Contexts))
		return nil, source.Errorf(source.Position{File: origin}, "no context named %q", contextName).
			Hintf("pass -e context=NAME, one of: %s", humanize.JoinNames(names)).Suggest(contextName, names)
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, contextName, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	return config, nil
}

// CheckHealth returns an error unless the API server responds within timeout, accepts the credentials and can read from
// etcd. Other failed /readyz checks do not prevent requests, and a proxy may not serve that path at all.
func (e *Endpoint) CheckHealth(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no response within %s", timeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, e.serverURL.JoinPath("readyz").String(), nil)
	if err != nil {
		return err
	}
	response, err := e.httpClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	failedChecks, err := io.ReadAll(io.LimitReader(response.Body, maxHealthResponseSize))
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("the API server %s rejects the credentials", e.serverURL.Host)
	case response.StatusCode >= http.StatusBadGateway:
		return fmt.Errorf("the API server %s responds with %s", e.serverURL.Host, response.Status)
	case bytes.Contains(failedChecks, []byte("[-]etcd failed")):
		return ErrStorageUnavailable
	}
	return err
}
