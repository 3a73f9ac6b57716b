package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"nozzle/runner/action"
)

// Terminal asks the user questions, one at a time.
type Terminal struct {
	Display *Display
	Input   *os.File

	asking sync.Mutex
	// afterCR says that the last line ended with CR, so an LF that follows belongs to it.
	afterCR atomic.Bool
}

// Interactive reports whether someone could answer: input is a terminal, and this process is not in its background.
func (t *Terminal) Interactive() bool {
	return term.IsTerminal(int(t.Input.Fd())) && inForeground(t.Input)
}

func inForeground(tty *os.File) bool {
	foreground, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	return err != nil || foreground == unix.Getpgrp()
}

// Ask shows a prompt and returns the line typed. With nobody to answer it returns action.ErrNoTerminal.
func (t *Terminal) Ask(ctx context.Context, prompt string, echo bool) (string, error) {
	if !t.Interactive() {
		return "", action.ErrNoTerminal
	}
	return t.read(ctx, t.Input, t.Display.out, prompt, echo)
}

// Line asks on the controlling terminal, or, with none, reads a line of input, as Ansible does for passwords.
func (t *Terminal) Line(ctx context.Context, prompt string, echo bool) (string, error) {
	if tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0); err == nil {
		defer tty.Close()
		return t.read(ctx, tty, tty, prompt, echo)
	}
	return t.read(ctx, t.Input, t.Display.errOut, prompt, echo)
}

func (t *Terminal) read(ctx context.Context, input *os.File, output io.Writer, prompt string, echo bool) (string, error) {
	t.asking.Lock()
	defer t.asking.Unlock()
	isTerminal := term.IsTerminal(int(input.Fd()))
	if isTerminal {
		restore, err := configureTerminal(int(input.Fd()), echo)
		if err != nil {
			return "", err
		}
		defer restore()
	}
	defer t.Display.prompt(output, prompt)()

	var line string
	done := make(chan error, 1)
	go func() {
		var err error
		line, err = t.readLine(input)
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return "", fmt.Errorf("no answer to %q: %w", strings.TrimSpace(prompt[strings.LastIndex(strings.TrimSpace(prompt), "\n")+1:]), err)
		}
		if isTerminal && t.afterCR.Load() { // the terminal has echoed no line feed
			t.Display.prompt(output, "\n")()
		}
		return line, nil
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// configureTerminal makes a CR end a line, as it does not where ICRNL is off. Without echo, only the final newline is
// echoed. term.ReadPassword would do the latter, but cannot be interrupted.
func configureTerminal(fd int, echo bool) (restore func(), err error) {
	original, err := unix.IoctlGetTermios(fd, getTermios)
	if err != nil {
		return nil, err
	}
	modified := *original
	if !echo {
		modified.Lflag = modified.Lflag&^unix.ECHO | unix.ECHONL
	}
	if modified.Iflag&(unix.ICRNL|unix.IGNCR) != unix.ICRNL {
		modified.Iflag &^= unix.IGNCR
		modified.Cc[unix.VEOL] = '\r'
		// A CR that was typed ahead is not a delimiter. Leaving canonical mode makes that input readable.
		noncanonical := modified
		noncanonical.Lflag &^= unix.ICANON
		err = unix.IoctlSetTermios(fd, setTermios, &noncanonical)
	}
	if modified == *original {
		return func() {}, err
	}
	return func() { _ = unix.IoctlSetTermios(fd, setTermios, original) }, cmp.Or(err, unix.IoctlSetTermios(fd, setTermios, &modified))
}

// readLine reads up to LF, CR or CRLF. It reads byte by byte, so that the next line is left for the next question.
func (t *Terminal) readLine(input io.Reader) (string, error) {
	var line []byte
	next := make([]byte, 1)
	for {
		if _, err := io.ReadFull(input, next); errors.Is(err, io.EOF) && line != nil {
			return string(line), nil
		} else if err != nil {
			return "", err
		}
		followsCR := t.afterCR.Swap(next[0] == '\r')
		switch {
		case next[0] == '\n' && followsCR:
		case next[0] == '\n' || next[0] == '\r':
			return string(line), nil
		default:
			line = append(line, next[0])
		}
	}
}
