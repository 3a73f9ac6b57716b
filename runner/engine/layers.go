package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"nozzle/inventory"
	"nozzle/runner/playbook"
	"nozzle/runner/source"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// taskLayers are a task's variables before the play's vars_files, whose names can differ by host, are put in.
type taskLayers struct {
	vars.Layers
	play *playbook.Play
	// filesAt is where in Declared they go.
	filesAt int
}

// layersFor stacks what a task sees from where it is written. exposed are the roles that the whole play sees.
func layersFor(around *playbook.Surround, exposed []*playbook.Role, prompted *value.Dict, magic value.Lazy) *taskLayers {
	var defaults, declared []*value.Dict
	for _, role := range exposed {
		roleDefaults, roleVars := role.Exports()
		defaults, declared = append(defaults, roleDefaults...), append(declared, roleVars...)
	}
	l := &taskLayers{play: around.Play}
	if role := around.Role; role != nil {
		defaults, declared = append(defaults, role.Defaults()...), append(declared, role.Vars()...)
		for _, params := range distinct(role.Params()) {
			l.Params = append(l.Params, vars.Layer{Vars: params})
		}
	}
	for _, params := range around.Params {
		l.Params = append(l.Params, vars.Layer(params))
	}
	l.Declared = distinct(append(slices.Clone(around.Play.Vars), prompted))
	l.filesAt = len(l.Declared)
	l.Declared = append(l.Declared, distinct(append(declared, around.Vars...))...)
	l.Defaults, l.Magic, l.SearchPath = distinct(defaults), magic, around.SearchPath()
	return l
}

// distinct drops empty layers, and those that come again later, so that a name is looked for in as few as can be.
func distinct(layers []*value.Dict) []*value.Dict {
	seen := make(map[*value.Dict]bool, len(layers))
	slices.Reverse(layers)
	layers = slices.DeleteFunc(layers, func(layer *value.Dict) bool {
		repeated := seen[layer]
		seen[layer] = true
		return repeated || layer.Len() == 0
	})
	slices.Reverse(layers)
	return layers
}

// withFiles returns a scope that has the play's vars_files too. makeScope binds layers to the host, if there is one.
// A file whose name needs a variable that is not defined yet, such as a fact, is left out until it is.
func (l *taskLayers) withFiles(makeScope func(*vars.Layers) *vars.Scope) (*vars.Scope, error) {
	scope := makeScope(&l.Layers)
	declared, next := l.Declared, l.filesAt
	for _, entry := range value.Items(l.play.Written.Value("vars_files")) {
		loaded, err := readVarsFile(scope, entry, l.play.Dir)
		if vars.IsUndefined(err) {
			continue
		}
		if err != nil {
			return scope, source.Locate(l.play.Written.PositionOf("vars_files"), err)
		}
		layers := l.Layers
		declared = slices.Insert(slices.Clone(declared), next, loaded)
		layers.Declared, next = declared, next+1
		scope = makeScope(&layers)
	}
	return scope, nil
}

// readVarsFile loads an entry of vars_files: a name, or a list of which the first that exists counts.
func readVarsFile(scope *vars.Scope, entry any, dir string) (*value.Dict, error) {
	var tried []string
	for _, candidate := range value.Items(entry) {
		name, err := scope.Resolve(candidate)
		if err != nil {
			return nil, err
		}
		for _, name := range value.Strings(name) {
			paths := []string{filepath.Join(dir, "vars", name), filepath.Join(dir, name)}
			if filepath.IsAbs(name) {
				paths = []string{name}
			}
			for _, path := range paths {
				if loaded, err := scope.Store().Loader.Vars(path); !errors.Is(err, fs.ErrNotExist) {
					return loaded, err
				}
			}
			tried = append(tried, name)
		}
	}
	return nil, fmt.Errorf("vars file %s %w", value.Repr(value.ListOf(tried)), errNoVarsFile)
}

var errNoVarsFile = errors.New("was not found")

// checkVarsFiles refuses a malformed file before the play starts. A missing one fails the first task.
func (p *playRun) checkVarsFiles() error {
	for _, entry := range value.Items(p.Written.Value("vars_files")) {
		if !vars.IsPlain(entry) {
			continue
		}
		if _, err := readVarsFile(p.Store.Scope(nil, &vars.Layers{}), entry, p.Dir); err != nil && !errors.Is(err, errNoVarsFile) {
			return err
		}
	}
	return nil
}

// staticScope is what can be known of a place's variables outside a task. A faulty vars_files entry is reported by the
// first task that runs, since the entry may well be meant for hosts only.
func staticScope(store *vars.Store, around *playbook.Surround, prompted *value.Dict, host *inventory.Host) *vars.Scope {
	layers := layersFor(around, around.Play.Roles, prompted, &magic{around: around})
	scope, _ := layers.withFiles(func(layers *vars.Layers) *vars.Scope { return store.Scope(host, layers) })
	return scope
}

// Evaluator returns what playbook.Loader needs to resolve templates while loading.
func Evaluator(store *vars.Store) func(any, *playbook.Surround) (any, error) {
	return func(v any, around *playbook.Surround) (any, error) {
		if vars.IsPlain(v) {
			return v, nil
		}
		return staticScope(store, around, nil, nil).Resolve(v)
	}
}

// Scope gives the variables that a place in a play has before anything has run. The host may be nil.
func (e *Engine) Scope(around *playbook.Surround, host *inventory.Host) *vars.Scope {
	return staticScope(e.Store, around, nil, host)
}
