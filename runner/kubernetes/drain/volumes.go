package drain

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/object"
)

var volumeAttachments = client.NewDynamicCollection[volumeAttachment](
	schema.GroupVersionResource{Group: "storage.k8s.io", Version: "v1", Resource: "volumeattachments"})

type volumeAttachment struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		NodeName string `json:"nodeName"`
		Source   struct {
			VolumeName string `json:"persistentVolumeName"`
		} `json:"source"`
	} `json:"spec"`
}

// WaitForDetachment waits until the node's volumes are detached, except those of the pods that a drain leaves on it.
func WaitForDetachment(ctx context.Context, c *client.Client, nodeName string, pending *client.PendingSet) error {
	attachments, err := c.List(ctx, volumeAttachments)
	attachments = slices.DeleteFunc(attachments, func(attachment *volumeAttachment) bool { return attachment.Spec.NodeName != nodeName })
	if len(attachments) == 0 {
		return err
	}
	volumesInUse, err := listVolumesInUse(ctx, c, nodeName)
	if err != nil {
		return err
	}
	attachments = slices.DeleteFunc(attachments, func(attachment *volumeAttachment) bool {
		return slices.Contains(volumesInUse, attachment.Spec.Source.VolumeName)
	})
	for _, attachment := range attachments {
		pending.Add(attachment.UID, fmt.Sprintf("volume %s to detach from %s", attachment.Spec.Source.VolumeName, nodeName))
	}
	return c.WaitForDeletion(ctx, volumeAttachments, attachments, pending.Remove)
}

func listVolumesInUse(ctx context.Context, c *client.Client, nodeName string) (volumeNames []string, err error) {
	pods, err := c.List(ctx, object.SelectPodsOnNode(nodeName))
	for _, pod := range pods {
		for _, claimName := range object.ListClaimNames(pod) {
			claim, err := c.Get(ctx, client.PersistentVolumeClaims.InNamespace(pod.Namespace), claimName)
			if err != nil {
				return nil, err
			}
			if claim != nil {
				volumeNames = append(volumeNames, claim.Spec.VolumeName)
			}
		}
	}
	return volumeNames, err
}
