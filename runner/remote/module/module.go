// Package module is how work is done on a host. Each module is one self-registering file in a family's package below
// this one: it takes its declared arguments and a Call, and returns a Result with Ansible's keys.
package module

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"nozzle/runner/compat"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

// Call is what a module knows of the task, beside its arguments.
type Call struct {
	Check, Diff bool
	// Behaviour is that of the run's ansible-core version.
	Behaviour compat.Behaviour
	// Env is the agent's environment with the task's on top.
	Env sys.Env
	// Dir is where commands run, and what relative paths start from.
	Dir string
	// Payload opens the file that the controller sent along, or is nil. A large one is transferred only if opened.
	Payload func() (io.ReadCloser, error)
	// PayloadChecksum waits for that file's SHA-1, where the arguments do not hold it.
	PayloadChecksum func() (string, error)
	// Output streams to the controller, or is nil if the controller expects no file.
	Output io.Writer

	warnings []string
}

// Result holds Ansible's result keys. Its values are plain Go data, as value.Of takes.
type Result map[string]any

type implementation func(context.Context, *Call, *value.Dict) (Result, error)

var implementations = map[*spec.Module]implementation{}

// Register adds a module whose arguments are the struct A (see package spec). Call it from init.
// An error from run fails the task with that message; a Result returned beside it is kept.
func Register[A any](declaration spec.Module, run func(context.Context, *Call, *A) (Result, error)) {
	m := spec.Declare[A](declaration)
	implementations[m] = func(ctx context.Context, c *Call, args *value.Dict) (_ Result, err error) {
		if c.Behaviour.Has(compat.NullArguments) && !m.Internal {
			if args, err = m.ConvertNulls(args); err != nil {
				return nil, err
			}
		}
		bound, err := spec.Bind[A](m, args, c.ExpandPath)
		if err != nil {
			return nil, err
		}
		if c.Check && !m.CheckMode {
			return Result{"skipped": true, "msg": fmt.Sprintf("remote module (%s) does not support check mode", m.ShortName())}, nil
		}
		return run(ctx, c, bound)
	}
}

// Delegate runs another module as part of this one, as package does with apt.
func (c *Call) Delegate(ctx context.Context, name string, args *value.Dict) (Result, error) {
	run := implementations[spec.Find(name)]
	if run == nil {
		return nil, fmt.Errorf("no module named %s runs on hosts", name)
	}
	return run(ctx, c, args)
}

// Run runs a module to its result. Every failure, a panic too, comes back as a result with "failed" and "msg".
func Run(ctx context.Context, c *Call, name string, args *value.Dict) (reply *value.Dict) {
	defer func() {
		if fault := recover(); fault != nil {
			reply = value.DictOf("changed", false, "failed", true, "msg", fmt.Sprintf("module %s crashed: %v", name, fault))
		}
	}()
	result, err := c.Delegate(ctx, name, args)
	reply = value.Of(result).(*value.Dict)
	if !reply.Has("changed") {
		reply.Set("changed", false)
	}
	if err != nil {
		reply.Set("failed", true)
		reply.Set("msg", err.Error()+explainDenial(err))
		if exit, ok := errors.AsType[*sys.ExitError](err); ok && !reply.Has("rc") {
			reply.Update(value.DictOf("rc", exit.Status, "stdout", exit.Stdout, "stderr", exit.Stderr))
		}
	}
	if c.warnings != nil {
		reply.Set("warnings", value.ListOf(append(value.Strings(reply.Value("warnings")), c.warnings...)))
	}
	return reply
}

// explainDenial returns a hint for an error that fapolicyd may have caused, or "".
func explainDenial(err error) string {
	if !errors.Is(err, syscall.EPERM) {
		return ""
	}
	if _, err := os.Stat("/run/fapolicyd.pid"); err != nil {
		return ""
	}
	return "; fapolicyd is running, and may not trust Nozzle's agent: see docs/connections.md"
}

// Warnf adds a warning to the result.
func (c *Call) Warnf(format string, args ...any) {
	c.warnings = append(c.warnings, fmt.Sprintf(format, args...))
}

// ExpandPath expands ~ and $VARIABLES, and anchors a relative path at Dir.
func (c *Call) ExpandPath(path string) string {
	path = c.Env.ExpandPath(path)
	if path == "" || c.Dir == "" || filepath.IsAbs(path) {
		return path
	}
	return c.Dir + "/" + path
}

// Tool prepares a system program whose output the module reads: it is also looked for in the sbin directories, which
// a login's PATH may lack, and it speaks in the C locale.
func (c *Call) Tool(argv ...string) sys.Command {
	env := c.Env.With("PATH="+c.Env.Get("PATH")+":/sbin:/usr/sbin:/usr/local/sbin", "LC_ALL=C", "LANGUAGE=C")
	return sys.Command{Argv: argv, Env: env, Dir: c.Dir}
}

// HasTool reports whether Tool would find a program.
func (c *Call) HasTool(name string) bool {
	_, err := c.Tool().Env.LookPath(name)
	return err == nil
}
