package action

import (
	"bytes"
	"context"
	"io"
	"os"
	"path"
	"strings"

	"nozzle/runner/value"
	"nozzle/runner/vars"
	"nozzle/runner/wire"
)

// ForProgram returns the action for a module of the user's own, which is sent to the host with each call.
// target gives the variables of the host on which it runs.
func ForProgram(name, file, style string, target func() *vars.Scope) *Action {
	return &Action{Prepare: func(_ context.Context, t *Task) (Remote, error) {
		content, err := os.ReadFile(file)
		if err == nil && style != "binary" {
			content, err = withInterpreter(content, target())
		}
		call := t.Call(t.Module.Name, value.DictOf("name", name, "style", style, "args", t.Args))
		call.Payload = &wire.Payload{
			Size: int64(len(content)), Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil },
		}
		return Remote{Calls: []wire.Call{call}}, err
	}}
}

// withInterpreter rewrites a script's #! line as ansible_NAME_interpreter says.
func withInterpreter(script []byte, host *vars.Scope) ([]byte, error) {
	first, body, _ := bytes.Cut(script, []byte("\n"))
	line, hasLine := strings.CutPrefix(string(first), "#!")
	words := strings.Fields(line)
	if !hasLine || len(words) == 0 {
		return script, nil
	}
	name := path.Base(words[0])
	chosen, found, err := host.First("ansible_" + name + "_interpreter")
	if name == "python" && (!found || strings.HasPrefix(value.Str(chosen), "auto")) {
		words[0] = "/usr/bin/env python3" // what Ansible would discover
	} else if found {
		words[0] = value.Str(chosen)
	}
	return append([]byte("#!"+strings.Join(words, " ")+"\n"), body...), err
}
