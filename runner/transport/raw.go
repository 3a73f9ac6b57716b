package transport

import (
	"context"
	"errors"
	"io"
	"strings"

	"nozzle/runner/remote/agent"
	"nozzle/runner/remote/sys"
	"nozzle/runner/transport/sshclient"
	"nozzle/runner/value"
	"nozzle/runner/wire"
)

// Raw runs a command line in the login shell, or under become in /bin/sh, and needs no agent on the host. Over SSH it
// runs on a terminal, as under Ansible, so Stdout has CRLF and holds what went to stderr.
func (c *Conn) Raw(ctx context.Context, command string) (sys.Outcome, error) {
	tracker := &transactionTracker{ctx: ctx, conn: c}
	c.dismissOtherUsers()
	for attempt := 1; ; attempt++ {
		outcome, err := c.runRaw(ctx, command, tracker.update)
		if !errors.Is(err, errStaleAgent) || attempt == maxStarts {
			return outcome, tracker.finish(err)
		}
	}
}

func (c *Conn) runRaw(ctx context.Context, command string, onTransaction func(program string)) (sys.Outcome, error) {
	remote := !c.target.Local
	request := value.DictOf("command", command, "terminal", remote, "login", remote && c.become == Become{})
	if c.inProcess() {
		return outcomeOf(agent.Raw(ctx, request, onTransaction))
	}
	h, err := c.pool.acquire(c.target)
	if err != nil {
		return sys.Outcome{}, err
	}
	defer c.pool.release(h)
	if remote && h.live(c.become) == nil {
		return c.rawInSession(ctx, h, command)
	}
	e, answer, err := c.ask(ctx, wire.KindRaw, request, onTransaction)
	if err == nil {
		e.Release()
		e.Close()
	}
	return outcomeOf(answer, err)
}

func outcomeOf(result *value.Dict, err error) (sys.Outcome, error) {
	return sys.Outcome{
		Status: value.Field[int](result, "rc"),
		Stdout: value.Field[string](result, "stdout"),
		Stderr: value.Field[string](result, "stderr"),
	}, err
}

// rawInSession gives the command an SSH session of its own. Closing that hangs up its terminal.
func (c *Conn) rawInSession(ctx context.Context, h *host, command string) (sys.Outcome, error) {
	var process sshclient.Process
	if c.become == (Become{}) {
		launched, err := h.launch(ctx, command, sshclient.PlainTerminal, true)
		if err != nil {
			return sys.Outcome{}, err
		}
		process = *launched
	} else {
		d, err := h.converse(ctx, c.become, command, sshclient.PlainTerminal, true)
		if err != nil {
			return sys.Outcome{}, err
		}
		process = sshclient.Process{Stdout: d.stdout, Stderr: strings.NewReader(""), Wait: d.Wait, Close: d.close}
	}
	defer process.Close()
	c.pool.roundTrips.Add(1)

	var outcome sys.Outcome
	done := make(chan error, 1)
	go func() { done <- collect(&process, &outcome) }()
	select {
	case err := <-done:
		return outcome, err
	case <-ctx.Done():
		return sys.Outcome{}, context.Cause(ctx)
	}
}

// sshFailure is the status that ssh gives for a command that a signal ended.
const sshFailure = 255

func collect(process *sshclient.Process, outcome *sys.Outcome) error {
	// There is a standard error only where the server grants no terminal.
	var stderr sshclient.Transcript
	quiet := make(chan struct{})
	go func() {
		defer close(quiet)
		_, _ = io.Copy(&stderr, process.Stderr)
	}()
	stdout, _ := io.ReadAll(io.LimitReader(process.Stdout, sys.MaxOutput+1))
	if len(stdout) > sys.MaxOutput {
		return sys.ErrTooMuchOutput
	}
	exit := process.Wait()
	if !exit.Known {
		return &UnreachableError{errors.New("lost the connection to the host, so the command may or may not have been run")}
	}
	<-quiet
	*outcome = sys.Outcome{Status: exit.Status, Stdout: string(stdout), Stderr: stderr.String()}
	if exit.Signal != "" {
		outcome.Status = sshFailure
	}
	return nil
}
