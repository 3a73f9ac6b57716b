package fakecluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/watch"
)

type watchEvent struct {
	Type   watch.EventType `json:"type"`
	Object any             `json:"object"`
}

// watchStream is the position of a watch in the history.
type watchStream struct {
	request         Request
	matches         func(*object) bool
	resourceVersion int
	pendingEvents   []watchEvent
}

// CompactHistory expires the resourceVersions before the current one: a watch or a continue token at one gets 410 Gone.
func (c *Cluster) CompactHistory() {
	defer c.lock()()
	c.compactedVersion = len(c.history)
}

func (s *state) openWatch(resource *Resource, request Request) (*watchStream, error) {
	matches, err := parseSelectors(resource, request)
	if err != nil {
		return nil, err
	}
	isWatchList := request.Query.Get("sendInitialEvents") == "true"
	if isWatchList && s.settings.RejectWatchList {
		cause := field.Forbidden(field.NewPath("sendInitialEvents"), "the WatchList feature gate is disabled")
		return nil, apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "ListOptions"}, "", field.ErrorList{cause})
	}
	stream := &watchStream{request: request, matches: matches}
	stream.resourceVersion, _ = strconv.Atoi(request.Query.Get("resourceVersion"))
	if isWatchList || stream.resourceVersion == 0 {
		stream.resourceVersion = len(s.history)
		for _, stored := range s.selectObjects(matches) {
			stream.addEvent(watch.Added, stored)
		}
	}
	if isWatchList {
		stream.addEvent(watch.Bookmark, &object{resource: resource, ObjectMeta: metav1.ObjectMeta{
			ResourceVersion: strconv.Itoa(len(s.history)), Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"},
		}})
	}
	return stream, nil
}

func (w *watchStream) addEvent(eventType watch.EventType, stored *object) {
	w.pendingEvents = append(w.pendingEvents, watchEvent{eventType, formatObject(stored, w.request)})
}

// advanceWatch adds the events since the stream's resourceVersion. It returns a channel that is closed when there may be more,
// or nil if the stream has ended.
func (c *Cluster) advanceWatch(stream *watchStream) <-chan struct{} {
	defer c.lock()()
	if stream.resourceVersion < c.compactedVersion {
		err := apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", stream.resourceVersion, c.compactedVersion))
		stream.pendingEvents = append(stream.pendingEvents, watchEvent{watch.Error, convertToStatus(err)})
		return nil
	}
	for ; stream.resourceVersion < len(c.history); stream.resourceVersion++ {
		entry := c.history[stream.resourceVersion]
		switch matchedBefore, matchesNow := stream.matches(entry.previous), stream.matches(entry.next); {
		case matchedBefore && matchesNow:
			stream.addEvent(watch.Modified, entry.next)
		case matchesNow:
			stream.addEvent(watch.Added, entry.next)
		case matchedBefore:
			last := entry.previous.clone()
			last.ResourceVersion = strconv.Itoa(stream.resourceVersion + 1)
			stream.addEvent(watch.Deleted, last)
		}
	}
	return c.changed
}

// streamEvents writes events until the client disconnects or the stream ends.
func (c *Cluster) streamEvents(ctx context.Context, writer http.ResponseWriter, stream *watchStream) {
	encoder := json.NewEncoder(writer)
	for {
		changed := c.advanceWatch(stream)
		for _, event := range stream.pendingEvents {
			if encoder.Encode(event) != nil {
				return
			}
		}
		stream.pendingEvents = nil
		if http.NewResponseController(writer).Flush() != nil || changed == nil {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
