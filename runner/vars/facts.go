package vars

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"nozzle/inventory"
	"nozzle/runner/value"
)

// GatheredMark is the fact that tells smart gathering that a host's facts are known. Ansible's cache uses the same.
const GatheredMark = "_ansible_facts_gathered"

// facts are what a host said of itself, under the names that it used.
type facts struct {
	reported *value.Dict
	// namespaced is the variable ansible_facts: the same, without the "ansible_" prefix.
	namespaced func() *value.Dict
	// hasSealed says that reported may hold a *value.Sealed from the cache.
	hasSealed bool
}

func newFacts(reported *value.Dict) *facts {
	return &facts{reported: reported, namespaced: sync.OnceValue(func() *value.Dict {
		namespaced := value.NewDict(reported.Len())
		for name, v := range reported.Named() {
			if name != "ansible_local" {
				name = strings.TrimPrefix(name, "ansible_")
			}
			namespaced.Set(name, v)
		}
		return namespaced
	})}
}

// steersConnection reports whether a variable decides where or as whom tasks run. A fact never becomes such a variable.
func steersConnection(name string) bool {
	rest, ok := strings.CutPrefix(name, "ansible_")
	if !ok || strings.HasPrefix(rest, "ssh_host_key_") {
		return false
	}
	family, _, qualified := strings.Cut(rest, "_")
	switch family {
	case "host", "port", "password", "connection", "ssh", "become", "sudo", "su", "doas", "shell", "remote", "private",
		"timeout", "pipelining", "executable", "async", "scp", "sftp", "rsync", "facts":
		return true
	case "user":
		return !qualified // ansible_user_id and its like are facts
	}
	return strings.HasSuffix(rest, "_interpreter")
}

// factsOf returns a host's facts, reading the cache the first time.
func (s *Store) factsOf(state *hostState) *facts {
	state.loadCache.Do(func() {
		var cached *value.Dict
		if s.cache != nil {
			var err error
			if cached, err = s.cache.read(state.host.Name, s.address(state.host)); err != nil {
				s.Warn(err.Error())
			}
		}
		restored := s.restoreCachedVaults(cached, state.host.Name)
		state.mu.Lock()
		defer state.mu.Unlock()
		state.facts = newFacts(restored)
		state.facts.hasSealed = restored != cached
	})
	state.mu.RLock()
	defer state.mu.RUnlock()
	return state.facts
}

// address is where the inventory says that a host is. Cached facts hold only for the address that they came from.
func (s *Store) address(host *inventory.Host) string {
	scope := &Scope{store: s, host: host, layers: &Layers{}}
	address := host.Name
	if v, found, _ := scope.First("ansible_ssh_host", "ansible_host"); found {
		address = value.Str(v)
	}
	if v, found, _ := scope.First("ansible_ssh_port", "ansible_port"); found && value.Str(v) != "22" {
		address += ":" + value.Str(v)
	}
	return address
}

// AddFacts adds to what is known of a host. Secret facts last for this run, and are never cached.
func (s *Store) AddFacts(host *inventory.Host, reported *value.Dict, secret bool) {
	s.factsOf(s.state(host))
	s.change(host, func(state *hostState) {
		all := state.facts.reported.Copy()
		all.Update(reported)
		hasSealed := state.facts.hasSealed
		state.facts, state.unsaved = newFacts(all), true
		state.facts.hasSealed = hasSealed
		state.secretFacts = slices.DeleteFunc(state.secretFacts, reported.Has)
		if secret {
			state.secretFacts = append(state.secretFacts, reported.Names()...)
		}
	})
}

// WithFacts returns the variables that would change if the scope's host had reported more facts.
func (s *Scope) WithFacts(reported *value.Dict) *value.Dict {
	changed := &value.Dict{}
	for name, v := range reported.Named() {
		if s.store.isVariable(name) {
			changed.Set(name, v)
		}
	}
	all := s.store.factsOf(s.state).namespaced().Copy()
	all.Update(newFacts(reported).namespaced())
	changed.Set("ansible_facts", all)
	return changed
}

// isVariable reports whether a fact can be read under its own name, beside ansible_facts.
func (s *Store) isVariable(fact string) bool {
	return !steersConnection(fact) && (s.Config.InjectFactsAsVars || fact == "ansible_local")
}

// Gathered reports whether a host's facts were gathered, in this run or in one that the cache remembers.
func (s *Store) Gathered(host *inventory.Host) bool {
	return value.Truth(s.factsOf(s.state(host)).reported.Value(GatheredMark))
}

// ClearFacts forgets a host's facts, in the cache too.
func (s *Store) ClearFacts(host *inventory.Host) error {
	s.state(host).loadCache.Do(func() {})
	s.change(host, func(state *hostState) { state.facts, state.unsaved = newFacts(nil), false })
	if s.cache == nil {
		return nil
	}
	return s.cache.remove(host.Name)
}

// SaveFacts writes new facts to the cache, if there is one.
func (s *Store) SaveFacts() error {
	if s.cache == nil {
		return nil
	}
	var faults []error
	for _, known := range s.hosts.Range {
		state := known.(*hostState)
		if unsaved := state.takeUnsaved(); unsaved != nil {
			faults = append(faults, s.cache.write(state.host.Name, s.address(state.host), s.Reseal(unsaved)))
		}
	}
	return errors.Join(faults...)
}

// takeUnsaved returns a copy of the facts to cache, or nil if none has changed.
func (h *hostState) takeUnsaved() *value.Dict {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.unsaved {
		return nil
	}
	h.unsaved = false
	public := h.facts.reported.Copy()
	for _, name := range slices.Concat(h.secretFacts, listVaultImitations(public)) {
		public.Delete(name)
		public.Delete(GatheredMark) // what is left is incomplete
	}
	return public
}
