package action

import (
	"errors"
	"slices"

	"nozzle/runner/value"
)

// ErrNoTerminal is what Ask returns when nobody could answer.
var ErrNoTerminal = errors.New("standard input is not a terminal")

// Effects are what an action changes in the run itself. Only code on the controller can fill them in, so no reply from
// a host can. (A result's "ansible_facts" become facts, unless Variables or Included account for them.)
type Effects struct {
	// Variables are set on the host, as by set_fact. If Cacheable, they become facts too.
	Variables *value.Dict
	Cacheable bool
	// Included are variables from files, whose templates are evaluated on use.
	Included *value.Dict
	// Groups are joined by the task's host.
	Groups []Membership
	// Stats are custom figures for the recap.
	Stats *Stats
	// Shown asks for the whole result to be printed without -v, as debug's is.
	Shown bool
	// Hidden asks for the result to be treated as under no_log.
	Hidden bool
}

// Membership puts a host in a group, which is made under its parents if it is new.
type Membership struct {
	Group   string
	Parents []string
}

// Stats is what set_stats records.
type Stats struct {
	Data               *value.Dict
	PerHost, Aggregate bool
}

// AddTo returns the figures recorded so far with these added. Aggregating sums numbers, joins lists and text, and merges dicts.
func (s *Stats) AddTo(recorded *value.Dict) *value.Dict {
	recorded = recorded.Copy()
	for name, v := range s.Data.Named() {
		if s.Aggregate {
			v = aggregate(recorded.Value(name), v)
		}
		recorded.Set(name, v)
	}
	return recorded
}

func aggregate(earlier, v any) any {
	if value.TypeName(earlier) != value.TypeName(v) {
		return v
	}
	switch v := v.(type) {
	case int:
		return earlier.(int) + v
	case float64:
		return earlier.(float64) + v
	case string:
		return earlier.(string) + v
	case *value.List:
		return value.NewList(slices.Concat(earlier.(*value.List).Items, v.Items)...)
	case *value.Dict:
		return value.Merge(earlier.(*value.Dict), v)
	}
	return v
}
