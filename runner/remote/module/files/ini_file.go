package files

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
)

type iniArguments struct {
	Path    string `arg:"path,required,path" alias:"dest"`
	State   string `arg:"state" choices:"absent,present" default:"present"`
	Section string `arg:"section"`
	iniSetting
	SectionHas     []iniSetting `arg:"section_has_values"`
	Exclusive      bool         `arg:"exclusive" default:"true"`
	NoExtraSpaces  bool         `arg:"no_extra_spaces"`
	IgnoreSpaces   bool         `arg:"ignore_spaces"`
	AllowNoValue   bool         `arg:"allow_no_value"`
	ModifyInactive bool         `arg:"modify_inactive_option" default:"true"`
	Create         bool         `arg:"create" default:"true"`
	Follow         bool         `arg:"follow"`
	Backup         bool         `arg:"backup"`
	sys.Attributes
}

type iniSetting struct {
	Option string   `arg:"option"`
	Value  *string  `arg:"value"`
	Values []string `arg:"values"`
}

// values lists the wanted values, each once.
func (s iniSetting) values() (values []string) {
	if s.Value != nil {
		return []string{*s.Value}
	}
	for _, v := range s.Values {
		if !slices.Contains(values, v) {
			values = append(values, v)
		}
	}
	return values
}

func init() {
	module.Register(spec.Module{
		Name: "community.general.ini_file", Summary: "Set or remove an option or section of an INI file.", CheckMode: true,
		Exclusive: [][]string{{"value", "values"}},
	}, runINIFile)
}

func runINIFile(ctx context.Context, c *module.Call, a *iniArguments) (module.Result, error) {
	if a.State == "present" && !a.AllowNoValue && a.values() == nil {
		return nil, errors.New("state=present needs value or values, unless allow_no_value is true")
	}
	if a.State == "present" && a.Option == "" && a.values() != nil {
		return nil, errors.New("a value needs an option")
	}
	if a.Section == "" && a.SectionHas != nil {
		return nil, errors.New("section_has_values needs a section")
	}
	if !a.Create && !exists(a.Path) {
		return module.Result{"rc": rcMissing}, fmt.Errorf("Destination %s does not exist!", a.Path)
	}
	if c.Check && a.Setter(ctx, c.Env, true).Verify() != nil { // an earlier task may create the owner
		a.Attributes = sys.Attributes{}
	}
	var message string
	target := module.Target{Path: a.Path, Attributes: a.Attributes, Backup: a.Backup, MakeParents: true, ReplaceLink: !a.Follow}
	edited, err := c.Edit(ctx, target, func(old string, _ bool) (text string, _ error) {
		text, message = a.rewrite(old)
		return text, nil
	})
	if err != nil {
		return nil, err
	}
	result := editResult(a.Path, edited, "")
	result["msg"], result["diff"], result["path"] = message, edited.Diff, a.Path
	if a.Backup && edited.Content && !c.Check {
		result["backup_file"] = edited.Backup // "" for a new file
	}
	return c.Describe(ctx, result, a.Path), nil
}

// rewrite edits the file's lines, and keeps its byte order mark and its kind of line ending.
func (a *iniArguments) rewrite(old string) (text, message string) {
	body, ending := strings.TrimPrefix(old, "\ufeff"), "\n"
	if first, _, _ := strings.Cut(body, "\n"); strings.HasSuffix(first, "\r") {
		ending = "\r\n"
	}
	lines := strings.Split(strings.TrimSuffix(strings.ReplaceAll(body, "\r\n", "\n"), "\n"), "\n")
	section, found := a.findSection(lines)
	var options []string
	switch {
	case !found && a.State == "present":
		lines, message = a.addSection(lines)
	case !found:
	case a.State == "absent" && a.Option == "":
		if a.Section != "" {
			section.start--
		}
		lines, message = slices.Delete(lines, section.start, section.end), "section removed"
	case a.Option != "":
		options, message = a.editOption(slices.Clone(lines[section.start:section.end]))
		lines = slices.Replace(lines, section.start, section.end, options...)
	}
	if message == "" {
		return terminated(old), "OK"
	}
	if text = old[:len(old)-len(body)]; len(lines) > 0 {
		text += strings.Join(lines, ending) + ending
	}
	return text, message
}

// findSection gives the lines under the section's header. The section "" is what comes before any header.
func (a *iniArguments) findSection(lines []string) (span, bool) {
	start, inside := 0, a.Section == ""
	for i := 0; i <= len(lines); i++ {
		if i < len(lines) && !strings.HasPrefix(lines[i], "[") {
			continue
		}
		if inside && a.hasValues(lines[start:i]) {
			return span{start, i}, true
		}
		if i < len(lines) {
			rest, named := strings.CutPrefix(strings.TrimSpace(lines[i][1:]), strings.TrimSpace(a.Section))
			start, inside = i+1, named && a.Section != "" && strings.HasPrefix(strings.TrimSpace(rest), "]")
		}
	}
	return span{}, false
}

func (a *iniArguments) hasValues(lines []string) bool {
	for _, wanted := range a.SectionHas {
		values := wanted.values()
		if !slices.ContainsFunc(lines, func(line string) bool {
			v, _, ok := readOption(line, wanted.Option)
			return ok && (values == nil || slices.Contains(values, v))
		}) {
			return false
		}
	}
	return true
}

// readOption reads a line that sets option, or would if it were not commented out.
func readOption(line, option string) (value string, active, ok bool) {
	if active = strings.IndexAny(line, "#;") != 0 || strings.HasPrefix(line, option); !active {
		line = line[1:]
	}
	rest, named := strings.CutPrefix(strings.TrimLeft(line, " \t"), option)
	value, assigned := strings.CutPrefix(strings.TrimLeft(rest, " \t"), "=")
	return strings.TrimLeft(value, " \t"), active, named && (assigned || value == "")
}

func (a *iniArguments) assignment(option, value string) string {
	if a.NoExtraSpaces {
		return option + "=" + value
	}
	return option + " = " + value
}

// assignments are the lines that give an option its values.
func (a *iniArguments) assignments(option string, values []string) (lines []string) {
	for _, v := range values {
		lines = append(lines, a.assignment(option, v))
	}
	if values == nil && a.AllowNoValue {
		return []string{option}
	}
	return lines
}

func (a *iniArguments) addSection(lines []string) ([]string, string) {
	lines, values := append(lines, "["+a.Section+"]"), a.values()
	for _, wanted := range a.SectionHas {
		if wanted.Option != a.Option {
			lines = append(lines, a.assignments(wanted.Option, wanted.values())...)
		} else if !a.Exclusive {
			values = iniSetting{Values: append(values, wanted.values()...)}.values()
		}
	}
	if a.Option == "" {
		return lines, "only section added"
	}
	return append(lines, a.assignments(a.Option, values)...), "section and option added"
}

// editOption changes a section's lines. The message is "" if they stay as they are.
func (a *iniArguments) editOption(lines []string) (edited []string, message string) {
	if a.State == "present" {
		return a.setOption(lines)
	}
	values := a.values()
	edited = slices.DeleteFunc(lines, func(line string) bool {
		v, active, ok := readOption(line, a.Option)
		return ok && active && (a.Exclusive || slices.Contains(values, v))
	})
	if len(edited) < len(lines) {
		message = "option changed"
	}
	return edited, message
}

// setOption keeps the lines that have a wanted value, reuses the option's other lines if it is exclusive, and adds
// what is still missing after the section's last setting.
func (a *iniArguments) setOption(lines []string) (edited []string, message string) {
	missing := a.values()
	bare := missing == nil
	put := func(i int, line string) {
		old, active, _ := readOption(lines[i], a.Option)
		if v, _, _ := readOption(line, a.Option); line != lines[i] && (!a.IgnoreSpaces || !active || v != old) {
			lines[i], message = line, "option changed"
		}
	}
	var others []int
	for i, line := range lines {
		v, active, ok := readOption(line, a.Option)
		switch at := slices.Index(missing, v); {
		case !ok || !active && !a.ModifyInactive:
		case bare:
			put(i, a.Option)
			return lines, message
		case at < 0:
			others = append(others, i)
		case v == "" && a.AllowNoValue:
			put(i, a.Option)
			missing = slices.Delete(missing, at, at+1)
		default:
			put(i, a.assignment(a.Option, v))
			missing = slices.Delete(missing, at, at+1)
		}
	}
	if a.Exclusive && !a.AllowNoValue {
		for ; len(others) > 0 && len(missing) > 0; others, missing = others[1:], missing[1:] {
			put(others[0], a.assignment(a.Option, missing[0]))
		}
		for _, i := range slices.Backward(others) {
			lines, message = slices.Delete(lines, i, i+1), "option changed"
		}
	}
	if len(missing) == 0 && !bare {
		return lines, message
	}
	end := len(lines)
	for end > 0 && strings.IndexAny(strings.TrimLeft(lines[end-1], " \t")+"#", "#;") == 0 {
		end--
	}
	return slices.Insert(lines, end, a.assignments(a.Option, missing)...), "option added"
}
