package report

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// answerWriter types the next answer on the terminal when a prompt is written.
type answerWriter struct {
	master  io.Writer
	answers []string
}

func (w *answerWriter) Write(prompt []byte) (int, error) {
	if string(prompt) != "?" || len(w.answers) == 0 {
		return len(prompt), nil
	}
	_, err := io.WriteString(w.master, w.answers[0])
	w.answers = w.answers[1:]
	return len(prompt), err
}

func TestPromptAcceptsEveryLineEnding(t *testing.T) {
	disableICRNL := func(state *unix.Termios) { state.Iflag &^= unix.ICRNL }
	makeRaw := func(state *unix.Termios) { state.Iflag &^= unix.ICRNL; state.Lflag &^= unix.ICANON }
	for name, c := range map[string]struct {
		configure  func(*unix.Termios)
		typedAhead string
		answers    []string
	}{
		"default mode":        {func(*unix.Termios) {}, "", []string{"one\r", "two\n"}},
		"CR without ICRNL":    {disableICRNL, "", []string{"one\r", "two\r"}},
		"CRLF without ICRNL":  {disableICRNL, "", []string{"one\r\n", "two\r\n"}},
		"CR that is buffered": {disableICRNL, "one\rtwo\r", nil},
		"CR in raw mode":      {makeRaw, "", []string{"one\r", "two\r"}},
	} {
		t.Run(name, func(t *testing.T) {
			master, tty, err := pty.Open()
			if err != nil {
				t.Skip(err)
			}
			defer master.Close()
			defer tty.Close()
			expectedState, err := unix.IoctlGetTermios(int(tty.Fd()), getTermios)
			if err != nil {
				t.Fatal(err)
			}
			c.configure(expectedState)
			if err := unix.IoctlSetTermios(int(tty.Fd()), setTermios, expectedState); err != nil {
				t.Fatal(err)
			}
			if c.typedAhead != "" {
				_, _ = io.WriteString(master, c.typedAhead)
				_, _ = io.ReadFull(master, make([]byte, len(c.typedAhead))) // the echo shows that the input is buffered
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			terminal, output := &Terminal{Display: NewDisplay(io.Discard, io.Discard)}, &answerWriter{master, c.answers}
			for index, expected := range []string{"one", "two"} {
				if actual, err := terminal.read(ctx, tty, output, "?", index == 0); actual != expected {
					t.Fatalf("actual %q, %v, expected %q", actual, err, expected)
				}
			}
			if actualState, _ := unix.IoctlGetTermios(int(tty.Fd()), getTermios); *actualState != *expectedState {
				t.Errorf("actual terminal state %v, expected %v", actualState, expectedState)
			}
		})
	}
}
