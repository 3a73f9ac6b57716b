package sys

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
)

func shellCommand(script string) Command {
	return Command{Argv: []string{"sh", "-c", script}, Env: os.Environ()}
}

func TestCommandOutcome(t *testing.T) {
	for script, want := range map[string]Outcome{
		"echo out; echo err >&2; exit 3": {3, "out\n", "err\n"},
		"kill -9 $$":                     {-9, "", ""},
		"cat":                            {},
		"yes | head -c 3000000":          {0, strings.Repeat("y\n", 1500000), ""},
	} {
		if got, err := shellCommand(script).Run(t.Context()); err != nil || got != want {
			t.Errorf("%s: got status %d, %d bytes, %q, %v", script, got.Status, len(got.Stdout), got.Stderr, err)
		}
	}
}

func TestCommandThatCannotStart(t *testing.T) {
	if _, err := (Command{}).Run(t.Context()); err == nil {
		t.Error("an empty argv ran")
	}
	if _, err := (Command{Argv: []string{"sh"}, Env: Env{"PATH=" + t.TempDir()}}).Run(t.Context()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the request's PATH was not used: %v", err)
	}
}

func TestDaemonDoesNotHoldTheCommand(t *testing.T) {
	t.Parallel()
	command := shellCommand("exec 3<&0; sleep 3600 <&3 & echo $!")
	command.Stdin = strings.NewReader(strings.Repeat("unread", 1<<20))
	output, err := command.Output(t.Context())
	pid, _ := strconv.Atoi(strings.TrimSpace(output))
	if err != nil || pid <= 1 {
		t.Fatalf("got %q, %v", output, err)
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Errorf("the daemon did not outlive the command: %v", err)
	}
}

func TestCancelEndsTheProcessGroup(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	failure := make(chan error)
	go func() { failure <- shellCommand("sleep 3600 >'" + fifo + "' & wait").Do(ctx) }()
	held, err := os.Open(fifo) // returns once the grandchild runs
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	cancel()
	if err := <-failure; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if _, err := io.ReadAll(held); err != nil { // returns once it is dead
		t.Error(err)
	}
}

func TestOutputLimit(t *testing.T) {
	t.Parallel()
	if got, err := shellCommand("cat /dev/zero").Run(t.Context()); !errors.Is(err, ErrTooMuchOutput) || got.Stdout != "" {
		t.Errorf("got %d bytes, %v", len(got.Stdout), err)
	}
}

func TestBrokenInputFailsTheCommand(t *testing.T) {
	command := shellCommand("cat")
	command.Stdin = iotest.ErrReader(io.ErrUnexpectedEOF)
	if err := command.Do(t.Context()); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}

func TestEnvExpandPath(t *testing.T) {
	env := Env{"HOME=/old", "A=1", "HOME=/home/me/"}
	for path, want := range map[string]string{
		"~": "/home/me", "~/x": "/home/me/x", "$A/${A}b": "1/1b", "/$UNSET/x": "/$UNSET/x", "~no-such-user/x": "~no-such-user/x", "a~": "a~",
	} {
		if got := env.ExpandPath(path); got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}
