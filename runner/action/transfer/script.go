package transfer

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"nozzle/runner/action"
	"nozzle/runner/remote/module/files"
	"nozzle/runner/shellwords"
	"nozzle/runner/spec"
)

type scriptArguments struct {
	FreeForm string `arg:"_raw_params"`
	Cmd      string `arg:"cmd"`
	Decrypt  bool   `arg:"decrypt" default:"true"`
	files.ScriptOptions
}

func init() {
	either := [][]string{{spec.FreeForm, "cmd"}}
	action.RegisterRemote(spec.Module{
		Name: "ansible.builtin.script", Summary: "Run a script from the controller on the host.", CheckMode: true, OneOf: either, Exclusive: either,
	}, prepareScript)
}

func prepareScript(_ context.Context, t *action.Task, a *scriptArguments) (remote action.Remote, err error) {
	if t.Base.Async > 0 {
		return remote, errors.New("This action (script) does not support async.")
	}
	name, arguments, err := firstWord(a.FreeForm + a.Cmd)
	if err != nil {
		return remote, err
	}
	source, err := find(t, "files", name)
	if err != nil {
		return remote, err
	}
	file, err := openLocal(t, source, a.Decrypt)
	return only(forward(t, "nozzle.internal.script", file.payload, "name", source, "arguments", arguments)), err
}

// firstWord unquotes a command line's first word, and leaves the rest as written.
func firstWord(line string) (word, rest string, err error) {
	line = strings.TrimSpace(line) + " "
	for i := range len(line) {
		if strings.IndexByte(" \t\r\n", line[i]) < 0 {
			continue
		}
		if words, err := shellwords.Split(line[:i]); err == nil && len(words) == 1 {
			return words[0], strings.TrimSpace(line[i:]), nil
		}
	}
	return "", "", fmt.Errorf("script: no file name can be read from %q", strings.TrimSpace(line))
}
