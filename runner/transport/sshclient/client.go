package sshclient

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"nozzle/runner/transport/sshconfig"
)

// ErrNoSession says that the server allows this connection no more sessions.
var ErrNoSession = errors.New("the server refused to open a session")

// ErrLost says that the connection broke before a command was sent.
var ErrLost = errors.New("the connection was lost")

// Client is a connection that has logged in. It closes itself when the server stops answering.
type Client struct {
	ssh      *ssh.Client
	conn     *watchedConn
	settings *sshconfig.Settings

	mu sync.Mutex
	// processCount counts the processes that have not been closed.
	processCount  int
	closeWhenIdle bool
}

// watchedConn notes that bytes arrive, and that the connection has ended.
type watchedConn struct {
	net.Conn
	heard, closed, commanded atomic.Bool
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.heard.Store(true)
	if err != nil {
		c.closed.Store(true)
	} else if !c.commanded.Load() {
		// Until its first command, sshd holds a small packet back for as long as an earlier one is unacknowledged.
		acknowledgeNow(c.Conn)
	}
	return n, err
}

func (c *watchedConn) Close() error {
	c.closed.Store(true)
	return c.Conn.Close()
}

func (d *Dialer) newClient(client *ssh.Client, conn *watchedConn, s *sshconfig.Settings) *Client {
	c := &Client{ssh: client, conn: conn, settings: s}
	if s.ForwardAgent && s.AgentSocket != "" {
		_ = agent.ForwardToRemote(client, s.AgentSocket) // As with ssh, an agent that is away forwards nothing.
	}
	ctx, cancel := context.WithCancel(d.ctx)
	go func() {
		defer cancel()
		c.Wait()
	}()
	go c.keepAlive(ctx, min(d.keepAlive, cmp.Or(s.AliveInterval, d.keepAlive)))
	return c
}

// maxSilentProbes is how many probes may go unanswered at most. Giving up early is cheap, since agents are found again.
const maxSilentProbes = 3

func (c *Client) keepAlive(ctx context.Context, interval time.Duration) {
	defer c.Close()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for silent := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if c.conn.heard.Swap(false) {
			silent = 0
		} else if silent++; silent > min(c.settings.AliveCount, maxSilentProbes) {
			return
		} else {
			go func() { _, _, _ = c.ssh.SendRequest("keepalive@openssh.com", true, nil) }()
		}
	}
}

// Alive reports whether the connection is open, as far as is known.
func (c *Client) Alive() bool { return !c.conn.closed.Load() }

// Wait returns when the connection has ended.
func (c *Client) Wait() { _ = c.ssh.Wait() }

// Close ends the connection.
func (c *Client) Close() { c.conn.Close() }

// CloseWhenIdle ends the connection as soon as all of its processes have been closed.
func (c *Client) CloseWhenIdle() {
	c.mu.Lock()
	c.closeWhenIdle = true
	c.mu.Unlock()
	c.addProcesses(0)
}

func (c *Client) addProcesses(delta int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.processCount += delta; c.processCount == 0 && c.closeWhenIdle {
		c.Close()
	}
}

// Terminal says whether a command gets one, and how it is set.
type Terminal int

// The kinds of Terminal. A raw one passes every byte unchanged.
const (
	NoTerminal Terminal = iota
	PlainTerminal
	RawTerminal
)

// Process is a running command.
type Process struct {
	Stdin          io.Writer
	Stdout, Stderr io.Reader
	// RoundTrip is how long the server took to confirm the start.
	RoundTrip time.Duration
	// Wait returns the command's end. It may be called once.
	Wait func() Exit
	// Close lets go of the command, which sees its pipes close or its terminal hang up.
	Close func()
}

// Exit is how a command ended. If the connection ended first, it is not Known.
type Exit struct {
	Known  bool
	Status int
	Signal string
}

// Start runs a command line in the login shell. After ErrNoSession or ErrLost it has certainly not run.
func (c *Client) Start(ctx context.Context, command string, terminal Terminal) (*Process, error) {
	type outcome struct {
		process *Process
		err     error
	}
	started := make(chan outcome)
	go func() {
		process, err := c.start(ctx, command, terminal)
		select {
		case started <- outcome{process, err}:
		case <-ctx.Done():
			if err == nil {
				process.Close()
			}
		}
	}()
	select {
	case o := <-started:
		return o.process, o.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (c *Client) start(ctx context.Context, command string, terminal Terminal) (*Process, error) {
	c.addProcesses(1)
	defer c.addProcesses(-1)
	session, err := c.ssh.NewSession()
	if _, refused := errors.AsType[*ssh.OpenChannelError](err); refused {
		return nil, ErrNoSession
	} else if err != nil {
		c.Close()
		return nil, ErrLost
	}
	// The server may decline any of these, and the command runs all the same. If the connection broke, Start says so.
	for _, entry := range c.settings.Env {
		name, text, _ := strings.Cut(entry, "=")
		_, _ = session.SendRequest("env", false, ssh.Marshal(struct{ Name, Value string }{name, text}))
	}
	if c.settings.ForwardAgent {
		_, _ = session.SendRequest("auth-agent-req@openssh.com", false, nil)
	}
	switch terminal {
	case PlainTerminal:
		_ = session.RequestPty("", 0, 0, nil)
	case RawTerminal:
		_ = session.RequestPty("", 0, 0, ssh.TerminalModes{
			ssh.ECHO: 0, ssh.ICANON: 0, ssh.ISIG: 0, ssh.IEXTEN: 0, ssh.OPOST: 0, ssh.ICRNL: 0, ssh.IXON: 0,
		})
	}
	c.addProcesses(1)
	closeSession := sync.OnceFunc(func() {
		session.Close()
		c.addProcesses(-1)
	})
	p := &Process{Close: func() { go closeSession() }, Wait: func() Exit {
		err := session.Wait()
		if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
			return Exit{Known: true, Status: exit.ExitStatus(), Signal: exit.Signal()}
		}
		return Exit{Known: err == nil}
	}}
	// These fail only if asked for twice, or after the start.
	p.Stdin, _ = session.StdinPipe()
	p.Stdout, _ = session.StdoutPipe()
	p.Stderr, _ = session.StderrPipe()
	if err = ctx.Err(); err == nil {
		asked := time.Now()
		err = session.Start(command)
		p.RoundTrip = time.Since(asked)
		c.conn.commanded.Store(true)
	}
	if err != nil {
		closeSession()
		// The library's message would quote the command.
		return nil, errors.New("the server did not confirm the start of the command")
	}
	return p, nil
}
