// Package client is the Kubernetes API client of the cluster operations, built on client-go.
//
// A Client sends every request through one API server, and fails over to another when that one stops responding. A
// request may therefore be sent twice, so every write carries a UID or resourceVersion precondition, or is idempotent.
// The package has no knowledge of SSH or playbooks: the caller supplies a Connector.
package client

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"nozzle/runner/remote/nodeapi"
)

const (
	// FieldManager is the manager under which the API server records this program's changes.
	FieldManager = "nozzle"
	// maxParallelRequests limits ForEach. Rate limiting is left to the API server's priority and fairness queues.
	maxParallelRequests = 32
)

// client-go logs the errors that it retries to standard error. Its logger can be replaced safely only before any use.
func init() { klog.SetSlogLogger(slog.New(slog.DiscardHandler)) }

// Timeouts configures failure detection.
type Timeouts struct {
	// Stall is the time that a request may be pending before the API server's health is probed.
	Stall time.Duration
	// Grace is the time for which a write in flight outlives a cancellation.
	Grace time.Duration
	// Probe limits one health probe. The API server's own etcd check takes up to 2 s.
	Probe time.Duration
	// Outage is the time for which requests are retried while no API server is healthy.
	Outage time.Duration
	// Retry is the initial delay between the attempts of a request. It doubles with each attempt.
	Retry time.Duration
	// Lease is the duration of a Lease, and LeaseRenewal the interval at which it is renewed.
	Lease, LeaseRenewal time.Duration
}

// DefaultTimeouts lets a single API server restart, and reports an outage before the Lease expires.
var DefaultTimeouts = Timeouts{
	Stall: 2 * time.Second, Probe: 4 * time.Second, Outage: 20 * time.Second, Retry: 100 * time.Millisecond,
	Lease: 30 * time.Second, LeaseRenewal: 5 * time.Second, Grace: 2 * time.Second,
}

// Options configures a Client.
type Options struct {
	Timeouts Timeouts
	// ReportProgress shows a message while a request or a wait is in progress. It must be safe for concurrent use.
	ReportProgress func(message string)
}

// Client accesses one cluster. It is safe for concurrent use.
type Client struct {
	Options
	// Description names the API server and the route to it. It contains no credentials.
	Description string
	// PinnedHost is the server's host in the controller's kubeconfig, from which there is no failover. It is empty for a tunnel.
	PinnedHost string
	// REST serves the core API group, and other paths through AbsPath.
	REST rest.Interface

	dynamic   dynamic.Interface
	metadata  metadata.Interface
	transport *failoverTransport
	// isOutageExpected suspends the expiry of Leases.
	isOutageExpected atomic.Bool
}

// Connect returns a client for the endpoint that connect selects.
func Connect(ctx context.Context, connect Connector, options Options) (*Client, error) {
	endpoint, err := connect(ctx)
	if err != nil {
		return nil, err
	}
	c := &Client{Options: options, Description: endpoint.Description, transport: newFailoverTransport(endpoint, connect, options)}
	if !endpoint.isTunneled {
		c.PinnedHost = endpoint.serverURL.Hostname()
	}
	httpClient := &http.Client{Transport: c.transport}
	config := &rest.Config{Host: endpoint.serverURL.String(), UserAgent: FieldManager, QPS: -1, WarningHandler: rest.NoWarnings{}}
	if c.dynamic, err = dynamic.NewForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	if c.metadata, err = metadata.NewForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	c.REST, err = rest.RESTClientForConfigAndClient(configureCoreGroup(*config), httpClient)
	return c, err
}

// configureCoreGroup selects protobuf responses, which decode several times faster than JSON. Only the kinds in use are
// registered: the typed clientset would double the binary's size.
func configureCoreGroup(config rest.Config) *rest.Config {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion,
		&corev1.Node{}, &corev1.NodeList{}, &corev1.Pod{}, &corev1.PodList{}, &corev1.Namespace{}, &corev1.NamespaceList{},
		&corev1.PersistentVolume{}, &corev1.PersistentVolumeList{}, &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolumeClaimList{},
		&corev1.ConfigMap{}, &corev1.ConfigMapList{}, &corev1.Service{}, &corev1.ServiceList{})
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	return &config
}

// Close closes the connection to the API server.
func (c *Client) Close() { c.transport.close() }

// ExpectOutage keeps failed Lease renewals from ending the run until end is called. The caller may be restarting the only
// API server, during which no other run can take the Lease either.
func (c *Client) ExpectOutage() (end func()) {
	c.isOutageExpected.Store(true)
	return func() { c.isOutageExpected.Store(false) }
}

// GetServerTime returns the current time by the API server's clock, which the timestamps in objects refer to.
func (c *Client) GetServerTime() time.Time {
	return time.Now().Add(time.Duration(c.transport.clockSkew.Load()))
}

// GetCAHashes returns the hashes of the cluster's CA certificates, the one published to pods first. The kubeconfig's CA
// differs from that one if a proxy terminates TLS.
func (c *Client) GetCAHashes(ctx context.Context) ([]string, error) {
	published, err := c.Get(ctx, ConfigMaps.InNamespace(metav1.NamespaceSystem), "kube-root-ca.crt")
	var hashes []string
	if published != nil {
		hashes = nodeapi.HashCertificates([]byte(published.Data["ca.crt"]))
	}
	return slices.Compact(append(hashes, c.transport.caHashes...)), err
}

// ForEach calls process for all items concurrently, and cancels the remaining calls at the first error.
func ForEach[T any](ctx context.Context, items []T, process func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxParallelRequests)
	for _, item := range items {
		group.Go(func() error { return process(ctx, item) })
	}
	return group.Wait()
}

// Sleep waits for duration, and returns the cause if ctx ends first.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return context.Cause(ctx)
}
