// Package operationtest runs built-in playbooks in process, on the real engine, against a fake cluster and fake hosts.
package operationtest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"nozzle/inventory"
	"nozzle/playbooks"
	"nozzle/roles"
	"nozzle/runner/action"
	_ "nozzle/runner/action/control" // the modules that hooks use
	"nozzle/runner/config"
	"nozzle/runner/engine"
	_ "nozzle/runner/jinja/filter" // the filters that the built-in roles use
	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/playbook"
	"nozzle/runner/report"
	"nozzle/runner/transport"
	"nozzle/runner/value"
	"nozzle/runner/vars"
	"nozzle/runner/vault"
	"nozzle/runner/yamldoc"
)

// Timeouts retry quickly. None of them expires on a loaded machine unless a test stops the API.
var Timeouts = client.Timeouts{
	Stall: 100 * time.Millisecond, Probe: 30 * time.Second, Outage: 300 * time.Millisecond, Retry: time.Millisecond,
	Lease: 5 * time.Minute, LeaseRenewal: 50 * time.Millisecond, Grace: 5 * time.Second,
}

// VaultPassword opens the vault values of every run.
const VaultPassword = "password"

// Environment is a cluster, its hosts, and a directory for files.
type Environment struct {
	*fakecluster.Cluster
	*Fleet
	Directory string
	// BuiltinPlaybooks may be replaced to run an operation that a test defines.
	BuiltinPlaybooks fs.FS

	t          testing.TB
	definition operation.Definition
}

// New returns an environment without hosts or Nodes, in which Run runs the operation of definition.
func New(t testing.TB, definition operation.Definition) *Environment {
	cluster := fakecluster.New(t)
	return &Environment{
		Cluster: cluster, Fleet: &Fleet{cluster: cluster}, Directory: t.TempDir(), BuiltinPlaybooks: playbooks.FS, t: t, definition: definition,
	}
}

// WriteFile writes a file below Directory, where the inventory is too, and returns its path.
func (e *Environment) WriteFile(name, content string) string {
	path := filepath.Join(e.Directory, name)
	e.check(os.MkdirAll(filepath.Dir(path), 0o700))
	e.check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (e *Environment) check(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

// Command is a command line.
type Command struct {
	// Playbook defaults to the operation's built-in playbook.
	Playbook string
	// ExtraVariables is a YAML mapping. Without a control plane in the fleet, kubeconfig is added to it.
	ExtraVariables string
	Limit          string
	Check          bool
	// Unattended sets the confirmation variable.
	Unattended bool
	// Answer responds to each prompt. If it is nil, there is no terminal.
	Answer func(prompt string) string
	// Configure changes the settings and the engine's options before the run.
	Configure func(*config.Config, *engine.Options)
}

// Outcome is the result of a command.
type Outcome struct {
	// ExitStatus is 0, 1 for an error of the run, 2 for a failure, 4 for an unreachable host, or 99 after a cancellation.
	ExitStatus int
	// Output is standard output and standard error.
	Output string
	// Result is the content of result_file.
	Result operation.Result
}

// Run runs a command.
func (e *Environment) Run(command Command) Outcome {
	e.t.Helper()
	return e.run(e.t.Context(), e.definition, command)
}

// RunContext is Run with a context whose cancellation is an interrupt.
func (e *Environment) RunContext(ctx context.Context, command Command) Outcome {
	e.t.Helper()
	return e.run(ctx, e.definition, command)
}

func (e *Environment) run(ctx context.Context, definition operation.Definition, command Command) Outcome {
	e.t.Helper()
	var output bytes.Buffer
	display, files := report.NewDisplay(&output, &output), &yamldoc.Loader{}
	files.Keyring = &vault.Keyring{Secrets: []vault.Secret{{Password: VaultPassword}}}
	resultPath := e.WriteFile("result.json", "{}")
	store := e.newStore(ctx, files, e.buildExtraVariables(files, command, resultPath))
	executor := operation.Executor{Definitions: []operation.Definition{definition}, Timeouts: Timeouts, Connect: e.connect}
	options := engine.Options{
		Store: store, Pool: transport.NewPool(transport.Options{}), Check: command.Check, RunOperation: executor.Run,
		Loader: &playbook.Loader{YAML: files, BuiltinPlaybooks: e.BuiltinPlaybooks, BuiltinRoles: roles.FS, Evaluate: engine.Evaluator(store)},
		Ask: func(_ context.Context, prompt string, _ bool) (string, error) {
			if command.Answer == nil {
				return "", action.ErrNoTerminal
			}
			display.Println(prompt)
			return command.Answer(prompt), nil
		},
	}
	defer options.Pool.Close()
	if command.Limit != "" {
		options.Limit = &command.Limit
	}
	if command.Configure != nil {
		command.Configure(store.Config, &options)
	}
	options.Events = report.NewCallbacks(display, store.Config)
	book, err := options.Loader.Load(cmp.Or(command.Playbook, "nozzle.kube."+definition.Name))
	e.check(err)
	verdict, err := engine.New(options).Run(ctx, book)
	display.Close()
	outcome := Outcome{ExitStatus: int(verdict), Output: output.String()}
	if ctx.Err() != nil {
		outcome.ExitStatus = 99
	} else if err != nil {
		outcome.ExitStatus, outcome.Output = 1, outcome.Output+err.Error()
	}
	encoded, err := os.ReadFile(resultPath)
	e.check(cmp.Or(err, json.Unmarshal(encoded, &outcome.Result)))
	return outcome
}

func (e *Environment) buildExtraVariables(files *yamldoc.Loader, command Command, resultPath string) *value.Dict {
	extra, err := files.Vars(e.WriteFile("variables.yml", cmp.Or(command.ExtraVariables, "{}")))
	e.check(err)
	extra = extra.Copy()
	extra.Set("result_file", resultPath)
	if command.Unattended {
		extra.Set(e.definition.ConfirmationVariable, "yes")
	}
	if !e.hasControlPlane() && !extra.Has("kubeconfig") {
		extra.Set("kubeconfig", e.DefaultEndpoint().WriteKubeconfig())
	}
	return extra
}

func (e *Environment) newStore(ctx context.Context, files *yamldoc.Loader, extra *value.Dict) *vars.Store {
	sources := []string{e.WriteFile("inventory.ini", e.formatInventory())}
	loaded, err := inventory.Load(ctx, sources, inventory.Options{Loader: files, Warn: func(string) {}})
	e.check(err)
	settings, err := config.Load([]string{"ANSIBLE_CONFIG=" + e.WriteFile("ansible.cfg", "")}, e.Directory)
	e.check(err)
	store, err := vars.NewStore(ctx, vars.Options{
		Inventory: loaded, Config: settings, Loader: files, Extra: extra, Warn: func(string) {},
		Magic: value.DictOf("ansible_inventory_sources", value.ListOf(sources)),
	})
	e.check(err)
	return store
}

// Expect fails the test unless the exit status is as expected and the output contains every fragment. A fragment that
// starts with "!" must be absent.
func (o Outcome) Expect(t testing.TB, exitStatus int, fragments ...string) {
	t.Helper()
	var problems []string
	if o.ExitStatus != exitStatus {
		problems = append(problems, fmt.Sprintf("expected exit status %d, actual %d", exitStatus, o.ExitStatus))
	}
	for _, fragment := range fragments {
		text, mustBeAbsent := strings.CutPrefix(fragment, "!")
		if strings.Contains(o.Output, text) == mustBeAbsent {
			problems = append(problems, fmt.Sprintf("expected the output to contain %q: %t", text, !mustBeAbsent))
		}
	}
	if problems != nil {
		t.Fatalf("%s; actual output:\n%s", strings.Join(problems, "\n"), o.Output)
	}
}
