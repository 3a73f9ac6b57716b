package transport

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"nozzle/runner/transport/sshclient"
	"nozzle/runner/transport/sshconfig"
)

const (
	// A host that keeps the run waiting is named after firstNotice, and again every laterNotices.
	firstNotice, laterNotices = 5 * time.Second, 30 * time.Second
	// maxRetryPause caps the pause between the Retries of a Target, which doubles as Ansible's does.
	maxRetryPause = 30 * time.Second
	// maxDials bounds the connections that one command makes in search of a session.
	maxDials = 8
)

// host is a target's connections and agents, from first use until it is reset.
type host struct {
	pool     *Pool
	target   Target
	ctx      context.Context
	cancel   context.CancelCauseFunc
	closed   chan struct{}
	settings func() (*sshconfig.Settings, error)
	// flights lets all who need the same connection or agent share one attempt, and its failure.
	flights       singleflight.Group
	descriptors   atomic.Int32
	needsTerminal atomic.Bool
	warmedEarly   atomic.Bool

	// The pool's lock guards these two.
	users int
	shut  bool

	mu sync.Mutex
	// clients has more than one entry only where the server limits the sessions of a connection.
	clients  []*sshclient.Client
	sessions map[Become]*session
	// loginTime is when the oldest of clients logged in, or when a new login was last tried.
	loginTime time.Time
	// retiredSessions may still serve the requests that they had when they became stale.
	retiredSessions []*session
}

func newHost(p *Pool, target Target) *host {
	h := &host{pool: p, target: target, closed: make(chan struct{}), sessions: map[Become]*session{}}
	h.ctx, h.cancel = context.WithCancelCause(p.ctx)
	h.settings = sync.OnceValues(func() (*sshconfig.Settings, error) {
		return p.resolver().Resolve(sshconfig.Request{
			Host: target.address(), Port: target.Port, User: target.User, IdentityFile: target.PrivateKeyFile,
			Timeout: target.Timeout, SkipHostKeyCheck: !target.HostKeyChecking, Args: target.SSHArgs,
		})
	})
	return h
}

// share runs work once for all who ask for key meanwhile. It goes on if they give up, until the host is closed.
func (h *host) share(ctx context.Context, key string, work func() (any, error)) (any, error) {
	select {
	case result := <-h.flights.DoChan(key, work):
		return result.Val, result.Err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// live returns the agent that is up for a user, or nil.
func (h *host) live(become Become) *session {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.sessions[become]; s != nil && !s.ended() && !s.retired.Load() {
		return s
	}
	return nil
}

// session returns a user's agent, starting it if need be.
func (h *host) session(ctx context.Context, become Become) (*session, error) {
	if s := h.live(become); s != nil {
		return s, nil
	}
	started, err := h.share(ctx, fmt.Sprintf("%q", become), func() (any, error) {
		if s := h.live(become); s != nil {
			return s, nil
		}
		s, err := startSession(h, become)
		if err != nil {
			return nil, err
		}
		if become != (Become{}) && become.User != "root" {
			h.pool.registerUnprivileged(s)
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.ctx.Err() != nil {
			s.link.Close(errPoolClosed)
		}
		h.sessions[become] = s
		return s, nil
	})
	if err != nil {
		return nil, err
	}
	return started.(*session), nil
}

// launch starts a command line on the host. A patient launch goes by the target's settings for trying again; the
// other kind makes one short attempt, for a caller that has its own loop.
func (h *host) launch(ctx context.Context, command string, terminal sshclient.Terminal, patient bool) (*sshclient.Process, error) {
	if h.target.Local {
		return launchLocally(command, terminal)
	}
	var tried []*sshclient.Client
	err := sshclient.ErrLost
	for dials := 0; ; {
		client := h.clientBesides(tried)
		if client == nil {
			if dials++; dials > maxDials {
				return nil, unreachable(err)
			}
			if _, err := h.share(ctx, fmt.Sprint("dial ", patient), func() (any, error) { return nil, h.dial(tried, patient) }); err != nil {
				return nil, err
			}
			continue
		}
		var process *sshclient.Process
		switch process, err = client.Start(ctx, command, terminal); {
		case err == nil || ctx.Err() != nil:
			return process, err
		case errors.Is(err, sshclient.ErrNoSession) || errors.Is(err, sshclient.ErrLost):
			tried = append(tried, client)
		default:
			return nil, unreachable(err)
		}
	}
}

func unreachable(err error) error {
	return &UnreachableError{fmt.Errorf("Failed to connect to the host via ssh: %w", err)}
}

func (h *host) clientBesides(tried []*sshclient.Client) *sshclient.Client {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clients = slices.DeleteFunc(h.clients, func(c *sshclient.Client) bool { return !c.Alive() })
	for _, client := range h.clients {
		if !slices.Contains(tried, client) {
			return client
		}
	}
	return nil
}

// dial adds a connection, unless one that has not been tried has just appeared.
func (h *host) dial(tried []*sshclient.Client, patient bool) error {
	if h.clientBesides(tried) != nil {
		return nil
	}
	settings, err := h.settings()
	if err != nil {
		return unreachable(err)
	}
	release := func() {}
	if settings.Jump == nil {
		if err := h.pool.reserveDescriptor(h.ctx); err != nil {
			return err
		}
		h.descriptors.Add(1)
		release = func() {
			h.descriptors.Add(-1)
			<-h.pool.descriptors
		}
	}
	h.trace("connecting to %s as %s", settings.Address, settings.User)
	client, err := h.connect(*settings, patient)
	if err != nil {
		release()
		return unreachable(err)
	}
	stop := context.AfterFunc(h.ctx, client.Close)
	go func() {
		client.Wait()
		stop()
		release()
	}()
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.clients) == 0 {
		h.loginTime = time.Now()
	}
	h.clients = append(h.clients, client)
	return nil
}

func (h *host) connect(settings sshconfig.Settings, patient bool) (*sshclient.Client, error) {
	if !patient {
		settings.Attempts, settings.Timeout = 1, h.pool.options.Lease/6
		return h.pool.dialer.Dial(h.ctx, &settings, h.target.Password)
	}
	defer h.announceWait(settings.Address)()
	for retries, pause := 0, time.Duration(0); ; retries, pause = retries+1, min(2*pause+time.Second, maxRetryPause) {
		client, err := h.pool.dialer.Dial(h.ctx, &settings, h.target.Password)
		if err == nil || isRefusal(err) || retries >= h.target.Retries || !sleep(h.ctx, pause) {
			return client, err
		}
		h.trace("trying again after: %v", err)
	}
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*sshclient.RefusedError](err)
	return refused
}

// announceWait keeps telling the user what the run is waiting for, until the function that it returns is called.
func (h *host) announceWait(what string) (done func()) {
	since := time.Now()
	ctx, cancel := context.WithCancel(h.ctx)
	go func() {
		for pause := min(firstNotice, h.pool.options.Lease/12); sleep(ctx, pause); pause = laterNotices {
			if !h.pool.dialer.Prompting() {
				h.notice("still waiting for %s (%s) since %s", h.target.Name, what, since.Format(time.TimeOnly))
			}
		}
	}()
	return cancel
}

// sleep reports whether the whole time passed.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// farewell is how long agents get to confirm that their commands are dead, before the connection is dropped.
const farewell = 3 * time.Second

func (h *host) close() {
	defer close(h.closed)
	defer h.cancel(errPoolClosed)
	h.mu.Lock()
	sessions := slices.AppendSeq(slices.Clone(h.retiredSessions), maps.Values(h.sessions))
	h.mu.Unlock()
	endSessions(h.ctx, sessions, func(s *session) bool {
		s.link.Close(errPoolClosed)
		return true
	})
}

// endSessions calls end on each session, and waits for those for which it returns true.
func endSessions(ctx context.Context, sessions []*session, end func(*session) bool) {
	ending := slices.DeleteFunc(sessions, func(s *session) bool { return !end(s) })
	if len(ending) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, farewell)
	defer cancel()
	for _, s := range ending {
		select {
		case <-s.gone:
		case <-ctx.Done():
		}
	}
}
