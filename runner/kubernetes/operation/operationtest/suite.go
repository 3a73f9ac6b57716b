package operationtest

import (
	"context"
	"slices"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/kubernetes/operation"
)

const leaseResource = "leases.coordination.k8s.io"

// bookkeepingResources are written by the executor itself.
var bookkeepingResources = []string{"events", leaseResource}

// Scenario is a successful run of an operation, into which RunFaultSuite injects faults.
type Scenario struct {
	// Setup builds a new, identical environment each time that it is called.
	Setup   func(t *testing.T) *Environment
	Command Command
	// KeepsCordon lists the Nodes that may stay cordoned after a fault although no irreversible step has started on them.
	KeepsCordon []string
	// CheckInvariants, if set, checks what must hold after every run, successful or not.
	CheckInvariants func(t *testing.T, environment *Environment)
}

// RunFaultSuite injects a failure, a cancellation and a lost Lease before, during and after every step on every target.
// After each, only what the undisturbed run changes may have changed, cordons and the Lease must have been released, and
// a second run must reach the state of the undisturbed one.
func RunFaultSuite(t *testing.T, scenario Scenario) {
	scenario.Command.Unattended = true
	environment := scenario.Setup(t)
	snapshot, reference := environment.TakeSnapshot(), &injector{}
	environment.run(t.Context(), reference.wrapDefinition(environment.definition), scenario.Command).Expect(t, 0)
	expectedChanges := environment.listChanges(snapshot)
	if len(reference.applied) == 0 || len(expectedChanges) == 0 {
		t.Fatalf("expected the scenario to apply steps and change something, actual steps %v and changes %v", reference.applied, expectedChanges)
	}
	kinds := []faultKind{failure, cancellation}
	isLeaseWrite := func(request fakecluster.Request) bool { return request.Resource == leaseResource }
	if slices.ContainsFunc(environment.ListMutations(), isLeaseWrite) {
		kinds = append(kinds, lostLease)
	}
	for _, point := range reference.applied {
		for _, kind := range kinds {
			for _, phase := range []faultPhase{before, during, after} {
				fault := &injector{kind: kind, phase: phase, point: point}
				t.Run(fault.String(), func(t *testing.T) {
					t.Parallel()
					scenario.runWithFault(t, fault, expectedChanges)
				})
			}
		}
	}
}

func (s Scenario) runWithFault(t *testing.T, fault *injector, expectedChanges []string) {
	environment := s.Setup(t)
	snapshot := environment.TakeSnapshot()
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	fault.environment, fault.cancel = environment, cancel
	outcome := environment.run(ctx, fault.wrapDefinition(environment.definition), s.Command)
	defer func() {
		if t.Failed() {
			t.Logf("output of the run with the fault:\n%s", outcome.Output)
		}
	}()
	// A step may absorb a failed request as a warning, and may make no request at all.
	if isAbsorbable := fault.phase == during && (fault.kind == failure || !fault.hasFired.Load()); !isAbsorbable && outcome.ExitStatus == 0 {
		t.Errorf("expected a non-zero exit status, actual 0")
	}
	if (outcome.ExitStatus == 0) != (outcome.Result.Status == operation.StatusSucceeded) {
		t.Errorf("expected the status in result_file to agree with the exit status %d, actual %q", outcome.ExitStatus, outcome.Result.Status)
	}
	s.checkChanges(t, environment, environment.listChanges(snapshot), expectedChanges, outcome.Result.Changed)
	s.checkReleased(t, environment, fault)

	environment.Run(s.Command).Expect(t, 0)
	if actual := environment.listChanges(snapshot); !slices.Equal(actual, expectedChanges) {
		t.Errorf("after the second run, expected the changes\n%q\nactual\n%q", expectedChanges, actual)
	}
	if s.CheckInvariants != nil {
		s.CheckInvariants(t, environment)
	}
}

func (s Scenario) checkChanges(t *testing.T, environment *Environment, actual, expected []string, isReportedChanged bool) {
	for _, change := range actual {
		// An object may be modified on its way to deletion.
		if !slices.Contains(expected, change) && !slices.Contains(expected, strings.Replace(change, "modified ", "deleted ", 1)) {
			t.Errorf("expected only the changes of the undisturbed run, actual %q", change)
		}
	}
	if len(actual) > 0 && !isReportedChanged {
		t.Errorf("expected result_file to report a change, actual changed=false after %q", actual)
	}
	if s.CheckInvariants != nil {
		s.CheckInvariants(t, environment)
	}
}

// checkReleased also deletes the competing holder's Lease, as that run would when it ends.
func (s Scenario) checkReleased(t *testing.T, environment *Environment, fault *injector) {
	for _, node := range fakecluster.List[corev1.Node](environment.Cluster, "") {
		if object.GetCordonOwner(node) != "" && !slices.Contains(fault.committed, node.Name) && !slices.Contains(s.KeepsCordon, node.Name) {
			t.Errorf("expected Node %s to be uncordoned, actual cordon by %s", node.Name, object.GetCordonOwner(node))
		}
	}
	var holders, expectedHolders []string
	for _, lease := range fakecluster.List[coordinationv1.Lease](environment.Cluster, "kube-system") {
		holders = append(holders, *lease.Spec.HolderIdentity)
		environment.Delete(lease)
	}
	if fault.kind == lostLease && fault.hasFired.Load() {
		expectedHolders = []string{competingHolder}
	}
	if !slices.Equal(holders, expectedHolders) {
		t.Errorf("expected the Lease holders %q, actual %q", expectedHolders, holders)
	}
}

// listChanges returns the sorted changes to objects and hosts, without the pods that controllers created under random names.
func (e *Environment) listChanges(snapshot fakecluster.Snapshot) []string {
	changes := slices.DeleteFunc(e.ListChangesSince(snapshot, bookkeepingResources...), func(change string) bool {
		return strings.HasPrefix(change, "created pods ")
	})
	return slices.Sorted(slices.Values(append(changes, e.ListHostChanges()...)))
}
