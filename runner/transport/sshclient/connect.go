package sshclient

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"nozzle/runner/transport/sshconfig"
)

// connect opens the byte stream to a server: through the jump host if there is one, else by command or by TCP.
func connect(ctx context.Context, s *sshconfig.Settings, jump *Client) (net.Conn, error) {
	if jump != nil {
		channel, err := jump.ssh.DialContext(ctx, "tcp", s.Address)
		if err != nil {
			return nil, err
		}
		return Pipe(channel), nil
	}
	if s.ProxyCommand != "" {
		return startProxy(s.ProxyCommand)
	}
	var dialer net.Dialer
	if s.BindAddress != "" {
		local, err := net.ResolveTCPAddr(s.Network, net.JoinHostPort(s.BindAddress, "0"))
		if err != nil {
			return nil, err
		}
		dialer.LocalAddr = local
	}
	conn, err := dialer.DialContext(ctx, s.Network, s.Address)
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return nil, failed.Err // without the address, which the caller gives
	}
	return conn, err
}

// Pipe makes a connection of a stream. It has deadlines, and closing it ends a Read at once, where a jump host's
// channel would wait for a far end that may be dead.
func Pipe(stream io.ReadWriteCloser) net.Conn {
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		_, _ = io.Copy(far, stream)
	}()
	go func() {
		defer far.Close()
		defer stream.Close()
		_, _ = io.Copy(stream, far)
	}()
	return near
}

// commandConn talks through a ProxyCommand.
type commandConn struct {
	net.Conn
	process *os.Process
	stderr  Transcript
	ended   chan struct{}
}

func startProxy(command string) (net.Conn, error) {
	syscall.ForkLock.RLock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "proxy"), os.NewFile(uintptr(pair[1]), "proxy")
	defer ours.Close()
	defer theirs.Close()
	c := &commandConn{ended: make(chan struct{})}
	if c.Conn, err = net.FileConn(ours); err != nil {
		return nil, err
	}
	// The proxy keeps the terminal, where it may prompt, but must outlast Ctrl-C to carry the order to stop.
	cmd := exec.Command("/bin/sh", "-c", `trap "" INT; exec `+command)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = theirs, theirs, &c.stderr, time.Second
	if err := cmd.Start(); err != nil {
		c.Conn.Close()
		return nil, err
	}
	c.process = cmd.Process
	go func() {
		defer close(c.ended)
		_ = cmd.Wait() // What it wrote to stderr says more than its status.
	}()
	return c, nil
}

func (c *commandConn) Close() error {
	_ = c.process.Signal(syscall.SIGHUP) // It may have ended already.
	return c.Conn.Close()
}

func (c *commandConn) complaint() string {
	select {
	case <-c.ended:
	case <-time.After(time.Second):
	}
	return c.stderr.String()
}

// Transcript keeps what a process said, for an error message. It is safe for concurrent use.
type Transcript struct {
	mu   sync.Mutex
	text []byte
}

// A long text loses its middle: a crash gives its cause first, and a refusal comes after the banners.
const transcriptEnds = 2048

func (t *Transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	if len(t.text) > 2*transcriptEnds {
		t.text = append(t.text[:transcriptEnds], t.text[len(t.text)-transcriptEnds:]...)
	}
	return len(p), nil
}

func (t *Transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(strings.ReplaceAll(string(t.text), "\r", ""))
}
