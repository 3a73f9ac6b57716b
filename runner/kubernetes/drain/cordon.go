package drain

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/object"
)

// BuildCordonPatch returns the patch that cordons a Node on behalf of the operation owner.
func BuildCordonPatch(owner string) client.MergePatch { return buildCordonPatch(owner, true) }

// BuildUncordonPatch returns the patch that reverts BuildCordonPatch.
func BuildUncordonPatch() client.MergePatch { return buildCordonPatch(nil, nil) }

func buildCordonPatch(owner, unschedulable any) client.MergePatch {
	return client.MergePatch{
		"metadata": client.MergePatch{"annotations": client.MergePatch{object.CordonAnnotation: owner}},
		"spec":     client.MergePatch{"unschedulable": unschedulable},
	}
}

// CheckNodeUID returns an error if node is not the object with expectedUID, but a later one of the same name.
func CheckNodeUID(node *corev1.Node, expectedUID types.UID) error {
	if node.UID != expectedUID {
		return fmt.Errorf("Node %s was registered again after the plan was made: its UID is %s, expected %s", node.Name, node.UID, expectedUID)
	}
	return nil
}

// Cordon marks the Node with this name and UID unschedulable. An existing cordon keeps its owner.
func Cordon(ctx context.Context, c *client.Client, nodeName string, uid types.UID, owner string) (changed bool, err error) {
	return c.Modify(ctx, object.Nodes, nodeName, func(node *corev1.Node) (client.MergePatch, error) {
		if err := CheckNodeUID(node, uid); err != nil || node.Spec.Unschedulable {
			return nil, err
		}
		return BuildCordonPatch(owner), nil
	})
}

// Uncordon lifts the Node's cordon if the operation owner set it.
func Uncordon(ctx context.Context, c *client.Client, nodeName, owner string) (changed bool, err error) {
	return c.Modify(ctx, object.Nodes, nodeName, func(node *corev1.Node) (client.MergePatch, error) {
		if object.GetCordonOwner(node) != owner {
			return nil, nil
		}
		return BuildUncordonPatch(), nil
	})
}
