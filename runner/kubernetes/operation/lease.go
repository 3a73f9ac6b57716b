package operation

import (
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nozzle/runner/event"
	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/humanize"
)

// acquireLease takes the operation's Lease and renews it; losing it calls cancel. release is valid on failure too, since
// a cancelled request may have created the Lease.
func (r *run) acquireLease(ctx context.Context, cancel context.CancelCauseFunc) (release func(), err error) {
	if r.session.Check || r.requirements.LeaseName == "" || r.state.API == nil {
		return func() {}, nil
	}
	lease := r.state.API.NewLease(r.requirements.LeaseName, r.definition.Name+" "+humanize.JoinNames(r.listScopeHosts()))
	err = lease.Acquire(ctx)
	switch {
	case errors.Is(err, client.ErrLeaseHeld):
		return func() {}, &RefusalError{err}
	case apierrors.IsForbidden(err) && !r.requirements.LeaseRequired:
		return func() {}, nil
	case err != nil && ctx.Err() == nil && r.requirements.APIOptional:
		return func() { r.releaseLease(ctx, lease) }, nil
	case err != nil:
		return func() { r.releaseLease(ctx, lease) }, fmt.Errorf("acquiring the Lease %s: %w", lease, err)
	}
	r.lease = lease
	renewal, stopRenewal := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		if err := r.filterLeaseError(lease.RenewPeriodically(renewal)); err != nil && renewal.Err() == nil {
			cancel(err)
		}
	})
	return func() {
		stopRenewal()
		renewer.Wait()
		r.releaseLease(ctx, lease)
	}, nil
}

// filterLeaseError ignores an unavailable API if the operation does not need one.
func (r *run) filterLeaseError(err error) error {
	if r.requirements.APIOptional && !errors.Is(err, client.ErrLeaseLost) {
		return nil
	}
	return err
}

// verifyLease detects a lost Lease before an irreversible step, without waiting for the next renewal.
func (r *run) verifyLease(ctx context.Context) error {
	if r.lease == nil {
		return nil
	}
	if !r.requirements.APIOptional {
		return r.lease.Verify(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, r.Timeouts.Probe)
	defer cancel()
	err := r.lease.Verify(ctx)
	if err != nil {
		r.lease = nil // an API that is down must not delay every step
	}
	return r.filterLeaseError(err)
}

func (r *run) releaseLease(ctx context.Context, lease *client.Lease) {
	timeout := cleanupTimeout
	if r.requirements.APIOptional {
		timeout = r.Timeouts.Probe
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	if err := lease.Release(ctx); err != nil {
		r.session.Emit(event.Warning{Text: fmt.Sprintf("the Lease %s was not released, and expires within %s: %v", lease, r.Timeouts.Lease, err)})
	}
}
