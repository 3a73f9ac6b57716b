package lookup

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"unicode"

	"nozzle/runner/jinja"
)

func init() {
	register("pipe", impure, func(c *call) ([]any, error) {
		return c.eachTerm(func(command string) ([]any, error) {
			output, err := c.shell(command)
			return []any{strings.TrimRightFunc(output, unicode.IsSpace)}, err
		})
	})
	register("lines", impure, func(c *call) ([]any, error) {
		return c.eachTerm(func(command string) ([]any, error) {
			output, err := c.shell(command)
			return lines(output), err
		})
	})
}

// shell runs a command in the playbook's directory. It keeps the terminal and standard error, since such commands
// often ask for a passphrase. Errors leave the command out: it may hold a secret.
func (c *call) shell(command string) (string, error) {
	cmd := exec.CommandContext(c.ctx, "/bin/sh", "-c", command)
	cmd.Dir, cmd.Stderr = c.playbookDir(), os.Stderr
	// Where there is a terminal the command must stay in its foreground group, all of which Ctrl-C reaches.
	if terminal, err := os.Open("/dev/tty"); err == nil {
		terminal.Close()
	} else {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	}
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(c.ctx, func() { stdout.Close() })() // the command's children may hold the pipe open
	output, readErr := readAll(stdout)
	if readErr != nil {
		_ = cmd.Cancel()
	}
	if err = cmd.Wait(); err != nil && readErr == nil && cmd.ProcessState.Exited() {
		return "", fmt.Errorf("the command of the %s lookup returned %d", c.name, cmd.ProcessState.ExitCode())
	}
	if err = cmp.Or(c.ctx.Err(), readErr, err); err != nil {
		return "", fmt.Errorf("the command of the %s lookup: %w", c.name, err)
	}
	return output, nil
}

func readAll(r io.Reader) (string, error) {
	var text strings.Builder
	size, err := io.Copy(&text, io.LimitReader(r, jinja.MaxTextSize+1))
	if size > jinja.MaxTextSize {
		return "", fmt.Errorf("it gave more than %d MiB", jinja.MaxTextSize>>20)
	}
	return text.String(), err
}
