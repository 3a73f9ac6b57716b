package compat

// Changes in which results a task reports, and in how they are printed.
var (
	SkipBeforeDelegation    = enableUntil(14, "A task whose condition is false is skipped even if its `delegate_to` is empty.")
	LoopContinuesAfterError = enableSince(19, "A template or condition that fails for one loop item fails that item, and the loop continues.")
	BracketedErrorPrefix    = enableSince(19, "An error starts with `[ERROR]:`, not `ERROR!`.")
	ConciseLoopOutput       = enableSince(19, "A `no_log` loop labels its items `(censored due to no_log)` and has no summary line. "+
		"`debug` omits the `ansible_loop*` keys.")
)
