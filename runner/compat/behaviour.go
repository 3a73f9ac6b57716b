// Package compat maps an ansible-core version to the behaviour that playbooks expect of it.
//
// SelectBehaviour is called once for a run, and its result is passed down. All other code tests a Switch, and never
// compares versions. Every Switch is a deviation from DefaultVersion, so the zero Behaviour is that of the default.
package compat

import "slices"

// Switch is one difference between DefaultVersion and a range of other versions.
type Switch uint64

// Behaviour is a set of switches.
type Behaviour uint64

// Has reports whether the switch is enabled.
func (b Behaviour) Has(s Switch) bool { return b&Behaviour(s) != 0 }

// Definition is one row of the table of switches. Exactly one of Since and Until is set, and it is inclusive.
type Definition struct {
	Switch       Switch
	Since, Until Version
	// Summary is the row's text in docs/compatibility.md.
	Summary string
}

var definitions []Definition

// enableSince defines a switch that is enabled from ansible-core 2.minor on.
func enableSince(minor int, summary string) Switch {
	return defineSwitch(Definition{Since: Version{Major: 2, Minor: minor}, Summary: summary})
}

// enableUntil defines a switch that is enabled up to and including ansible-core 2.minor.
func enableUntil(minor int, summary string) Switch {
	return defineSwitch(Definition{Until: Version{Major: 2, Minor: minor}, Summary: summary})
}

func defineSwitch(definition Definition) Switch {
	if definition.Switch = 1 << len(definitions); definition.Switch == 0 {
		panic("compat: more than 64 switches are defined")
	}
	definitions = append(definitions, definition)
	return definition.Switch
}

// ListDefinitions returns the table of switches, in the order of their versions.
func ListDefinitions() []Definition {
	return slices.SortedStableFunc(slices.Values(definitions), func(a, b Definition) int {
		return (a.Since.Minor + a.Until.Minor) - (b.Since.Minor + b.Until.Minor)
	})
}

// SelectBehaviour returns the switches that are enabled for version.
func SelectBehaviour(version Version) Behaviour {
	var behaviour Behaviour
	for _, definition := range definitions {
		if definition.includes(version) {
			behaviour |= Behaviour(definition.Switch)
		}
	}
	return behaviour
}

func (d Definition) includes(version Version) bool {
	if d.Until != (Version{}) {
		return version.compareMinor(d.Until) <= 0
	}
	return version.compareMinor(d.Since) >= 0
}
