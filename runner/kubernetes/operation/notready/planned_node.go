package notready

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/drain"
	"nozzle/runner/kubernetes/object"
)

// disposition is what a plan does with a Node.
type disposition int

const (
	uncordonRecovered disposition = iota
	keepUnfenced
	deleteTainted
	deleteAfterFence
)

// plannedNode is a target with the state that the steps share. Only the step that is running on the target accesses it.
type plannedNode struct {
	node        *corev1.Node
	disposition disposition
	// pods are the evictable pods at the time of planning.
	pods []*corev1.Pod
	// isEvictable has an entry for each pod that has been observed on the Node.
	isEvictable map[types.UID]bool

	// cordonedByThisRun may also be true if the outcome of the request is unknown.
	cordonedByThisRun bool
	// observedOff is true if the Node was proven off when it was last observed.
	observedOff bool
	// isSkipped excludes the Node from the remaining steps, without a failure.
	isSkipped bool
}

func newPlannedNode(node *corev1.Node, disposition disposition) *plannedNode {
	return &plannedNode{node: node, disposition: disposition, isEvictable: map[types.UID]bool{}}
}

func (p *plannedNode) isToBeDeleted() bool {
	return p.disposition == deleteTainted || p.disposition == deleteAfterFence
}

// listEvictablePods also reports whether any of the pods was not in an earlier result. It classifies each pod once, since that
// takes a request for each pod of a DaemonSet.
func (p *plannedNode) listEvictablePods(ctx context.Context, api *client.Client) (pods []*corev1.Pod, hasNewPods bool, err error) {
	pods, err = api.List(ctx, object.SelectPodsOnNode(p.node.Name))
	if err != nil {
		return nil, false, err
	}
	unclassified := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		_, isClassified := p.isEvictable[pod.UID]
		return isClassified
	})
	newPods, err := drain.SelectEvictablePods(ctx, api, unclassified)
	if err != nil {
		return nil, false, err
	}
	for _, pod := range unclassified {
		p.isEvictable[pod.UID] = slices.Contains(newPods, pod)
	}
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !p.isEvictable[pod.UID] }), len(newPods) > 0, nil
}
