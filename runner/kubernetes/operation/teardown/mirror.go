package teardown

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/source"
)

// maxRecreations is the number of times that an object may be recreated before its owner's controller has seen the owner's deletion.
const maxRecreations = 5

// alwaysWatchedTypes are watched even if they have no object in the scope, as are workloads and deployers. A new object
// of any other such type is deleted with its namespace.
var alwaysWatchedTypes = []string{namespaceType, podType, serviceType, ingressType, gatewayType, claimType, volumeType}

// mirror tracks the objects that remain in the scope. The steps of one plan share it.
type mirror struct {
	api            *client.Client
	confirmImpacts func(context.Context, []operation.Impact) error
	feeds          []*feed
	isWatched      map[*feed]bool
	// changed is signalled after each change.
	changed chan struct{}
	// watchContext is nil before start. It ends with the first failure, or when the timeout expires.
	watchContext context.Context
	cancel       context.CancelCauseFunc
	watchers     sync.WaitGroup

	mutex sync.Mutex // guards the fields below
	scope *scope
	// remaining holds the current version of each object, and unrequested those that no step has acted on.
	remaining   map[rank]map[types.UID]*object
	unrequested map[rank]map[types.UID]bool
	// unconfirmed are the objects that have entered the scope since the last batch.
	unconfirmed []*object
	// requestCounts is keyed by object.getKey.
	requestCounts map[string]int
	// deletedCounts and suspendedCount count what no step has reported yet.
	deletedCounts  map[phase]int
	suspendedCount int
}

func newMirror(state *operation.ClusterState, selected *scope, feeds []*feed) *mirror {
	m := &mirror{
		api: state.API, confirmImpacts: state.ConfirmImpacts, scope: selected, feeds: feeds, isWatched: map[*feed]bool{},
		changed: make(chan struct{}, 1), remaining: map[rank]map[types.UID]*object{}, unrequested: map[rank]map[types.UID]bool{},
		requestCounts: map[string]int{}, deletedCounts: map[phase]int{},
	}
	for _, current := range feeds {
		name := current.resource.name
		m.isWatched[current] = slices.Contains(alwaysWatchedTypes, name) || current.resource.isWorkload() || deployerKinds[name] != nil ||
			slices.ContainsFunc(current.objects, selected.contains)
	}
	return m
}

// start starts the watches and the timeout, unless an earlier step has. They end with ctx, which all steps of a run share, or with stop.
func (m *mirror) start(ctx context.Context) {
	if m.watchContext != nil {
		return
	}
	ctx, m.cancel = context.WithCancelCause(ctx)
	ctx, cancelTimeout := context.WithTimeoutCause(ctx, m.scope.Timeout, errTimeout)
	context.AfterFunc(ctx, cancelTimeout)
	m.watchContext = ctx
	for _, current := range m.scope.objects {
		m.store(current)
	}
	for _, current := range m.feeds {
		if m.isWatched[current] {
			m.watchers.Go(func() { m.watch(ctx, current) })
		}
	}
}

func (m *mirror) stop() {
	m.cancel(nil)
	m.watchers.Wait()
}

func (m *mirror) watch(ctx context.Context, watched *feed) {
	err := m.api.Watch(ctx, watched.collection, watched.resourceVersion, func(change client.Change[object]) {
		m.applyChange(watched, change)
	})
	if apierrors.IsNotFound(err) { // the type's CRD was deleted, and its objects with it
		m.applyChange(watched, client.Change[object]{Type: client.Replaced})
	} else {
		m.cancel(fmt.Errorf("watching %s: %w", watched.resource.name, err))
	}
}

func (m *mirror) applyChange(watched *feed, change client.Change[object]) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if change.Type == client.Replaced {
		m.recordUnlisted(watched, change.Objects)
	}
	for _, current := range change.Objects {
		if change.Type == client.Deleted {
			m.recordDeletion(current)
		} else {
			m.recordUpdate(current)
		}
	}
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// recordUnlisted records the deletion of the objects of a feed that its complete list lacks.
func (m *mirror) recordUnlisted(watched *feed, listed []*object) {
	isListed := map[types.UID]bool{}
	for _, current := range listed {
		isListed[current.uid] = true
	}
	namespace := watched.collection.Namespace
	for _, objects := range m.remaining {
		for uid, current := range objects {
			if current.resource == watched.resource && (namespace == "" || namespace == current.namespace) && !isListed[uid] {
				m.recordDeletion(current)
			}
		}
	}
}

func (m *mirror) recordDeletion(o *object) {
	if m.remove(o) {
		m.deletedCounts[m.scope.getRank(o).phase]++
	}
}

func (m *mirror) recordUpdate(o *object) {
	if !m.scope.contains(o) {
		// A deployer leaves the scope when it is suspended, and a volume when its policy becomes Retain.
		if m.remove(o) && m.scope.suspendsOnly(o) {
			m.suspendedCount++
		}
		return
	}
	if !m.isRemaining(o) {
		if !m.admitRecreation(o) {
			return
		}
		m.unconfirmed = append(m.unconfirmed, o)
	}
	m.scope.objects[o.uid] = o
	m.store(o)
}

// admitRecreation reports whether to process an object although a step may already have acted on one with its name. It
// fails the run if something keeps restoring the object.
func (m *mirror) admitRecreation(o *object) bool {
	requestCount := m.requestCounts[o.getKey()]
	// A policy engine restores its webhooks while it runs, so they are deleted again after the pods, and after the providers.
	extensionRanks := []rank{{phase{consumerTier, claimStage}, -1}, {phase{finalTier, apiExtensionStage}, 0}}
	switch stage := m.scope.getOwnPhase(o).stage; {
	case requestCount == 0:
	case stage == remainderStage:
		return false // such as a service mesh's root certificate, which every namespace gets for as long as it exists
	case stage == apiExtensionStage && requestCount <= len(extensionRanks):
		m.scope.ranks[o.uid] = extensionRanks[requestCount-1]
	case m.scope.suspendsOnly(o):
		m.cancel(source.Errorf(source.Position{}, "%s was resumed after it was suspended: it is made by %s", o, o.manager).
			Hintf("stop what resumes it, and run the teardown again"))
		return false
	case m.scope.findOwner(o) == nil || requestCount > maxRecreations:
		m.cancel(source.Errorf(source.Position{}, "%s came back after it was deleted: it is made by %s", o, o.manager).
			Hintf("stop that manager, and run the teardown again"))
		return false
	}
	return true
}

func (m *mirror) isRemaining(o *object) bool { return m.remaining[m.scope.ranks[o.uid]][o.uid] != nil }

func (m *mirror) store(o *object) {
	key := m.scope.getRank(o)
	if m.remaining[key] == nil {
		m.remaining[key], m.unrequested[key] = map[types.UID]*object{}, map[types.UID]bool{}
	}
	if m.remaining[key][o.uid] == nil {
		m.unrequested[key][o.uid] = true
	}
	m.remaining[key][o.uid] = o
}

// remove reports whether the object was among the remaining ones.
func (m *mirror) remove(o *object) bool {
	wasRemaining, key := m.isRemaining(o), m.scope.ranks[o.uid]
	delete(m.unrequested[key], o.uid)
	if delete(m.remaining[key], o.uid); len(m.remaining[key]) == 0 {
		delete(m.remaining, key)
	}
	return wasRemaining
}

// findLowestRank requires the mutex.
func (m *mirror) findLowestRank() (lowest rank, exists bool) {
	if len(m.remaining) == 0 {
		return rank{}, false
	}
	return slices.MinFunc(slices.Collect(maps.Keys(m.remaining)), rank.compare), true
}

// batch is the work that a step can do now.
type batch struct {
	// unconfirmed must be confirmed first. If there are any, objects is empty, so that the batch is taken after the prompt.
	unconfirmed, objects []*object
	// isFinal means that no object remains up to the step's phase.
	isFinal bool
}

// takeBatch returns the unrequested objects of the lowest rank, unless that rank is after limit.
func (m *mirror) takeBatch(limit phase) (result batch) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if len(m.unconfirmed) > 0 {
		result.unconfirmed, m.unconfirmed = m.unconfirmed, nil
		return result
	}
	lowest, exists := m.findLowestRank()
	if !exists || lowest.phase.compare(limit) > 0 {
		return batch{isFinal: true}
	}
	for uid := range m.unrequested[lowest] {
		current := m.remaining[lowest][uid]
		result.objects = append(result.objects, current)
		m.requestCounts[current.getKey()]++
	}
	clear(m.unrequested[lowest])
	return result
}

// listAwaited returns the objects of the lowest rank.
func (m *mirror) listAwaited() []*object {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	lowest, _ := m.findLowestRank()
	return slices.Collect(maps.Values(m.remaining[lowest]))
}

// takeCounts returns what has been deleted up to limit, by stage, and suspended since the previous call.
func (m *mirror) takeCounts(limit phase) (deletedCounts map[stage]int, suspendedCount int) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	deletedCounts = map[stage]int{}
	for key, count := range m.deletedCounts {
		if key.compare(limit) <= 0 {
			deletedCounts[key.stage] += count
			delete(m.deletedCounts, key)
		}
	}
	suspendedCount, m.suspendedCount = m.suspendedCount, 0
	return deletedCounts, suspendedCount
}

// confirmObjects returns an error if one of objects protects a namespace, or has an impact that the user does not confirm.
func (m *mirror) confirmObjects(ctx context.Context, objects []*object) error {
	m.mutex.Lock()
	err := m.scope.checkProtections(objects)
	impacts := m.scope.listImpacts(objects)
	m.mutex.Unlock()
	if err != nil || len(impacts) == 0 {
		return err
	}
	// An object may have been recreated since the previous call.
	return m.confirmImpacts(ctx, slices.Compact(impacts))
}
