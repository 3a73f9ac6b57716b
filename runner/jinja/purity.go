package jinja

import "nozzle/runner/value"

// Purity declares whether a filter, test or global function reads anything but its input and arguments. Every registration
// has one. An impure call is never memoized, and in a loop it waits until the earlier items have run.
type Purity func(c *Call) (isImpure bool)

// Pure declares a plugin whose result depends only on its input and arguments.
func Pure(*Call) bool { return false }

// ReadsEnvironment declares a plugin that also reads the controller's environment variables, working directory or time
// zone. No task can change those of a running process, so it is treated as pure.
func ReadsEnvironment(*Call) bool { return false }

// Impure declares a plugin that reads the clock, files or a source of randomness.
func Impure(*Call) bool { return true }

// ImpureWithout declares a plugin that is pure only if the argument at index, or with that keyword, is given and true.
func ImpureWithout(index int, keyword string) Purity {
	return func(c *Call) bool {
		if index < len(c.Args) {
			return !value.Truth(c.Args[index])
		}
		return !value.Truth(c.Keywords.Value(keyword))
	}
}

// declareImpurity informs the context before an impure call starts.
func (c *Call) declareImpurity(purity Purity) {
	if purity(c) {
		c.Context.Impure()
	}
}
