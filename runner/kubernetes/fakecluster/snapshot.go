package fakecluster

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
)

// Snapshot is the state of all objects at one time.
type Snapshot struct{ objects map[objectKey]*object }

// TakeSnapshot returns the current state.
func (c *Cluster) TakeSnapshot() Snapshot {
	defer c.lock()()
	return Snapshot{maps.Clone(c.objects)}
}

// ListChangesSince returns the differences from snapshot as sorted lines such as "created pods default/web", "deleted nodes w1" and
// "modified deployments.apps default/web". It ignores resourceVersion and managedFields, so a change that was reverted is not
// listed, and it skips the resources named in ignoredResources, such as "events". An object with a new UID is deleted and created.
func (c *Cluster) ListChangesSince(snapshot Snapshot, ignoredResources ...string) []string {
	current := c.TakeSnapshot()
	var changes []string
	addChange := func(verb string, key objectKey) {
		if !slices.Contains(ignoredResources, key.resource.Name()) {
			changes = append(changes, verb+" "+key.String())
		}
	}
	for key, previous := range snapshot.objects {
		if next := current.objects[key]; next == nil || next.UID != previous.UID {
			addChange("deleted", key)
		} else if next != previous && !hasSameContent(previous, next) {
			addChange("modified", key)
		}
	}
	for key, next := range current.objects {
		if previous := snapshot.objects[key]; previous == nil || previous.UID != next.UID {
			addChange("created", key)
		}
	}
	slices.Sort(changes)
	return changes
}

func hasSameContent(previous, next *object) bool {
	metadata := next.ObjectMeta
	metadata.ResourceVersion, metadata.ManagedFields = previous.ResourceVersion, previous.ManagedFields
	return reflect.DeepEqual(previous.fields, next.fields) && equality.Semantic.DeepEqual(previous.ObjectMeta, metadata)
}
