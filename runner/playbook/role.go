package playbook

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/source"
	"nozzle/runner/value"
)

// Role is one use of a role: in a play's list, as a dependency, or by import_role or include_role.
type Role struct {
	Name, Path, Collection string
	// Parent is the role that depends on, imports or includes this one. Included tells the last two from the first.
	Parent       *Role
	Included     bool
	Dependencies []*Role
	// Key is the same for uses that Ansible runs only once in a play, unless AllowDuplicates.
	Key             string
	AllowDuplicates bool

	*roleContent
	params, useVars *value.Dict
	libraries       []string
}

// FullName is the name with its collection, if it has one.
func (r *Role) FullName() string {
	if r.Collection == "" {
		return r.Name
	}
	return r.Collection + "." + r.Name
}

// Encloses reports whether inner is r, or a role that r depends on, imports or includes at any depth. Either may be nil.
func (r *Role) Encloses(inner *Role) bool {
	for r != nil && inner != nil && inner != r {
		inner = inner.Parent
	}
	return r != nil && inner == r
}

// Defaults lists the role defaults that this role's tasks see; later ones win.
func (r *Role) Defaults() []*value.Dict {
	return slices.Concat(r.fromDependencies(defaultsOf), r.fromChain(defaultsOf))
}

// Vars lists the role variables that this role's tasks see; later ones win.
func (r *Role) Vars() []*value.Dict {
	inherited := r.Parent.fromChain(func(r *Role) []*value.Dict { return append([]*value.Dict{r.useVars}, r.vars...) })
	return slices.Concat(inherited, r.fromDependencies(varsOf), r.vars, []*value.Dict{r.useVars})
}

// Params lists the role parameters that this role's tasks see; later ones win.
func (r *Role) Params() []*value.Dict {
	return r.fromChain(func(r *Role) []*value.Dict { return []*value.Dict{r.params} })
}

// Exports lists the defaults and variables that the rest of the play sees; later ones win.
func (r *Role) Exports() (defaults, vars []*value.Dict) {
	return slices.Concat(r.fromDependencies(defaultsOf), r.defaults), slices.Concat(r.fromDependencies(varsOf), r.vars)
}

func defaultsOf(r *Role) []*value.Dict { return r.defaults }
func varsOf(r *Role) []*value.Dict     { return r.vars }

func (r *Role) fromChain(part func(*Role) []*value.Dict) []*value.Dict {
	if r == nil {
		return nil
	}
	return append(r.Parent.fromChain(part), part(r)...)
}

func (r *Role) fromDependencies(part func(*Role) []*value.Dict) (all []*value.Dict) {
	for _, dependency := range r.Dependencies {
		all = append(append(all, dependency.fromDependencies(part)...), part(dependency)...)
	}
	return all
}

// roleUse is what is said where a role is used.
type roleUse struct {
	importRoleArgs
	at           source.Position
	params, vars *value.Dict
	// identity holds what else makes this use differ from another.
	identity []any
	included bool
	public   bool
}

// loadRoleList loads a play's `roles` or a role's `dependencies`.
func (u *unit) loadRoleList(written *value.Dict, key string, around Surround) []Step {
	at := written.PositionOf(key)
	entries, ok := written.Value(key).(*value.List)
	if !ok {
		if value.Truth(written.Value(key)) {
			u.report(at, fmt.Errorf("A malformed role declaration was encountered. %s must be a list", key))
		}
		return nil
	}
	if len(entries.Items) > 1 {
		u.readAhead(entries.Items, &around)
	}
	var steps []Step
	for _, entry := range entries.Items {
		dict, ok := entry.(*value.Dict)
		if text, isText := entry.(string); isText && strings.Contains(text, ",") && around.Role == nil {
			u.report(at, fmt.Errorf("Invalid old style role requirement: %s", text))
			continue
		}
		if !ok {
			dict = value.NewDictAt(1, at)
			dict.Set("role", entry)
		}
		if u.admit(at) {
			more, err := u.loadRoleEntry(dict, around)
			u.report(dict.Position(), err)
			steps = append(steps, more...)
		}
	}
	return steps
}

func (u *unit) loadRoleEntry(written *value.Dict, around Surround) ([]Step, error) {
	name := written.Value("role")
	if name == nil {
		name = written.Value("name")
	}
	if name == nil {
		return nil, errors.New("this role entry has no name: add role or name")
	}
	name, err := u.static(name, &around)
	if around.isUnknownUntilRun(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	use := roleUse{
		importRoleArgs: importRoleArgs{Name: value.Str(name), Validate: true},
		at:             written.Position(), params: &value.Dict{}, public: around.Role == nil && !u.PrivateRoleVars,
		identity: []any{written.Value("when"), written.Value("tags")},
	}
	for key, v := range written.Named() {
		if key != "role" && !isKeyword(key, onRole) {
			use.params.Set(key, v)
		}
	}
	inside, err := u.enter(around, written, onRole)
	if err != nil {
		return nil, err
	}
	if len(inside.Vars) > len(around.Vars) { // a role's `vars` rank with its vars folder, not with a block's
		use.vars, inside.Vars = inside.Vars[len(around.Vars)], around.Vars
	}
	return u.loadRole(use, inside)
}

// loadRoleTask loads the role of an import_role or include_role.
func (u *unit) loadRoleTask(task *Task, args *importRoleArgs, around Surround, public bool) ([]Step, error) {
	if around.Handler {
		return nil, fmt.Errorf("Using '%s' as a handler is not supported.", task.Action)
	}
	if args.Public != nil {
		public = *args.Public
	}
	use := roleUse{importRoleArgs: *args, at: task.At, included: true, public: public, identity: []any{value.ListOf(task.Vars)}}
	return u.loadRole(use, around)
}

func (u *unit) loadRole(use roleUse, around Surround) ([]Step, error) {
	role, err := u.findRole(use.Name, &around)
	if err != nil {
		return nil, err
	}
	files := roleFiles{role.Path, use.TasksFrom, use.VarsFrom, use.DefaultsFrom, use.HandlersFrom}
	if role.roleContent, err = u.readRole(files); err != nil {
		return nil, err
	}
	role.Parent, role.Included, role.params, role.useVars = around.Role, use.included, use.params, use.vars
	role.Key = fmt.Sprint(files, value.Repr(value.NewList(append(use.identity, use.params.Copy(), use.vars.Copy())...)))
	role.AllowDuplicates, _ = value.ParseBool(role.meta.Value("allow_duplicates"))
	if use.included {
		role.AllowDuplicates = use.AllowDuplicates
	} else if role.Parent != nil {
		role.Parent.Dependencies = append(role.Parent.Dependencies, role)
	}
	around.Role, around.inDynamicInclude = role, false
	if collections := role.meta.Value("collections"); collections != nil {
		around.Keywords.Set(Collections, collections, role.meta.Position())
	}

	steps, err := u.loadDependencies(role, around)
	if err != nil {
		return nil, err
	}
	if use.public {
		u.gained.Roles = append(u.gained.Roles, role)
	}
	if role.handlersFile != "" {
		forHandlers := around
		forHandlers.Handler = true
		handlers, err := u.loadFile(role.handlersFile, forHandlers)
		if err != nil {
			return nil, err
		}
		u.addHandlers(handlers)
	}
	if use.Validate {
		steps = append(steps, loadRoleValidation(role, use, around)...)
	}
	if role.tasksFile != "" {
		own, err := u.loadFile(role.tasksFile, around)
		if err != nil {
			return nil, err
		}
		steps = append(steps, own...)
	}
	return append(steps, &Task{Surround: around, At: use.at, Kind: RoleEnd}), nil
}

func (u *unit) loadDependencies(role *Role, around Surround) ([]Step, error) {
	role.libraries = slices.Clone(role.library)
	if !value.Truth(role.meta.Value("dependencies")) {
		return nil, nil
	}
	around, err := around.inFile(role.meta.Position().File)
	if err != nil {
		return nil, err
	}
	steps := u.loadRoleList(role.meta, "dependencies", around)
	for _, dependency := range role.Dependencies {
		role.libraries = append(role.libraries, dependency.libraries...)
	}
	return steps, nil
}

// ErrNoRole is in the error for a role that does not exist.
var ErrNoRole = errors.New("was not found")

func (l *Loader) findRole(name string, around *Surround) (*Role, error) {
	for _, pair := range around.qualified(name) {
		if dir := l.collectionDir(pair[0], "roles", around.Play.Dir); dir != "" && l.isDir(filepath.Join(dir, pair[1])) {
			return &Role{Name: strings.ReplaceAll(pair[1], "/", "."), Path: filepath.Join(dir, pair[1]), Collection: pair[0]}, nil
		}
	}
	dirs := append([]string{around.Play.Dir + "/roles"}, l.RolesPath...)
	if around.Role != nil {
		dirs = append(dirs, filepath.Dir(around.Role.Path))
	}
	dirs = append(dirs, around.Play.Dir)
	for _, dir := range dirs {
		if path := within(dir, name); l.isDir(path) {
			return &Role{Name: name, Path: path}, nil
		}
	}
	if path, err := filepath.Abs(name); err == nil && name != "" && l.isDir(path) {
		return &Role{Name: filepath.Base(path), Path: path}, nil
	}
	return nil, fmt.Errorf("the role '%s' %w in %s", name, ErrNoRole, strings.Join(dirs, ":"))
}
