package files

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/shellwords"
	"nozzle/runner/spec"
)

// ScriptOptions are the arguments of script that the host acts on.
type ScriptOptions struct {
	Creates    string `arg:"creates,path"`
	Removes    string `arg:"removes,path"`
	Chdir      string `arg:"chdir,path"`
	Executable string `arg:"executable"`
}

type scriptArguments struct {
	ScriptOptions
	Name string `arg:"name,required"`
	// Arguments are shell text, as the user wrote it after the script's name.
	Arguments string `arg:"arguments"`
}

func init() {
	module.Register(spec.Module{Name: "nozzle.internal.script", Internal: true, CheckMode: true}, runScript)
}

func runScript(ctx context.Context, c *module.Call, a *scriptArguments) (module.Result, error) {
	present := func(pattern string) bool {
		matches, _ := filepath.Glob(pattern)
		return matches != nil || exists(pattern)
	}
	switch {
	case a.Creates != "" && present(a.Creates):
		return module.Result{"skipped": true, "msg": a.Creates + " exists, matching creates option"}, nil
	case a.Removes != "" && !present(a.Removes):
		return module.Result{"skipped": true, "msg": a.Removes + " does not exist, matching removes option"}, nil
	case c.Check && a.Creates+a.Removes == "":
		return module.Result{"skipped": true, "msg": "check mode can judge a script only by creates or removes"}, nil
	case c.Check:
		return module.Result{"changed": true}, nil
	case a.Chdir != "" && !isDirectory(a.Chdir):
		return nil, fmt.Errorf("chdir %s is not a directory", a.Chdir)
	case a.Chdir == "":
		a.Chdir = c.Dir
	}
	dir, err := os.MkdirTemp(c.Env.Get("TMPDIR"), "nozzle-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := join(dir, filepath.Base(a.Name))
	if err := savePayload(c, path, 0o700); err != nil {
		return nil, err
	}
	if a.Executable == "" {
		a.Executable = interpreter(path)
	}
	line := a.Executable + " " + shellwords.Quote(path) + " " + a.Arguments
	outcome, err := sys.Command{Argv: []string{"/bin/sh", "-c", line}, Env: c.Env, Dir: a.Chdir}.Run(ctx)
	if err != nil {
		return nil, err
	}
	if outcome.Status != 0 {
		err = errors.New("non-zero return code")
	}
	return module.Result{"changed": true, "rc": outcome.Status, "stdout": outcome.Stdout, "stderr": outcome.Stderr}, err
}

// interpreter is the command that the kernel would start for a script. Naming it lets scripts run from a noexec /tmp.
func interpreter(path string) string {
	const maxShebang = 256
	start, _ := readStart(path, maxShebang)
	line, _, _ := strings.Cut(start, "\n")
	line, found := strings.CutPrefix(line, "#!")
	switch {
	case strings.Contains(start, "\x00") && !found:
		return ""
	case !found:
		return "/bin/sh"
	}
	line = strings.TrimSpace(line)
	if i := strings.IndexAny(line, " \t"); i >= 0 {
		return shellwords.Join([]string{line[:i], strings.TrimSpace(line[i:])})
	}
	return shellwords.Quote(line)
}
