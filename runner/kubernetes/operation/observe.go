package operation

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/hosts"
)

const (
	// OptionalHostTimeout limits the wait for a host or an API that an operation can do without.
	OptionalHostTimeout = 10 * time.Second
	// maxParallelInspections limits the hosts that are inspected at once. Inspection is read-only, so --forks does not apply.
	maxParallelInspections = 100
)

var errFailedEarlier = errors.New("it failed in an earlier play")

// orderControlPlanes prefers the control planes that remain. Those that leave cannot establish which cluster this is,
// since a host of another cluster would then vouch for itself, unless none that remains responds and the API is optional.
func (r *run) orderControlPlanes() {
	remaining := ExcludeNames(r.access.ControlPlanes, r.requirements.Hosts)
	leaving := ExcludeNames(r.access.ControlPlanes, remaining)
	r.access.ControlPlanes = remaining
	switch {
	case r.requirements.APIOptional:
		r.lastResortControlPlanes = leaving
	case r.requirements.InspectHosts:
		r.access.FallbackControlPlanes = leaving
	default:
		r.access.EtcdHosts = ExcludeNames(r.access.EtcdHosts, r.requirements.Hosts)
	}
}

func (r *run) connectHost(hostName string) (hosts.Connection, error) {
	if r.Connect != nil {
		return r.Connect(hostName)
	}
	return r.session.Connect(hostName)
}

// observeCluster connects to the API while it inspects the hosts.
func (r *run) observeCluster(ctx context.Context) error {
	hostClient := &hosts.Client{Connect: r.connectHost, GetLayout: r.request.Inventory.GetLayout}
	hostClient.BaseCall.Behaviour = r.session.Store.Config.Behaviour
	r.state = &ClusterState{HostClient: hostClient, Confirmed: r.request.SavedPlan, ConfirmImpacts: r.confirmImpacts}
	group, groupContext := errgroup.WithContext(ctx)
	group.Go(func() error { return r.connectAPI(groupContext) })
	group.Go(func() error { return r.inspectHosts(groupContext) })
	err := group.Wait()
	if err != nil && r.state.API != nil {
		r.state.API.Close()
	}
	return err
}

func (r *run) connectAPI(ctx context.Context) error {
	if !r.requirements.APIOptional || r.access.Kubeconfig != "" || r.access.Context != "" {
		return r.openAPI(ctx, r.access)
	}
	access := r.access
	for _, access.ControlPlanes = range [][]string{r.access.ControlPlanes, r.lastResortControlPlanes} {
		attempt, cancel := context.WithTimeout(ctx, OptionalHostTimeout)
		r.state.APIError = r.openAPI(attempt, access)
		cancel()
		if r.state.APIError == nil {
			break
		}
	}
	return nil
}

func (r *run) openAPI(ctx context.Context, access hosts.ClusterAccess) error {
	api, err := r.state.HostClient.ConnectAPI(ctx, access, client.Options{Timeouts: r.Timeouts, ReportProgress: r.console.reportProgress})
	if err != nil {
		return err
	}
	// An account with minimal permissions identifies the cluster by its kubeconfig's CA alone.
	caHashes, err := api.GetCAHashes(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		api.Close()
		return fmt.Errorf("reading the cluster's CA: %w", err)
	}
	r.state.API, r.state.CAHashes = api, caHashes
	return nil
}

func (r *run) inspectHosts(ctx context.Context) error {
	inspected := make([]InspectedHost, len(r.requirements.Hosts))
	for i, name := range r.requirements.Hosts {
		host, err := r.request.Inventory.LoadHost(name)
		if err != nil {
			return &RefusalError{err}
		}
		if saved := r.request.SavedPlan; saved != nil && host.NodeName == "" && saved.FindTarget(name) != nil {
			host.NodeName = saved.FindTarget(name).NodeName // it may have been set with -e when the plan was saved
		}
		if inspected[i].Host = host; r.session.HasFailed(name) {
			inspected[i].Err = errFailedEarlier
		}
	}
	if r.requirements.InspectHosts {
		forEachConcurrently(len(inspected), func(i int) {
			if host := &inspected[i]; host.Err == nil {
				host.Inspection, host.Err = r.state.HostClient.Inspect(ctx, host.Name)
			}
		})
	}
	r.state.Hosts = inspected
	return nil
}

// InspectOptionalHosts inspects hosts that the operation can do without, for at most OptionalHostTimeout each.
func (s *ClusterState) InspectOptionalHosts(ctx context.Context, hostNames []string) []InspectedHost {
	inspected := make([]InspectedHost, len(hostNames))
	forEachConcurrently(len(hostNames), func(i int) {
		ctx, cancel := context.WithTimeoutCause(ctx, OptionalHostTimeout, fmt.Errorf("no response within %s", OptionalHostTimeout))
		defer cancel()
		host := &inspected[i]
		host.Host = &hosts.Host{Name: hostNames[i]}
		host.Inspection, host.Err = s.HostClient.Inspect(ctx, host.Name)
	})
	return inspected
}

func forEachConcurrently(count int, process func(index int)) {
	semaphore := make(chan struct{}, maxParallelInspections)
	var workers sync.WaitGroup
	for index := range count {
		semaphore <- struct{}{}
		workers.Go(func() {
			defer func() { <-semaphore }()
			process(index)
		})
	}
	workers.Wait()
}
