package drain

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/object"
)

// finalizerTimeout limits the wait for a deleted Node's finalizers.
const finalizerTimeout = time.Minute

// DeleteNode deletes the Node with this name and UID, and the objects of the pods still bound to it, whose termination
// no kubelet will confirm. It fails if a kubelet has registered the Node again.
func DeleteNode(ctx context.Context, c *client.Client, nodeName string, uid types.UID) (changed bool, err error) {
	node, err := c.Get(ctx, object.Nodes, nodeName)
	if node == nil {
		return false, err
	}
	if err := CheckNodeUID(node, uid); err != nil {
		return false, err
	}
	// A later run finds no Node, and so would leave the pods to the garbage collector.
	ctx, release := c.DelayCancellation(ctx)
	defer release()
	if err := c.Delete(ctx, client.Nodes, nodeName, uid, metav1.DeleteOptions{}); err != nil {
		return client.MayHaveChanged(err), fmt.Errorf("deleting Node %s: %w", nodeName, err)
	}
	pods, err := c.List(ctx, object.SelectPodsOnNode(nodeName))
	if err != nil {
		return true, err
	}
	if err := client.ForEach(ctx, pods, func(ctx context.Context, pod *corev1.Pod) error { return ForceDelete(ctx, c, pod) }); err != nil {
		return true, err
	}
	if err := waitForFinalizers(ctx, c, node); err != nil {
		return true, err
	}
	successor, err := c.Get(ctx, object.Nodes, nodeName)
	if successor != nil && successor.UID != uid {
		return true, fmt.Errorf("Node %s was deleted and has registered again: its kubelet is still running", nodeName)
	}
	return true, err
}

func waitForFinalizers(ctx context.Context, c *client.Client, node *corev1.Node) error {
	if len(node.Finalizers) == 0 {
		return nil
	}
	description := fmt.Sprintf("the finalizers %s of Node %s", strings.Join(node.Finalizers, ", "), node.Name)
	defer c.StartProgressReports(func() []string { return []string{description} })()
	ctx, cancel := context.WithTimeout(ctx, finalizerTimeout)
	defer cancel()
	if err := c.WaitForDeletion(ctx, object.Nodes, []*corev1.Node{node}, func(types.UID) {}); err != nil {
		return fmt.Errorf("waiting for %s: %w", description, err)
	}
	return nil
}
