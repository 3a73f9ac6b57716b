package fakecluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"k8s.io/client-go/rest"
)

// Endpoint is one API server of a cluster, on a loopback port. It is safe for concurrent use.
type Endpoint struct {
	cluster   *Cluster
	address   string
	tlsConfig *tls.Config
	// activeRequests is read-locked by each handler, so that the test's cleanup can wait for them.
	activeRequests sync.RWMutex

	mutex sync.Mutex
	stop  func() // nil while stopped
}

// DefaultEndpoint returns the endpoint that New started.
func (c *Cluster) DefaultEndpoint() *Endpoint { return c.defaultEndpoint }

// AddEndpoint starts another API server. Its certificate is valid for 127.0.0.1, localhost, kubernetes and extraHosts.
func (c *Cluster) AddEndpoint(extraHosts ...string) *Endpoint {
	c.t.Helper()
	pair := c.authority.issueServerCertificate(append([]string{"127.0.0.1", "localhost", "kubernetes"}, extraHosts...))
	certificate, err := tls.X509KeyPair(pair.certificate, pair.key)
	if err != nil {
		c.t.Fatal(err)
	}
	clientCAs := x509.NewCertPool()
	clientCAs.AppendCertsFromPEM(c.CACertificate())
	endpoint := &Endpoint{cluster: c, address: c.reserveAddress(), tlsConfig: &tls.Config{
		Certificates: []tls.Certificate{certificate}, ClientCAs: clientCAs, ClientAuth: tls.VerifyClientCertIfGiven,
		CurvePreferences: []tls.CurveID{tls.X25519},
	}}
	endpoint.Start()
	c.t.Cleanup(func() {
		endpoint.Stop()
		endpoint.activeRequests.Lock()
		defer endpoint.activeRequests.Unlock()
	})
	return endpoint
}

// reserveAddress binds a loopback port until the test ends, without listening on it. While the endpoint is stopped, connections are
// therefore refused, and the kernel does not assign the port to another test.
func (s *state) reserveAddress() string {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		s.t.Fatal(err)
	}
	syscall.CloseOnExec(socket)
	s.t.Cleanup(func() { s.checkError(syscall.Close(socket)) })
	optionErr := syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	bindErr := syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	address, nameErr := syscall.Getsockname(socket)
	if err := errors.Join(optionErr, bindErr, nameErr); err != nil {
		s.t.Fatal(err)
	}
	return fmt.Sprintf("127.0.0.1:%d", address.(*syscall.SockaddrInet4).Port)
}

// Start starts a stopped endpoint on the same address.
func (e *Endpoint) Start() {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.stop != nil {
		return
	}
	listener, err := net.Listen("tcp", e.address)
	if err != nil {
		e.cluster.checkError(err)
		return
	}
	server := &http.Server{Handler: http.HandlerFunc(e.serveHTTP), TLSConfig: e.tlsConfig.Clone(), ErrorLog: newDiscardLogger()}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
			e.cluster.checkError(err)
		}
	})
	e.stop = func() {
		e.cluster.checkError(server.Close())
		serving.Wait()
	}
}

func newDiscardLogger() *log.Logger { return slog.NewLogLogger(slog.DiscardHandler, slog.LevelError) }

// Stop closes the endpoint's connections and refuses new ones, as a killed API server does. An Interceptor may call it.
func (e *Endpoint) Stop() {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.stop != nil {
		e.stop()
		e.stop = nil
	}
}

func (e *Endpoint) isStopped() bool {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return e.stop == nil
}

// Address returns the endpoint's host and port.
func (e *Endpoint) Address() string { return e.address }

// URL returns the endpoint's base URL.
func (e *Endpoint) URL() string { return "https://" + e.address }

// DialContext connects to the endpoint whatever the network and address, as a tunnel to its host would.
func (e *Endpoint) DialContext(ctx context.Context, _, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", e.address)
}

// RESTConfig returns an administrator's client configuration, without client-side rate limiting.
func (e *Endpoint) RESTConfig() *rest.Config {
	authority := e.cluster.authority
	return &rest.Config{Host: e.URL(), QPS: -1, TLSClientConfig: rest.TLSClientConfig{
		CAData: authority.root.certificate, CertData: authority.admin.certificate, KeyData: authority.admin.key,
	}}
}

const kubeconfigFormat = `apiVersion: v1
kind: Config
current-context: kubernetes-admin@cluster.local
clusters:
  - name: cluster.local
    cluster: {server: %q, certificate-authority-data: %q}
contexts:
  - name: kubernetes-admin@cluster.local
    context: {cluster: cluster.local, user: kubernetes-admin}
users:
  - name: kubernetes-admin
    user: {client-certificate-data: %q, client-key-data: %q}
`

// Kubeconfig returns an admin.conf for the endpoint, with embedded credentials.
func (e *Endpoint) Kubeconfig() []byte {
	authority, encode := e.cluster.authority, base64.StdEncoding.EncodeToString
	return fmt.Appendf(nil, kubeconfigFormat,
		e.URL(), encode(authority.root.certificate), encode(authority.admin.certificate), encode(authority.admin.key))
}

// WriteKubeconfig writes Kubeconfig to a temporary file and returns its path.
func (e *Endpoint) WriteKubeconfig() string {
	path := filepath.Join(e.cluster.t.TempDir(), "admin.conf")
	e.cluster.checkError(os.WriteFile(path, e.Kubeconfig(), 0o600))
	return path
}
