package filter

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"nozzle/runner/jinja"
	"nozzle/runner/pyregex"
	"nozzle/runner/value"
)

const nativeDiffPlugin = "ansible.utils.native"

func init() { jinja.RegisterFilter("ansible.utils.fact_diff", jinja.Pure, diffFacts) }

// diffFacts returns the lines of a unified diff. As in ansible.utils, the result is the text of a list, not a list.
func diffFacts(c *jinja.Call) (any, error) {
	var after, pluginArgument any
	var commonOnly bool
	if err := c.Bind("after plugin? common?", &after, &pluginArgument, &commonOnly); err != nil {
		return nil, err
	}
	plugin, isDict := pluginArgument.(*value.Dict)
	if !isDict && pluginArgument != nil {
		return nil, fmt.Errorf("%s: plugin must be a dict, got %s", c.Name, value.TypeName(pluginArgument))
	}
	if name := plugin.Value("name"); name != nil && name != nativeDiffPlugin {
		return nil, fmt.Errorf("%s: the diff plugin '%s' is not supported: use %s", c.Name, value.Str(name), nativeDiffPlugin)
	}
	skipPatterns := value.Strings(value.Field[*value.Dict](plugin, "vars").Value("skip_lines"))
	var texts [2]string
	for i, fact := range []any{c.Input, after} {
		text, err := formatDiffInput(fact, skipPatterns)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.Name, err)
		}
		texts[i] = text
	}
	diff := udiff.Unified("before", "after", texts[0], texts[1])
	if diff == "" {
		return "[]", nil
	}
	lines := slices.DeleteFunc(strings.Split(diff, "\n"), func(line string) bool {
		return commonOnly && (strings.HasPrefix(line, "+") || strings.HasPrefix(line, "-"))
	})
	return value.Repr(value.ListOf(lines)), nil
}

// formatDiffInput returns the text that stands for fact, without the lines that match one of skipPatterns at their start.
func formatDiffInput(fact any, skipPatterns []string) (string, error) {
	var lines []string
	switch fact := fact.(type) {
	case string:
		if len(skipPatterns) == 0 {
			return fact, nil
		}
		lines = strings.Split(strings.TrimSuffix(fact, "\n"), "\n")
	case *value.List:
		for _, item := range fact.Items {
			lines = append(lines, value.Str(item))
		}
	case *value.Dict:
		text, err := value.JSON(fact, value.JSONStyle{Indent: 4, SortKeys: true, ASCII: true})
		if err != nil {
			return "", err
		}
		lines = strings.Split(text, "\n")
	default:
		return "", fmt.Errorf("expected a string, list or dict, got %s", value.TypeName(fact))
	}
	for _, pattern := range skipPatterns {
		re, err := pyregex.Compile(pattern, 0)
		if err != nil {
			return "", err
		}
		var remaining []string
		for _, line := range lines {
			match, err := re.Match(line)
			if err != nil {
				return "", err
			}
			if match == nil {
				remaining = append(remaining, line)
			}
		}
		lines = remaining
	}
	return strings.Join(lines, "\n") + "\n", nil
}
