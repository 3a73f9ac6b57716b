package vars

import (
	"math/big"
	"slices"
	"sync/atomic"

	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

// memo remembers the latest result of one computation with the variables that it read. Any scope in which those have
// the same values would compute the same, so a template that loops over every host is evaluated once, not once a host.
type memo struct{ latest atomic.Pointer[memoEntry] }

type memoEntry struct {
	reads []read
	value any
	// holdsView says that value holds a view of hostvars, which calls barrier and so is valid only where that applies.
	holdsView bool
	barrier   *Barrier
}

type read struct {
	name                     string
	value                    any
	found, broken, templated bool
}

func (s *Scope) remember(m *memo, compute func() (any, error)) (any, error) {
	start := len(s.reads)
	s.depth++
	defer func() {
		if s.depth--; s.depth == 0 {
			s.reads = s.reads[:0]
		}
	}()
	barrier := s.getHostvarsBarrier()
	if entry := m.latest.Load(); entry != nil && (!entry.holdsView || entry.barrier == barrier) && s.stillReads(entry.reads) {
		return entry.value, nil
	}
	s.reads = s.reads[:start]
	impurities := s.store.impurities.Load()
	v, err := compute()
	if err == nil && s.store.impurities.Load() == impurities {
		entry := &memoEntry{reads: slices.Clone(s.reads[start:]), value: v}
		if s.sawLazy && value.Contains(v, isHostvarsView) {
			entry.holdsView, entry.barrier = true, barrier
		}
		m.latest.Store(entry)
	}
	return v, err
}

// stillReads repeats the reads in order and stops at the first that differs, so it evaluates no variable that the
// computation itself would not.
func (s *Scope) stillReads(reads []read) bool {
	for _, earlier := range reads {
		now := s.read(earlier.name)
		if now.found != earlier.found || now.templated != earlier.templated || (now.err != nil) != earlier.broken ||
			!s.store.isIdentical(now.value, earlier.value) || now.err != nil && !IsUndefined(now.err) {
			return false
		}
	}
	return true
}

// isIdentical is a quick test that may miss equal values but never confuses different ones.
func (s *Store) isIdentical(a, b any) bool {
	switch a := a.(type) {
	case string:
		other, isText := b.(string)
		return isText && (value.GetAddress(a) == value.GetAddress(other) || a == other && s.findOpened(a) == s.findOpened(other))
	case nil, bool, int, float64, *big.Int, *value.List, *value.Dict, unresolved:
		return a == b
	case hostvars:
		other, ok := b.(hostvars)
		return ok && a.epoch == other.epoch
	}
	return a == any(jinja.Omit) && b == any(jinja.Omit)
}

func isHostvarsView(v any) bool { return is[hostvars](v) || is[varsOfHost](v) }
