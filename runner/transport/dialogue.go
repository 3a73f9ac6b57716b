package transport

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"nozzle/runner/transport/sshclient"
	"nozzle/runner/wire"
)

const (
	// startTimeout is the least time that a login shell and become get to start a script.
	startTimeout = 30 * time.Second
	// maxLine is how much of a banner's line is looked at.
	maxLine = 4096
	// lastWords is how long a process whose output has ended gets to say why.
	lastWords = 2 * time.Second
)

var errNeedsTerminal = errors.New("become needs a terminal")

// dialogue is a process on a host while it starts: banners go by, become may ask for its password, and then marker
// lines come.
type dialogue struct {
	*sshclient.Process
	become Become
	// stdout is where the protocol goes on after the last marker.
	stdout *bufio.Reader
	said   sshclient.Transcript
	quiet  chan struct{}
	// ctx ends, with the cause, if the start is given up.
	ctx   context.Context
	abort context.CancelCauseFunc

	mu                    sync.Mutex
	started, passwordSent bool
}

// converse runs a script as a user, and returns once become is through. The process is closed when ctx ends.
func (h *host) converse(ctx context.Context, become Become, script string, terminal sshclient.Terminal, patient bool) (*dialogue, error) {
	command, err := become.command(script)
	if err != nil {
		return nil, err
	}
	process, err := h.launch(ctx, command, terminal, patient)
	if err != nil {
		return nil, err
	}
	d := &dialogue{Process: process, become: become, stdout: bufio.NewReader(process.Stdout), quiet: make(chan struct{})}
	d.ctx, d.abort = context.WithCancelCause(ctx)
	context.AfterFunc(d.ctx, process.Close)
	go d.watchStderr()

	patience := max(startTimeout, h.target.Timeout)
	timer := time.AfterFunc(patience, func() {
		d.abort(fmt.Errorf("Timeout (%s) waiting for the login shell or the privilege escalation prompt: %s", patience, d.transcript()))
	})
	defer timer.Stop()
	if _, err := d.next(); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *dialogue) close() { d.abort(errPoolClosed) }

func (d *dialogue) watchStderr() {
	defer close(d.quiet)
	stderr := bufio.NewReaderSize(d.Stderr, 512)
	for {
		if _, err := d.readLine(stderr); err != nil {
			return
		}
	}
}

// readLine reads a line, and answers if it pauses at a prompt.
func (d *dialogue) readLine(r *bufio.Reader) (string, error) {
	var line []byte
	for {
		c, err := r.ReadByte()
		if err != nil || c == '\n' {
			if !bytes.Contains(line, []byte(wire.Marker)) {
				_, _ = d.said.Write(append(line, '\n'))
			}
			return string(line), err
		}
		if line = append(line, c); len(line) > 2*maxLine {
			line = line[maxLine:]
		}
		if r.Buffered() == 0 && d.become.isPrompt(string(line)) && d.answerPrompt() {
			line = nil
		}
	}
}

func (d *dialogue) answerPrompt() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.started:
		return false
	case d.become.Password == "":
		d.abort(d.become.missingPassword())
	case d.passwordSent:
		d.abort(d.become.incorrectPassword())
	default:
		d.passwordSent = true
		_, _ = io.WriteString(d.Stdin, d.become.Password+"\n")
	}
	return true
}

// next returns the words of the next marker line.
func (d *dialogue) next() ([]string, error) {
	type marker struct {
		words []string
		err   error
	}
	// A session that is closed stays readable until its process ends, which one that hangs never does.
	found := make(chan marker, 1)
	go func() {
		for {
			line, err := d.readLine(d.stdout)
			_, text, _ := strings.Cut(line, wire.Marker)
			if words := strings.Fields(text); err != nil || len(words) > 0 {
				found <- marker{words, err}
				return
			}
		}
	}()
	select {
	case <-d.ctx.Done():
		return nil, context.Cause(d.ctx)
	case m := <-found:
		if m.err != nil {
			return nil, d.failure()
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		d.started = true
		return m.words, nil
	}
}

// exit waits a little for the end of a process whose output has ended.
func (d *dialogue) exit() sshclient.Exit {
	ended := make(chan sshclient.Exit, 1)
	go func() {
		exit := d.Wait()
		<-d.quiet
		ended <- exit
	}()
	select {
	case exit := <-ended:
		return exit
	case <-time.After(lastWords):
		return sshclient.Exit{}
	}
}

// transcript is what the process said, without the password, which a terminal may have echoed.
func (d *dialogue) transcript() string {
	if d.become.Password == "" {
		return d.said.String()
	}
	return strings.ReplaceAll(d.said.String(), d.become.Password, "********")
}

func (d *dialogue) describe(exit sshclient.Exit) string {
	how := fmt.Sprintf("exit status %d", exit.Status)
	if exit.Signal != "" {
		how = "signal " + exit.Signal
	}
	return strings.TrimSuffix(how+": "+d.transcript(), ": ")
}

// failure says why the output ended before a marker.
func (d *dialogue) failure() error {
	exit := d.exit()
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.ctx.Err() != nil:
		return context.Cause(d.ctx)
	case !exit.Known:
		return unreachable(sshclient.ErrLost)
	case d.started:
		return fmt.Errorf("the agent could not be started (%s)", d.describe(exit))
	case d.become == Become{}:
		return unreachable(fmt.Errorf("the login shell did not run the command (%s)", d.describe(exit)))
	}
	return d.become.explain(cmp.Or(d.transcript(), d.describe(exit)), d.passwordSent)
}
