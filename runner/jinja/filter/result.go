package filter

import (
	"fmt"
	"slices"

	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

// The tests of a task's registered result.
func init() {
	registerResultTest(flagIs("failed", true), "failed", "failure")
	registerResultTest(flagIs("failed", false), "succeeded", "success", "successful")
	registerResultTest(flagIs("unreachable", true), "unreachable")
	registerResultTest(flagIs("unreachable", false), "reachable")
	registerResultTest(flagIs("skipped", true), "skipped", "skip")
	registerResultTest(changed, "changed", "change")
	registerResultTest(asyncState("started"), "started")
	registerResultTest(asyncState("finished"), "finished")
}

type resultTest func(c *jinja.Call, result *value.Dict) bool

func registerResultTest(test resultTest, names ...string) {
	for _, name := range names {
		jinja.RegisterTest(name, jinja.Pure, func(c *jinja.Call) (bool, error) {
			result, ok, err := jinja.ListMembers(c.Input)
			if err != nil {
				return false, err
			} else if !ok {
				return false, fmt.Errorf("The '%s' test expects a dictionary", names[0])
			}
			return test(c, result), c.Bind("")
		}, jinja.AcceptsLazy)
	}
}

func flagIs(flag string, want bool) resultTest {
	return func(_ *jinja.Call, result *value.Dict) bool { return value.Truth(result.Value(flag)) == want }
}

func changed(_ *jinja.Call, result *value.Dict) bool {
	if flag, ok := result.Get("changed"); ok {
		return value.Truth(flag)
	}
	return slices.ContainsFunc(value.Items(result.Value("results")), func(item any) bool {
		inner, _, _ := jinja.ListMembers(item) // an item that is no mapping has not changed
		return value.Truth(inner.Value("changed"))
	})
}

func asyncState(state string) resultTest {
	return func(c *jinja.Call, result *value.Dict) bool {
		flag, ok := result.Get(state)
		if !ok {
			c.Context.Warn(fmt.Sprintf("the '%s' test is for results of async tasks, and this is not one", state))
		}
		return !ok || value.Equal(flag, 1)
	}
}
