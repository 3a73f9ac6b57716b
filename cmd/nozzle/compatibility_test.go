package main

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/compat"
	"nozzle/runner/config"
	"nozzle/runner/engine"
	"nozzle/runner/jinja"
	"nozzle/runner/lookup"
	"nozzle/runner/playbook"
	"nozzle/runner/report"
	"nozzle/runner/spec"
)

func TestCompatibilityPageIsCurrent(t *testing.T) {
	const path = "../../docs/compatibility.md"
	want := compatibilityPage()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); string(got) != want {
		t.Errorf("%s is not current (%v): run go test ./cmd/nozzle -run Compatibility -update", path, err)
	}
}

func writeBehaviourTable(page *strings.Builder) {
	fmt.Fprintf(page, "\n## Behaviour by version\n\nEach row is a difference from ansible-core %s. [Versions](versions.md) says which version applies.\n\n",
		compat.DefaultVersion.FormatMinor())
	page.WriteString("| Versions | Behaviour |\n|---|---|\n")
	for _, definition := range compat.ListDefinitions() {
		versions := "from " + definition.Since.FormatMinor()
		if definition.Since == (compat.Version{}) {
			versions = "up to " + definition.Until.FormatMinor()
		}
		fmt.Fprintf(page, "| %s | %s |\n", versions, strings.ReplaceAll(definition.Summary, "|", `\|`))
	}
}

func compatibilityPage() string {
	var page strings.Builder
	page.WriteString(`# Compatibility

What Nozzle has of ansible-core and its collections. ` + "`nozzle --syntax-check PLAYBOOK`" + ` lists what a playbook needs beyond it.

<!-- Generated: go test ./cmd/nozzle -run Compatibility -update -->

## Modules

Required arguments are bold, and aliases are in brackets. Check says whether a module runs under ` + "`--check`" + ` or is skipped.
Names without a collection are in ansible.builtin.

| Module | Check | Arguments |
|---|---|---|
`)
	for _, module := range spec.All() {
		check := "skipped"
		if module.CheckMode || module.ReadOnly {
			check = "runs"
		}
		name := strings.ReplaceAll(withAliases(module.Name, module.Aliases), "ansible.builtin.", "")
		fmt.Fprintf(&page, "| %s | %s | %s |\n", name, check, argumentList(module))
	}
	stdout, extra := report.CallbackNames()
	for _, section := range []struct {
		title string
		names []string
	}{
		{"Filters", jinja.FilterNames()}, {"Tests", jinja.TestNames()}, {"Lookups", lookup.Names()},
		{"Keywords", playbook.KeywordNames()}, {"Meta actions", playbook.MetaActions}, {"Strategies", engine.Strategies},
		{"Connections", engine.Connections}, {"Become methods", engine.BecomeMethods},
		{"Callbacks for stdout_callback", stdout}, {"Callbacks for callbacks_enabled", extra},
	} {
		fmt.Fprintf(&page, "\n## %s\n\n`%s`\n", section.title, strings.Join(slices.Compact(slices.Sorted(slices.Values(section.names))), "`, `"))
	}
	writeBehaviourTable(&page)
	page.WriteString("\n## Settings\n\nKeys without a section are in `[defaults]`. Other keys are ignored.\n\n| ansible.cfg | Environment | Default |\n|---|---|---|\n")
	for field := range reflect.TypeFor[config.Config]().Fields() {
		if field.Tag != "" {
			page.WriteString(settingRow(field.Tag))
		}
	}
	return page.String()
}

func withAliases(name string, aliases []string) string {
	if len(aliases) == 0 {
		return name
	}
	return name + " (" + strings.Join(aliases, ", ") + ")"
}

func argumentList(module *spec.Module) string {
	var names []string
	for _, argument := range module.Arguments() {
		name := argument.Name
		if name == spec.FreeForm {
			name = "free-form text"
		}
		if argument.Required {
			name = "**" + name + "**"
		}
		names = append(names, withAliases(name, argument.Aliases))
	}
	return strings.Join(names, ", ")
}

func settingRow(tag reflect.StructTag) string {
	var variables []string
	for name := range strings.FieldsFuncSeq(tag.Get("env"), func(r rune) bool { return r == ',' }) {
		variables = append(variables, strings.TrimPrefix("ANSIBLE_"+name, "ANSIBLE_$"))
	}
	unset := tag.Get("default")
	if unset != "" {
		unset = "`" + unset + "`"
	}
	return fmt.Sprintf("| %s | %s | %s |\n", strings.ReplaceAll(tag.Get("ini"), ",", ", "), strings.Join(variables, ", "), unset)
}
