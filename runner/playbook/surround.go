package playbook

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/jinja"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// Surround is all that a task gets from where it is written. Its slices are shared, and never appended to in place.
type Surround struct {
	Play     *Play
	Role     *Role
	Keywords Keywords
	Tags     []string
	// Vars come from the `vars` of blocks, imports and tasks, and Params from dynamic includes; the innermost is last.
	Vars   []*value.Dict
	Params []Params
	// Projections is the mapping form of `register`. Keywords[Register] is the string form; at most one of them is set.
	Projections []Projection
	// Handler says that these tasks are handlers.
	Handler bool

	// files lists the task files around here, the innermost last. Those from index staticFrom on were imported.
	files      []string
	staticFrom int
	// inBlock says that a block of the same file is around here.
	inBlock bool
	// inDynamicInclude says that an include_tasks of the same role encloses this position.
	inDynamicInclude bool
	// hasPartialItem says that an enclosing include was loaded for inspection, without all of its loop's variables.
	hasPartialItem bool
}

// Params are what a dynamic include hands to its tasks.
type Params struct {
	Vars *value.Dict
	// Evaluated marks a loop's variables, which hold no templates; Foreign, that they may hold a host's text.
	Evaluated, Foreign bool
}

// SearchPath lists where a relative file name is looked for: the roles, the task's own folder, the playbook's.
func (s *Surround) SearchPath() []string {
	var dirs []string
	for role := s.Role; role != nil; role = role.Parent {
		dirs = append(dirs, role.Path)
	}
	if len(s.files) > 0 {
		dirs = append(dirs, filepath.Dir(s.files[len(s.files)-1]))
	}
	return slices.Compact(slices.DeleteFunc(append(dirs, s.Play.Dir), isBuiltin))
}

// enter returns the surround with the keywords, tags and variables that are written on something inside it.
func (u *unit) enter(around Surround, written *value.Dict, where place) (Surround, error) {
	for name, v := range written.Named() {
		if name == Register.String() && v != nil && isKeyword(name, where) {
			if err := u.setRegister(&around, v, written.PositionOf(name)); err != nil {
				return around, err
			}
		} else if keyword, ok := keywordsByName[name]; ok && v != nil && keywordTable[keyword].allowed&where != 0 {
			err := checkSetting(keyword, v)
			if ignores, _ := value.ParseBool(written.Value("ignore_errors")); where == onTask && (ignores || isCheckedWhenRun(keyword)) {
				err = nil // the task fails when it runs; see findKeywordDefects
			}
			if keyword == ModuleDefaults {
				v, err = u.readModuleDefaults(v, around.Play.Dir)
			}
			if err != nil {
				return around, source.Locate(written.PositionOf(name), err)
			}
			around.Keywords.Set(keyword, v, written.PositionOf(name))
		}
	}
	vars, err := u.readVars(written)
	if err != nil {
		return around, err
	}
	if vars.Len() > 0 {
		around.Vars = append(slices.Clip(around.Vars), vars)
	}
	tags, err := u.readTags(written.Value("tags"), &around)
	u.warnOfReservedTags(tags, written)
	around.Tags = append(slices.Clip(around.Tags), tags...)
	return around, source.Locate(written.PositionOf("tags"), err)
}

// readVars reads `vars`: a mapping, or the old form, a list of them.
func (u *unit) readVars(written *value.Dict) (*value.Dict, error) {
	if _, isList := written.Value("vars").(*value.List); isList && u.Behaviour.Has(compat.MappingOnlyVars) {
		return nil, source.Errorf(written.PositionOf("vars"), "vars must be specified as a dictionary: ansible-core 2.18 removed the list form").
			Hintf("remove the dashes before the names")
	}
	var vars *value.Dict
	for _, item := range value.Items(written.Value("vars")) {
		more, ok := item.(*value.Dict)
		if !ok {
			return nil, source.Errorf(written.PositionOf("vars"), "vars must be a mapping of names to values, not a %s", value.TypeName(item))
		}
		for name := range more.Named() {
			if err := CheckIdentifier(name, u.Behaviour); err != nil {
				return nil, source.Locate(more.PositionOf(name), fmt.Errorf("Invalid variable name in vars specified: %w", err))
			}
		}
		if vars != nil {
			merged := vars.Copy()
			merged.Update(more)
			more = merged
		}
		vars = more
	}
	return vars, nil
}

func (u *unit) readTags(written any, around *Surround) ([]string, error) {
	if text, ok := written.(string); ok {
		written = value.ListOf(strings.Split(text, ","))
	}
	var tags []string
	for _, item := range value.Items(written) {
		item, err := u.static(item, around)
		if around.isUnknownUntilRun(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, tag := range value.Strings(item) {
			tags = append(tags, strings.TrimSpace(tag))
		}
	}
	return tags, nil
}

func (u *unit) warnOfReservedTags(tags []string, written *value.Dict) {
	for _, tag := range tags {
		if (tag == "all" || tag == "tagged" || tag == "untagged") && u.Behaviour.Has(compat.ReservedTagWarning) && u.Warn != nil {
			u.Warn(fmt.Sprintf("%s: Found reserved tagnames in tags: '%s' is a selector for --tags", written.PositionOf("tags"), tag))
		}
	}
}

// static evaluates a value that must be known while loading.
func (u *unit) static(v any, around *Surround) (any, error) {
	switch v.(type) {
	case *value.Template, *value.Sealed, *value.List:
		return u.Evaluate(v, around)
	}
	return v, nil
}

// isUnknownUntilRun reports whether err, from evaluating a value while loading, may be due to a missing loop variable.
func (s *Surround) isUnknownUntilRun(err error) bool {
	_, isUndefined := errors.AsType[*jinja.UndefinedError](err)
	return isUndefined && s.hasPartialItem
}
