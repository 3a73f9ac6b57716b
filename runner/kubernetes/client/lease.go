package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nozzle/runner/source"
)

var leases = NewDynamicCollection[leaseObject](
	schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}).InNamespace(metav1.NamespaceSystem)

var (
	// ErrLeaseHeld means that another run holds the Lease.
	ErrLeaseHeld = errors.New("another operation is in progress")
	// ErrLeaseLost means that the Lease was deleted or has another holder.
	ErrLeaseLost = errors.New("this run no longer holds the Lease")
)

type leaseObject struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              leaseSpec `json:"spec"`
}

type leaseSpec struct {
	HolderIdentity  string           `json:"holderIdentity"`
	DurationSeconds int              `json:"leaseDurationSeconds"`
	RenewTime       metav1.MicroTime `json:"renewTime"`
}

// Lease is one holder's claim on a Lease object in kube-system.
type Lease struct {
	Client       *Client
	Name, Holder string
}

// NewLease returns a claim with a unique holder identity that names purpose. It sends no request.
func (c *Client) NewLease(name, purpose string) *Lease {
	hostname, _ := os.Hostname() // informational
	return &Lease{Client: c, Name: name, Holder: fmt.Sprintf("%s (from %s, run %s)", purpose, hostname, rand.Text()[:8])}
}

func (l *Lease) String() string { return metav1.NamespaceSystem + "/" + l.Name }

func (l *Lease) buildSpec() leaseSpec {
	return leaseSpec{l.Holder, int(l.Client.Timeouts.Lease.Seconds()), metav1.NewMicroTime(l.Client.GetServerTime())}
}

// Acquire creates the Lease, or takes over one that has expired.
func (l *Lease) Acquire(ctx context.Context) error {
	for {
		_, err := l.Client.Create(ctx, leases, &leaseObject{
			APIVersion: leases.Resource.GroupVersion().String(), Kind: "Lease", Name: l.Name, Spec: l.buildSpec(),
		}, metav1.CreateOptions{})
		if !apierrors.IsAlreadyExists(err) {
			return err
		}
		changed, err := l.Client.Modify(ctx, leases, l.Name, func(current *leaseObject) (MergePatch, error) {
			spec := current.Spec
			remaining := spec.RenewTime.Add(time.Duration(spec.DurationSeconds) * time.Second).Sub(l.Client.GetServerTime())
			if spec.HolderIdentity != "" && spec.HolderIdentity != l.Holder && remaining > 0 {
				return nil, source.Errorf(source.Position{}, "%w: %s holds the Lease %s", ErrLeaseHeld, spec.HolderIdentity, l).
					Hintf("run again when it has ended; if it was killed, the Lease expires in %s", remaining.Round(time.Second))
			}
			return MergePatch{"spec": l.buildSpec()}, nil
		})
		if changed || err != nil {
			return err
		}
	}
}

func (l *Lease) newLostError() error {
	return fmt.Errorf("%w %s, so another operation may be in progress", ErrLeaseLost, l)
}

// Verify returns ErrLeaseLost unless this claim holds the Lease.
func (l *Lease) Verify(ctx context.Context) error {
	current, err := l.Client.Get(ctx, leases, l.Name)
	if err == nil && (current == nil || current.Spec.HolderIdentity != l.Holder) {
		return l.newLostError()
	}
	return err
}

// Renew extends the Lease, or returns ErrLeaseLost.
func (l *Lease) Renew(ctx context.Context) error {
	changed, err := l.Client.Modify(ctx, leases, l.Name, func(current *leaseObject) (MergePatch, error) {
		if current.Spec.HolderIdentity != l.Holder {
			return nil, nil
		}
		return MergePatch{"spec": l.buildSpec()}, nil
	})
	if err == nil && !changed {
		return l.newLostError()
	}
	return err
}

// RenewPeriodically renews the Lease until ctx ends, the Lease is lost, or it expires because renewals fail.
func (l *Lease) RenewPeriodically(ctx context.Context) error {
	duration := l.Client.Timeouts.Lease
	for expiry := time.Now().Add(duration); Sleep(ctx, l.Client.Timeouts.LeaseRenewal) == nil; {
		start, wasOutageExpected := time.Now(), l.Client.isOutageExpected.Load()
		renewal, cancel := context.WithDeadline(ctx, expiry)
		err := l.Renew(renewal)
		cancel()
		switch {
		case err == nil:
			expiry = start.Add(duration)
		case errors.Is(err, ErrLeaseLost):
			return err
		case wasOutageExpected || l.Client.isOutageExpected.Load():
			expiry = time.Now().Add(duration)
		case IsUnavailable(err):
			return err
		case time.Now().After(expiry):
			return fmt.Errorf("the Lease %s expired, because it could not be renewed for %s: %w", l, duration, err)
		}
	}
	return context.Cause(ctx)
}

// Release deletes the Lease if this claim holds it.
func (l *Lease) Release(ctx context.Context) error {
	current, err := l.Client.Get(ctx, leases, l.Name)
	if current == nil || current.Spec.HolderIdentity != l.Holder {
		return err
	}
	return l.Client.Delete(ctx, leases, l.Name, current.UID, metav1.DeleteOptions{})
}
