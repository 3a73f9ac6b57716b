package scheduling

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nozzle/runner/kubernetes/fakecluster"
)

func TestSimulatePlacement(t *testing.T) {
	inPool := fakecluster.WithNodeLabel("pool", "a")
	existingTaint := fakecluster.WithTaint("existing", "", corev1.TaintEffectNoSchedule)
	changeNode := func(options ...fakecluster.NodeOption) PlacementChange {
		return PlacementChange{Nodes: map[string]*corev1.Node{"w1": fakecluster.NewNode("w1", options...)}}
	}
	selectors := map[string]labels.Set{"ns": {"zone": "z"}}
	for name, test := range map[string]struct {
		change   PlacementChange
		expected []string
	}{
		"no change": {PlacementChange{}, []string{"misplaced old", "pending unscheduled"}},
		"label changed": {changeNode(fakecluster.WithNodeLabel("pool", "b")), []string{
			"misplaced selective", "misplaced old", "stranded selective",
		}},
		"label removed": {changeNode(), []string{"misplaced selective", "misplaced old", "pending unscheduled", "stranded selective"}},
		"NoSchedule taint": {changeNode(inPool, existingTaint), []string{
			"misplaced selective", "misplaced unmanaged", "misplaced old", "pending unscheduled", "stranded selective",
		}},
		"NoExecute taint": {changeNode(inPool, fakecluster.WithTaint("new", "", corev1.TaintEffectNoExecute)), []string{
			"misplaced selective", "misplaced unmanaged", "misplaced old", "pending unscheduled", "stranded selective", "stranded unmanaged",
			"evicted selective", "evicted unmanaged",
		}},
		"enforced selector": {PlacementChange{NodeSelectors: selectors, EnforcesNodeSelectors: true}, []string{
			"misplaced selective", "misplaced unmanaged", "misplaced old", "pending unscheduled", "stranded selective",
		}},
		"selector without admission": {PlacementChange{NodeSelectors: selectors}, []string{"misplaced old", "pending unscheduled"}},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t)
			owned := fakecluster.WithController("ReplicaSet", "web")
			cluster.Create(fakecluster.NewNode("w1", inPool), fakecluster.NewNode("w2", existingTaint),
				fakecluster.NewPod("ns", "selective", "w1", owned, fakecluster.WithNodeSelector("pool", "a")),
				fakecluster.NewPod("ns", "unmanaged", "w1"),
				fakecluster.NewPod("other", "old", "w2", owned),
				fakecluster.NewPod("ns", "unscheduled", "", fakecluster.WithNodeSelector("pool", "b")))
			c, snapshot := connectAndReadSnapshot(t, cluster)
			impact, err := snapshot.SimulatePlacement(t.Context(), c, test.change)
			if err != nil {
				t.Fatal(err)
			}
			var actual []string
			for _, entry := range impact.Misplaced {
				actual = append(actual, "misplaced "+entry.Pod.Name)
			}
			for _, entry := range impact.Pending {
				actual = append(actual, "pending "+entry.Pod.Name)
			}
			for _, entry := range impact.Stranded {
				actual = append(actual, "stranded "+entry.Pod.Name)
			}
			for _, pod := range impact.Evicted {
				actual = append(actual, "evicted "+pod.Name)
			}
			if !slices.Equal(actual, test.expected) {
				t.Errorf("expected %q, actual %q", test.expected, actual)
			}
		})
	}
}
