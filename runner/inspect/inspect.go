// Package inspect finds what Nozzle could not run in a loaded playbook, without running any of it.
//
// It follows dynamic includes, variable files and template files wherever their names are fixed: plain text, or a
// template over nothing but a literal loop's item and the role's or playbook's folder. It never runs a lookup that
// looks outside the playbook. Each fault has its file and line, and is listed once.
package inspect

import (
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"slices"

	"nozzle/runner/engine"
	"nozzle/runner/playbook"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// Inspector gathers the faults of one or more playbooks.
type Inspector struct {
	engine *engine.Engine
	faults []error
	// seen holds what has been looked at, as tasks share most of what they inherit.
	seen map[any]bool
	// includes holds the state of CheckTasks at each dynamic include.
	includes map[*playbook.Task]includeState
}

// New makes an inspector that loads with an engine's loader, and sees its variables.
func New(e *engine.Engine) *Inspector {
	return &Inspector{engine: e, seen: map[any]bool{}, includes: map[*playbook.Task]includeState{}}
}

// Faults lists what has been found, in the order in which a run would meet it.
func (in *Inspector) Faults() []error { return in.faults }

func (in *Inspector) first(key any) bool {
	seen := in.seen[key]
	in.seen[key] = true
	return !seen
}

// Report adds an error, or each of several that are joined. at is its place if it has none of its own.
func (in *Inspector) Report(at source.Position, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			in.Report(at, each)
		}
		return
	}
	if err != nil {
		if err = source.Locate(at, err); in.first(err.Error()) {
			in.faults = append(in.faults, err)
		}
	}
}

// Playbook inspects all that a playbook can reach.
func (in *Inspector) Playbook(book *playbook.Playbook) {
	in.variables(in.engine.Store.Extra)
	for _, play := range book.Plays {
		in.play(play)
	}
}

// tasksOf yields the tasks and handlers that were loaded with a play.
func tasksOf(play *playbook.Play) iter.Seq[*playbook.Task] {
	return withHandlers(slices.Concat(play.Sections[:]...), play.Gained)
}

func withHandlers(steps []playbook.Step, gained playbook.Gained) iter.Seq[*playbook.Task] {
	steps = slices.Clip(steps)
	for _, handler := range slices.Concat(gained.Handlers...) {
		steps = append(steps, handler)
	}
	return playbook.Tasks(steps)
}

func (in *Inspector) play(play *playbook.Play) {
	store := in.engine.Store
	if in.first(playDir(play.Dir)) {
		in.pluginFolders(play.Dir)
		in.Report(play.At(), in.engine.Enter(play))
		for _, host := range store.Inventory.Hosts() {
			in.variablesOf(source.Position{File: "the inventory, for " + host.Name}, store.Inventory.Layers(host))
		}
	}
	strategy, at := play.Written.Value("strategy"), play.Written.PositionOf("strategy")
	if strategy == nil {
		strategy, at = store.Config.Strategy, source.Position{File: store.Config.Origin("DEFAULT_STRATEGY")}
	}
	in.name(strategy, at, engine.CheckStrategy)
	in.name(store.Config.Transport, play.At(), engine.CheckConnection)
	in.name(store.Config.BecomeMethod, play.At(), engine.CheckBecomeMethod)
	for keyword, v := range play.Written.Named() {
		if !slices.Contains([]string{"pre_tasks", "roles", "tasks", "post_tasks", "handlers"}, keyword) {
			in.templates(v)
		}
	}
	in.variables(play.Vars...)
	for _, entry := range value.Items(play.Written.Value("vars_files")) {
		for _, name := range value.Items(entry) {
			in.variableFile(name, &play.Around)
		}
	}
	for task := range tasksOf(play) {
		in.task(task)
	}
}

// The keys of Inspector.seen that are text.
type (
	playDir  string
	folder   string
	readFile string
	included string
)

func (in *Inspector) task(task *playbook.Task) {
	for role := task.Role; role != nil && in.first(role); role = role.Parent {
		in.pluginFolders(role.Path)
		in.variables(slices.Concat(role.Defaults(), role.Vars(), role.Params())...)
	}
	in.variables(task.Vars...)
	in.keywords(&task.Keywords)
	in.templates(task.Name, task.Action, task.Args, value.NewList(task.BaseArgs...))
	if task.Loop != nil {
		in.loopLookup(task.Loop)
		in.templates(task.Loop.Items, task.Loop.Control)
		if breakWhen := task.Loop.BreakWhen; breakWhen != nil {
			in.conditions(breakWhen.Value, breakWhen.At)
		}
	}
	for _, projection := range task.Projections {
		in.conditions(projection.Expression, projection.At)
	}
	if task.Module == nil {
		return
	}
	switch task.Module.ShortName() {
	case "include_tasks", "include_role":
		in.include(task)
	case "template":
		in.templateFiles(task)
	case "include_vars":
		for args := range in.fixedArgs(task, "file") {
			in.variableFile(args.Value("file"), &task.Surround)
		}
	case "assert":
		in.conditions(task.Args.Value("that"), task.Args.PositionOf("that"))
	case "debug":
		in.conditions(task.Args.Value("var"), task.At)
	case "set_fact", "add_host":
		in.variables(task.Args)
	}
}

func (in *Inspector) keywords(keywords *playbook.Keywords) {
	for keyword, setting := range keywords {
		for ; setting != nil && in.first(setting); setting = setting.Outer {
			in.templates(setting.Value)
			switch playbook.Keyword(keyword) { //nolint:exhaustive // the others hold templates at most
			case playbook.When, playbook.ChangedWhen, playbook.FailedWhen, playbook.Until:
				in.conditions(setting.Value, setting.At)
			case playbook.Connection:
				in.name(setting.Value, setting.At, engine.CheckConnection)
			case playbook.BecomeMethod:
				in.name(setting.Value, setting.At, engine.CheckBecomeMethod)
			}
		}
	}
}

func (in *Inspector) include(task *playbook.Task) {
	for args, loopVars := range in.fixedArgs(task, "file", "name", "role", "tasks_from", "vars_from", "defaults_from", "handlers_from") {
		if !in.first(included(fmt.Sprint(task.At, value.Repr(args), value.Repr(loopVars.Copy())))) {
			continue
		}
		loaded, err := in.engine.Loader.PreviewInclude(task, args, loopVars)
		if errors.Is(err, playbook.ErrNoTaskFile) && loaded.Name == "" {
			in.engine.Store.Warn(fmt.Sprintf("%s: %s is not there, and must be made before this task runs", task.At, args.Value("file")))
			continue
		}
		in.Report(task.At, err)
		in.checkIncluded(task, loaded)
		for task := range withHandlers(loaded.Steps, loaded.Gained) {
			in.task(task)
		}
	}
}

// pluginFolders are those from which Ansible would load Python. Modules in library/ are judged where a task uses them.
func (in *Inspector) pluginFolders(dir string) {
	if !in.first(folder(dir)) {
		return
	}
	for _, kind := range []string{"action", "become", "cache", "callback", "connection", "filter", "inventory", "lookup", "strategy", "test", "vars"} {
		files, _ := filepath.Glob(filepath.Join(dir, kind+"_plugins", "[^_]*.py")) // an odd name in dir only finds nothing
		for _, file := range files {
			in.Report(source.Position{File: file, Line: 1}, fmt.Errorf("%s plugins are Python, which Nozzle does not run", kind))
		}
	}
}
