package engine

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"nozzle/inventory"
	_ "nozzle/runner/action/control"
	_ "nozzle/runner/action/transfer"
	"nozzle/runner/config"
	"nozzle/runner/event"
	_ "nozzle/runner/jinja/filter"
	"nozzle/runner/playbook"
	_ "nozzle/runner/remote/module/all"
	"nozzle/runner/transport"
	"nozzle/runner/transport/sshtest"
	"nozzle/runner/value"
	"nozzle/runner/vars"
	"nozzle/runner/yamldoc"
)

// trial is one run of a playbook on local hosts.
type trial struct {
	hosts, playbook string
	// overSSH reaches the hosts through a server in this process. Only then do a loop's calls queue up.
	overSSH bool
	// typed are the lines that the user answers with.
	typed []string

	mu       sync.Mutex
	results  []event.Result
	messages []string
	verdict  Verdict
	err      error
	engine   *Engine
}

func (tr *trial) Emit(e event.Event) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	switch e := e.(type) {
	case event.Result:
		tr.results = append(tr.results, e)
	case event.Message:
		tr.messages = append(tr.messages, e.Text)
	}
}

func (tr *trial) ask(context.Context, string, bool) (line string, err error) {
	if len(tr.typed) == 0 {
		return "", io.EOF
	}
	line, tr.typed = tr.typed[0], tr.typed[1:]
	return line, nil
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (tr *trial) run(t *testing.T) *trial {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{"play.yml": tr.playbook, "ansible.cfg": "[defaults]\ntransport=local\ngathering=explicit\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	files := &yamldoc.Loader{}
	store := must(vars.NewStore(t.Context(), vars.Options{
		Inventory: must(inventory.Load(t.Context(), []string{tr.hosts}, inventory.Options{Loader: files})),
		Config:    must(config.Load([]string{"ANSIBLE_CONFIG=" + dir + "/ansible.cfg"}, dir)),
		Loader:    files, Warn: func(string) {},
	}))
	loader, pool := &playbook.Loader{YAML: files, Evaluate: Evaluator(store)}, transport.NewPool(transport.Options{})
	defer pool.Close()
	tr.engine = New(Options{Store: store, Loader: loader, Pool: pool, Events: tr, Ask: tr.ask})
	if tr.overSSH {
		server, c := sshtest.Start(t, sshtest.Config{InProcess: true}), store.Config
		c.Transport, c.RemotePort, c.PrivateKeyFile, c.HostKeyChecking = "ssh", server.Port, server.KeyFile, false
		c.SSHArgs = sshtest.Args + " -o HostName=127.0.0.1"
	}
	tr.verdict, tr.err = tr.engine.Run(t.Context(), must(loader.Load(dir+"/play.yml")))
	return tr
}

// variable is what the run has left on a host, as text.
func (tr *trial) variable(host, expression string) string {
	store := tr.engine.Store
	return value.Repr(must(store.Scope(store.Inventory.Host(host), &vars.Layers{}).Expression(expression)))
}
