package inspect

import (
	"cmp"
	"strings"

	"nozzle/runner/engine"
	"nozzle/runner/jinja"
	"nozzle/runner/lookup"
	"nozzle/runner/playbook"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

func (in *Inspector) variables(sets ...*value.Dict) { in.variablesOf(source.Position{}, sets) }

// variablesOf names their owner as the place of values that have none, as in an INI file.
func (in *Inspector) variablesOf(owner source.Position, sets []*value.Dict) {
	type variableSet struct{ *value.Dict }
	for _, set := range sets {
		if set.Len() > 0 && in.first(variableSet{set}) {
			in.name(set.Value("ansible_connection"), cmp.Or(set.PositionOf("ansible_connection"), owner), engine.CheckConnection)
			in.name(set.Value("ansible_become_method"), cmp.Or(set.PositionOf("ansible_become_method"), owner), engine.CheckBecomeMethod)
			in.templates(set)
		}
	}
}

// templates parses every template in some values, at any depth.
func (in *Inspector) templates(values ...any) {
	for _, v := range values {
		switch v := v.(type) {
		case *value.Template:
			if in.first(v) {
				parsed, err := jinja.ParseInline(v.Source, v.At)
				in.plugins(parsed, v.At, err)
			}
		case *value.List:
			in.templates(v.Items...)
		case *value.Dict:
			for key, item := range v.All() {
				in.templates(key, item)
			}
		}
	}
}

// conditions parses expressions that are written without braces.
func (in *Inspector) conditions(v any, at source.Position) {
	for _, condition := range value.Items(v) {
		if text, ok := condition.(string); ok && strings.TrimSpace(text) != "" {
			parsed, err := jinja.ParseExpression(text, at)
			in.plugins(parsed, at, err)
		}
	}
}

func (in *Inspector) plugins(parsed interface{ Plugins() []jinja.Use }, at source.Position, err error) {
	if err != nil {
		in.Report(at, err)
		return
	}
	for _, use := range parsed.Plugins() {
		in.plugin(use)
	}
}

func (in *Inspector) plugin(use jinja.Use) {
	exists, names := lookup.Exists, lookup.Names
	switch use.Kind {
	case "filter":
		exists, names = jinja.HasFilter, jinja.FilterNames
	case "test":
		exists, names = jinja.HasTest, jinja.TestNames
	}
	if !exists(use.Name) {
		in.Report(use.At, source.Errorf(use.At, "the %s '%s' is not supported", use.Kind, use.Name).
			Hintf("docs/compatibility.md lists the %ss that Nozzle has", use.Kind).Suggest(use.Name, names()))
	}
}

func (in *Inspector) loopLookup(loop *playbook.Loop) {
	if loop != nil && loop.Lookup != "" {
		in.plugin(jinja.Use{Kind: "lookup", Name: loop.Lookup, At: loop.At})
	}
}

// name checks a plugin's name, unless it is a template.
func (in *Inspector) name(v any, at source.Position, check func(string) error) {
	if name, ok := v.(string); ok {
		in.Report(at, check(name))
	}
}
