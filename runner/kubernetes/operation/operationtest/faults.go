package operationtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/operation"
)

type faultKind string

const (
	failure      faultKind = "failure"
	cancellation faultKind = "cancellation"
	lostLease    faultKind = "lost Lease"
)

// faultPhase is when a fault strikes, relative to a step's Apply. "during" is at its first write or module call.
type faultPhase string

const (
	before faultPhase = "before"
	during faultPhase = "during"
	after  faultPhase = "after"
)

// competingHolder is the holder that takes the Lease in a lostLease fault.
const competingHolder = "another run"

var errInjected = errors.New("injected fault")

// faultPoint is a step on a target.
type faultPoint struct{ stepName, targetName string }

// injector wraps the steps of an operation. It records where they are applied, and injects at most one fault.
type injector struct {
	environment *Environment
	kind        faultKind
	phase       faultPhase
	point       faultPoint
	cancel      context.CancelCauseFunc

	hasFired atomic.Bool
	mutex    sync.Mutex
	applied  []faultPoint
	// committed holds the targets on which an irreversible step has started.
	committed []string
}

func (i *injector) wrapDefinition(definition operation.Definition) operation.Definition {
	newOperation := definition.New
	definition.New = func(request *operation.Request) (operation.Operation, error) {
		created, err := newOperation(request)
		return &instrumentedOperation{created, i}, err
	}
	return definition
}

type instrumentedOperation struct {
	operation.Operation
	injector *injector
}

func (o *instrumentedOperation) BuildPlan(ctx context.Context, state *operation.ClusterState) (*operation.Plan, error) {
	plan, err := o.Operation.BuildPlan(ctx, state)
	if err != nil {
		return nil, err
	}
	for index, step := range plan.Steps {
		if step.Step != nil {
			plan.Steps[index].Step = &instrumentedStep{step.Step, step, o.injector}
		}
	}
	return plan, nil
}

type instrumentedStep struct {
	operation.Step
	planned  operation.PlannedStep
	injector *injector
}

func (s *instrumentedStep) Apply(ctx context.Context, target operation.Target) (operation.Outcome, error) {
	i, point := s.injector, faultPoint{s.planned.Name, target.Name}
	i.mutex.Lock()
	if i.applied = append(i.applied, point); s.planned.Irreversible {
		i.committed = append(i.committed, target.Name)
	}
	i.mutex.Unlock()
	switch {
	case point != i.point:
	case i.phase == before:
		return operation.Outcome{}, i.fire(ctx)
	case i.phase == during:
		defer i.armInterceptors(ctx)()
	case i.phase == after:
		outcome, err := s.Step.Apply(ctx, target)
		return outcome, errors.Join(err, i.fire(ctx))
	}
	return s.Step.Apply(ctx, target)
}

// armInterceptors fires the fault at the next write to the API or call of a module.
func (i *injector) armInterceptors(stepContext context.Context) (disarm func()) {
	environment := i.environment
	removeInterceptor := environment.Intercept(func(_ context.Context, request fakecluster.Request) error {
		isStepWrite := request.IsMutation() && !slices.Contains(bookkeepingResources, request.Resource)
		if isStepWrite && i.fire(stepContext) != nil {
			return apierrors.NewBadRequest(errInjected.Error())
		}
		return nil
	})
	environment.Edit(func() {
		environment.Interceptor = func(context.Context, string, string) error { return i.fire(stepContext) }
	})
	return func() {
		removeInterceptor()
		environment.Edit(func() { environment.Interceptor = nil })
	}
}

// fire injects the fault the first time that it is called, and returns the error with which the step should end.
func (i *injector) fire(stepContext context.Context) error {
	if i.hasFired.Swap(true) {
		return nil
	}
	switch i.kind {
	case failure:
		return errInjected
	case cancellation:
		i.cancel(errInjected)
	case lostLease:
		for _, lease := range fakecluster.List[coordinationv1.Lease](i.environment.Cluster, "kube-system") {
			fakecluster.Edit(i.environment.Cluster, lease.Namespace, lease.Name, func(lease *coordinationv1.Lease) {
				lease.Spec.HolderIdentity = new(competingHolder)
			})
		}
	}
	<-stepContext.Done() // the test hangs here if the executor does not cancel the step
	return context.Cause(stepContext)
}

func (i *injector) String() string {
	return fmt.Sprintf("%s %s %s on %s", i.kind, i.phase, i.point.stepName, i.point.targetName)
}
