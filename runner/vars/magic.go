package vars

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	"nozzle/inventory"
	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

// magic gives the variables that Ansible defines itself, and that nothing overrides.
func (s *Scope) magic(name string) (variable, bool) {
	var v any
	switch name {
	case "omit":
		v = Omit
		if s.store.usesNativeTemplates() {
			v = jinja.Omit
		}
	case "groups":
		v = s.store.Inventory.Groups()
	case "hostvars":
		s.sawLazy = true
		view := hostvars{s.store, s.store.epoch.Load(), s.depth, s.chainLength, s.getHostvarsBarrier()}
		return variable{value: view, found: true, foreign: true}, true
	case "vars":
		s.sawLazy = true
		s.Impure() // the view reads through this very scope, so no other may reuse it
		v = ownVars{s}
	case "ansible_delegated_vars":
		return s.findDelegatedVars()
	case "ansible_search_path":
		v = value.ListOf(s.layers.SearchPath)
	case "inventory_hostname", "inventory_hostname_short", "group_names":
		if s.host == nil {
			return variable{}, false
		}
		v = describeHost(s.host, name)
	default:
		return s.describeRun(name)
	}
	return variable{value: v, found: true}, true
}

func describeHost(host *inventory.Host, name string) any {
	switch name {
	case "group_names":
		return value.ListOf(host.GroupNames())
	case "inventory_hostname_short":
		if _, err := netip.ParseAddr(host.Name); err != nil {
			short, _, _ := strings.Cut(host.Name, ".")
			return short
		}
	}
	return host.Name
}

func (s *Scope) describeRun(name string) (variable, bool) {
	v, found := s.store.Magic.Get(name)
	var err error
	if !found && s.layers.Magic != nil {
		v, found, err = s.layers.Magic.Fetch(name)
	}
	if !found {
		v, found = s.store.playbook.Load().Get(name)
	}
	return variable{value: v, found: found, err: err}, found
}

func (s *Scope) magicNames() []string {
	names := slices.Concat([]string{"inventory_hostname", "inventory_hostname_short", "group_names", "groups", "omit"},
		s.store.Magic.Names(), s.store.playbook.Load().Names())
	if s.layers.Magic != nil {
		names = append(names, s.layers.Magic.Names()...)
	}
	return names
}

// hostvars is the variable of that name, as it stands at one epoch.
type hostvars struct {
	store              *Store
	epoch              int64
	depth, chainLength int
	barrier            *Barrier
}

func (h hostvars) Names() []string { return value.Strings(h.store.Inventory.Groups().Value("all")) }

func (h hostvars) Fetch(name string) (any, bool, error) {
	host := h.store.Inventory.Host(name)
	if host == nil {
		return nil, false, nil
	}
	return varsOfHost{h, host}, true, h.store.Inventory.Locked(host)
}

// varsOfHost is one entry of hostvars: the host's own variables, without those of any play or role.
type varsOfHost struct {
	all  hostvars
	host *inventory.Host
}

var noLayers = &Layers{}

func (v varsOfHost) scope() *Scope {
	scope := v.all.store.Scope(v.host, noLayers)
	scope.depth, scope.chainLength, scope.barrier = v.all.depth+1, v.all.chainLength, v.all.barrier
	return scope
}

func (v varsOfHost) Names() []string                      { return v.scope().VarNames() }
func (v varsOfHost) Fetch(name string) (any, bool, error) { return v.scope().fetchLeniently(name) }

// ownVars is the variable `vars`.
type ownVars struct{ scope *Scope }

func (v ownVars) Names() []string {
	// Listing the variable that is being defined in terms of `vars` would make it contain itself.
	return slices.DeleteFunc(v.scope.VarNames(), func(name string) bool { return slices.Contains(v.scope.resolving, name) })
}

func (v ownVars) Fetch(name string) (any, bool, error) { return v.scope.fetchLeniently(name) }

// fetchLeniently gives a variable that needs an undefined one as it is written. Ansible before 2.19 does so in hostvars and vars,
// so that either can be walked whole although some of a host's variables make sense only inside a role.
func (s *Scope) fetchLeniently(name string) (any, bool, error) {
	if s.store.usesNativeTemplates() {
		return s.fetchLazily(name)
	}
	v, found, err := s.Var(name)
	if IsUndefined(err) {
		stored, _ := s.find(name)
		v, err = s.ResolveLeniently(stored.value)
	}
	return v, found, err
}

// IsUndefined reports whether err comes from the use of an undefined variable.
func IsUndefined(err error) bool {
	_, ok := errors.AsType[*jinja.UndefinedError](err)
	return ok
}
