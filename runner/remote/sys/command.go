// Package sys is what modules need of the host: commands, atomic writes, ownership and mounts.
//
// Requests share one process, so nothing here reads or sets the process's environment, directory or umask.
package sys

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	shellPath = "/bin/sh"
	// MaxOutput is the most that a command may write to each of its two outputs. Past it, the command is terminated.
	MaxOutput = 256 << 20
	// quietAfterExit is how long the outputs of a command that has ended must be silent before they are given up, which
	// matters only when it left a daemon holding them. Ansible waits as long.
	quietAfterExit = time.Second
)

// ErrTooMuchOutput is the error of a command that wrote more than MaxOutput.
var ErrTooMuchOutput = fmt.Errorf("the command was stopped for writing more than %d MiB; send its output to a file", MaxOutput>>20)

// Command is a program to run. No shell is involved.
type Command struct {
	Argv  []string
	Env   Env
	Dir   string
	Stdin io.Reader
	// Transaction marks a command that changes a package database. Once started, it runs to its end, also if
	// its context ends or this process is killed.
	Transaction bool
}

// Outcome is what a command that ran left behind. Status is negative when a signal ended it.
type Outcome struct {
	Status         int
	Stdout, Stderr string
}

// Process is a command that has started.
type Process struct {
	cmd             *exec.Cmd
	isTransaction   bool
	releaseWatchdog func()
	// Ended is closed once the command itself has ended; its children may live on.
	Ended <-chan struct{}
}

// Start starts the command in a session of its own, on the given files; a nil stdin is empty. With terminal set, stdin
// becomes its controlling terminal. It reports to the Monitor of ctx, and does not end with ctx: see Process.Stop.
func (c Command) Start(ctx context.Context, stdin, stdout, stderr *os.File, terminal bool) (*Process, error) {
	if len(c.Argv) == 0 || c.Argv[0] == "" {
		return nil, errors.New("no command given")
	}
	path, err := c.Env.lookPathFrom(c.Dir, c.Argv[0])
	if err != nil {
		return nil, err
	}
	watchdogInput()
	argv := c.Argv
	for pause := time.Millisecond; ; pause *= 2 {
		cmd := &exec.Cmd{Path: path, Args: argv, Env: c.Env, Dir: c.Dir, Stdout: stdout, Stderr: stderr}
		if stdin != nil {
			cmd.Stdin = stdin
		}
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: terminal}
		err := cmd.Start()
		// A program that was just written stays busy until the children that other requests forked meanwhile have exec'd.
		if errors.Is(err, syscall.ETXTBSY) && pause < time.Second {
			time.Sleep(pause)
			continue
		}
		// fapolicyd's default rules let root run unpackaged programs only from a packaged one, which the agent is not.
		if errors.Is(err, syscall.EPERM) && path != shellPath {
			path, argv = shellPath, append([]string{"sh", "-c", `exec "$0" "$@"`}, c.Argv...)
			continue
		}
		if err != nil {
			return nil, err
		}
		return c.superviseProcess(ctx, cmd), nil
	}
}

func (c Command) superviseProcess(ctx context.Context, cmd *exec.Cmd) *Process {
	startedCommandCount.Add(1)
	ended := make(chan struct{})
	process := &Process{cmd: cmd, isTransaction: c.Transaction, Ended: ended}
	var onExit func()
	if c.Transaction {
		onExit = getMonitor(ctx).beginTransaction(filepath.Base(c.Argv[0]))
	} else {
		process.releaseWatchdog = sync.OnceFunc(watchGroup(cmd.Process.Pid))
		onExit = process.releaseWatchdog
	}
	go func() {
		_ = cmd.Wait() // Status reports how it went
		onExit()
		close(ended)
	}()
	return process
}

// Status is the exit status, or minus the signal that ended the command. One that was abandoned counts as killed.
func (p *Process) Status() int {
	select {
	case <-p.Ended:
	default:
		return -int(syscall.SIGKILL)
	}
	if state := p.cmd.ProcessState; state != nil {
		if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			return -int(status.Signal())
		}
	}
	return p.cmd.ProcessState.ExitCode()
}

// Run runs the command in its own process group. When ctx ends, it stops the command as Process.Stop does, and returns
// the output so far, even if the command cannot die. A non-zero status is no error.
func (c Command) Run(ctx context.Context) (Outcome, error) {
	if ctx.Err() != nil {
		return Outcome{}, context.Cause(ctx)
	}
	monitor := getMonitor(ctx)
	monitor.runningCount.Add(1)
	defer monitor.runningCount.Add(-1)
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var pipes pipes
	defer pipes.close()
	if err := pipes.open(c.Stdin, stop); err != nil {
		return Outcome{}, err
	}
	process, err := c.Start(ctx, pipes.stdin, pipes.stdout.childEnd, pipes.stderr.childEnd, false)
	if err != nil {
		return Outcome{}, err
	}
	pipes.closeChildEnds()
	select {
	case <-process.Ended:
		pipes.drain(ctx)
	case <-ctx.Done():
	}
	err = context.Cause(ctx)
	if errors.Is(err, ErrTooMuchOutput) {
		process.Terminate()
		return Outcome{Status: process.Status()}, err
	}
	if err != nil {
		process.Stop(ctx, pipes.discardOutput)
	}
	return Outcome{Status: process.Status(), Stdout: pipes.stdout.text(), Stderr: pipes.stderr.text()}, err
}

// Output runs the command and returns its standard output. A non-zero status is an *ExitError.
func (c Command) Output(ctx context.Context) (string, error) {
	outcome, err := c.Run(ctx)
	if err == nil && outcome.Status != 0 {
		err = &ExitError{Argv: c.Argv, Outcome: outcome}
	}
	return outcome.Stdout, err
}

// Do is Output for a command that is run for its effect.
func (c Command) Do(ctx context.Context) error {
	_, err := c.Output(ctx)
	return err
}

// Succeeds runs a command whose status answers a question.
func (c Command) Succeeds(ctx context.Context) (bool, error) {
	outcome, err := c.Run(ctx)
	return err == nil && outcome.Status == 0, err
}

// ExitError is a command that had to succeed and did not.
type ExitError struct {
	Argv []string
	Outcome
}

func (e *ExitError) Error() string {
	said := strings.TrimSpace(e.Stderr)
	if said == "" {
		said = strings.TrimSpace(e.Stdout)
	}
	return fmt.Sprintf("%s exited with status %d: %s", e.Argv[0], e.Status, said)
}
