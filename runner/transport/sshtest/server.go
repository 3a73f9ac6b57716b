// Package sshtest is an SSH server inside its caller's own process, on the loopback interface.
//
// It runs commands on this machine as the current user, so a test binary that connects to it must call
// transport.ServeIfAgent in TestMain, unless Config.InProcess is set. Tests, benchmarks and the demo's
// throwaway hosts use it; nozzle itself does not.
package sshtest

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"

	"nozzle/runner/shellwords"
	"nozzle/runner/transport"
)

// Config says how a server behaves. The zero value is a plain one that takes its own client key, for any user.
type Config struct {
	// Password is accepted too, if set, and so are Keys and the certificates that one of them signed.
	Password string
	Keys     []ssh.PublicKey
	// InProcess runs each agent as a goroutine, so that a thousand hosts are cheap. Such agents cannot be reattached to.
	InProcess bool
	// MaxSessions limits a connection's sessions, if set.
	MaxSessions int
	// Env holds NAME=value entries for commands.
	Env []string
}

// Server is a running server. Any number of hosts may point at it.
type Server struct {
	// Port is on 127.0.0.1. KeyFile logs in, and Home is the home and working directory of commands.
	Port          int
	KeyFile, Home string
	HostKey       ssh.PublicKey

	config   Config
	listener net.Listener
	logins   atomic.Int64
	running  sync.WaitGroup

	mu    sync.Mutex
	conns map[net.Conn]bool
	// thawed is open while the server is frozen.
	thawed chan struct{}
}

// Start starts a server that ends with the test.
func Start(t testing.TB, config Config) *Server {
	t.Helper()
	s, err := Listen(t.TempDir(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Listen starts a server that keeps its files in dir.
func Listen(dir string, config Config) (*Server, error) {
	s := &Server{KeyFile: filepath.Join(dir, "key"), Home: filepath.Join(dir, "home"), config: config, conns: map[net.Conn]bool{}}
	hostKey, err := WriteKey(filepath.Join(dir, "host-key"), "")
	if err != nil {
		return nil, err
	}
	clientKey, err := WriteKey(s.KeyFile, "")
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(s.Home, 0o700); err != nil {
		return nil, err
	}
	if s.listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return nil, err
	}
	s.Port, s.HostKey = s.listener.Addr().(*net.TCPAddr).Port, hostKey.PublicKey()
	handshake := serverConfig(append(slices.Clone(config.Keys), clientKey.PublicKey()), config.Password)
	handshake.AddHostKey(hostKey)
	s.running.Go(func() {
		for {
			conn, err := s.listener.Accept()
			if err != nil {
				return
			}
			s.mu.Lock()
			s.conns[conn] = true
			s.mu.Unlock()
			go s.serve(conn, handshake)
		}
	})
	return s, nil
}

// WriteKey makes a private key file, encrypted if a passphrase is given.
func WriteKey(path, passphrase string) (ssh.Signer, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if passphrase != "" {
		block, err = ssh.MarshalPrivateKeyWithPassphrase(key, "", []byte(passphrase))
	}
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(path, pem.EncodeToMemory(block), 0o600); err != nil {
		return nil, err
	}
	return ssh.NewSignerFromKey(key)
}

func serverConfig(keys []ssh.PublicKey, password string) *ssh.ServerConfig {
	denied := errors.New("denied")
	listed := func(key ssh.PublicKey) bool {
		return slices.ContainsFunc(keys, func(k ssh.PublicKey) bool { return bytes.Equal(k.Marshal(), key.Marshal()) })
	}
	checker := &ssh.CertChecker{IsUserAuthority: listed, UserKeyFallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !listed(key) {
			return nil, denied
		}
		return nil, nil
	}}
	return &ssh.ServerConfig{
		PublicKeyCallback: checker.Authenticate,
		PasswordCallback: func(_ ssh.ConnMetadata, given []byte) (*ssh.Permissions, error) {
			if password == "" || string(given) != password {
				return nil, denied
			}
			return nil, nil
		},
	}
}

// Args are ssh arguments that keep a client away from the user's own files and ssh-agent.
const Args = "-F none -o UserKnownHostsFile=/dev/null -o GlobalKnownHostsFile=/dev/null -o IdentityAgent=none"

// Target reaches the server under a host name.
func (s *Server) Target(name string) transport.Target {
	return transport.Target{Name: name, Address: "127.0.0.1", Port: s.Port, User: "tester", PrivateKeyFile: s.KeyFile, SSHArgs: Args}
}

// ProxyCommand is ssh arguments that go through this server in the way that kubespray reaches its bastion.
func (s *Server) ProxyCommand() string {
	return "-o " + shellwords.Quote("ProxyCommand=ssh "+Args+" -o StrictHostKeyChecking=no -W %h:%p -p "+
		strconv.Itoa(s.Port)+" tester@127.0.0.1 -i "+shellwords.Quote(s.KeyFile))
}

// Logins counts the connections that have authenticated.
func (s *Server) Logins() int { return int(s.logins.Load()) }

// Cut breaks every connection. What runs goes on.
func (s *Server) Cut() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.conns {
		conn.Close()
	}
}

// Freeze makes the server like a host that drops packets, until thaw is called.
func (s *Server) Freeze() (thaw func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	thawed := make(chan struct{})
	s.thawed = thawed
	return sync.OnceFunc(func() { close(thawed) })
}

// Close stops listening, and breaks every connection.
func (s *Server) Close() {
	s.listener.Close()
	s.running.Wait()
	s.Cut()
}

// freezable passes no byte while its server is frozen.
type freezable struct {
	net.Conn
	server *Server
}

func (c freezable) wait() {
	c.server.mu.Lock()
	thawed := c.server.thawed
	c.server.mu.Unlock()
	if thawed != nil {
		<-thawed
	}
}

func (c freezable) Read(p []byte) (int, error) {
	defer c.wait()
	return c.Conn.Read(p)
}

func (c freezable) Write(p []byte) (int, error) {
	c.wait()
	return c.Conn.Write(p)
}

func (s *Server) serve(conn net.Conn, config *ssh.ServerConfig) {
	defer func() {
		conn.Close()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, conn)
	}()
	_, channels, requests, err := ssh.NewServerConn(freezable{conn, s}, config)
	if err != nil {
		return
	}
	s.logins.Add(1)
	go ssh.DiscardRequests(requests)
	var sessions atomic.Int64
	for request := range channels {
		switch {
		case request.ChannelType() == "direct-tcpip":
			go forward(request)
		case request.ChannelType() != "session" || s.config.MaxSessions > 0 && int(sessions.Load()) >= s.config.MaxSessions:
			_ = request.Reject(ssh.Prohibited, "open failed")
		default:
			sessions.Add(1)
			go func() {
				defer sessions.Add(-1)
				s.session(request)
			}()
		}
	}
}
