package system

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
)

// splitLines is the inverse of joinLines. It drops a byte order mark, which would hide the first line's meaning.
func splitLines(text string) []string {
	if text = strings.TrimPrefix(text, "\ufeff"); text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}

func joinLines(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return strings.Join(lines, "\n") + "\n"
}

// fileLines reads a system file for which being absent and being empty mean the same.
func fileLines(path string) []string {
	content, _ := os.ReadFile(path)
	return splitLines(string(content))
}

// oneLine refuses text that would turn into a second entry of a line-based file.
func oneLine(subject string, texts ...string) error {
	if slices.ContainsFunc(texts, func(text string) bool { return strings.ContainsAny(text, "\r\n") }) {
		return fmt.Errorf("%s cannot hold a line break", subject)
	}
	return nil
}

func withDiff(c *module.Call, result module.Result, edited module.Edited) module.Result {
	if c.Diff && edited.Content {
		result["diff"] = edited.Diff
	}
	return result
}

func choose(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func flagIf(condition bool, words ...string) []string {
	if condition {
		return words
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// systemdAnswers reports whether one of systemd's tools that work over D-Bus can be used.
func systemdAnswers(c *module.Call, tool string) bool {
	return exists("/run/systemd/system") && exists("/run/dbus/system_bus_socket") && c.HasTool(tool)
}

// apply runs a tool that changes the host, except in check mode.
func apply(ctx context.Context, c *module.Call, argv ...string) error {
	if c.Check {
		return nil
	}
	return c.Tool(argv...).Do(ctx)
}

// assignment is the value of the first NAME=value line with that name, or "".
func assignment(lines []string, name string) string {
	for _, line := range lines {
		if key, setting, ok := strings.Cut(line, "="); ok && strings.TrimSpace(key) == name {
			return strings.Trim(setting, "\"' \t\r")
		}
	}
	return ""
}

// assign sets every NAME=value line with that name, or adds one.
func assign(text, name, setting string) string {
	lines, found := splitLines(text), false
	for i, line := range lines {
		if key, _, ok := strings.Cut(line, "="); ok && strings.TrimSpace(key) == name {
			lines[i], found = name+"="+setting, true
		}
	}
	return joinLines(append(lines, flagIf(!found, name+"="+setting)...))
}

// plainName refuses a name that a tool would take for an option, or that would lead out of the folder it names a file in.
func plainName(argument, name string) error {
	if name == "" || name[0] == '-' || strings.ContainsAny(name, "/\r\n") {
		return fmt.Errorf("%s must not be empty, start with a dash, or hold a slash or a line break, got: %q", argument, name)
	}
	return nil
}
