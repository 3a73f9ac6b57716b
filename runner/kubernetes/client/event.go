package client

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The Events of cluster-scoped objects are stored in the namespace default.
var nodeEvents = NewDynamicCollection[corev1.Event](corev1.SchemeGroupVersion.WithResource("events")).InNamespace(metav1.NamespaceDefault)

// RecordNodeEvent creates an Event that `kubectl describe node` and `kubectl get events` show.
func (c *Client) RecordNodeEvent(ctx context.Context, nodeName string, nodeUID types.UID, reason, message string) error {
	now := metav1.NewTime(c.GetServerTime())
	_, err := c.Create(ctx, nodeEvents, &corev1.Event{
		APIVersion: "v1", Kind: "Event", Name: fmt.Sprintf("%.236s.%x", nodeName, now.UnixNano()),
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: nodeName, UID: nodeUID},
		Type:           corev1.EventTypeNormal, Reason: reason, Message: message, Source: corev1.EventSource{Component: FieldManager},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) { // the request was retried
		return nil
	}
	return err
}
