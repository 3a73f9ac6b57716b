package hosts

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync/atomic"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/remote/nodeapi"
	"nozzle/runner/remote/sys"
	"nozzle/runner/source"
)

// ClusterAccess specifies how to reach a cluster's API.
type ClusterAccess struct {
	// Kubeconfig is a path on the controller, or client.InCluster. If it is empty, requests go through ControlPlanes.
	Kubeconfig, Context string
	ControlPlanes       []string
	// FallbackControlPlanes are used only after a connection has established the cluster's CA, and has failed.
	FallbackControlPlanes []string
	// EtcdHosts are queried to tell a lost quorum from an API that is down for another reason.
	EtcdHosts []string
}

// ConnectAPI returns a client that fails over between the API servers that access specifies.
func (c *Client) ConnectAPI(ctx context.Context, access ClusterAccess, options client.Options) (*client.Client, error) {
	var findEndpoint client.Connector
	switch {
	case access.Kubeconfig != "":
		endpoint, err := client.LoadKubeconfig(sys.Env(os.Environ()).ExpandPath(access.Kubeconfig), access.Context)
		if err != nil {
			return nil, err
		}
		findEndpoint = func(ctx context.Context) (*client.Endpoint, error) {
			return endpoint, endpoint.CheckHealth(ctx, options.Timeouts.Probe)
		}
	case access.Context != "":
		return nil, source.Errorf(source.Position{}, "context is set, but kubeconfig is not").Hintf("pass -e kubeconfig=PATH too")
	case len(access.ControlPlanes) == 0:
		return nil, source.Errorf(source.Position{}, "the inventory has no kube_control_plane host through which to reach the API").
			Hintf("use an inventory that has one, or pass -e kubeconfig=PATH; KUBECONFIG is never read")
	default:
		findEndpoint = c.newTunnelConnector(access, options.Timeouts)
	}
	return client.Connect(ctx, c.addQuorumDiagnosis(findEndpoint, access.EtcdHosts, options.Timeouts), options)
}

func (c *Client) newTunnelConnector(access ClusterAccess, timeouts client.Timeouts) client.Connector {
	var hasConnected atomic.Bool
	return func(ctx context.Context) (*client.Endpoint, error) {
		hostNames := access.ControlPlanes
		if hasConnected.Swap(true) {
			hostNames = slices.Concat(hostNames, access.FallbackControlPlanes)
		}
		endpoint, err := findFirstSuccess(ctx, hostNames, func(ctx context.Context, hostName string) (*client.Endpoint, error) {
			endpoint, err := c.openTunnel(ctx, hostName)
			if err != nil {
				return nil, err
			}
			return endpoint, endpoint.CheckHealth(ctx, timeouts.Probe)
		})
		if err != nil {
			return nil, fmt.Errorf("no control plane has a working API server:%w", err)
		}
		return endpoint, nil
	}
}

// openTunnel returns the host's own API server, because the one that its admin.conf names may be the one being removed.
func (c *Client) openTunnel(ctx context.Context, hostName string) (*client.Endpoint, error) {
	access, err := c.query[nodeapi.AdminAccess](ctx, hostName, nodeapi.ModuleAdminAccess)
	if err != nil {
		return nil, err
	}
	connection, err := c.Connect(hostName)
	if err != nil {
		return nil, err
	}
	dial := func(ctx context.Context) (net.Conn, error) { return connection.Dial(ctx, "tcp", access.Address) }
	return client.NewTunneledEndpoint(hostName, *access, dial)
}

// addQuorumDiagnosis queries etcd as soon as findEndpoint fails or stalls. A lost quorum usually means dead hosts, so
// waiting for every control plane to fail would take a full SSH timeout.
func (c *Client) addQuorumDiagnosis(findEndpoint client.Connector, etcdHosts []string, timeouts client.Timeouts) client.Connector {
	if len(etcdHosts) == 0 {
		return findEndpoint
	}
	return func(ctx context.Context) (*client.Endpoint, error) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		stall, startDiagnosis := context.WithTimeout(ctx, timeouts.Stall)
		defer startDiagnosis()
		diagnosed := make(chan struct{})
		go func() {
			defer close(diagnosed)
			if <-stall.Done(); ctx.Err() != nil {
				return
			}
			query, cancelQuery := context.WithTimeout(ctx, timeouts.Probe+timeouts.Stall)
			defer cancelQuery()
			if status, err := c.GetEtcdStatus(query, etcdHosts); err == nil && status.hasLostMajority() {
				cancel(status.CheckQuorum())
			}
		}()
		endpoint, err := findEndpoint(ctx)
		if err == nil {
			return endpoint, nil
		}
		startDiagnosis()
		<-diagnosed
		if cause := context.Cause(ctx); errors.Is(cause, ErrNoQuorum) {
			return nil, cause
		}
		return nil, err
	}
}
