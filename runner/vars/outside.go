package vars

import (
	"context"
	"fmt"
	"io/fs"

	"nozzle/runner/compat"
	"nozzle/runner/lookup"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// This file is what templates and lookups may ask of a scope, beside variables.

var _ lookup.Context = (*Scope)(nil)

// Lookup runs a lookup plugin.
func (s *Scope) Lookup(name string, terms []any, options *value.Dict) ([]any, error) {
	impurities := s.store.impurities.Load()
	found, err := lookup.Run(s.store.ctx, s, name, terms, options)
	s.foreign = s.foreign || s.store.impurities.Load() != impurities
	return found, err
}

// Impure notes that the evaluation under way is about to look at something other than variables.
func (s *Scope) Impure() {
	if s.barrier != nil {
		s.barrier.CatchUp()
	}
	s.preventReuse()
}

// preventReuse keeps the evaluation under way from being memoized.
func (s *Scope) preventReuse() { s.store.impurities.Add(1) }

// Load reads a template that another one includes, imports or extends.
func (s *Scope) Load(name string) (string, source.Position, error) {
	s.Impure()
	path, err := lookup.Find(s.layers.SearchPath, "templates", name)
	if err != nil {
		return "", source.Position{}, fmt.Errorf("%w: %w", fs.ErrNotExist, err)
	}
	text, err := s.ReadFile(path)
	return string(text), source.Position{File: path, Line: 1}, err
}

// Warn shows a warning, once.
func (s *Scope) Warn(message string) {
	if s.barrier != nil && s.barrier.Warn != nil {
		s.barrier.Warn(message)
	} else {
		s.store.Warn(message)
	}
}

// Behaviour is that of the run's ansible-core version.
func (s *Scope) Behaviour() compat.Behaviour { return s.store.Config.Behaviour }

// With returns a scope with more variables above all others.
func (s *Scope) With(vars *value.Dict) lookup.Context {
	return s.Push(Layer{Vars: vars, Evaluated: true})
}

// SearchPath lists the folders in which relative file names are looked for.
func (s *Scope) SearchPath() []string { return s.layers.SearchPath }

// ReadFile reads a file on the controller, decrypting it if it is a vault.
func (s *Scope) ReadFile(path string) ([]byte, error) { return s.store.Loader.Read(path) }

// MatchHosts lists the hosts that a pattern selects, whatever --limit says.
func (s *Scope) MatchHosts(pattern string) ([]string, error) {
	s.Impure()
	hosts, _, err := s.store.Inventory.Match(pattern)
	names := make([]string, len(hosts))
	for i, host := range hosts {
		names[i] = host.Name
	}
	return names, err
}

// Setting returns a configuration value by Ansible's name for it.
func (s *Scope) Setting(name string) (any, bool) { return s.store.Config.Setting(name) }

// SettingOrigin implements lookup.Context.
func (s *Scope) SettingOrigin(name string) string { return s.store.Config.Origin(name) }

// Foreign reports whether anything that this scope has evaluated so far may hold text from a host or a lookup.
func (s *Scope) Foreign() bool { return s.foreign }

// GetRunContext implements jinja.Interruptible.
func (s *Scope) GetRunContext() context.Context { return s.store.ctx }
