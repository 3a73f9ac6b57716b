package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"nozzle/runner/remote/nodeapi"
)

const (
	apiServerUnit = "kube-apiserver.service"
	// apiServerShutdownTimeout limits the time from SIGTERM until kube-apiserver closes its listener.
	apiServerShutdownTimeout = 10 * time.Second
	// apiServerDrainTimeout is the time that in-flight requests get after that. Open watches would delay the exit by 60 s.
	apiServerDrainTimeout = time.Second
	// readinessProbeTimeout limits one request for /readyz.
	readinessProbeTimeout = 5 * time.Second
)

var errAPIServerNotRunning = errors.New("kube-apiserver is not running")

// apiServer is a kube-apiserver process, in a static pod or a systemd unit.
type apiServer struct{ process }

func listAPIServers(processes []process) (servers []apiServer) {
	for _, p := range filterDaemons(processes, "kube-apiserver") {
		servers = append(servers, apiServer{p})
	}
	return servers
}

// getLocalAddress returns the host:port at which the server is reachable from its own host.
func (s apiServer) getLocalAddress() string {
	address := "127.0.0.1"
	if bound, err := netip.ParseAddr(s.getFlag("bind-address")); err == nil && !bound.IsUnspecified() {
		address = bound.String()
	}
	return net.JoinHostPort(address, cmp.Or(s.getFlag("secure-port"), "6443"))
}

// hasClosedListener reports whether the server has exited, or its port refuses connections.
func (s apiServer) hasClosedListener(ctx context.Context) bool {
	connection, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", s.getLocalAddress())
	if err == nil {
		connection.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED) || !s.isRunning()
}

// terminateAPIServer stops a server so that it leaves the Service default/kubernetes. On SIGTERM, kube-apiserver runs a
// pre-shutdown hook that deletes its lease in etcd and reconciles the Service's endpoints, and closes its listener only
// after that hook. After SIGKILL, the endpoint remains until the lease expires.
func (h *host) terminateAPIServer(ctx context.Context, server apiServer) error {
	if err := server.sendSignal(syscall.SIGTERM); err != nil {
		return err
	}
	timeout := min(h.timeout, apiServerShutdownTimeout)
	err := retryUntilSuccess(ctx, timeout, func(ctx context.Context) error {
		if !server.hasClosedListener(ctx) {
			return fmt.Errorf("%s still accepted connections %s after SIGTERM", server, timeout)
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		h.addWarning("%v, and was killed; the Service default/kubernetes may list its address until its lease expires", err)
	}
	_, err = server.killAfter(ctx, apiServerDrainTimeout)
	return err
}

// findAPIServers finds the API server, and its unit if it has one. The kubelet must be stopped, or it restarts a static pod.
func (h *host) findAPIServers(ctx context.Context) (finding, error) {
	servers := listAPIServers(listProcesses())
	// The unit is stopped second, because its KillSignal need not be SIGTERM.
	unit, err := h.findActiveUnits(ctx, []string{apiServerUnit})
	return joinFindings(finding{describeAll(servers), func(ctx context.Context) error {
		return runConcurrently(servers, func(_ int, server apiServer) error { return h.terminateAPIServer(ctx, server) })
	}}, unit), err
}

// checkReadiness requests /readyz from the API server at address, with the credentials of the host's kubeconfig, because
// anonymous requests may be disabled. An empty serverName selects the host of the kubeconfig's server.
func (l layout) checkReadiness(ctx context.Context, address, serverName string) error {
	kubeconfig := l.readHostKubeconfig()
	config := newTLSConfig(readKubeconfigPEM(kubeconfig, "certificate-authority"),
		readKubeconfigPEM(kubeconfig, "client-certificate"), readKubeconfigPEM(kubeconfig, "client-key"))
	config.ServerName = cmp.Or(serverName, nodeapi.ParseEndpointHost(findYAMLValue(kubeconfig, "server")))
	ctx, cancel := context.WithTimeout(ctx, readinessProbeTimeout)
	defer cancel()
	url := "https://" + address + "/readyz"
	response, err := sendRequest(ctx, config, http.MethodGet, url, nil)
	if err != nil {
		return fmt.Errorf("GET %s: %w", url, err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	message := response.Status
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1<<16))
	for line := range strings.Lines(string(body)) {
		if failedCheck, found := strings.CutPrefix(line, "[-]"); found {
			message += "; " + strings.TrimSpace(failedCheck)
		}
	}
	return fmt.Errorf("GET %s: %s", url, message)
}

// sendRequest sends one HTTP request on a new connection, without a proxy.
func sendRequest(ctx context.Context, config *tls.Config, method, url string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	return (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
}
