package client

import (
	"context"
	"encoding/json"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

// conflictBackoff allows for a Node whose kubelet and controllers write it several times in a row.
var conflictBackoff = wait.Backoff{Steps: 8, Duration: 2 * time.Millisecond, Factor: 2, Jitter: 0.5}

// MergePatch is a JSON merge patch, or an object inside one. A nil value removes its key.
type MergePatch map[string]any

// DelayCancellation returns a context that ends Timeouts.Grace after ctx does, unless that has ended already. A write that
// is abandoned in flight may be applied later, after the rollback has found nothing to revert.
func (c *Client) DelayCancellation(ctx context.Context) (delayed context.Context, release func()) {
	if ctx.Err() != nil {
		return ctx, func() {}
	}
	delayed, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		_ = Sleep(delayed, c.Timeouts.Grace) // ends early on release
		cancel(context.Cause(ctx))
	})
	return delayed, func() {
		stop()
		cancel(nil)
	}
}

// Create creates object, a pointer to a struct that includes apiVersion and kind, and returns the server's version of it.
func (c *Client) Create[T any](ctx context.Context, collection Collection[T], object *T, options metav1.CreateOptions) (*T, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	options.FieldManager = FieldManager
	ctx, release := c.DelayCancellation(ctx)
	defer release()
	resource := c.dynamic.Resource(collection.Resource).Namespace(collection.Namespace)
	created, err := resource.Create(ctx, &unstructured.Unstructured{Object: content}, options)
	if err != nil {
		return nil, err
	}
	return convertUnstructured[T](created)
}

// Patch applies a merge patch. Set metadata.uid or metadata.resourceVersion in it to make it conditional.
func (c *Client) Patch[T any](ctx context.Context, collection Collection[T], name string, patch MergePatch) error {
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	ctx, release := c.DelayCancellation(ctx)
	defer release()
	resource := c.metadata.Resource(collection.Resource).Namespace(collection.Namespace)
	_, err = resource.Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: FieldManager})
	return err
}

// VersionedPointer is a pointer to a struct that embeds metav1.ObjectMeta.
type VersionedPointer[T any] interface {
	*T
	GetResourceVersion() string
}

// Modify reads the named object and applies the patch that buildPatch returns for it, on condition that the object has not
// changed in between; otherwise it starts again. A nil patch or a missing object is no change and no error.
func (c *Client) Modify[T any, P VersionedPointer[T]](
	ctx context.Context, collection Collection[T], name string, buildPatch func(*T) (MergePatch, error),
) (changed bool, err error) {
	err = RetryOnConflict(func() error {
		object, err := c.Get(ctx, collection, name)
		if object == nil {
			return err
		}
		patch, err := buildPatch(object)
		if patch == nil || err != nil {
			return err
		}
		metadata, hasMetadata := patch["metadata"].(MergePatch)
		if !hasMetadata {
			metadata = MergePatch{}
		}
		metadata["resourceVersion"], patch["metadata"] = P(object).GetResourceVersion(), metadata
		err = c.Patch(ctx, collection, name, patch)
		changed = MayHaveChanged(err)
		return IgnoreNotFound(err)
	})
	return changed, err
}

// Delete deletes the object with this UID, never a later object of the same name. An object that is absent is no error.
func (c *Client) Delete[T any](
	ctx context.Context, collection Collection[T], name string, uid types.UID, options metav1.DeleteOptions,
) error {
	options.Preconditions = &metav1.Preconditions{UID: &uid}
	err := c.metadata.Resource(collection.Resource).Namespace(collection.Namespace).Delete(ctx, name, options)
	if !apierrors.IsConflict(err) {
		return IgnoreNotFound(err)
	}
	// A conflict is either the failed precondition or an admission plugin's refusal.
	if c.IsAbsent(ctx, collection, name, uid) {
		return nil
	}
	return err
}

// IsAbsent reports whether the object with this name and UID is known not to exist. It needs only the permission to list.
func (c *Client) IsAbsent[T any](ctx context.Context, collection Collection[T], name string, uid types.UID) bool {
	named := NewMetadataCollection(collection.Resource).InNamespace(collection.Namespace).
		WithFieldSelector(fields.OneTermEqualSelector(metav1.ObjectNameField, name).String())
	objects, err := c.List(ctx, named)
	return err == nil && (len(objects) == 0 || objects[0].UID != uid)
}

// RetryOnConflict repeats a read-modify-write function while it fails with a Conflict error.
func RetryOnConflict(modify func() error) error {
	return retry.RetryOnConflict(conflictBackoff, modify)
}

// MayHaveChanged reports whether a write that returned err may have been applied. Only a refusal proves that it was not.
func MayHaveChanged(err error) bool {
	return apierrors.ReasonForError(err) == metav1.StatusReasonUnknown || apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err)
}
