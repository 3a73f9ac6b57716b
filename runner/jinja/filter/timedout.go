package filter

import (
	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

func init() { registerResultTest(hasTimedOut, "timedout") }

// hasTimedOut reports whether a task exceeded its timeout keyword.
func hasTimedOut(_ *jinja.Call, result *value.Dict) bool {
	return value.Truth(value.Field[*value.Dict](result, "timedout").Value("period"))
}
