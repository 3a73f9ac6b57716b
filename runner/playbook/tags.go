package playbook

import "slices"

// Selection is what --tags and --skip-tags ask for.
type Selection struct{ Only, Skip []string }

// Selects reports whether a task with some tags runs.
func (s Selection) Selects(tags []string) bool {
	tagged := len(tags) > 0 && !slices.Equal(tags, []string{"untagged"})
	if !tagged {
		tags = []string{"untagged"}
	}
	has := func(tag string) bool { return slices.Contains(tags, tag) }
	onlyHas := func(tag string) bool { return slices.Contains(s.Only, tag) }
	skipHas := func(tag string) bool { return slices.Contains(s.Skip, tag) }

	wide := len(s.Only) == 0 || onlyHas("all") || onlyHas("tagged") && tagged
	if !has("always") && !slices.ContainsFunc(s.Only, has) && (!wide || has("never")) {
		return false
	}
	if skipHas("all") {
		return has("always") && !skipHas("always")
	}
	return !slices.ContainsFunc(s.Skip, has) && (!skipHas("tagged") || !tagged)
}
