package sshtest

import (
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"nozzle/runner/remote/agent"
	"nozzle/runner/transport"
	"nozzle/runner/wire"
)

// forward makes the server a jump host, to loopback addresses only.
func forward(request ssh.NewChannel) {
	var to struct {
		Host       string
		Port       uint32
		Origin     string
		OriginPort uint32
	}
	if ssh.Unmarshal(request.ExtraData(), &to) != nil || !net.ParseIP(to.Host).IsLoopback() {
		_ = request.Reject(ssh.Prohibited, "not a loopback address")
		return
	}
	conn, err := net.Dial("tcp", net.JoinHostPort(to.Host, strconv.Itoa(int(to.Port))))
	if err != nil {
		_ = request.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer conn.Close()
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	go func() {
		defer channel.Close()
		_, _ = io.Copy(channel, conn)
	}()
	_, _ = io.Copy(conn, channel)
}

func (s *Server) session(open ssh.NewChannel) {
	channel, requests, err := open.Accept()
	if err != nil {
		return
	}
	closed, terminal := make(chan struct{}), false
	defer close(closed)
	for request := range requests {
		var payload struct{ Command string }
		runs := request.Type == "exec" && ssh.Unmarshal(request.Payload, &payload) == nil
		terminal = terminal || request.Type == "pty-req"
		_ = request.Reply(runs || request.Type == "pty-req", nil)
		if runs {
			go s.execute(channel, payload.Command, terminal, closed)
		}
	}
}

func (s *Server) execute(channel ssh.Channel, command string, terminal bool, closed <-chan struct{}) {
	defer channel.Close()
	var status syscall.WaitStatus
	switch {
	case s.config.InProcess && strings.Contains(command, wire.AgentFlag+" serve "):
		_, _ = io.WriteString(channel, wire.Marker+wire.Started+"\n")
		_ = agent.Serve(channel, channel, transport.DefaultLease)
	case s.config.InProcess && strings.Contains(command, wire.AgentFlag+" attach "):
		_, _ = io.WriteString(channel, wire.Marker+wire.Started+"\n"+wire.Marker+wire.Gone+"\n")
	default:
		cmd := exec.Command("/bin/sh", "-c", command)
		cmd.Dir = s.Home
		cmd.Env = slices.Concat(os.Environ(), []string{"HOME=" + s.Home, "SHELL=/bin/sh", "NOZZLE_AGENT_DIR=" + filepath.Dir(s.Home)}, s.config.Env)
		run := runOnPipes
		if terminal {
			run = runOnTerminal
		}
		if err := run(cmd, channel, closed); cmd.ProcessState == nil {
			_, _ = io.WriteString(channel.Stderr(), err.Error())
			return
		}
		status = cmd.ProcessState.Sys().(syscall.WaitStatus)
	}
	_ = channel.CloseWrite()
	if status.Signaled() {
		_, _ = channel.SendRequest("exit-signal", false, ssh.Marshal(struct {
			Signal            string
			CoreDumped        bool
			Message, Language string
		}{Signal: strings.TrimPrefix(unix.SignalName(status.Signal()), "SIG")}))
	} else {
		_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status.ExitStatus())}))
	}
}

func runOnPipes(cmd *exec.Cmd, channel ssh.Channel, _ <-chan struct{}) error {
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = channel, channel.Stderr()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	go func() {
		defer stdin.Close()
		_, _ = io.Copy(stdin, channel)
	}()
	return cmd.Run()
}

func runOnTerminal(cmd *exec.Cmd, channel ssh.Channel, closed <-chan struct{}) error {
	terminal, err := agent.StartOnTerminal(cmd, nil)
	if err != nil {
		return err
	}
	hangUp := sync.OnceValue(terminal.Close)
	go func() {
		<-closed
		_ = hangUp()
	}()
	go func() { _, _ = io.Copy(terminal, channel) }()
	_, _ = io.Copy(channel, terminal)
	return cmd.Wait()
}
