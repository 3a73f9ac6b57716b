package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/shellwords"
	"nozzle/runner/spec"
)

type pipArgs struct {
	Names               []string `arg:"name"`
	Version             string   `arg:"version"`
	Requirements        string   `arg:"requirements"`
	State               string   `arg:"state" choices:"absent,forcereinstall,latest,present" default:"present"`
	Virtualenv          string   `arg:"virtualenv"`
	VirtualenvCommand   string   `arg:"virtualenv_command" default:"virtualenv"`
	VirtualenvPython    string   `arg:"virtualenv_python"`
	SitePackages        bool     `arg:"virtualenv_site_packages"`
	ExtraArgs           string   `arg:"extra_args"`
	Editable            bool     `arg:"editable"`
	Dir                 string   `arg:"chdir,path"`
	Executable          string   `arg:"executable"`
	Umask               string   `arg:"umask"`
	BreakSystemPackages bool     `arg:"break_system_packages"`
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.pip", Summary: "Manage Python packages", CheckMode: true,
		OneOf: [][]string{{"name", "requirements"}}, Exclusive: [][]string{{"name", "requirements"}, {"executable", "virtualenv"}},
	}, pip)
}

func pip(ctx context.Context, c *module.Call, args *pipArgs) (module.Result, error) {
	requirements, err := args.parseRequirements()
	if err != nil {
		return nil, err
	}
	words, err := args.buildArguments(requirements)
	if err != nil {
		return nil, err
	}
	if requirements == nil && args.Requirements == "" {
		c.Warnf("nothing to do: name and requirements are both empty")
		return module.Result{}, nil
	}
	if args.Virtualenv != "" {
		if args.Virtualenv = c.Env.ExpandPath(args.Virtualenv); !filepath.IsAbs(args.Virtualenv) {
			if args.Virtualenv, err = filepath.Abs(filepath.Join(cmp.Or(args.Dir, c.Dir), args.Virtualenv)); err != nil {
				return nil, err
			}
		}
	}
	created, err := args.ensureVirtualenv(ctx, c)
	if err != nil || created && c.Check {
		return module.Result{"changed": err == nil}, err
	}
	program, err := args.findProgram(ctx, c)
	if err != nil {
		return nil, err
	}
	if c.Check {
		return args.predictChange(ctx, c, program, requirements)
	}
	argv := slices.Concat(program, words)
	command := args.command(c, argv...)
	command.Transaction = true
	outcome, err := command.Run(ctx)
	if err != nil {
		return nil, err
	}
	result := module.Result{
		"cmd": argv, "name": args.Names, "state": args.State, "stdout": outcome.Stdout, "stderr": outcome.Stderr,
		"version": orNone(args.Version), "requirements": orNone(args.Requirements), "virtualenv": orNone(args.Virtualenv),
	}
	if outcome.Status != 0 {
		return result, fmt.Errorf("stdout: %s\n:stderr: %s", outcome.Stdout, outcome.Stderr)
	}
	result["changed"] = created || strings.Contains(outcome.Stdout, "Successfully installed") ||
		strings.Contains(outcome.Stdout, "Successfully uninstalled")
	return result, nil
}

// PythonInterpreterVariable is the environment variable in which the controller passes ansible_python_interpreter.
const PythonInterpreterVariable = "NOZZLE_PYTHON_INTERPRETER"

// getInterpreter returns the command of the Python that Ansible's modules would run under. Its default is the system's
// own, whichever comes first in PATH.
func getInterpreter(c *module.Call) ([]string, error) {
	if configured := strings.TrimSpace(c.Env.Get(PythonInterpreterVariable)); configured != "" {
		return shellwords.Split(c.Env.ExpandPath(configured))
	}
	if _, err := os.Stat("/usr/bin/python3"); err == nil {
		return []string{"/usr/bin/python3"}, nil
	}
	return []string{"python3"}, nil
}

// findProgram returns the command that starts pip.
func (args *pipArgs) findProgram(ctx context.Context, c *module.Call) ([]string, error) {
	if args.Executable != "" {
		return []string{c.Env.ExpandPath(args.Executable)}, nil
	}
	if args.Virtualenv != "" {
		program := filepath.Join(args.Virtualenv, "bin", "pip")
		if _, err := os.Stat(program + "3"); err == nil {
			program += "3"
		}
		return []string{program}, nil
	}
	interpreter, err := getInterpreter(c)
	if err != nil {
		return nil, fmt.Errorf("ansible_python_interpreter: %w", err)
	}
	hasPip, err := args.command(c, slices.Concat(interpreter, []string{"-c", "import pip"})...).Succeeds(ctx)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot run the Python interpreter %s: %w", interpreter[0], err)
	case hasPip:
		return append(interpreter, "-m", "pip.__main__"), nil
	}
	program, err := c.Env.LookPath("pip3")
	if err != nil {
		return nil, fmt.Errorf("%s has no module pip, and PATH has no pip3: install pip, or set executable", interpreter[0])
	}
	return []string{program}, nil
}

func orNone(text string) any {
	if text == "" {
		return nil
	}
	return text
}

// parseRequirements returns name's items, with version applied.
func (args *pipArgs) parseRequirements() ([]string, error) {
	names, err := cleanNames(args.Names)
	if err != nil || names == nil {
		return nil, err
	}
	names = rejoinSpecifiers(names)
	if args.Version != "" {
		if len(names) != 1 || args.State == "latest" || strings.ContainsAny(names[0], "<=>") {
			return nil, errors.New("'version' argument is ambiguous: it takes one name without a version of its own, and not state=latest")
		}
		if !strings.ContainsAny(args.Version[:1], "<=>!~") {
			names[0] += "=="
		}
		names[0] += args.Version
	}
	return names, nil
}

func (args *pipArgs) buildArguments(requirements []string) (options, error) {
	if _, err := strconv.ParseUint(args.Umask, 8, 9); err != nil && args.Umask != "" {
		return nil, errors.New("umask must be an octal integer")
	}
	extra, err := shellwords.Split(args.ExtraArgs)
	if err != nil {
		return nil, fmt.Errorf("extra_args: %w", err)
	}
	words := options{"install"}
	if args.State == "absent" {
		words = options{"uninstall", "-y"}
	}
	words.addIf(args.State == "latest" || args.State == "forcereinstall", "-U")
	words.addIf(args.State == "forcereinstall", "--force-reinstall")
	words = append(words, extra...)
	for _, name := range requirements {
		words.addIf(args.Editable && args.State != "absent", "-e")
		words = append(words, name)
	}
	words.addIf(args.Requirements != "", "-r", args.Requirements)
	return words, nil
}

// rejoinSpecifiers undoes the splitting at commas of "django>1,<2" and "requests[a,b]".
func rejoinSpecifiers(parts []string) (names []string) {
	for _, part := range parts {
		last := len(names) - 1
		if last >= 0 && (strings.ContainsAny(part[:1], "<=>!") || strings.HasPrefix(part, "~=") || strings.Count(names[last], "[") > strings.Count(names[last], "]")) {
			names[last] += "," + part
		} else {
			names = append(names, part)
		}
	}
	return names
}

func (args *pipArgs) command(c *module.Call, argv ...string) sys.Command {
	if args.Umask != "" {
		argv = append([]string{"/bin/sh", "-c", `umask "$0" && exec "$@"`, args.Umask}, argv...)
	}
	command := sys.Command{Argv: argv, Env: c.Env.With("PIP_DISABLE_PIP_VERSION_CHECK=1"), Dir: args.Dir}
	if args.Dir == "" {
		command.Dir = os.TempDir()
	}
	if args.BreakSystemPackages {
		command.Env = command.Env.With("PIP_BREAK_SYSTEM_PACKAGES=1")
	}
	if args.Virtualenv != "" {
		command.Env = command.Env.With("PATH=" + args.Virtualenv + "/bin:" + c.Env.Get("PATH"))
	}
	return command
}

func (args *pipArgs) ensureVirtualenv(ctx context.Context, c *module.Call) (created bool, err error) {
	if _, err := os.Stat(filepath.Join(args.Virtualenv, "bin", "activate")); args.Virtualenv == "" || err == nil {
		return false, nil
	}
	words, err := shellwords.Split(c.Env.ExpandPath(args.VirtualenvCommand))
	if err != nil || len(words) == 0 {
		return false, errors.New("virtualenv_command is not a command")
	}
	isVenv := slices.Contains(words, "venv") || strings.Contains(words[0], "pyvenv")
	if args.VirtualenvPython != "" && isVenv {
		return false, errors.New("virtualenv_python does not go with venv or pyvenv: name the Python in virtualenv_command")
	}
	if c.Check {
		return true, nil
	}
	argv := options(words)
	argv.addIf(args.SitePackages, "--system-site-packages")
	interpreter, err := getInterpreter(c)
	if err != nil {
		return false, fmt.Errorf("ansible_python_interpreter: %w", err)
	}
	// The last word of "/usr/bin/env python3" names the interpreter too.
	argv.addIf(!isVenv, "--python="+cmp.Or(args.VirtualenvPython, interpreter[len(interpreter)-1]))
	return true, args.command(c, append(argv, args.Virtualenv)...).Do(ctx)
}
