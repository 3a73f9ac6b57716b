// Nozzle runs Ansible playbooks, with no Python on either side.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	_ "nozzle/runner/action/all"
	"nozzle/runner/engine"
	"nozzle/runner/report"
	"nozzle/runner/transport"
)

// Ansible's exit statuses, beside those for hosts' results (see engine.Verdict).
const (
	statusError       = 1
	statusUsage       = 2
	statusBadPlaybook = 4
	statusBadOptions  = 5
	statusInterrupted = 99
)

// exit ends the program with a status, after showing err if there is one.
type exit struct {
	status int
	err    error
}

func (e *exit) Error() string { return fmt.Sprintf("exit status %d: %v", e.status, e.err) }

var (
	errInterrupted  = errors.New("User interrupted execution")
	errOutputClosed = errors.New("standard output was closed")
)

// command is one of Ansible's programs. It is reached as `nozzle WORD`, or through a link with Ansible's name for it.
type command struct {
	word, link string
	build      func(*console) *cli.App
}

// commands lists them; the first is the default.
func commands() []command {
	return []command{
		{"playbook", "ansible-playbook", playbookCommand},
		{"adhoc", "ansible", adhocCommand},
		{"inventory", "ansible-inventory", inventoryCommand},
		{"vault", "ansible-vault", vaultCommand},
		{"completion", "", completionCommand},
		{"man", "", manCommand},
	}
}

// console is the user's side of a run.
type console struct {
	*report.Display
	terminal   *report.Terminal
	interrupts interrupts
}

func main() { os.Exit(run(os.Args)) }

func run(argv []string) int {
	if status, served := transport.ServeIfAgent(); served {
		return status
	}
	display := report.NewDisplay(os.Stdout, os.Stderr)
	defer display.Close()
	user := &console{Display: display, terminal: &report.Terminal{Display: display, Input: os.Stdin}}
	ctx, stop := user.interrupts.watch(display)
	defer stop()

	app, args := pickCommand(argv, user)
	args, err := normalise(app, args)
	if err == nil && slices.Contains(args[:slices.Index(args, "--")], "--help") {
		words := []string{app.Metadata["word"].(string)}
		if app.Command(args[0]) != nil {
			words = append(words, args[0])
		}
		err = display.Data([]byte(helpText(words)))
	} else if err == nil {
		err = app.RunContext(ctx, append([]string{app.Name}, args...))
	}
	ending, ok := errors.AsType[*exit](err)
	switch {
	case ctx.Err() != nil || errors.Is(err, engine.ErrQuit):
		ending = &exit{statusInterrupted, cmp.Or(context.Cause(ctx), errInterrupted)}
	case err == nil:
		return 0
	case !ok:
		ending = &exit{statusError, err}
	}
	if ending.err != nil {
		display.Error(ending.err)
	}
	return ending.status
}

func pickCommand(argv []string, c *console) (*cli.App, []string) {
	program, args := filepath.Base(argv[0]), argv[1:]
	chosen, name := commands()[0], "nozzle"
	for _, candidate := range commands() {
		if program == candidate.link {
			chosen, name, args = candidate, program, argv[1:]
			break
		}
		if len(argv) > 1 && argv[1] == candidate.word {
			chosen, name, args = candidate, "nozzle "+candidate.word, argv[2:]
		}
	}
	app := chosen.build(c)
	app.Name, app.HelpName = name, name
	app.HideHelpCommand, app.HideVersion, app.DisableSliceFlagSeparator = true, true, true
	app.OnUsageError = func(_ *cli.Context, err error, _ bool) error { return usageError(name, err) }
	app.Metadata = map[string]any{"word": chosen.word}
	for _, sub := range app.Commands {
		sub.OnUsageError = app.OnUsageError
	}
	app.ExitErrHandler = func(*cli.Context, error) {}
	return app, args
}
