// Package command holds the modules that run a program for the user: command, shell and expect, the wrappers of git,
// svn, kubectl and helm, and the host's half of a user's own module. Users' text reaches a shell only in shell.
package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
	"time"

	"nozzle/runner/compat"
	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/shellwords"
	"nozzle/runner/spec"
)

type commandArgs struct {
	FreeForm string   `arg:"_raw_params"`
	Cmd      string   `arg:"cmd"`
	Argv     []string `arg:"argv"`
	Conditions
	Executable         string `arg:"executable"`
	Stdin              string `arg:"stdin"`
	StdinAddNewline    bool   `arg:"stdin_add_newline" default:"true"`
	StripEmptyEnds     bool   `arg:"strip_empty_ends" default:"true"`
	ExpandArgumentVars *bool  `arg:"expand_argument_vars"`
	UsesShell          bool   `arg:"_uses_shell"`
	Warn               *bool  `arg:"warn"`
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.command", Summary: "Run a program, without a shell.", CheckMode: true,
		Exclusive: [][]string{{spec.FreeForm, "cmd"}},
	}, runCommand)
}

// usageStatus is the rc of a task that names no usable command.
const usageStatus = 256

func runCommand(ctx context.Context, c *module.Call, args *commandArgs) (module.Result, error) {
	if args.Warn != nil {
		if err := c.Behaviour.CheckWarnArgument(); err != nil {
			return nil, err
		}
	}
	result := module.Result{"stdout": "", "stderr": "", "rc": nil, "cmd": nil, "start": nil, "end": nil, "delta": nil, "msg": ""}
	argv, shown, err := args.commandLine(c)
	if err != nil {
		result["rc"] = usageStatus
		return result, err
	}
	result["cmd"] = shown
	dir, err := args.directory(c)
	if err != nil {
		return result, err
	}
	if reason := args.reasonToSkip(c, dir); reason != nil {
		verb := "Did"
		if c.Check {
			verb = "Would"
		}
		result["rc"], result["stdout"] = 0, reason.stdout()
		result["msg"] = fmt.Sprintf("%s not run command since '%s' %s", verb, reason.pattern, reason.finding)
		return result, nil
	}
	if c.Check {
		result["rc"], result["msg"] = 0, "Command would have run if not in check mode"
		if args.Creates == "" && args.Removes == "" {
			result["skipped"] = true
		} else {
			result["changed"] = true
		}
		return result, nil
	}

	command := sys.Command{Argv: argv, Env: c.Env, Dir: dir}
	if input := args.Stdin; input != "" {
		if args.StdinAddNewline {
			input += "\n"
		}
		command.Stdin = strings.NewReader(input)
	}
	start := time.Now()
	outcome, err := command.Run(ctx)
	if number, ok := startFailure(err); ok {
		reason := number.Error()
		err = fmt.Errorf("[Errno %d] %s%s: b'%s'", int(number), strings.ToUpper(reason[:1]), reason[1:], argv[0])
		if c.Behaviour.Has(compat.RevisedMessages) {
			err = errors.New("Error executing command.")
		}
		return module.Result{"rc": int(number), "stdout": "", "stderr": "", "cmd": shellwords.Join(argv)}, err
	}
	if args.StripEmptyEnds {
		outcome.Stdout, outcome.Stderr = strings.TrimRight(outcome.Stdout, "\r\n"), strings.TrimRight(outcome.Stderr, "\r\n")
	}
	result["changed"], result["rc"], result["stdout"], result["stderr"] = true, outcome.Status, outcome.Stdout, outcome.Stderr
	addTimes(result, start)
	if err == nil && outcome.Status != 0 {
		err = errNonZero
		if c.Behaviour.Has(compat.NonZeroExitMessage) {
			err = errors.New("The command exited with a non-zero return code.")
		}
	}
	return result, err
}

var errNonZero = errors.New("non-zero return code")

// commandLine returns what to execute, and how the result shows it: as text for a shell, else as the unexpanded words.
func (args *commandArgs) commandLine(c *module.Call) (argv []string, shown any, err error) {
	if args.Executable != "" && !args.UsesShell {
		c.Warnf("The argument 'executable' is no longer supported by the command module; '%s' is not used.", args.Executable)
	}
	text, words := cmp.Or(args.FreeForm, args.Cmd), args.Argv
	switch {
	case strings.TrimSpace(text) == "" && len(words) == 0:
		return nil, nil, errors.New("no command given")
	case text != "" && len(words) > 0:
		return nil, nil, errors.New("only command or argv can be given, not both")
	case args.UsesShell:
		shown = text
		if text == "" {
			text, shown = shellwords.Join(words), words
		}
		return []string{cmp.Or(args.Executable, "/bin/sh"), "-c", text}, shown, nil
	case text != "":
		if words, err = shellwords.Split(text); err != nil {
			return nil, nil, fmt.Errorf("cannot split the command into words: %w", err)
		}
	}
	for _, word := range words {
		if args.ExpandArgumentVars == nil || *args.ExpandArgumentVars {
			word = c.Env.ExpandPath(word)
		}
		argv = append(argv, word)
	}
	return argv, words, nil
}

// startFailure gives the system's reason why a program could not start, which Ansible reports as the rc.
func startFailure(err error) (syscall.Errno, bool) {
	if errors.Is(err, fs.ErrNotExist) {
		return syscall.ENOENT, true
	}
	return errors.AsType[syscall.Errno](err)
}

// addTimes records a run that began at start and has just ended, in the forms that Python prints.
func addTimes(result module.Result, start time.Time) {
	const layout = "2006-01-02 15:04:05.000000"
	end := time.Now()
	took := end.Sub(start)
	result["start"], result["end"] = start.Format(layout), end.Format(layout)
	result["delta"] = fmt.Sprintf("%d:%02d:%02d.%06d", took/time.Hour, took/time.Minute%60, took/time.Second%60, took.Microseconds()%1e6)
}
