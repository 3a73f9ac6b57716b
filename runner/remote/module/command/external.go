package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/shellwords"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type externalArgs struct {
	Name  string      `arg:"name,required"`
	Style string      `arg:"style,required" choices:"binary,json,keyvalue"`
	Args  *value.Dict `arg:"args"`
}

func init() {
	// Such a module is told of check mode, and is trusted to honour it.
	module.Register(spec.Module{
		Name: "nozzle.internal.external", Summary: "Run a user's own module, which arrives as the payload.",
		Internal: true, CheckMode: true, ReturnsFacts: true,
	}, runExternal)
}

// runExternal follows Ansible's contract for modules: the program gets the path of a file of arguments, and prints JSON.
func runExternal(ctx context.Context, c *module.Call, args *externalArgs) (module.Result, error) {
	if c.Payload == nil {
		return nil, fmt.Errorf("the program of module %s was not sent", args.Name)
	}
	dir, err := executableDir(c)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	arguments, err := args.encode(c, dir)
	if err != nil {
		return nil, err
	}
	program, argumentFile := filepath.Join(dir, "module_"+filepath.Base(args.Name)), filepath.Join(dir, "args")
	if err := errors.Join(savePayload(c, program), os.WriteFile(argumentFile, []byte(arguments), 0o600)); err != nil {
		return nil, err
	}
	outcome, err := sys.Command{Argv: []string{program, argumentFile}, Env: c.Env, Dir: c.Dir}.Run(ctx)
	if number, ok := startFailure(err); ok {
		return nil, fmt.Errorf("module %s cannot start (%w): its first line must name an interpreter that this host has, and end without a carriage return; a binary must be built for this host", args.Name, number)
	}
	if err != nil {
		return nil, err
	}
	reply, trailing := findReply(outcome.Stdout)
	if reply == nil {
		return module.Result{"rc": outcome.Status, "module_stdout": outcome.Stdout, "module_stderr": outcome.Stderr},
			errors.New("MODULE FAILURE: its stdout and stderr may say why")
	}
	if trailing != "" {
		c.Warnf("the module printed junk after the JSON data: %s", trailing)
	}
	result := module.Result{}
	for name, v := range reply.Named() {
		if !strings.HasPrefix(name, "_ansible_") { // those keys steer the controller
			result[name] = v
		}
	}
	return result, nil
}

func (args *externalArgs) encode(c *module.Call, dir string) (string, error) {
	all := value.DictOf("_ansible_no_log", false, "_ansible_debug", false, "_ansible_verbosity", 0, "_ansible_module_name", args.Name)
	all.Update(args.Args)
	all.Update(value.DictOf("_ansible_check_mode", c.Check, "_ansible_diff", c.Diff, "_ansible_tmpdir", dir+"/"))
	if args.Style != "keyvalue" {
		return value.JSON(all, value.JSONStyle{ASCII: true})
	}
	var text strings.Builder
	for name, v := range all.Named() {
		if name != shellwords.Quote(name) { // modules source this file
			return "", fmt.Errorf("%q cannot be the name of an argument of module %s", name, args.Name)
		}
		text.WriteString(name + "=" + shellwords.Quote(value.Str(v)) + " ")
	}
	return text.String(), nil
}

// findReply takes the JSON object that runs from the first line that opens one to the last line that closes one.
func findReply(output string) (reply *value.Dict, trailing string) {
	start, end, offset := -1, -1, 0
	for line := range strings.Lines(output) {
		trimmed := strings.TrimSpace(line)
		if start < 0 && strings.HasPrefix(trimmed, "{") {
			start = offset
		}
		if offset += len(line); start >= 0 && strings.HasSuffix(trimmed, "}") {
			end = offset
		}
	}
	if end < 0 {
		return nil, ""
	}
	parsed, _ := value.ParseJSON([]byte(output[start:end])) // the caller shows all of an output that holds no object
	reply, _ = parsed.(*value.Dict)
	return reply, strings.TrimSpace(output[end:])
}

func savePayload(c *module.Call, path string) error {
	payload, err := c.Payload()
	if err != nil {
		return err
	}
	defer payload.Close()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, payload)
	return errors.Join(err, file.Close())
}

// executableDir makes a private folder on a file system that is not mounted noexec. The last resort is the agent's own.
func executableDir(c *module.Call) (string, error) {
	agent, _ := os.Executable()
	candidates := []string{cmp.Or(c.Env.Get("TMPDIR"), "/tmp"), "/var/tmp", c.Env.Get("HOME"), filepath.Dir(agent)}
	for _, parent := range candidates {
		if !filepath.IsAbs(parent) {
			continue
		}
		dir, err := os.MkdirTemp(parent, ".nozzle-module")
		if err != nil {
			continue
		}
		probe := filepath.Join(dir, "probe")
		if os.WriteFile(probe, nil, 0o700) == nil && unix.Access(probe, unix.X_OK) == nil && os.Remove(probe) == nil {
			return dir, nil
		}
		os.RemoveAll(dir)
	}
	return "", fmt.Errorf("none of %s can be written to and allows execution; set TMPDIR to a folder that does", strings.Join(candidates, ", "))
}
