package report

import (
	"nozzle/runner/compat"
	"nozzle/runner/config"
	"nozzle/runner/event"
	"nozzle/runner/value"
	"nozzle/runner/yamlout"
)

// dropStatusKeys returns a copy of data without the keys that the line around it reports, or that need verbosity 3.
func dropStatusKeys(data *value.Dict, verbosity int) *value.Dict {
	data = data.Copy()
	hidden := []string{"failed", "skipped", "warnings", "exception"}
	if verbosity < 3 {
		hidden = append(hidden, "diff", "invocation")
	}
	for _, key := range hidden {
		data.Delete(key)
	}
	return data
}

// shownData is the part of a final result that is printed. That of debug is reduced to its message or variable.
func shownData(r event.Result, c *config.Config) *value.Dict {
	data := dropStatusKeys(r.Data, c.Verbosity)
	if r.Status == event.Skipped {
		data.Delete("results") // a loop's items have their own lines
	}
	if r.Task.Module != "debug" {
		return data
	}
	if message, ok := data.Get("msg"); ok && r.Status != event.Skipped && !data.Has("at") {
		return value.DictOf("msg", message)
	}
	data.Delete("changed")
	if r.Status == event.Skipped {
		data.Delete("skip_reason")
	}
	if c.Behaviour.Has(compat.ConciseLoopOutput) {
		for _, key := range []string{"ansible_loop", "ansible_loop_var", "ansible_index_var"} {
			data.Delete(key)
		}
	}
	return data
}

// dump writes a result's data in the configured format.
func dump(r event.Result, c *config.Config) string {
	return formatData(shownData(r, c), c, r.Shown || c.Verbosity > 2)
}

// formatData is dumpData for the default callback and its YAML variant.
func formatData(data *value.Dict, c *config.Config, indented bool) string {
	if shortName(c.StdoutCallback) == "yaml" {
		return communityYAML(data)
	}
	return dumpData(data, c, indented)
}

// dumpData indents JSON if indented says so and the settings do not say otherwise.
func dumpData(data *value.Dict, c *config.Config, indented bool) string {
	if c.ResultFormat == "yaml" {
		return resultYAML(data, yamlout.Style{Indent: 4, SortKeys: true}, c.PrettyResults == nil || *c.PrettyResults)
	}
	style := value.JSONStyle{SortKeys: true}
	if pretty := c.PrettyResults; pretty != nil && *pretty || pretty == nil && indented {
		style.Indent = 4
	}
	return asJSON(data, style)
}

func asJSON(v any, style value.JSONStyle) string {
	text, err := value.JSON(v, style)
	if err != nil { // keys of mixed types have no order, and JSON has no form for some that templates make
		return value.Repr(v)
	}
	return text
}
