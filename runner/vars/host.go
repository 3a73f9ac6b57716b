package vars

import (
	"sync"

	"nozzle/inventory"
	"nozzle/runner/value"
)

// hostState is what a run has learnt about one host.
type hostState struct {
	host      *inventory.Host
	loadCache sync.Once

	mu sync.RWMutex
	// facts is replaced, never changed, since templates may hold it.
	facts       *facts
	secretFacts []string
	unsaved     bool
	included    *value.Dict
	set         map[string]variable
	setNames    []string // in the order in which they were first set
	// foreignInventory names the variables that add_host made from another host's text.
	foreignInventory []string
}

func (s *Store) state(host *inventory.Host) *hostState {
	if known, ok := s.hosts.Load(host.Name); ok {
		return known.(*hostState)
	}
	known, _ := s.hosts.LoadOrStore(host.Name, &hostState{host: host})
	return known.(*hostState)
}

func (s *Store) change(host *inventory.Host, edit func(*hostState)) {
	state := s.state(host)
	state.mu.Lock()
	defer state.mu.Unlock()
	edit(state)
	s.epoch.Add(1)
}

// Set stores evaluated variables for a host, as set_fact and register do. written holds what they were made from,
// if that is known: text that a template has left as text, as to_json's is, stays text when it is read.
func (s *Store) Set(host *inventory.Host, vars, written *value.Dict, foreign bool) {
	s.change(host, func(state *hostState) {
		if state.set == nil {
			state.set = map[string]variable{}
		}
		for name, v := range vars.Named() {
			if !state.set[name].found {
				state.setNames = append(state.setNames, name)
			}
			_, isText := v.(string)
			_, templated := written.Value(name).(*value.Template)
			state.set[name] = variable{value: v, found: true, foreign: foreign, templated: isText && templated, deferred: written != nil && s.anyDeferred.Load() && !IsPlain(v)}
		}
	})
}

// Include stores variables that include_vars loaded for a host. They may hold templates.
func (s *Store) Include(host *inventory.Host, vars *value.Dict) {
	s.change(host, func(state *hostState) { state.included = s.Combine(state.included, vars) })
}

// AddHost adds a host to the inventory, or variables and groups to one that is there. It reports whether that changed anything.
func (s *Store) AddHost(name string, groups []string, vars *value.Dict, foreign bool) (bool, error) {
	changed, err := s.Inventory.AddHost(name, groups, vars)
	if err == nil {
		s.change(s.Inventory.Host(name), func(state *hostState) {
			if foreign {
				state.foreignInventory = append(state.foreignInventory, vars.Names()...)
			}
		})
	}
	return changed, err
}

// Combine overlays base with top, as the hash_behaviour setting says. Neither changes.
func (s *Store) Combine(base, top *value.Dict) *value.Dict {
	if base == nil {
		return top
	}
	if s.mergesDicts() {
		return value.Merge(base, top)
	}
	combined := base.Copy()
	combined.Update(top)
	return combined
}

func (s *Store) mergesDicts() bool { return s.Config.HashBehaviour == "merge" }
