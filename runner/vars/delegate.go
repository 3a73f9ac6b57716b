package vars

import (
	"nozzle/inventory"
	"nozzle/runner/value"
)

// WithDelegate returns the scope of a task that is delegated to host. Its variables are still those of its own host.
func (s *Scope) WithDelegate(host *inventory.Host) *Scope {
	delegated := s.Push(Layer{})
	delegated.delegate = host
	return delegated
}

// Delegate returns the host that was passed to WithDelegate, or nil.
func (s *Scope) Delegate() *inventory.Host { return s.delegate }

// findDelegatedVars returns ansible_delegated_vars, which maps the delegate's name to its variables.
func (s *Scope) findDelegatedVars() (variable, bool) {
	if s.delegate == nil {
		return variable{}, false
	}
	s.sawLazy = true
	s.Impure() // the view reads through this scope, so no other may reuse it
	view := delegateVars{ownVars{s.On(s.delegate)}, s.host}
	view.scope.depth, view.scope.chainLength = s.depth+1, s.chainLength
	return variable{value: value.DictOf(s.delegate.Name, view), found: true, foreign: true}, true
}

// delegateVars is a delegate's variables, in which inventory_hostname names the task's own host.
type delegateVars struct {
	ownVars
	taskHost *inventory.Host
}

func (v delegateVars) Fetch(name string) (any, bool, error) {
	if name == "inventory_hostname" {
		return v.taskHost.Name, true, nil
	}
	return v.ownVars.Fetch(name)
}
