package client_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/remote/nodeapi"
)

var timeouts = client.Timeouts{
	Stall: 20 * time.Millisecond, Probe: 30 * time.Second, Outage: 100 * time.Millisecond, Retry: time.Millisecond,
	Lease: time.Minute, LeaseRenewal: time.Millisecond,
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("expected no error, actual %v", err)
	}
}

// connect returns a client that uses the first healthy one of servers.
func connect(t *testing.T, servers ...*fakecluster.Endpoint) *client.Client {
	t.Helper()
	api, err := client.Connect(t.Context(), func(ctx context.Context) (endpoint *client.Endpoint, err error) {
		for _, server := range servers {
			if endpoint, err = client.LoadKubeconfig(server.WriteKubeconfig(), ""); err != nil {
				return nil, err
			}
			if err = endpoint.CheckHealth(ctx, timeouts.Probe); err == nil {
				break
			}
		}
		return endpoint, err
	}, client.Options{Timeouts: timeouts, ReportProgress: func(string) {}})
	requireNoError(t, err)
	t.Cleanup(api.Close)
	return api
}

func TestRequestSurvivesAFailingAPIServer(t *testing.T) {
	var attemptCount atomic.Int32
	for name, intercept := range map[string]fakecluster.Interceptor{
		"stopped": func(_ context.Context, r fakecluster.Request) error {
			r.Endpoint.Stop()
			return fakecluster.ErrDropRequest
		},
		"dropped response": func(context.Context, fakecluster.Request) error { return fakecluster.ErrDropResponse },
		"stalled without etcd": func(ctx context.Context, r fakecluster.Request) error {
			if r.Resource == "" {
				return errors.New("[-]etcd failed: reason withheld")
			}
			<-ctx.Done()
			return fakecluster.ErrDropRequest
		},
		"etcd election": func(context.Context, fakecluster.Request) error {
			if attemptCount.Add(1) <= 3 {
				return errors.New("etcdserver: leader changed")
			}
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t)
			node := fakecluster.NewNode("w1")
			cluster.Create(node)
			api := connect(t, cluster.DefaultEndpoint(), cluster.AddEndpoint())
			cluster.Intercept(func(ctx context.Context, request fakecluster.Request) error {
				if request.Endpoint != cluster.DefaultEndpoint() {
					return nil
				}
				return intercept(ctx, request)
			})
			requireNoError(t, api.Delete(t.Context(), client.Nodes, node.Name, node.UID, metav1.DeleteOptions{}))
			if actual := fakecluster.List[corev1.Node](cluster, ""); len(actual) > 0 {
				t.Errorf("expected no Node, actual %v", actual)
			}
		})
	}
}

func TestFailoverNeverReachesAnotherCluster(t *testing.T) {
	cluster := fakecluster.New(t)
	api := connect(t, cluster.DefaultEndpoint(), fakecluster.New(t).DefaultEndpoint())
	cluster.DefaultEndpoint().Stop()
	if _, err := api.List(t.Context(), client.Nodes); !client.IsUnavailable(err) || !strings.Contains(err.Error(), "CA of another cluster") {
		t.Fatalf("expected an outage that names the other CA, actual %v", err)
	}
	cluster.DefaultEndpoint().Start()
	_, err := api.List(t.Context(), client.Nodes)
	requireNoError(t, err)
}

func TestListReadsEveryPage(t *testing.T) {
	cluster := fakecluster.New(t)
	cluster.Configure(func(settings *fakecluster.Settings) { settings.MaxPageSize = 2 })
	for i := range 5 {
		cluster.Create(fakecluster.NewNode(fmt.Sprint("w", i)))
	}
	if nodes, err := connect(t, cluster.DefaultEndpoint()).List(t.Context(), client.Nodes); err != nil || len(nodes) != 5 {
		t.Errorf("expected 5 Nodes, actual %d and error %v", len(nodes), err)
	}
}

func TestWatchMissesNoChangeWhenItsVersionExpires(t *testing.T) {
	cluster := fakecluster.New(t)
	createUnseenNode := sync.OnceFunc(func() {
		cluster.Create(fakecluster.NewNode("w1"), fakecluster.NewNode("w2"))
		cluster.CompactHistory()
	})
	err := connect(t, cluster.DefaultEndpoint()).WaitUntil(t.Context(), client.Nodes, func(change client.Change[corev1.Node]) bool {
		createUnseenNode()
		return change.Type == client.Replaced && len(change.Objects) == 2
	})
	requireNoError(t, err)
}

func TestDeleteSparesALaterObjectOfTheSameName(t *testing.T) {
	cluster := fakecluster.New(t)
	cluster.Create(fakecluster.NewNode("w1"))
	requireNoError(t, connect(t, cluster.DefaultEndpoint()).Delete(t.Context(), client.Nodes, "w1", "earlier", metav1.DeleteOptions{}))
	if fakecluster.Get[corev1.Node](cluster, "", "w1") == nil {
		t.Error("expected the Node to remain, actual it was deleted")
	}
}

func TestLeaseExpiresByTheServersClock(t *testing.T) {
	cluster := fakecluster.New(t)
	api := connect(t, cluster.DefaultEndpoint())
	first, second := api.NewLease("test", "first"), api.NewLease("test", "second")
	requireNoError(t, first.Acquire(t.Context()))
	if err := second.Acquire(t.Context()); !errors.Is(err, client.ErrLeaseHeld) {
		t.Fatalf("expected ErrLeaseHeld, actual %v", err)
	}
	cluster.Configure(func(settings *fakecluster.Settings) { settings.ClockOffset = time.Hour })
	requireNoError(t, second.Acquire(t.Context()))
	if err := first.RenewPeriodically(t.Context()); !errors.Is(err, client.ErrLeaseLost) {
		t.Fatalf("expected ErrLeaseLost, actual %v", err)
	}
	requireNoError(t, first.Release(t.Context()))
	requireNoError(t, second.Verify(t.Context()))
}

func TestLeaseIsGivenUpWhenRenewalsFail(t *testing.T) {
	cluster := fakecluster.New(t)
	api := connect(t, cluster.DefaultEndpoint())
	lease := api.NewLease("test", "first")
	requireNoError(t, lease.Acquire(t.Context()))
	cluster.Intercept(func(context.Context, fakecluster.Request) error { return apierrors.NewServiceUnavailable("overloaded") })
	api.Timeouts.Lease = 50 * time.Millisecond
	if err := lease.RenewPeriodically(t.Context()); err == nil || !strings.Contains(err.Error(), "expired") {
		t.Errorf("expected an expired Lease, actual %v", err)
	}
}

// buildPluginKubeconfig returns a kubeconfig whose credential plugin creates the file marker.
func buildPluginKubeconfig(t *testing.T, cluster *fakecluster.Cluster) (kubeconfig []byte, marker string) {
	parsed, err := clientcmd.Load(cluster.DefaultEndpoint().Kubeconfig())
	requireNoError(t, err)
	marker = filepath.Join(t.TempDir(), "ran")
	const script = `touch "$0"; echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "t"}}'`
	for name := range parsed.AuthInfos {
		parsed.AuthInfos[name] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1", Command: "sh", Args: []string{"-c", script, marker}, InteractiveMode: "Never",
		}}
	}
	kubeconfig, err = clientcmd.Write(*parsed)
	requireNoError(t, err)
	return kubeconfig, marker
}

func TestOnlyTheControllersKubeconfigMayRunAPlugin(t *testing.T) {
	cluster := fakecluster.New(t)
	kubeconfig, marker := buildPluginKubeconfig(t, cluster)
	dial := func(ctx context.Context) (net.Conn, error) { return cluster.DefaultEndpoint().DialContext(ctx, "", "") }
	_, err := client.NewTunneledEndpoint("cp1", nodeapi.AdminAccess{Kubeconfig: string(kubeconfig)}, dial)
	if _, statErr := os.Stat(marker); err == nil || statErr == nil {
		t.Fatalf("expected a host's kubeconfig to be refused without running its plugin, actual errors %v and %v", err, statErr)
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	requireNoError(t, os.WriteFile(path, kubeconfig, 0o600))
	if _, err := client.LoadKubeconfig(path, "absent"); err == nil || !strings.Contains(err.Error(), `no context named "absent"`) {
		t.Errorf("expected an unknown context, actual %v", err)
	}
	endpoint, err := client.LoadKubeconfig(path, "")
	requireNoError(t, err)
	var authorization atomic.Value
	cluster.Intercept(func(_ context.Context, request fakecluster.Request) error {
		authorization.Store(request.Header.Get("Authorization"))
		return nil
	})
	requireNoError(t, endpoint.CheckHealth(t.Context(), timeouts.Probe))
	if actual := authorization.Load(); actual != "Bearer t" {
		t.Errorf("expected the plugin's token, actual %q", actual)
	}
}
