package notready

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/source"
)

const (
	uncordonStepName = "Uncordon the recovered Nodes"
	cordonStepName   = "Cordon"
	deleteStepName   = "Delete the Nodes"
)

// BuildPlan implements operation.Operation.
func (o *Operation) BuildPlan(ctx context.Context, state *operation.ClusterState) (*operation.Plan, error) {
	nodes, err := state.API.List(ctx, object.Nodes)
	if err != nil {
		return nil, err
	}
	plan := &operation.Plan{Cluster: fmt.Sprintf("%s (%s)", state.API.Description, humanize.FormatCount(len(nodes), "node"))}
	now := state.API.GetServerTime()
	recovered, eligible := o.classifyNodes(plan, nodes, now)
	if plan.Block(o.checkNodeLimit(nodes, eligible)); plan.Blockers != nil {
		return plan, nil
	}
	var plannedNodes []*plannedNode
	for _, node := range slices.Concat(recovered, eligible) {
		if state.IsConfirmedTarget(node.Name) {
			plannedNodes = append(plannedNodes, newPlannedNode(node, o.selectDisposition(node)))
		}
	}
	err = client.ForEach(ctx, plannedNodes, func(ctx context.Context, planned *plannedNode) (err error) {
		if planned.disposition != uncordonRecovered {
			planned.pods, _, err = planned.listEvictablePods(ctx, state.API)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, planned := range plannedNodes {
		addTarget(plan, planned, now)
	}
	if plannedNodes == nil {
		plan.AddNotef("", "No node to clear.")
	}
	o.addSteps(plan, state, plannedNodes)
	plan.Question = fmt.Sprintf("Act on %s?", humanize.JoinNames(plan.ListTargetNames()))
	return plan, nil
}

// classifyNodes returns the selected Nodes that have recovered and those that are eligible, and notes the other NotReady ones.
func (o *Operation) classifyNodes(plan *operation.Plan, nodes []*corev1.Node, now time.Time) (recovered, eligible []*corev1.Node) {
	var exemptions []string
	for _, node := range nodes {
		switch reason := o.findIneligibility(node, now); {
		case !o.Selector.Matches(labels.Set(node.Labels)):
		case reason == "":
			eligible = append(eligible, node)
		case hasRecovered(node):
			recovered = append(recovered, node)
		case !object.IsNodeReady(node):
			exemptions = append(exemptions, node.Name+": "+reason)
		}
	}
	plan.AddList("", "NotReady nodes to skip", exemptions)
	return recovered, eligible
}

// checkNodeLimit returns an error if so many Nodes are affected that a network partition is the likely cause.
func (o *Operation) checkNodeLimit(nodes, eligible []*corev1.Node) error {
	limit := max(1, len(nodes)/5)
	if o.MaxNodes != nil {
		limit = *o.MaxNodes
	}
	notReadyCount := len(slices.DeleteFunc(slices.Clone(nodes), object.IsNodeReady))
	// The Nodes behind a partition become eligible one after another, so the first of them is within any limit.
	isMajorityNotReady := o.MaxNodes == nil && len(eligible) > 0 && notReadyCount > max(limit, len(nodes)/2)
	if len(eligible) <= limit && !isMajorityNotReady {
		return nil
	}
	var names []string
	for _, node := range eligible {
		names = append(names, node.Name)
	}
	return source.Errorf(source.Position{},
		"%d of %s are NotReady and %d qualify (%s), with max_nodes at %d, which suggests a network partition",
		notReadyCount, humanize.FormatCount(len(nodes), "node"), len(eligible), humanize.JoinNames(names), limit).
		Hintf("if the machines have failed, pass -e max_nodes=%d", len(eligible))
}

func (o *Operation) selectDisposition(node *corev1.Node) disposition {
	switch {
	case hasRecovered(node):
		return uncordonRecovered
	case isProvenOff(node):
		return deleteTainted
	case o.Fence.isConfigured():
		return deleteAfterFence
	}
	return keepUnfenced
}

func addTarget(plan *operation.Plan, planned *plannedNode, now time.Time) {
	node := planned.node
	plan.Targets = append(plan.Targets, operation.Target{
		Name: node.Name, NodeName: node.Name, NodeUID: node.UID, SystemUUID: node.Status.NodeInfo.SystemUUID,
		Description: describeTarget(planned, now),
	})
	plan.AddList(node.Name, "Pods to evict", object.FormatPodNames(selectPodsToEvict(planned.pods)))
	if planned.disposition == keepUnfenced {
		plan.AddList(node.Name, "Pods that stay, as they may still be writing", object.FormatPodNames(selectStatefulPods(planned.pods)))
	}
	plan.Impacts = append(plan.Impacts, listImpacts(planned, planned.pods)...)
}

func describeTarget(planned *plannedNode, now time.Time) string {
	node := planned.node
	prefix := fmt.Sprintf("%s (NotReady for %s): cordon, evict, ", node.Name, getNotReadyDuration(node, now).Round(time.Second))
	switch planned.disposition {
	case keepUnfenced:
		return prefix + "keep the Node, as nothing proves that the machine is off"
	case deleteTainted:
		return prefix + "delete the Node, whose taint proves that the machine is off"
	case deleteAfterFence:
		return prefix + "run fence_command, and delete the Node if that succeeds"
	default:
		return node.Name + " has recovered: lift the cordon and any taint that " + operationName + " set"
	}
}

func selectPodsToEvict(pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return isStateful(pod) || pod.DeletionTimestamp != nil })
}

func selectStatefulPods(pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !isStateful(pod) })
}

// listImpacts returns what the plan's steps lose if the Node has these pods.
func listImpacts(planned *plannedNode, pods []*corev1.Pod) []operation.Impact {
	if !planned.isToBeDeleted() {
		return operation.ListEvictionImpacts(planned.node.Name, selectPodsToEvict(pods))
	}
	statefulPods := selectStatefulPods(pods)
	impacts := operation.ListEvictionImpacts(planned.node.Name, slices.Concat(selectPodsToEvict(pods), statefulPods))
	for _, pod := range statefulPods {
		impacts = append(impacts, operation.Impact{
			Target: planned.node.Name, Category: "Pods to force-delete once the machine is off",
			Description: object.FormatPodName(pod), Key: "force-delete/" + object.FormatPodName(pod),
		})
	}
	return impacts
}

func (o *Operation) addSteps(plan *operation.Plan, state *operation.ClusterState, plannedNodes []*plannedNode) {
	base := nodeStep{operation: o, state: state, nodes: map[string]*plannedNode{}}
	for _, planned := range plannedNodes {
		base.nodes[planned.node.Name] = planned
	}
	addStep := func(step operation.PlannedStep, dispositions ...disposition) {
		for _, planned := range plannedNodes {
			if slices.Contains(dispositions, planned.disposition) {
				step.Targets = append(step.Targets, planned.node.Name)
			}
		}
		// One Node's failure must not keep the workloads of the others from restarting.
		step.IsolateFailures = true
		plan.AddStep(step)
	}
	deleted := []disposition{deleteTainted, deleteAfterFence}
	notReady := []disposition{keepUnfenced, deleteTainted, deleteAfterFence}
	addStep(operation.PlannedStep{Name: uncordonStepName, EventReason: "Uncordoned", Step: uncordonStep{base}}, uncordonRecovered)
	addStep(operation.PlannedStep{Name: cordonStepName, EventReason: "Cordoned", Step: cordonStep{base}}, notReady...)
	addStep(operation.PlannedStep{Name: "Evict the stateless pods", EventReason: "PodsEvicted", Step: evictStep{base}}, notReady...)
	// The taint makes Kubernetes release the Node's pods and volumes, so a slow fence of another Node does not delay that.
	addStep(operation.PlannedStep{
		Name: "Mark as out of service", EventReason: "OutOfService", Irreversible: true, Step: taintStep{base},
	}, deleteTainted)
	addStep(operation.PlannedStep{
		Name: "Run fence_command", EventReason: "FenceCommand", Irreversible: true, Step: fenceStep{base},
	}, deleteAfterFence)
	addStep(operation.PlannedStep{
		Name: "Force-delete the pods", EventReason: "PodsForceDeleted", Irreversible: true, Step: forceDeleteStep{base, detachTimeout},
	}, deleted...)
	addStep(operation.PlannedStep{Name: deleteStepName, EventReason: "NodeDeleted", Irreversible: true, Step: deleteStep{base}}, deleted...)
}
