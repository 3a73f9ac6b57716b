// Package sshclient makes SSH connections from sshconfig.Settings, and starts commands on them.
//
// A Dialer shares what many hosts have in common: each key is read and unlocked once, each known_hosts file is parsed
// once, and all hosts behind a jump host go through one connection to it.
package sshclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/singleflight"

	"nozzle/runner/transport/sshconfig"
)

const (
	defaultTimeout = 10 * time.Second
	// loginTimeout bounds what follows the key exchange. It is sshd's default LoginGraceTime.
	loginTimeout = 2 * time.Minute
	// handshakesPerServer stays below the ten at which sshd's default MaxStartups begins to drop connections.
	handshakesPerServer = 8
	// dropRetries is how often to come back to a server that hangs up before the key exchange, as a busy sshd does.
	dropRetries = 3
	// firstKeyExchanges follows ssh's order. The library would take P-384, which costs each side several times as much.
	firstKeyExchanges = "^" + ssh.KeyExchangeMLKEM768X25519 + "," + ssh.KeyExchangeCurve25519
)

// RefusedError is a failure that trying again cannot mend: a host key that is not trusted, or a login that is denied.
type RefusedError struct{ Err error }

func (e *RefusedError) Error() string { return e.Err.Error() }
func (e *RefusedError) Unwrap() error { return e.Err }

var errDropped = errors.New("the server closed the connection")

// Prompts are the questions that a Dialer may put to the user, one at a time. Either may be nil.
type Prompts struct {
	Passphrase     func(keyPath string) (string, error)
	ConfirmHostKey func(host, fingerprint string) bool
}

// Dialer makes connections. It is safe for concurrent use.
type Dialer struct {
	ctx       context.Context
	prompts   Prompts
	keepAlive time.Duration

	promptMu  sync.Mutex
	prompting atomic.Bool

	// knownHostsMu is held while a known_hosts file is changed.
	knownHostsMu sync.Mutex

	identities memo[*identity]
	agents     memo[*keyAgent]
	hostKeys   memo[*hostKeys]
	handshakes memo[chan struct{}]

	jumps       sync.Map // of *Client
	jumpDialing singleflight.Group
}

// NewDialer makes a dialer whose connections all end with ctx. A server that is silent for keepAlive is probed.
func NewDialer(ctx context.Context, prompts Prompts, keepAlive time.Duration) *Dialer {
	return &Dialer{ctx: ctx, prompts: prompts, keepAlive: keepAlive}
}

// Prompting reports whether the user is being asked something.
func (d *Dialer) Prompting() bool { return d.prompting.Load() }

func (d *Dialer) prompt(ask func()) {
	d.promptMu.Lock()
	defer d.promptMu.Unlock()
	d.prompting.Store(true)
	defer d.prompting.Store(false)
	ask()
}

// memo computes each key's value once.
type memo[T any] struct{ entries sync.Map }

func (m *memo[T]) get(key string, compute func() T) T {
	entry, _ := m.entries.LoadOrStore(key, sync.OnceValue(compute))
	return entry.(func() T)()
}

// Dial connects and logs in.
func (d *Dialer) Dial(ctx context.Context, s *sshconfig.Settings, password string) (*Client, error) {
	for attempts, drops := 1, 0; ; {
		client, reached, err := d.attempt(ctx, s, password)
		pause := time.Second
		switch {
		case err == nil:
			return client, nil
		case !reached && attempts < s.Attempts && s.Jump == nil:
			attempts++
		case errors.Is(err, errDropped) && drops < dropRetries:
			drops++
			pause = time.Duration(drops) * (50*time.Millisecond + rand.N(100*time.Millisecond))
		default:
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(pause):
		}
	}
}

// route names the way to a server.
func route(s *sshconfig.Settings) string {
	if s.Jump != nil {
		return route(s.Jump) + " " + s.Address
	}
	return s.ProxyCommand + " " + s.Address
}

func (d *Dialer) attempt(ctx context.Context, s *sshconfig.Settings, password string) (_ *Client, reached bool, _ error) {
	var jump *Client
	if s.Jump != nil {
		var err error
		if jump, err = d.jump(ctx, s.Jump); err != nil {
			return nil, false, fmt.Errorf("jump host %s: %w", s.Jump.Address, err)
		}
	}
	turns := d.handshakes.get(route(s), func() chan struct{} { return make(chan struct{}, handshakesPerServer) })
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
	case <-ctx.Done():
		return nil, false, context.Cause(ctx)
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	deadline := time.AfterFunc(cmp.Or(s.Timeout, defaultTimeout), func() { cancel(errors.New("Connection timed out")) })
	defer deadline.Stop()
	conn, err := connect(ctx, s, jump)
	if err != nil {
		return nil, false, fmt.Errorf("connect to %s: %w", s.Address, cmp.Or(context.Cause(ctx), err))
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	client, err := d.handshake(conn, s, password, func() { deadline.Reset(loginTimeout) })
	if !stop() {
		return nil, true, fmt.Errorf("log in to %s: %w", s.Address, context.Cause(ctx))
	}
	return client, true, err
}

// jump returns the shared connection to a jump host.
func (d *Dialer) jump(ctx context.Context, s *sshconfig.Settings) (*Client, error) {
	key := fmt.Sprint(route(s), s.User, s.IdentityFiles, s.HostKeyPolicy, s.UserKnownHosts)
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case result := <-d.jumpDialing.DoChan(key, func() (any, error) {
		if client, ok := d.jumps.Load(key); ok && client.(*Client).Alive() {
			return client, nil
		}
		client, err := d.Dial(d.ctx, s, "")
		if err == nil {
			d.jumps.Store(key, client)
		}
		return client, err
	}):
		return result.Val.(*Client), result.Err
	}
}

func (d *Dialer) handshake(conn net.Conn, s *sshconfig.Settings, password string, exchanged func()) (*Client, error) {
	login := &login{dialer: d, settings: s, password: password}
	known := d.knownHosts(s)
	update := &hostKeyUpdate{dialer: d, known: known, settings: s}
	var verified atomic.Bool
	config := &ssh.ClientConfig{
		User: s.User,
		Auth: login.methods(),
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			// Later exchanges renew the session's keys, and are checked too.
			if !verified.Swap(true) {
				update.sessionKey = key
				exchanged()
			}
			changed, err := d.verify(known, s, key)
			login.keyChanged.Store(changed)
			return err
		},
	}
	config.SetDefaults()
	config.Ciphers = algorithms(s.Ciphers, config.Ciphers)
	config.MACs = algorithms(s.MACs, config.MACs)
	config.KeyExchanges = algorithms(s.KeyExchanges, algorithms(firstKeyExchanges, config.KeyExchanges))
	config.HostKeyAlgorithms = algorithms(s.HostKeyAlgorithms, known.algorithms(s.KnownAs))

	watched := &watchedConn{Conn: conn}
	c, channels, requests, err := ssh.NewClientConn(watched, s.Address, config)
	if err == nil {
		update.conn, update.algorithms = c, config.HostKeyAlgorithms
		go update.serveGlobalRequests(requests)
		noRequests := make(chan *ssh.Request)
		close(noRequests)
		return d.newClient(ssh.NewClient(c, channels, noRequests), watched, s), nil
	}
	if refused, ok := errors.AsType[*RefusedError](err); ok {
		return nil, refused
	}
	switch text := strings.TrimPrefix(err.Error(), "ssh: handshake failed: "); {
	case strings.Contains(text, "unable to authenticate") || strings.Contains(text, "authentication failures"):
		return nil, login.denied()
	case strings.Contains(text, "no common algorithm"):
		return nil, &RefusedError{fmt.Errorf("%s: %s", s.Address, text)}
	case !verified.Load():
		if proxy, ok := conn.(*commandConn); ok {
			return nil, fmt.Errorf("connect to %s: the ProxyCommand ended: %s", s.Address, cmp.Or(proxy.complaint(), text))
		}
		return nil, fmt.Errorf("connect to %s: %w (%s)", s.Address, errDropped, text)
	default:
		return nil, fmt.Errorf("log in to %s: %s", s.Address, text)
	}
}

// algorithms applies a list in ssh's syntax, which may add to (+), take from (-) or go before (^) the defaults.
func algorithms(list string, defaults []string) []string {
	if list == "" {
		return defaults
	}
	named := strings.Split(strings.TrimLeft(list, "+-^"), ",")
	switch list[0] {
	case '+':
		return slices.Concat(defaults, named)
	case '^':
		return slices.Concat(named, defaults)
	case '-':
		return slices.DeleteFunc(slices.Clone(defaults), func(name string) bool { return sshconfig.MatchList(named, name) })
	}
	return named
}
