package lab

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
)

// Patience is how long anything that a test waits for may take before it counts as a hang.
const Patience = 60 * time.Second

// Session is a command that is still running, for a test to watch, answer and signal.
type Session struct {
	t       testing.TB
	command *exec.Cmd
	near    *os.File
	started time.Time
	grew    chan struct{}
	ended   chan struct{}

	mu     sync.Mutex
	output strings.Builder
}

// Start starts a command with no terminal and no input.
func Start(t testing.TB, command *exec.Cmd) *Session {
	t.Helper()
	near, far, err := os.Pipe()
	Must(t, err)
	defer far.Close()
	command.Stdout, command.Stderr, command.SysProcAttr = far, far, &syscall.SysProcAttr{Setsid: true}
	Must(t, command.Start())
	return watch(t, command, near)
}

// StartOnTerminal starts a command in the foreground of a pseudo-terminal.
func StartOnTerminal(t testing.TB, command *exec.Cmd) *Session {
	t.Helper()
	near, err := pty.StartWithSize(command, &pty.Winsize{Rows: 50, Cols: 120})
	Must(t, err)
	return watch(t, command, near)
}

func watch(t testing.TB, command *exec.Cmd, near *os.File) *Session {
	s := &Session{t: t, command: command, near: near, started: time.Now(), grew: make(chan struct{}, 1), ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		_, _ = io.Copy(recorder{s}, near) // a terminal ends with an error
		_ = command.Wait()                // Wait reports the status
		near.Close()
	}()
	t.Cleanup(func() { _ = command.Process.Kill() })
	return s
}

type recorder struct{ *Session }

func (r recorder) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case r.grew <- struct{}{}:
	default:
	}
	return r.output.Write(p)
}

// Output is what the command has printed so far.
func (s *Session) Output() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.output.String()
}

// Await returns once the command has printed text.
func (s *Session) Await(text string) *Session {
	s.t.Helper()
	for deadline := time.After(Patience); !strings.Contains(s.Output(), text); {
		select {
		case <-s.grew:
		case <-s.ended:
			if !strings.Contains(s.Output(), text) {
				s.t.Fatalf("it ended without printing %q:\n%s", text, s.Output())
			}
		case <-deadline:
			s.t.Fatalf("it has not printed %q:\n%s", text, s.Output())
		}
	}
	return s
}

// Type presses keys on the command's terminal.
func (s *Session) Type(keys string) *Session {
	s.t.Helper()
	_, err := s.near.WriteString(keys)
	Must(s.t, err)
	return s
}

// Signal signals the command, unless it has ended.
func (s *Session) Signal(signal syscall.Signal) *Session {
	_ = s.command.Process.Signal(signal)
	return s
}

// Wait returns once the command has ended, whatever its status.
func (s *Session) Wait() Run {
	s.t.Helper()
	select {
	case <-s.ended:
	case <-time.After(Patience):
		s.Signal(syscall.SIGQUIT) // a Go program then prints where it is stuck
		time.Sleep(time.Second)
		s.t.Fatalf("it hangs:\n%s", s.Output())
	}
	return Run{Argv: s.command.Args, Output: s.Output(), Status: s.command.ProcessState.ExitCode(), Elapsed: time.Since(s.started)}
}
