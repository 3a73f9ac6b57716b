package compat

// Differences in the playbook language.
var (
	ListConcatenation    = enableUntil(12, "A template whose text is `[...] + [...]` gives the concatenated list.")
	UncountedRoleInclude = enableUntil(16, "`include_role` prints no `included:` line, and does not count as `ok` in the recap.")
	MappingOnlyVars      = enableSince(18, "`vars` must be a mapping, not a list of them.")
	KeywordVariableNames = enableSince(19, "A Python keyword can be a variable name. `true`, `false` and `none` cannot.")
	ReservedTagWarning   = enableSince(20, "The tags `all`, `tagged` and `untagged` on a task cause a warning.")
	RescuableIncludes    = enableSince(21, "A missing `tasks_from` or other `_from` file fails `include_role`, not the run. "+
		"A failed include has `msg`, not `reason`.")
)
