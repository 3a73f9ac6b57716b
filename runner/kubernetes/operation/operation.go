// Package operation runs the built-in playbooks as typed operations that do only what the user has confirmed.
//
// An Operation reads its options, and builds a Plan from the observed ClusterState without changing anything. One
// Executor then owns everything else: the Lease, the confirmation, the comparison of the confirmed plan with the cluster,
// a barrier after each step, rollback and reporting. No strategy, tag or variable affects the order of the steps.
//
// Every step is idempotent, so running an operation again completes an interrupted run.
package operation

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/hosts"
)

// Definition declares an operation.
type Definition struct {
	// Name is the built-in playbook's name without the collection.
	Name string
	// ConfirmationVariable answers the prompt in an unattended run.
	ConfirmationVariable string
	// SelectionHint tells a user who passed a misnamed variable how to select and exclude targets.
	SelectionHint string
	// New reads every option of the operation from request, also those that other options make irrelevant. It contacts nothing.
	New func(request *Request) (Operation, error)
}

// Operation is one run of a built-in playbook, with its options.
type Operation interface {
	GetRequirements() Requirements
	// BuildPlan changes nothing. It is called again after an interactive confirmation, and only the last plan is applied.
	BuildPlan(ctx context.Context, state *ClusterState) (*Plan, error)
}

// Requirements specifies what the executor provides before it calls BuildPlan.
type Requirements struct {
	// Hosts are the inventory hosts that the operation acts on, or empty if it uses only the API. The confirmation
	// variable must be true for all of them, and the first supplies kubeconfig and context.
	Hosts []string
	// InspectHosts requests an inspection of Hosts.
	InspectHosts bool
	// HostsLeave means that Hosts will stop serving the API, so the connection goes through other control planes.
	HostsLeave bool
	// APIOptional lets the operation run while the API is down, and through Hosts if no other control plane responds.
	APIOptional bool
	// LeaseName is the Lease that excludes concurrent runs, or empty for none. Unless LeaseRequired is set, an account
	// that may not write Leases runs without one.
	LeaseName     string
	LeaseRequired bool
}

// BuildLeaseName returns a Lease name that only runs of the same operation with the same scope share.
func BuildLeaseName(operationName string, scope ...string) string {
	digest := sha256.Sum256([]byte(strings.Join(slices.Sorted(slices.Values(scope)), "\n")))
	return fmt.Sprintf("nozzle-%s-%x", strings.ReplaceAll(operationName, "_", "-"), digest[:5])
}

// ClusterState is what an operation observes and acts through.
type ClusterState struct {
	// API is nil only if Requirements.APIOptional is set, and APIError is then the reason.
	API      *client.Client
	APIError error
	// CAHashes identify the cluster's CA, if API is set and the account may read it.
	CAHashes []string
	// HostClient calls modules on hosts.
	HostClient *hosts.Client
	// Hosts are Requirements.Hosts, with their inspections if Requirements.InspectHosts is set.
	Hosts []InspectedHost
	// Confirmed is the plan that the user has confirmed or saved, or nil. A newly discovered target is drift,
	// unless the operation leaves it out: see IsConfirmedTarget.
	Confirmed *Plan
	// ConfirmImpacts is for a step that observes new impacts just before it acts. It compares them, per Impact.Key, with the
	// confirmed ones; any excess is shown and asked about again, or is an error if the plan came from a file.
	ConfirmImpacts func(ctx context.Context, impacts []Impact) error
}

// InspectedHost is a host with the error of its inspection, if that failed.
type InspectedHost struct {
	*hosts.Host
	Err error
}

// IsConfirmedTarget reports whether a discovered target may be in the plan: always, until a plan has been confirmed.
func (s *ClusterState) IsConfirmedTarget(name string) bool {
	return s.Confirmed == nil || s.Confirmed.FindTarget(name) != nil
}

// Step is one idempotent change. Its methods are called concurrently for different targets.
type Step interface {
	// IsComplete reports whether the step has nothing to do. A step that cannot tell cheaply returns false.
	IsComplete(ctx context.Context, target Target) (bool, error)
	// CheckPreconditions observes that the step is safe now. It must not rely on earlier steps having run.
	CheckPreconditions(ctx context.Context, target Target) error
	// Apply makes the change. Its outcome counts on failure too, and has Changed set unless nothing can have changed.
	Apply(ctx context.Context, target Target) (Outcome, error)
	// Rollback reverts Apply after a failure or cancellation, unless an irreversible step has started on the target.
	Rollback(ctx context.Context, target Target) (Outcome, error)
}

// BaseStep provides the optional methods of a Step, for embedding.
type BaseStep struct{}

// IsComplete implements Step.
func (BaseStep) IsComplete(context.Context, Target) (bool, error) { return false, nil }

// CheckPreconditions implements Step.
func (BaseStep) CheckPreconditions(context.Context, Target) error { return nil }

// Rollback implements Step.
func (BaseStep) Rollback(context.Context, Target) (Outcome, error) { return Outcome{}, nil }

// Outcome is what a step did on one target.
type Outcome struct {
	Changed bool `json:"changed"`
	// Summary is a short phrase in the past tense, such as "evicted 3 pods", or empty.
	Summary string `json:"summary,omitempty"`
	// Details is a struct with json tags, for the task's result and result_file.
	Details any `json:"details,omitempty"`
	// Warnings name their object. The executor prefixes the target.
	Warnings []string `json:"warnings,omitempty"`
	// FollowUps are instructions that the summary shows whether or not the operation succeeds.
	FollowUps []string `json:"-"`
}
