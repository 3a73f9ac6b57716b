package compat

import (
	"math/bits"

	"nozzle/runner/source"
)

// Features that releases before DefaultVersion had.
var (
	PlaybookInclude = enableUntil(11, "`include` is accepted in place of `import_playbook`.")
	WarnArgument    = enableUntil(13, "`command` and `shell` accept `warn`, which has no effect.")
	IncludeAction   = enableUntil(15, "`include` is accepted as a task.")
)

// CheckWarnArgument returns an error unless command and shell accept `warn`.
func (b Behaviour) CheckWarnArgument() error {
	return b.RequireFeature(WarnArgument, "the argument `warn` of command and shell", "delete it")
}

// RequireFeature returns an error unless feature, a switch that has an Until version, is enabled. subject names the
// feature in the message, and remedy says how to do without it.
func (b Behaviour) RequireFeature(feature Switch, subject, remedy string) error {
	if b.Has(feature) {
		return nil
	}
	lastVersion := getDefinition(feature).Until
	return source.Errorf(source.Position{}, "%s was removed in ansible-core %d.%d", subject, lastVersion.Major, lastVersion.Minor+1).
		Hintf("%s, or set NOZZLE_ANSIBLE_VERSION=%s", remedy, lastVersion.FormatMinor())
}

func getDefinition(s Switch) Definition { return definitions[bits.TrailingZeros64(uint64(s))] }
