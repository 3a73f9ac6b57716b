package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/term"
)

// The names under which this program plays its parts.
const (
	networkPart = "demo:network"
	showPart    = "demo:show"
	bootPart    = "demo:boot"
	hostPart    = "demo:host"
)

func part(name string) func(args []string) error {
	switch {
	case name == networkPart:
		return network
	case name == showPart:
		return show
	case name == bootPart:
		return boot
	case name == hostPart:
		return host
	case name == "systemctl":
		return systemctl
	case name == "ip":
		return listNoRoutes
	case name == "survey":
		return printSurvey
	case slices.Contains(services, name):
		return idle
	}
	return launch
}

func launch(args []string) error {
	if len(args) != 1 {
		return errors.New("give the path of a nozzle, or run `make demo`")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	cmd := isolated(ctx, networkPart, args[0], showPart)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	onTerminal := term.IsTerminal(1)
	// Nothing else of the user's environment goes in, so no setting of Ansible's can point the reset elsewhere.
	if os.Getenv("NO_COLOR") == "" && (onTerminal || os.Getenv("FORCE_COLOR") != "") {
		cmd.Env = append(cmd.Env, colourVariable+"=1")
	}
	if state, err := term.GetState(0); err == nil && onTerminal {
		cmd.Env = append(cmd.Env, "TERM="+os.Getenv("TERM"))
		defer func() { _ = term.Restore(0, state) }()
	} else {
		keyboard, terminal, err := pty.Open()
		if err != nil {
			return fmt.Errorf("no terminal to answer the prompt on: %w", err)
		}
		defer keyboard.Close()
		defer terminal.Close()
		typist := &typist{screen: os.Stdout, keyboard: keyboard}
		cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, typist, typist
		cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
	}
	err := runToEnd(cmd)
	if ctx.Err() != nil {
		fmt.Println()
		return errInterrupted
	}
	return err
}

// runToEnd runs a command that gets no file but the three standard ones, and that cannot outlive this process.
func runToEnd(cmd *exec.Cmd) error {
	inherited, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return noIsolation(err)
	}
	for _, entry := range inherited {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	// The signal comes when the thread that started the command ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	if err := cmd.Start(); err != nil {
		return noIsolation(err)
	}
	return cmd.Wait()
}

// typist stands in for the user: it passes output on, and types yes when a line asks for that.
type typist struct {
	screen, keyboard io.Writer
	line             []byte
}

func (t *typist) Write(p []byte) (int, error) {
	n, err := t.screen.Write(p)
	t.line = append(t.line, p...)
	if bytes.Contains(t.line, []byte("Type 'yes'")) && err == nil {
		t.line = nil
		_, err = io.WriteString(io.MultiWriter(t.screen, t.keyboard), "yes\n")
	}
	t.line = t.line[bytes.LastIndexByte(t.line, '\n')+1:]
	return n, err
}
