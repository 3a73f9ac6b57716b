package placement

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/drain"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/kubernetes/operation"
)

// NodeSpec is a valid set of labels and taints that a Node must have, and must not have.
type NodeSpec struct {
	labels          labels.Set
	absentLabelKeys []string
	taints          []corev1.Taint
	// absentTaints match any value, and any effect if theirs is empty.
	absentTaints []corev1.Taint
}

func (s *NodeSpec) isEmpty() bool {
	return s == nil || len(s.labels)+len(s.absentLabelKeys)+len(s.taints)+len(s.absentTaints) == 0
}

func (s *NodeSpec) isTaintAbsent(taint corev1.Taint) bool {
	return slices.ContainsFunc(s.absentTaints, func(absent corev1.Taint) bool {
		return absent.Key == taint.Key && (absent.Effect == "" || absent.Effect == taint.Effect)
	})
}

// nodeUpdate is the result of applying a NodeSpec to a Node.
type nodeUpdate struct {
	node *corev1.Node
	// changes are phrases such as "set label pool=a". There are none if the Node already conforms.
	changes []string
	patch   client.MergePatch
}

// computeUpdate does not modify current.
func (s *NodeSpec) computeUpdate(current *corev1.Node) nodeUpdate {
	node := *current
	node.Labels, node.Spec.Taints = labels.Merge(current.Labels, s.labels), slices.Clone(current.Spec.Taints)
	var changes []string
	labelPatch := client.MergePatch{}
	for _, key := range slices.Sorted(maps.Keys(s.labels)) {
		if currentValue, found := current.Labels[key]; !found || currentValue != s.labels[key] {
			labelPatch[key], changes = s.labels[key], append(changes, fmt.Sprintf("set label %s=%s", key, s.labels[key]))
		}
	}
	for _, key := range s.absentLabelKeys {
		if _, found := node.Labels[key]; found {
			delete(node.Labels, key)
			labelPatch[key], changes = nil, append(changes, "remove label "+key)
		}
	}
	for _, taint := range s.taints {
		switch index := slices.IndexFunc(node.Spec.Taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) }); {
		case index < 0:
			node.Spec.Taints = append(node.Spec.Taints, taint)
		case node.Spec.Taints[index].Value != taint.Value:
			node.Spec.Taints[index] = taint
		default:
			continue
		}
		changes = append(changes, "set taint "+taint.ToString())
	}
	for _, taint := range node.Spec.Taints {
		if s.isTaintAbsent(taint) {
			changes = append(changes, "remove taint "+taint.ToString())
		}
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, s.isTaintAbsent)
	return nodeUpdate{&node, changes, client.MergePatch{
		"metadata": client.MergePatch{"labels": labelPatch}, "spec": client.MergePatch{"taints": node.Spec.Taints},
	}}
}

// listImpacts makes each change an impact, so that a change which was not confirmed is drift.
func (u nodeUpdate) listImpacts() (impacts []operation.Impact) {
	for _, change := range u.changes {
		impacts = append(impacts, buildChangeImpact("Node "+u.node.Name, change))
	}
	return impacts
}

func buildChangeImpact(subject, change string) operation.Impact {
	return operation.Impact{Category: subject, Description: change, Key: subject + ": " + change}
}

// nodeStep applies a host's NodeSpec to its Node in one conditional write.
type nodeStep struct {
	operation.BaseStep
	state *operation.ClusterState
	specs map[string]*NodeSpec
}

// Apply implements operation.Step.
func (s nodeStep) Apply(ctx context.Context, target operation.Target) (operation.Outcome, error) {
	var update nodeUpdate
	changed, err := s.state.API.Modify(ctx, object.Nodes, target.NodeName, func(node *corev1.Node) (client.MergePatch, error) {
		update = s.specs[target.Name].computeUpdate(node)
		if err := drain.CheckNodeUID(node, target.NodeUID); err != nil || update.changes == nil {
			return nil, err
		}
		return update.patch, s.state.ConfirmImpacts(ctx, update.listImpacts())
	})
	if err == nil && !changed && (update.node == nil || update.changes != nil) {
		err = fmt.Errorf("Node %s no longer exists", target.NodeName)
	}
	return buildOutcome(changed, update.changes, err)
}

// buildOutcome returns the result of a single write. Its summary is set only if the write is known to have been applied.
func buildOutcome(changed bool, changes []string, err error) (operation.Outcome, error) {
	if !changed || err != nil {
		return operation.Outcome{Changed: changed}, err
	}
	return operation.Outcome{Changed: true, Summary: formatSummary(changes)}, nil
}

// formatSummary joins changes in the past tense.
func formatSummary(changes []string) string {
	phrases := slices.Clone(changes)
	for i, phrase := range phrases {
		if subject, isRemoval := strings.CutPrefix(phrase, "remove "); isRemoval {
			phrases[i] = "removed " + subject
		}
	}
	return strings.Join(phrases, ", ")
}
