package inspect

import (
	"cmp"
	"errors"
	"iter"
	"slices"

	"nozzle/runner/jinja"
	"nozzle/runner/lookup"
	"nozzle/runner/playbook"
	"nozzle/runner/source"
	"nozzle/runner/value"
	"nozzle/runner/vault"
)

// fixedArgs yields some of a task's arguments, evaluated, and the loop variables, for each item for which all of them are fixed.
func (in *Inspector) fixedArgs(task *playbook.Task, names ...string) iter.Seq2[*value.Dict, *value.Dict] {
	return func(yield func(args, loopVars *value.Dict) bool) {
		if task.BaseArgs != nil {
			return
		}
		for _, loopVars := range append(literalItems(task.Loop), nil) {
			args, fixed := &value.Dict{}, true
			for _, name := range names {
				if written, given := task.Args.Get(name); given && fixed {
					written, fixed = in.fixed(written, &task.Surround, loopVars)
					args.Set(name, written)
				}
			}
			if fixed && !yield(args, loopVars) {
				return
			}
		}
	}
}

// literalItems lists the loop variable for each item that is written out. Their own templates are left out.
func literalItems(loop *playbook.Loop) (loopVars []*value.Dict) {
	if loop == nil || !slices.Contains([]string{"", "items", "list"}, loop.Lookup) {
		return nil
	}
	name := cmp.Or(value.Field[string](loop.Control, "loop_var"), "item")
	for _, entry := range value.Items(loop.Items) {
		items := []any{entry}
		if loop.Lookup == "items" {
			items = value.Items(entry)
		}
		for _, item := range items {
			if item = withoutTemplates(item); item != nil {
				loopVars = append(loopVars, value.DictOf(name, item))
			}
		}
	}
	return loopVars
}

func withoutTemplates(v any) any {
	switch v := v.(type) {
	case *value.Template, *value.List:
		return nil
	case *value.Dict:
		plain := &value.Dict{}
		for key, item := range v.All() {
			if item = withoutTemplates(item); item != nil {
				plain.Set(key, item)
			}
		}
		return plain
	}
	return v
}

// fixed evaluates a name if no run could give it another value.
func (in *Inspector) fixed(v any, around *playbook.Surround, loopVars *value.Dict) (any, bool) {
	template, ok := v.(*value.Template)
	if !ok {
		return v, true
	}
	parsed, err := jinja.ParseInline(template.Source, template.At)
	if err != nil || slices.ContainsFunc(parsed.Plugins(), func(use jinja.Use) bool { return use.Kind == "lookup" }) {
		return nil, false
	}
	for _, name := range parsed.Names() {
		if !loopVars.Has(name) && !slices.Contains([]string{"role_path", "role_name", "playbook_dir"}, name) {
			return nil, false
		}
	}
	v, err = in.engine.Scope(around, nil).With(loopVars).Resolve(template)
	return v, err == nil
}

// find returns the path of a file that has not been looked at, or "". One that is missing may be made by the run.
func (in *Inspector) find(name any, subdir string, around *playbook.Surround) string {
	name, _ = in.fixed(name, around, nil)
	if text, ok := name.(string); ok {
		if path, err := lookup.Find(around.SearchPath(), subdir, text); err == nil && in.first(readFile(path)) {
			return path
		}
	}
	return ""
}

func (in *Inspector) variableFile(name any, around *playbook.Surround) {
	if path := in.find(name, "vars", around); path != "" {
		variables, _, err := in.engine.Store.ReadVars(path)
		if !in.locked(path, err) {
			in.Report(source.Position{File: path}, err)
			in.variables(variables)
		}
	}
}

// locked passes over a vault when no password was given, so that a check needs no secrets.
func (in *Inspector) locked(path string, err error) bool {
	if !errors.Is(err, vault.ErrNoPassword) {
		return false
	}
	in.engine.Store.Warn(path + " is not checked, as no vault password was given")
	return true
}

func (in *Inspector) templateFiles(task *playbook.Task) {
	syntax := jinja.DefaultSyntax()
	delimiters := map[string]*string{
		"block_start_string": &syntax.BlockStart, "block_end_string": &syntax.BlockEnd,
		"variable_start_string": &syntax.VariableStart, "variable_end_string": &syntax.VariableEnd,
		"comment_start_string": &syntax.CommentStart, "comment_end_string": &syntax.CommentEnd,
	}
	for name, delimiter := range delimiters {
		switch written := task.Args.Value(name).(type) {
		case string:
			*delimiter = written
		case *value.Template:
			*delimiter = written.Source
		}
	}
	for args := range in.fixedArgs(task, "src") {
		path := in.find(args.Value("src"), "templates", &task.Surround)
		if path == "" {
			continue
		}
		at := source.Position{File: path, Line: 1}
		text, err := in.engine.Store.Loader.Read(path)
		if err == nil {
			parsed, err := jinja.ParseFile(string(text), at, syntax)
			in.plugins(parsed, at, err)
		} else if !in.locked(path, err) {
			in.Report(at, err)
		}
	}
}
