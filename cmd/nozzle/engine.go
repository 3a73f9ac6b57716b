package main

import (
	"context"
	"strings"
	"time"

	"nozzle/playbooks"
	"nozzle/roles"
	"nozzle/runner/engine"
	"nozzle/runner/event"
	"nozzle/runner/kubernetes/action"
	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/playbook"
	"nozzle/runner/transport"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// newEngine wires an engine to the user's flags and settings. The caller closes its Pool.
func (in *invocation) newEngine(store *vars.Store, events event.Sink) (*engine.Engine, error) {
	limit, err := in.limit(store.Inventory)
	if err != nil {
		return nil, err
	}
	rejectedModules, err := in.readRejectedModules()
	if err != nil {
		return nil, &exit{statusBadOptions, err}
	}
	if len(store.Inventory.Hosts()) == 0 && in.settings.LocalhostWarning {
		in.Warn("provided hosts list is empty, so plays can run only on localhost, which 'all' does not include")
	}
	if in.flags.Bool("flush-cache") {
		for _, host := range append(store.Inventory.Hosts(), store.Inventory.Host("localhost")) {
			if err := store.ClearFacts(host); err != nil {
				return nil, err
			}
		}
	}
	return engine.New(engine.Options{
		Store: store, Events: events, Ask: in.terminal.Ask, Pool: transport.NewPool(in.transportOptions(events)),
		Loader: &playbook.Loader{
			YAML: in.yaml, BuiltinPlaybooks: playbooks.FS, BuiltinRoles: roles.FS, Evaluate: engine.Evaluator(store), Warn: in.Warn,
			RolesPath: in.settings.RolesPath, CollectionsPath: in.settings.CollectionsPath, LibraryPath: in.settings.Library,
			PrivateRoleVars: in.settings.PrivateRoleVars, Behaviour: in.settings.Behaviour, RejectedModules: rejectedModules,
		},
		RunOperation: in.runOperation,
		Limit:        limit, Tags: in.tags(), Check: in.flags.Bool("check"), StartAt: in.flags.String("start-at-task"), Step: in.flags.Bool("step"),
	}), nil
}

// runOperation runs the operation of a built-in playbook. A closed standard output interrupts it instead of killing the
// process, so that it releases its cordons and its Lease.
func (in *invocation) runOperation(ctx context.Context, session *engine.Session) bool {
	in.interrupts.watchOutput(in.Display)
	executor := operation.Executor{Definitions: action.Operations, Timeouts: client.DefaultTimeouts}
	return executor.Run(ctx, session)
}

func (in *invocation) transportOptions(events event.Sink) transport.Options {
	options := transport.Options{Lease: time.Duration(in.settings.Lease) * time.Second, Notice: func(host, text string) { in.Notice(text) }}
	if max(in.settings.Verbosity, in.settings.LogVerbosity) >= event.TraceVerbosity {
		options.Trace = func(host, text string) { events.Emit(event.Trace{Host: host, Text: text}) }
	}
	if !in.terminal.Interactive() {
		return options
	}
	options.Passphrase = func(keyPath string) (string, error) {
		return in.askPassword("Enter passphrase for key '" + keyPath + "': ")
	}
	options.ConfirmHostKey = func(host, fingerprint string) bool {
		answer, _ := in.terminal.Ask(in.flags.Context,
			"The host "+host+" is not in known_hosts. Its key's fingerprint is "+fingerprint+".\nTrust it (yes/no)? ", true)
		return answer == "yes"
	}
	return options
}

func (in *invocation) tags() playbook.Selection {
	split := func(flag string, configured []string) (tags []string) {
		for _, list := range append(configured, in.flags.StringSlice(flag)...) {
			for tag := range strings.SplitSeq(list, ",") {
				tags = append(tags, strings.TrimSpace(tag))
			}
		}
		return tags
	}
	return playbook.Selection{Only: split("tags", in.settings.TagsRun), Skip: split("skip-tags", in.settings.TagsSkip)}
}

// buildRunVariables returns the variables that describe a run of tasks.
func (in *invocation) buildRunVariables() *value.Dict {
	tags := in.tags()
	if tags.Only == nil {
		tags.Only = []string{"all"}
	}
	return value.DictOf("ansible_version", in.core.buildVariable(), "ansible_run_tags", tags.Only, "ansible_skip_tags", tags.Skip)
}
