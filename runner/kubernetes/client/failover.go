package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// maxAttempts limits the attempts of a request that a healthy API server fails, as it does during an etcd election.
const maxAttempts = 6

var errClosed = errors.New("the API client is closed")

// UnavailableError means that no API server has been healthy for Timeouts.Outage.
type UnavailableError struct {
	Duration time.Duration
	Cause    error
}

func (e *UnavailableError) Error() string {
	return fmt.Sprintf("the Kubernetes API is down, and has been for %s: %v", e.Duration.Round(time.Second), e.Cause)
}

func (e *UnavailableError) Unwrap() error { return e.Cause }

// connection is an endpoint while it is in use. Cancelling it aborts its pending requests and watches.
type connection struct {
	*Endpoint
	ctx     context.Context
	cancel  context.CancelCauseFunc
	probing atomic.Bool
}

func newConnection(endpoint *Endpoint) *connection {
	ctx, cancel := context.WithCancelCause(context.Background())
	context.AfterFunc(ctx, func() { utilnet.CloseIdleConnectionsFor(endpoint.httpClient.Transport) })
	return &connection{Endpoint: endpoint, ctx: ctx, cancel: cancel}
}

// failoverTransport sends requests to the current endpoint, and replaces the endpoint when it fails.
type failoverTransport struct {
	Options
	connect  Connector
	caHashes []string
	// clockSkew is the time by which the API server's clock is ahead of the local clock.
	clockSkew atomic.Int64
	current   atomic.Pointer[connection]
	// reconnectLock is a semaphore of size 1, so that waiting for it can be cancelled. It guards outageStart.
	reconnectLock chan struct{}
	outageStart   time.Time
}

func newFailoverTransport(endpoint *Endpoint, connect Connector, options Options) *failoverTransport {
	t := &failoverTransport{Options: options, connect: connect, caHashes: endpoint.caHashes, reconnectLock: make(chan struct{}, 1)}
	t.current.Store(newConnection(endpoint))
	return t
}

func (t *failoverTransport) close() { t.current.Load().cancel(errClosed) }

// RoundTrip implements http.RoundTripper.
func (t *failoverTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	for attempt := 1; ; attempt++ {
		conn, err := t.getConnection(ctx)
		if err != nil {
			return nil, err
		}
		response, err := t.send(conn, request)
		if err != nil && ctx.Err() == nil {
			conn.cancel(err)
		}
		if err == nil && !isTransientStatus(response.StatusCode) || attempt == maxAttempts {
			return response, err
		}
		if err := Sleep(ctx, t.Timeouts.Retry<<(attempt-1)); err != nil {
			return nil, err
		}
	}
}

// isTransientStatus excludes 503, with which an aggregated API that has no backend responds indefinitely.
func isTransientStatus(code int) bool {
	return code == http.StatusInternalServerError || code == http.StatusBadGateway || code == http.StatusGatewayTimeout
}

// send makes one attempt. It buffers every response but a watch, so that a truncated response is retried too.
func (t *failoverTransport) send(conn *connection, original *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(original.Context())
	stopAborting := context.AfterFunc(conn.ctx, func() { cancel(context.Cause(conn.ctx)) })
	release := func() {
		stopAborting()
		cancel(nil)
	}
	response, err := t.sendAndProbe(ctx, conn, original)
	if err != nil {
		release()
		return nil, err
	}
	// The Date header has a resolution of one second.
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil && time.Until(date).Abs() > 2*time.Second {
		t.clockSkew.Store(int64(time.Until(date)))
	}
	if original.URL.Query().Has("watch") && response.StatusCode == http.StatusOK {
		response.Body = &watchBody{response.Body, release}
		return response, nil
	}
	defer release()
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	buffered := *response
	buffered.Body = io.NopCloser(bytes.NewReader(body))
	return &buffered, nil
}

// sendAndProbe sends the request, and probes the API server's health for as long as the request stays pending.
func (t *failoverTransport) sendAndProbe(ctx context.Context, conn *connection, original *http.Request) (*http.Response, error) {
	request := original.Clone(ctx)
	request.URL.Scheme, request.URL.Host, request.Host = conn.serverURL.Scheme, conn.serverURL.Host, ""
	if original.GetBody != nil {
		var err error
		if request.Body, err = original.GetBody(); err != nil {
			return nil, err
		}
	}
	pending, stopProbing := context.WithCancel(ctx)
	defer stopProbing()
	go func() {
		for Sleep(pending, t.Timeouts.Stall) == nil {
			t.probe(conn)
		}
	}()
	return conn.httpClient.Do(request)
}

func (t *failoverTransport) probe(conn *connection) {
	if !conn.probing.CompareAndSwap(false, true) {
		return
	}
	defer conn.probing.Store(false)
	if err := conn.CheckHealth(conn.ctx, t.Timeouts.Probe); err != nil {
		conn.cancel(err)
	}
}

// getConnection returns the current connection, or reconnects if it has failed. After an outage has exceeded its
// timeout, each call makes one more attempt.
func (t *failoverTransport) getConnection(ctx context.Context) (*connection, error) {
	if conn := t.current.Load(); conn.ctx.Err() == nil {
		return conn, nil
	}
	select {
	case t.reconnectLock <- struct{}{}:
		defer func() { <-t.reconnectLock }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	previous := t.current.Load()
	switch cause := context.Cause(previous.ctx); {
	case cause == nil:
		return previous, nil
	case errors.Is(cause, errClosed):
		return nil, cause
	}
	for {
		isFirstAttempt := t.outageStart.IsZero()
		if isFirstAttempt {
			t.outageStart = time.Now()
		}
		conn, err := t.reconnect(ctx, previous)
		switch outage := time.Since(t.outageStart); {
		case err == nil:
			return conn, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case outage >= t.Timeouts.Outage:
			return nil, &UnavailableError{Duration: outage, Cause: err}
		case isFirstAttempt:
			t.ReportProgress(fmt.Sprintf("the Kubernetes API is down; retrying for %s: %v", t.Timeouts.Outage, err))
		}
		if err := Sleep(ctx, 5*t.Timeouts.Retry); err != nil {
			return nil, err
		}
	}
}

func (t *failoverTransport) reconnect(ctx context.Context, previous *connection) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, max(t.Timeouts.Outage-time.Since(t.outageStart), t.Timeouts.Probe))
	defer cancel()
	endpoint, err := t.connect(ctx)
	if err != nil {
		return nil, err
	}
	isKnownCA := func(hash string) bool { return slices.Contains(t.caHashes, hash) }
	if len(t.caHashes) > 0 && !slices.ContainsFunc(endpoint.caHashes, isKnownCA) {
		return nil, fmt.Errorf("%s has the CA of another cluster", endpoint.Description)
	}
	if endpoint.Description != previous.Description {
		t.ReportProgress("continuing with the API server " + endpoint.Description)
	}
	conn := newConnection(endpoint)
	t.current.Store(conn)
	t.outageStart = time.Time{}
	return conn, nil
}

// watchBody releases a watch's context when its stream is closed.
type watchBody struct {
	io.ReadCloser
	release func()
}

func (b *watchBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
