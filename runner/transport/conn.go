package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"

	"nozzle/runner/remote/agent"
	"nozzle/runner/transport/sshclient"
	"nozzle/runner/value"
	"nozzle/runner/wire"
)

// Conn runs things on one host as one user. It is safe for concurrent use. An error from it is an *UnreachableError,
// the cause of the context's end, or else a failure of the task.
type Conn struct {
	pool   *Pool
	target Target
	become Become
}

// inProcess reports whether modules run in this process, with no agent.
func (c *Conn) inProcess() bool { return c.target.Local && c.become == Become{} }

// Same reports whether both lead to the same host as the same user.
func (c *Conn) Same(other *Conn) bool { return *c == *other }

// Warm connects and starts the agent now.
func (c *Conn) Warm(ctx context.Context) error {
	if c.inProcess() {
		return nil
	}
	h, err := c.pool.acquire(c.target)
	if err != nil {
		return err
	}
	defer c.pool.release(h)
	_, err = h.session(ctx, c.become)
	return err
}

// Reset makes the next use of the host, as any user, log in afresh. What is running there finishes first.
func (c *Conn) Reset() {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	if h := c.pool.hosts[c.target]; h != nil {
		c.pool.retire(h)
	}
}

// exchange is a stream to an agent. Its host stays open until it is closed.
type exchange struct {
	*wire.Stream
	session *session
	// closed is closed by release.
	closed  chan struct{}
	release func()
}

func (e *exchange) Close() error {
	defer e.release()
	return e.Stream.Close()
}

// open starts an exchange. A request that is not nil is all that will be sent.
func (c *Conn) open(ctx context.Context, request []byte) (*exchange, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	h, err := c.pool.acquire(c.target)
	if err != nil {
		return nil, err
	}
	// An agent can end between being found and being asked. Nothing was sent then, so another can take over.
	for attempts := 0; attempts < maxStarts; {
		var s *session
		if s, err = h.session(ctx, c.become); err != nil {
			break
		}
		if attempts == 0 && s.hasStaleLogin.Load() {
			if err = h.replaceStaleAgent(ctx, s); err != nil {
				break
			}
			attempts++
			continue
		}
		var stream *wire.Stream
		if stream, err = s.link.Open(request); err == nil {
			c.pool.roundTrips.Add(1)
			closed := make(chan struct{})
			return &exchange{stream, s, closed, sync.OnceFunc(func() {
				close(closed)
				if s.retired.Load() {
					s.link.CloseIfIdle(errPoolClosed)
				}
				c.pool.release(h)
			})}, nil
		}
		if !s.dismissed.Load() {
			attempts++
		}
	}
	c.pool.release(h)
	return nil, err
}

// ask opens an exchange with one request, and returns it with the answer.
func (c *Conn) ask(ctx context.Context, kind wire.Kind, request *value.Dict, onTransaction func(string)) (*exchange, *value.Dict, error) {
	message, err := wire.EncodeDict(kind, request)
	if err != nil {
		return nil, nil, err
	}
	e, err := c.open(ctx, nil)
	if err != nil {
		return nil, nil, err
	}
	defer e.interruptOnCancel(ctx)()
	_, _ = e.Write(message) // A failure shows in the answer.
	answer, err := c.await(ctx, e, wire.Call{}, onTransaction)
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		e.Close()
		return nil, nil, err
	}
	return e, answer, nil
}

// Dial connects to an address from the host. It needs no forwarding from sshd.
func (c *Conn) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if c.inProcess() {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	e, _, err := c.ask(ctx, wire.KindDial, value.DictOf("network", network, "address", address), nil)
	if err != nil {
		return nil, err
	}
	return sshclient.Pipe(e), nil
}

// Run runs the calls in order, for one round trip, and hands each result to each as it arrives, on the caller's
// goroutine. When ctx ends, the running call's commands are stopped and the rest are not started.
func (c *Conn) Run(ctx context.Context, calls []wire.Call, each func(i int, result *value.Dict)) error {
	tracker := &transactionTracker{ctx: ctx, conn: c}
	if slices.ContainsFunc(calls, canChangeAccounts) {
		c.dismissOtherUsers()
	}
	if c.inProcess() || len(calls) == 0 {
		return tracker.finish(runInProcess(ctx, calls, each, tracker.update))
	}
	// The calls that a stale agent has declined go to its successor.
	for nextIndex, staleCount := 0, 0; ; {
		err := c.runBatch(ctx, calls[nextIndex:], func(_ int, result *value.Dict) {
			each(nextIndex, result)
			nextIndex, staleCount = nextIndex+1, 0
		}, tracker.update)
		if staleCount++; !errors.Is(err, errStaleAgent) || staleCount == maxStarts {
			return tracker.finish(err)
		}
	}
}

func (c *Conn) runBatch(ctx context.Context, calls []wire.Call, each func(int, *value.Dict), onTransaction func(string)) error {
	b := &batch{calls: calls}
	first := b.encode()
	if len(first) == 0 {
		return b.err
	}
	request := first
	if b.more() || len(first) > wire.MaxFrame {
		request = nil
	}
	e, err := c.open(ctx, request)
	if err != nil {
		return err
	}
	defer e.Close()
	defer e.interruptOnCancel(ctx)()
	if request == nil {
		go b.send(e, first)
	}
	if len(calls) > 1 {
		go e.sendHeartbeats()
	}
	for i := range calls {
		if err := b.failure(i); err != nil {
			return err
		}
		result, err := c.await(ctx, e, calls[i], onTransaction)
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if i == len(calls)-1 {
			e.Release()
		}
		// After an interrupt, reading goes on: the agent may have started the next call already.
		if ctx.Err() == nil {
			each(i, result)
		} else if i == len(calls)-1 {
			return context.Cause(ctx)
		}
	}
	return nil
}

func runInProcess(ctx context.Context, calls []wire.Call, each func(int, *value.Dict), onTransaction func(string)) error {
	for i, call := range calls {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		call.OnTransaction = onTransaction
		result := agent.Execute(ctx, call)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		each(i, result)
	}
	return nil
}

// maxPayloadOpens bounds how often a host may ask for one call's payload.
const maxPayloadOpens = 16

// await serves a running call's payload and output until its result comes.
func (c *Conn) await(ctx context.Context, e *exchange, call wire.Call, onTransaction func(program string)) (*value.Dict, error) {
	for opens := 0; ; {
		kind, size, err := wire.ReadHeader(e.Stream)
		var body string
		if err == nil && kind != wire.KindOutput {
			body, err = wire.ReadBody(e.Stream, size)
		}
		switch {
		case errors.Is(err, wire.ErrQuit):
			return nil, errors.New("the agent was told to stop, as at a shutdown; the task may have been partly done")
		case err != nil:
			return nil, err
		case kind == wire.KindResult:
			return wire.DecodeDict(body)
		case kind == wire.KindStale:
			return nil, cmp.Or(e.session.host.replaceStaleAgent(ctx, e.session), errStaleAgent)
		case kind == wire.KindTransaction && onTransaction != nil:
			onTransaction(body)
		case kind == wire.KindOutput && call.Output != nil:
			if _, err := e.CopyN(call.Output, int64(size)); err != nil {
				return nil, err
			}
		case kind == wire.KindWantPayload && call.Payload != nil && opens < maxPayloadOpens:
			opens++
			c.pool.roundTrips.Add(1)
			go sendPayload(e, body, call.Payload.Open)
		case kind == wire.KindWantChecksum && call.Payload != nil && call.Payload.Checksum != nil && opens < maxPayloadOpens:
			opens++
			c.pool.roundTrips.Add(1)
			go sendPayload(e, body, func() (io.ReadCloser, error) {
				sum, err := call.Payload.Checksum()
				return io.NopCloser(strings.NewReader(sum)), err
			})
		default:
			return nil, fmt.Errorf("%w: the agent sent what was not asked for", wire.ErrProtocol)
		}
	}
}

func sendPayload(e *exchange, token string, open func() (io.ReadCloser, error)) {
	stream, err := e.session.link.Open(nil)
	if err != nil {
		return
	}
	// The module closes the stream when it has read enough. One that does not is cut off when its batch ends.
	stop := context.AfterFunc(e.Context(), func() { stream.Close() })
	context.AfterFunc(stream.Context(), func() { stop() })
	if wire.WriteBytes(stream, wire.KindPayload, []byte(token)) != nil {
		return
	}
	file, err := open()
	if err == nil {
		defer file.Close()
		_, err = io.CopyBuffer(stream, struct{ io.Reader }{file}, make([]byte, wire.MaxFrame))
	}
	if err != nil {
		stream.Abort(err)
	} else {
		stream.CloseWrite()
	}
}
