package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"nozzle/inventory"
	"nozzle/runner/action"
	"nozzle/runner/compat"
	"nozzle/runner/event"
	"nozzle/runner/playbook"
	"nozzle/runner/source"
	"nozzle/runner/transport"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// delegation says where an attempt runs.
type delegation struct {
	// delegate is the host that delegate_to names, or nil.
	delegate      *inventory.Host
	delegateFacts bool
	// local says that the connection, once picked, is to the controller itself.
	local bool
}

var errEmptyDelegate = errors.New("Empty hostname produced from delegate_to")

// resolveDelegateName evaluates delegate_to, and returns "" if the task is not delegated. A template that gives empty text
// or None is an error: the task would run on its own host, so a drain meant for a control plane would run on a worker.
func (a *attempt) resolveDelegateName() (string, error) {
	for written := a.task.Keywords[playbook.DelegateTo]; written != nil; written = written.Outer {
		name, err := a.scope.Resolve(written.Value)
		switch {
		case err != nil:
			return "", fmt.Errorf("The field 'delegate_to' has an invalid value: %w", err)
		case name == vars.Omit || written.Value == nil:
		case name == nil || name == "":
			return "", source.Locate(written.At, errEmptyDelegate)
		default:
			text, err := playbook.ConvertSetting[string]("delegate_to", name)
			return text, source.Locate(written.At, err)
		}
	}
	return "", nil
}

func (a *attempt) readDelegation(keywords *reader) {
	name, err := a.resolveDelegateName()
	keywords.err = cmp.Or(keywords.err, err)
	if name != "" {
		a.delegate, a.call.Delegate = a.Store.Inventory.HostOrStranger(name), name
		a.delegateFacts = keywords.bool(playbook.DelegateFacts, false)
		a.scope = a.scope.WithDelegate(a.delegate)
		a.call.Vars = a.scope
	}
}

// checkSkippedDelegation returns an error if a task whose condition is false has an empty delegate_to. One that
// cannot be evaluated is no error, since the condition usually guards it.
func (a *attempt) checkSkippedDelegation() error {
	if a.task.Kind != playbook.ModuleTask || a.config.Behaviour.Has(compat.SkipBeforeDelegation) {
		return nil
	}
	if _, err := a.resolveDelegateName(); errors.Is(err, errEmptyDelegate) {
		return err
	}
	return nil
}

func (a *attempt) delegateAddress() string {
	address, found, _ := a.scope.On(a.delegate).First("ansible_ssh_host", "ansible_host")
	if !found || address == a.delegate.Name {
		return ""
	}
	return value.Str(address)
}

// Conn is the connection on which the attempt runs. On a local one, modules run in the playbook's directory, unless the
// become user may be unable to enter it.
func (a *attempt) Conn() (*transport.Conn, error) {
	if a.conn != nil {
		return a.conn, nil
	}
	target, become, err := a.readConnection(a.targetScope())
	if err != nil {
		return nil, err
	}
	if a.local = target.Local; a.local && (become.User == "" || become.User == "root" || isWorldSearchable(a.Dir)) {
		a.call.Base.Dir = a.Dir
	}
	a.conn = a.Pool.Conn(target, become)
	return a.conn, nil
}

// isWorldSearchable reports whether every user may change to directory, which is absolute.
func isWorldSearchable(directory string) bool {
	info, err := os.Stat(directory)
	parent := filepath.Dir(directory)
	return err == nil && info.Mode()&0o001 != 0 && (parent == directory || isWorldSearchable(parent))
}

// targetScope has the variables of the host on which the attempt runs.
func (a *attempt) targetScope() *vars.Scope {
	if a.delegate != nil {
		return a.scope.On(a.delegate)
	}
	return a.scope
}

// ConnTo is the connection that the attempt would get if it were delegated to a host.
func (a *attempt) ConnTo(host string) (*transport.Conn, error) {
	target, become, err := a.readConnection(a.scope.On(a.Store.Inventory.HostOrStranger(host)))
	if err != nil {
		return nil, err
	}
	return a.Pool.Conn(target, become), nil
}

// PlayHosts lists the batch's hosts that have not failed.
func (a *attempt) PlayHosts() []string { return value.Strings(a.batch.describe("ansible_play_batch")) }

// PlayUsesAgent reports whether one of the play's static tasks sends calls to hosts.
func (a *attempt) PlayUsesAgent() bool { return a.usesAgent() }

func usesAgent(play *playbook.Play) bool {
	for task := range playbook.Tasks(slices.Concat(play.Sections[:]...)) {
		if task.Kind == playbook.ModuleTask && action.For(task.Module).Prepare != nil {
			return true
		}
	}
	return false
}

// Say shows text at once.
func (a *attempt) Say(text string) {
	a.emit(event.Message{Task: a.shown, Host: a.member.Name, Text: text})
}

// Ask prompts on the terminal.
func (a *attempt) Ask(ctx context.Context, prompt string, echo bool) (string, error) {
	a.emit(event.Message{Task: a.shown, Host: a.member.Name}) // the question goes under its task's banner
	return a.Options.Ask(ctx, prompt, echo)
}

// connectionReader reads settings for which a variable of the host beats the task's keyword, which beats the configuration.
type connectionReader struct {
	reader
	host *vars.Scope
}

func connectionVariable[T bool | int | string](r *connectionReader, fallback func() T, names ...string) T {
	for _, name := range names {
		v, found, err := r.host.Defined(name)
		if err == nil && !found {
			continue
		}
		var converted T
		if err == nil {
			converted, err = playbook.ConvertSetting[T](name, v)
		}
		r.err = cmp.Or(r.err, err)
		return converted
	}
	return fallback()
}

func (r *connectionReader) variable(fallback string, names ...string) string {
	return connectionVariable(r, func() string { return fallback }, names...)
}

func (r *connectionReader) variableOr(keyword playbook.Keyword, fallback string, names ...string) string {
	return connectionVariable(r, func() string { return r.text(keyword, fallback) }, names...)
}

func (a *attempt) readConnection(host *vars.Scope) (transport.Target, transport.Become, error) {
	r := &connectionReader{reader{scope: a.scope, keywords: &a.task.Keywords, err: a.Store.Inventory.Locked(host.Host())}, host}
	target := transport.Target{Name: host.Host().Name}
	kind := r.variableOr(playbook.Connection, a.config.Transport, "ansible_connection")
	r.err = cmp.Or(r.err, CheckConnection(kind))
	if target.Local = pluginName(kind) == "local"; !target.Local {
		a.readSSH(r, &target)
	}
	become := a.readBecome(r)
	return target, become, r.err
}

func (a *attempt) readSSH(r *connectionReader, target *transport.Target) {
	c := a.config
	target.Address = r.variable("", "ansible_ssh_host", "ansible_host")
	target.Port = connectionVariable(r, func() int { return r.int(playbook.Port, c.RemotePort) }, "ansible_ssh_port", "ansible_port")
	target.User = r.variableOr(playbook.RemoteUser, c.RemoteUser, "ansible_ssh_user", "ansible_user")
	target.Password = r.variable(a.Password, "ansible_ssh_password", "ansible_ssh_pass", "ansible_password")
	target.PrivateKeyFile = r.variable(c.PrivateKeyFile, "ansible_ssh_private_key_file", "ansible_private_key_file")
	target.SSHArgs = r.variable(c.SSHArgs, "ansible_ssh_args") + " " + r.variable(c.SSHCommonArgs, "ansible_ssh_common_args") +
		" " + r.variable(c.SSHExtraArgs, "ansible_ssh_extra_args")
	target.Timeout = time.Duration(connectionVariable(r, func() int { return c.Timeout }, "ansible_ssh_timeout", "ansible_timeout")) * time.Second
	target.Retries = connectionVariable(r, func() int { return c.SSHRetries }, "ansible_ssh_retries")
	target.HostKeyChecking = connectionVariable(r, func() bool { return c.HostKeyChecking },
		"ansible_ssh_host_key_checking", "ansible_host_key_checking")
}

func (a *attempt) readBecome(r *connectionReader) transport.Become {
	c := a.config
	if !connectionVariable(r, func() bool { return r.bool(playbook.Become, c.Become) }, "ansible_become") {
		return transport.Become{}
	}
	method := pluginName(r.variableOr(playbook.BecomeMethod, c.BecomeMethod, "ansible_become_method"))
	r.err = cmp.Or(r.err, CheckBecomeMethod(method))
	own := "ansible_" + method
	return transport.Become{
		Method:   method,
		User:     r.variableOr(playbook.BecomeUser, c.BecomeUser, own+"_user", "ansible_become_user"),
		Exe:      r.variableOr(playbook.BecomeExe, c.BecomeExe, own+"_exe", "ansible_become_exe"),
		Flags:    r.variableOr(playbook.BecomeFlags, c.BecomeFlags, own+"_flags", "ansible_become_flags"),
		Password: r.variable(c.BecomePassword, own+"_pass", "ansible_become_pass", "ansible_become_password"),
	}
}

// connectionDefault gives a template the connection variables that nothing has set, from their other spelling or from
// the settings in force. In a delegated task they describe the delegate. Passwords are not among them.
func (r *taskRun) connectionDefault(scope *vars.Scope, name string) (any, bool) {
	// A keyword that is a template is passed over, as it may well be made from the very variable that is asked for.
	written := func(keyword playbook.Keyword, configured any) any {
		if setting := r.task.Keywords[keyword]; setting != nil && vars.IsPlain(setting.Value) {
			return setting.Value
		}
		return configured
	}
	host := cmp.Or(scope.Delegate(), scope.Host())
	var fallback any
	short := strings.Replace(name, "ansible_ssh_", "ansible_", 1)
	switch short {
	case "ansible_host":
		fallback = host.Name
	case "ansible_user":
		fallback = written(playbook.RemoteUser, r.config.RemoteUser)
	case "ansible_port":
		fallback = written(playbook.Port, r.config.RemotePort)
	case "ansible_private_key_file":
		fallback = r.config.PrivateKeyFile
	case "ansible_timeout":
		fallback = r.config.Timeout
	case "ansible_connection":
		fallback = written(playbook.Connection, r.config.Transport)
	default:
		return nil, false
	}
	if host != scope.Host() {
		scope = scope.On(host)
	}
	for _, spelling := range []string{short, strings.Replace(short, "ansible_", "ansible_ssh_", 1)} {
		if v, found, _ := scope.Defined(spelling); found {
			return v, true
		}
	}
	return fallback, value.Truth(fallback)
}
