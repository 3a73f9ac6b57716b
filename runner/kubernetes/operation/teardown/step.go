package teardown

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/source"
)

var errTimeout = errors.New("teardown_timeout expired")

// StepDetails is operation.Outcome.Details for a step that deletes objects.
type StepDetails struct {
	// DeletedCount counts the objects that were observed to no longer exist.
	DeletedCount int `json:"deleted"`
}

// deletionStep deletes the objects of one phase, and waits until they no longer exist. It always works on the lowest rank
// that has objects, so it also deletes an object of an earlier phase that appears late.
type deletionStep struct {
	operation.BaseStep
	*mirror
	phase phase
	// isLast extends the step to the later phases, which had no objects at the time of planning.
	isLast bool

	isPrompting, hasWritten atomic.Bool
	warningMutex            sync.Mutex
	warnings                []string
}

func (s *deletionStep) getLimit() phase {
	if s.isLast {
		return phase{finalTier, definitionStage}
	}
	return s.phase
}

// CheckPreconditions lists the objects that can extend the step's effect, since a watch may lag behind.
func (s *deletionStep) CheckPreconditions(ctx context.Context, _ operation.Target) error {
	var observed []*object
	var mutex sync.Mutex
	feeds := slices.DeleteFunc(slices.Clone(s.feeds), func(current *feed) bool { return !s.dependsOn(current) })
	err := client.ForEach(ctx, feeds, func(ctx context.Context, current *feed) error {
		objects, err := s.api.List(ctx, current.collection)
		mutex.Lock()
		defer mutex.Unlock()
		observed = append(observed, objects...)
		return client.IgnoreNotFound(err)
	})
	if err != nil {
		return err
	}
	for _, current := range observed {
		if s.phase.stage == definitionStage && s.scope.definitionNames[current.resource.name] && !s.scope.namespaces[current.namespace] {
			return fmt.Errorf("deleting the CustomResourceDefinition %s would delete %s, which is not in the plan",
				current.resource.name, current)
		}
	}
	return s.confirmObjects(ctx, observed)
}

func (s *deletionStep) dependsOn(current *feed) bool {
	resource := current.resource
	switch s.phase.stage {
	case namespaceStage: // a namespace takes the custom resources with it that no watch has reported
		if resource.isCustom && !s.isWatched[current] {
			return true
		}
	case definitionStage:
		return s.scope.definitionNames[resource.name]
	}
	return resource.name == namespaceType || resource.name == volumeType
}

func (s *deletionStep) Apply(ctx context.Context, _ operation.Target) (operation.Outcome, error) {
	s.start(ctx)
	stopReports := s.api.StartProgressReports(func() []string {
		if s.isPrompting.Load() {
			return nil
		}
		return describeAll(s.listAwaited(), (*object).describeDelay)
	})
	err := s.processBatches(s.watchContext)
	stopReports()
	if err = cmp.Or(context.Cause(s.watchContext), err); errors.Is(err, errTimeout) {
		err = source.Errorf(source.Position{}, "the teardown did not end within %s; these are stuck:\n  %s",
			s.scope.Timeout, strings.Join(describeAll(s.listAwaited(), (*object).describeDelay), "\n  ")).
			Hintf("repair the controllers that own the finalizers, and run it again; " +
				"-e teardown_strip_finalizers=true removes them, and may leave behind what they guard")
	}
	if err != nil || s.isLast {
		s.stop()
	}
	return s.buildOutcome(), err
}

func (s *deletionStep) processBatches(ctx context.Context) error {
	var stripTimer <-chan time.Time
	restartStripTimer := func() {
		if s.scope.StripFinalizers {
			stripTimer = time.After(s.scope.StripAfter)
		}
	}
	for ctx.Err() == nil {
		var err error
		switch next := s.takeBatch(s.getLimit()); {
		case next.isFinal:
			return nil
		case len(next.unconfirmed) > 0:
			s.isPrompting.Store(true)
			err = s.confirmObjects(ctx, next.unconfirmed)
			s.isPrompting.Store(false)
		case len(next.objects) > 0:
			err = client.ForEach(ctx, next.objects, s.processObject)
			restartStripTimer()
		default:
			select {
			case <-s.changed:
			case <-ctx.Done():
			case <-stripTimer:
				err = client.ForEach(ctx, s.listAwaited(), s.stripFinalizers)
				restartStripTimer()
			}
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func (s *deletionStep) addWarningf(format string, arguments ...any) {
	s.warningMutex.Lock()
	defer s.warningMutex.Unlock()
	s.warnings = append(s.warnings, fmt.Sprintf(format, arguments...))
}

func (s *deletionStep) buildOutcome() operation.Outcome {
	deletedCounts, suspendedCount := s.takeCounts(s.getLimit())
	var details StepDetails
	var phrases []string
	if suspendedCount > 0 {
		phrases = append(phrases, "suspended "+humanize.FormatCount(suspendedCount, stageNouns[deployerStage]))
	}
	for _, current := range slices.Sorted(maps.Keys(deletedCounts)) {
		details.DeletedCount += deletedCounts[current]
		phrases = append(phrases, "deleted "+humanize.FormatCount(deletedCounts[current], stageNouns[current]))
	}
	return operation.Outcome{
		Changed: s.hasWritten.Load() || len(phrases) > 0, Summary: strings.Join(phrases, ", "), Details: details,
		Warnings: slices.Sorted(slices.Values(s.warnings)),
	}
}
