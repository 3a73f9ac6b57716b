package agent

import (
	"context"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"nozzle/runner/remote/sys"
	"nozzle/runner/value"
)

// terminalDrain is how long a terminal is still read after its command has ended, if something in the background
// holds it open.
const terminalDrain = 200 * time.Millisecond

// Raw runs the request's "command" and returns rc, stdout and stderr. The login shell runs it if "login" is set, and
// otherwise /bin/sh. With "terminal" it runs as under `ssh -tt`. onTransaction is as in wire.Call.
func Raw(ctx context.Context, request *value.Dict, onTransaction func(program string)) (*value.Dict, error) {
	ctx = sys.WithMonitor(ctx, &sys.Monitor{OnTransaction: onTransaction})
	shell := os.Getenv("SHELL")
	if !value.Field[bool](request, "login") || shell == "" {
		shell = "/bin/sh"
	}
	command := sys.Command{Argv: []string{shell, "-c", value.Field[string](request, "command")}, Env: os.Environ()}
	if value.Field[bool](request, "terminal") {
		return runOnTerminal(ctx, command)
	}
	outcome, err := command.Run(ctx)
	return value.DictOf("rc", outcome.Status, "stdout", outcome.Stdout, "stderr", outcome.Stderr), err
}

func runOnTerminal(ctx context.Context, command sys.Command) (*value.Dict, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	terminal, childEnd, err := openTerminal()
	if err != nil {
		return nil, err
	}
	defer terminal.Close()
	process, err := command.Start(ctx, childEnd, childEnd, childEnd, true)
	childEnd.Close()
	if err != nil {
		return nil, err
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		select {
		case <-process.Ended:
		case <-ctx.Done():
			process.Stop(ctx, func() {})
		}
		_ = terminal.SetReadDeadline(time.Now().Add(terminalDrain))
	}()
	// A terminal's end reads as an error.
	output, _ := io.ReadAll(io.LimitReader(terminal, sys.MaxOutput+1))
	if len(output) > sys.MaxOutput {
		process.Terminate()
		return nil, sys.ErrTooMuchOutput
	}
	<-ended
	status := process.Status()
	if status < 0 {
		status = 255 // what ssh gives for a signal
	}
	return value.DictOf("rc", status, "stdout", string(output)), context.Cause(ctx)
}

// StartOnTerminal starts a command in a new session on a new terminal, which prepare may set up first. It returns the
// terminal's controlling end.
func StartOnTerminal(cmd *exec.Cmd, prepare func(fd int) error) (*os.File, error) {
	terminal, childEnd, err := openTerminal()
	if err != nil {
		return nil, err
	}
	defer childEnd.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = childEnd, childEnd, childEnd
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if prepare != nil {
		err = prepare(int(childEnd.Fd()))
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		terminal.Close()
		return nil, err
	}
	return terminal, nil
}

// openTerminal opens a pseudo-terminal. Its controlling end, terminal, honours deadlines.
func openTerminal() (terminal, childEnd *os.File, err error) {
	blocking, childEnd, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer blocking.Close()
	// Package pty leaves its file blocking; a copy that is not joins Go's poller.
	descriptor, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		err = unix.SetNonblock(descriptor, true)
	}
	if err != nil {
		childEnd.Close()
		return nil, nil, err
	}
	return os.NewFile(uintptr(descriptor), blocking.Name()), childEnd, nil
}
