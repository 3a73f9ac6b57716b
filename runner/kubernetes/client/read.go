package client

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	watchtools "k8s.io/client-go/tools/watch"
)

var errConditionMet = errors.New("the condition is met")

// Get returns the named object, or nil and no error if it does not exist.
func (c *Client) Get[T any](ctx context.Context, collection Collection[T], name string) (*T, error) {
	object, err := collection.newReader(c, collection.Resource, collection.Namespace).get(ctx, name)
	if err != nil {
		return nil, IgnoreNotFound(err)
	}
	return collection.decode(object)
}

// List returns all objects of the collection.
func (c *Client) List[T any](ctx context.Context, collection Collection[T]) ([]*T, error) {
	objects, _, err := c.ListWithVersion(ctx, collection)
	return objects, err
}

// ListWithVersion also returns the resourceVersion from which Watch continues.
func (c *Client) ListWithVersion[T any](ctx context.Context, collection Collection[T]) (objects []*T, resourceVersion string, err error) {
	list := collection.newReader(c, collection.Resource, collection.Namespace).list
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := list(ctx, options)
		if err == nil {
			resourceVersion, err = meta.NewAccessor().ResourceVersion(page)
		}
		return page, err
	})
	pages.PageBufferSize = 0 // one page is downloaded while the previous one is processed
	err = pages.EachListItemWithAlloc(ctx, metav1.ListOptions{FieldSelector: collection.FieldSelector}, func(object runtime.Object) error {
		decoded, err := collection.decode(object)
		objects = append(objects, decoded)
		return err
	})
	if err != nil {
		return nil, "", fmt.Errorf("listing %s: %w", collection.Resource.GroupResource(), err)
	}
	return objects, resourceVersion, nil
}

// ChangeType distinguishes the notifications of a watch.
type ChangeType int

const (
	// Replaced means that Objects is the complete collection.
	Replaced ChangeType = iota
	// Updated means that Objects were created or modified.
	Updated
	// Deleted means that Objects no longer exist.
	Deleted
)

// Change is one notification of a watch.
type Change[T any] struct {
	Type    ChangeType
	Objects []*T
}

// Watch calls handle for every change after resourceVersion, until ctx ends or the request fails permanently. If
// resourceVersion is empty or expires, it lists the collection and reports it as Replaced, so no change is missed.
func (c *Client) Watch[T any](ctx context.Context, collection Collection[T], resourceVersion string, handle func(Change[T])) error {
	for ; ; resourceVersion = "" {
		if resourceVersion == "" {
			objects, listVersion, err := c.ListWithVersion(ctx, collection)
			if err != nil {
				return preferCause(ctx, err)
			}
			resourceVersion = listVersion
			handle(Change[T]{Replaced, objects})
		}
		err := c.watchFrom(ctx, collection, resourceVersion, handle)
		if !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
			return err
		}
	}
}

func (c *Client) watchFrom[T any](ctx context.Context, collection Collection[T], resourceVersion string, handle func(Change[T])) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	startWatch := collection.newReader(c, collection.Resource, collection.Namespace).watch
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, resourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = collection.FieldSelector
			stream, err := startWatch(ctx, options)
			// The retry watcher would retry these errors indefinitely.
			if IsUnavailable(err) || apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) ||
				apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
				cancel(err)
			}
			return stream, err
		},
	})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		object, err := collection.decode(event.Object)
		if err != nil {
			return err
		}
		change := Change[T]{Updated, []*T{object}}
		if event.Type == watch.Deleted {
			change.Type = Deleted
		}
		handle(change)
	}
	return preferCause(ctx, fmt.Errorf("the watch of %s ended", collection.Resource.GroupResource()))
}

// WaitUntil watches the collection, starting with a Replaced change, until condition returns true.
func (c *Client) WaitUntil[T any](ctx context.Context, collection Collection[T], condition func(Change[T]) bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err := c.Watch(ctx, collection, "", func(change Change[T]) {
		if ctx.Err() == nil && condition(change) {
			cancel(errConditionMet)
		}
	})
	if errors.Is(context.Cause(ctx), errConditionMet) {
		return nil
	}
	return err
}

// ObjectPointer is a pointer to a struct that embeds metav1.ObjectMeta.
type ObjectPointer[T any] interface {
	*T
	GetUID() types.UID
}

// WaitForDeletion waits until objects have left the collection, and calls onDeleted once with the UID of each.
func (c *Client) WaitForDeletion[T any, P ObjectPointer[T]](
	ctx context.Context, collection Collection[T], objects []*T, onDeleted func(types.UID),
) error {
	if len(objects) == 0 {
		return nil
	}
	collectUIDs := func(objects []*T) map[types.UID]bool {
		uids := make(map[types.UID]bool, len(objects))
		for _, object := range objects {
			uids[P(object).GetUID()] = true
		}
		return uids
	}
	remaining := collectUIDs(objects)
	return c.WaitUntil(ctx, collection, func(change Change[T]) bool {
		reported := collectUIDs(change.Objects)
		candidates := reported
		if change.Type == Replaced {
			candidates = remaining
		}
		for uid := range candidates {
			if remaining[uid] && (change.Type == Deleted || !reported[uid]) {
				delete(remaining, uid)
				onDeleted(uid)
			}
		}
		return len(remaining) == 0
	})
}

// preferCause returns the cause of ctx if it has ended, since client-go reports only context.Canceled.
func preferCause(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// IgnoreNotFound returns nil for a NotFound error, and any other error unchanged.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// IsUnavailable reports whether err is an *UnavailableError.
func IsUnavailable(err error) bool {
	_, unavailable := errors.AsType[*UnavailableError](err)
	return unavailable
}
