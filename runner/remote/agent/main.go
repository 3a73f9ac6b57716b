// Package agent is the program that runs on a host: it takes calls from a wire.Link and runs modules in-process.
//
// It outlives its pipe. A controller that lost its connection reattaches through a socket that only the agent's user
// can use; one that stays away for longer than the lease finds the commands stopped and the agent gone.
package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/term"

	_ "nozzle/runner/remote/module/all"
	"nozzle/runner/remote/sys"
	"nozzle/runner/wire"
)

// Main runs the agent. args follow the program's name:
//
//	--nozzle-agent serve ID LEASE DIR    serve the standard input and output, from the directory DIR
//	--nozzle-agent attach ID LEASE DIR   join them to the agent that was started with ID
//	--nozzle-agent job FILE              run the call on the standard input, and write its result to FILE
func Main(args []string) error {
	switch {
	case len(args) == 5 && args[0] == wire.AgentFlag && args[1] == "serve":
		lease, err := time.ParseDuration(args[3])
		if err != nil {
			return err
		}
		if term.IsTerminal(0) && os.Getenv(offTerminal) == "" {
			return serveOffTerminal(args)
		}
		return serve(args[2], lease, args[4])
	case len(args) == 5 && args[0] == wire.AgentFlag && args[1] == "attach":
		return attach(args[2])
	case len(args) == 3 && args[0] == wire.AgentFlag && args[1] == "job":
		return runJob(args[2], os.Stdin)
	}
	return errors.New("this program is started by nozzle, not by hand")
}

func serve(id string, lease time.Duration, dir string) error {
	// The start-up script ran this program from inside its cache. A login's directory may be closed to the become user.
	if os.Chdir(dir) != nil {
		dir = "/"
		if err := os.Chdir(dir); err != nil {
			return err
		}
	}
	if err := errors.Join(os.Setenv("PWD", dir), os.Unsetenv("OLDPWD"), os.Unsetenv(offTerminal)); err != nil {
		return err
	}
	// Caught rather than ignored, which commands would inherit.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()

	defer sys.EndWatchdog()
	defer sys.WaitForTransactions()

	s := newServer(newLoginState())
	// Without the socket all works but reattaching, which then reports the agent as gone.
	if listener, err := listen(id); err == nil {
		defer listener.Close()
		go func() {
			for {
				conn, err := listener.AcceptUnix()
				if err != nil {
					return
				}
				go func() {
					defer conn.Close()
					if sameUser(conn) {
						s.servePipe(conn, conn)
					}
				}()
			}
		}()
	}
	widenPipes(os.Stdin, os.Stdout)
	go s.servePipe(os.Stdin, os.Stdout)
	return s.wait(ctx, lease)
}

// Serve is an agent inside the calling process, for one pipe. It returns when the pipe or the controller ends.
func Serve(r io.Reader, w io.Writer, lease time.Duration) error {
	s := newServer(nil)
	go func() {
		s.servePipe(r, w)
		s.link.Close(wire.ErrQuit)
	}()
	return s.wait(context.Background(), lease)
}

// offTerminal marks the child of serveOffTerminal.
const offTerminal = "NOZZLE_AGENT_OFF_TERMINAL"

// serveOffTerminal serves from a child in a session of its own, since sudo and su kill their command when the terminal
// hangs up. The child has no standard error, which on a terminal would run into the frames.
func serveOffTerminal(args []string) error {
	child, err := self(args...)
	if err != nil {
		return err
	}
	child.Stdin, child.Stdout, child.Env = os.Stdin, os.Stdout, append(os.Environ(), offTerminal+"=1")
	err = child.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		// The status has to speak alone: text would be taken for a frame.
		if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
			return silentExit(128 + status.Signal())
		}
		return silentExit(exit.ExitCode())
	}
	return err
}

// silentExit is an error that asks for an exit status and no message.
type silentExit int

func (e silentExit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// Status turns Main's error into an exit status, and writes what there is to say to stderr.
func Status(err error, stderr io.Writer) int {
	if exit, ok := errors.AsType[silentExit](err); ok {
		return int(exit)
	} else if err != nil {
		fmt.Fprintln(stderr, "nozzle agent:", err)
		return 1
	}
	return 0
}

// self prepares this program to run again, in a session of its own.
func self(args ...string) (*exec.Cmd, error) {
	path, err := executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path, args...)
	cmd.Args[0] = os.Args[0]
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd, nil
}

// attach relays between the standard input and output and a running agent, which announces itself.
func attach(id string) error {
	conn, err := connect(id)
	if err != nil || !sameUser(conn) {
		_, err := io.WriteString(os.Stdout, wire.Marker+wire.Gone+"\n")
		return err
	}
	go func() {
		_, _ = io.Copy(conn, os.Stdin)
		conn.Close()
	}()
	// Either end's going is the relay's normal end.
	_, _ = io.Copy(os.Stdout, conn)
	return nil
}
