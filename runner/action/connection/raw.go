// Package connection holds the actions that work on the connection itself, and so must do without a running agent or
// outlast it: raw, wait_for_connection and reboot.
package connection

import (
	"context"
	"errors"
	"strings"

	"nozzle/runner/action"
	"nozzle/runner/shellwords"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type rawArgs struct {
	Command    string `arg:"_raw_params"`
	Executable string `arg:"executable"`
}

func init() {
	action.Register(spec.Module{
		Name: "ansible.builtin.raw", Summary: "Run a command line in the login shell, without the agent.", IgnoresUnknown: true,
	}, action.Traits{}, raw)
}

func raw(ctx context.Context, t *action.Task, args *rawArgs) (*value.Dict, error) {
	if t.Check {
		return value.DictOf("changed", false, "skipped", true), nil
	}
	line := args.Command
	if strings.TrimSpace(line) == "" {
		return nil, errors.New("no command given")
	}
	if args.Executable != "" {
		line = args.Executable + " -c " + shellwords.Quote(line)
	}
	conn, err := t.Conn()
	if err != nil {
		return nil, err
	}
	if t.PlayUsesAgent() {
		conn.WarmIfConnected(ctx)
	}
	outcome, err := conn.Raw(ctx, line)
	if err != nil {
		return nil, err
	}
	result := value.DictOf("changed", true, "rc", outcome.Status, "stdout", outcome.Stdout, "stderr", outcome.Stderr)
	if len(t.Base.Env) > 0 {
		result.Set("warnings", value.NewList("environment has no effect on raw: set the variables in the command"))
	}
	if outcome.Status != 0 {
		return result, errors.New("non-zero return code")
	}
	return result, nil
}
