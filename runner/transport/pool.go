package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"nozzle/runner/transport/sshclient"
	"nozzle/runner/transport/sshconfig"
)

const (
	// keepAlive is how long a server may be silent before it is probed, unless a short lease asks for less.
	keepAlive = 5 * time.Second
	// spareDescriptors are left to the rest of the program when connections are about to use up the limit on open files.
	spareDescriptors = 20
)

var errPoolClosed = errors.New("the run has ended")

// Pool holds a run's connections. It is safe for concurrent use.
type Pool struct {
	options    Options
	ctx        context.Context
	cancel     context.CancelFunc
	resolver   func() *sshconfig.Resolver
	dialer     *sshclient.Dialer
	roundTrips atomic.Int64
	// descriptors holds a token for each open connection.
	descriptors chan struct{}
	closing     sync.WaitGroup

	mu     sync.Mutex
	hosts  map[Target]*host
	closed bool
	// unprivileged lists the agents that have become a user other than root.
	unprivileged map[machine][]*session
	// released is closed, if somebody has made it, when a host falls idle.
	released chan struct{}
}

// NewPool makes an empty pool.
func NewPool(options Options) *Pool {
	options.Lease = cmp.Or(options.Lease, DefaultLease)
	p := &Pool{options: options, resolver: sync.OnceValue(sshconfig.NewResolver), hosts: map[Target]*host{}}
	p.unprivileged = map[machine][]*session{}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	prompts := sshclient.Prompts{Passphrase: options.Passphrase, ConfirmHostKey: options.ConfirmHostKey}
	p.dialer = sshclient.NewDialer(p.ctx, prompts, min(keepAlive, options.Lease/12))
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // Go has raised it as far as it goes.
	p.descriptors = make(chan struct{}, max(int(min(limit.Cur, 1<<20))-spareDescriptors, 4))
	return p
}

// Conn returns the connection to a host as a user. It does no I/O.
func (p *Pool) Conn(target Target, become Become) *Conn {
	if become != (Become{}) {
		become.Method, become.User = cmp.Or(become.Method, "sudo"), cmp.Or(become.User, "root")
		login := target.User
		if target.Local {
			login = p.resolver().LocalUser
		}
		if become.User == login {
			become = Become{}
		}
	}
	if target.Local {
		target = Target{Name: "localhost", Local: true}
	}
	return &Conn{pool: p, target: target, become: become}
}

// RoundTrips counts the batches, raw commands and requests for a large payload that went to hosts.
func (p *Pool) RoundTrips() int { return int(p.roundTrips.Load()) }

// Close ends every agent, with the commands that it still runs, and every connection.
func (p *Pool) Close() {
	p.mu.Lock()
	for _, h := range p.hosts {
		p.shut(h)
	}
	p.hosts, p.closed = nil, true
	p.mu.Unlock()
	p.closing.Wait()
	p.cancel()
}

// acquire returns a target's host, which stays open until it is released.
func (p *Pool) acquire(target Target) (*host, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errPoolClosed
	}
	h := p.hosts[target]
	if h == nil {
		h = newHost(p, target)
		p.hosts[target] = h
	}
	h.users++
	return h, nil
}

func (p *Pool) release(h *host) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if h.users--; h.users > 0 {
		return
	}
	if p.hosts[h.target] != h {
		p.shut(h)
	}
	if p.released != nil {
		close(p.released)
		p.released = nil
	}
}

// retire makes the next use of a target connect afresh. Those who are using the old host finish first.
func (p *Pool) retire(h *host) {
	delete(p.hosts, h.target)
	if h.users == 0 {
		p.shut(h)
	}
}

func (p *Pool) shut(h *host) {
	if !h.shut && !p.closed {
		h.shut = true
		p.closing.Go(h.close)
	}
}

// reserveDescriptor waits for room for one more connection, and makes it by closing an idle host's.
func (p *Pool) reserveDescriptor(ctx context.Context) error {
	for {
		select {
		case p.descriptors <- struct{}{}:
			return nil
		default:
		}
		p.mu.Lock()
		if p.released == nil {
			p.released = make(chan struct{})
		}
		released := p.released
		var evicted <-chan struct{}
		for _, h := range p.hosts {
			if h.users == 0 && h.descriptors.Load() > 0 {
				p.retire(h)
				released, evicted = nil, h.closed
				break
			}
		}
		p.mu.Unlock()
		select {
		case p.descriptors <- struct{}{}:
			return nil
		case <-released:
		case <-evicted:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (h *host) notice(format string, args ...any) {
	if notice := h.pool.options.Notice; notice != nil {
		notice(h.target.Name, fmt.Sprintf(format, args...))
	}
}

func (h *host) trace(format string, args ...any) {
	if trace := h.pool.options.Trace; trace != nil {
		trace(h.target.Name, fmt.Sprintf(format, args...))
	}
}
