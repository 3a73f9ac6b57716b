package inventory

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/source"
	"nozzle/runner/value"
)

// construction applies a file of the constructed plugin to one host.
type construction struct {
	*graph
	settings *value.Dict
	host     *member
	dirs     []*varsDir
}

func switchedOn(settings *value.Dict, name string, byDefault bool) bool {
	if truth, ok := value.ParseBool(settings.Value(name)); ok {
		return truth
	}
	return byDefault
}

// construct derives variables and groups for the hosts of earlier sources.
func (g *graph) construct(settings *value.Dict) error {
	if g.inventory.options.Evaluate == nil {
		return errors.New("the constructed plugin is not available to this command")
	}
	known := []string{"plugin", "strict", "compose", "groups", "keyed_groups", "leading_separator", "use_vars_plugins", "use_extra_vars"}
	types := map[string]string{"compose": "dict", "groups": "dict", "keyed_groups": "list"}
	for name, v := range settings.Named() {
		if !slices.Contains(known, name) {
			return source.Errorf(settings.PositionOf(name), "the constructed plugin has no option %q", name).Suggest(name, known)
		}
		if want := types[name]; want != "" && v != nil && value.TypeName(v) != want {
			return source.Errorf(settings.PositionOf(name), "%s must be a %s", name, want)
		}
	}
	c := construction{graph: g, settings: settings}
	if switchedOn(settings, "use_vars_plugins", false) {
		c.dirs = g.inventoryDirs
	}
	if err := g.loadAllVars(c.dirs); err != nil {
		return err
	}
	for _, c.host = range g.hostOrder {
		for _, step := range []func() error{c.compose, c.conditionalGroups, c.keyedGroups} {
			if err := step(); err != nil {
				return err
			}
		}
	}
	return nil
}

// evaluate reports ok = false for an expression that fails, which is an error only under `strict`.
func (c *construction) evaluate(template string, at source.Position) (v any, ok bool, err error) {
	view := c.viewOf(c.host, c.dirs, nil)
	if view.locked != nil {
		return nil, false, view.locked
	}
	short, _, _ := strings.Cut(c.host.Name, ".")
	view.add(value.DictOf("inventory_hostname", c.host.Name, "inventory_hostname_short", short, "group_names", view.groupNames))
	if switchedOn(c.settings, "use_extra_vars", false) {
		view.add(c.inventory.options.ExtraVars)
	}
	v, err = c.inventory.options.Evaluate(template, view.layers)
	if err != nil && switchedOn(c.settings, "strict", false) {
		return nil, false, source.Errorf(at, "for host %s: %w", c.host.Name, err)
	}
	return v, err == nil, nil
}

func (c *construction) compose() error {
	expressions := value.Field[*value.Dict](c.settings, "compose")
	for name, expression := range expressions.Named() {
		v, ok, err := c.evaluate("{{ "+value.Str(expression)+" }}", expressions.PositionOf(name))
		if err != nil {
			return err
		}
		if ok {
			c.host.vars.Set(name, v)
		}
	}
	return nil
}

func (c *construction) conditionalGroups() error {
	conditions := value.Field[*value.Dict](c.settings, "groups")
	for name, condition := range conditions.Named() {
		v, _, err := c.evaluate("{{ true if ("+value.Str(condition)+") else false }}", conditions.PositionOf(name))
		if err != nil {
			return err
		}
		if holds, _ := value.ParseBool(v); holds {
			c.join(c.host, c.group(safeName(name)))
		}
	}
	return nil
}

func (c *construction) keyedGroups() error {
	for _, item := range value.Items(c.settings.Value("keyed_groups")) {
		rule, _ := item.(*value.Dict)
		if !rule.Has("key") {
			return source.Errorf(c.settings.PositionOf("keyed_groups"), "each of keyed_groups must be a dictionary with a key")
		}
		if err := c.keyedGroup(rule); err != nil {
			return source.Locate(rule.Position(), err)
		}
	}
	return nil
}

func (c *construction) keyedGroup(rule *value.Dict) error {
	key, ok, err := c.evaluate("{{ "+value.Str(rule.Value("key"))+" }}", rule.Position())
	if !ok {
		return err
	}
	parent := rule.Value("parent_group")
	if template, isTemplate := parent.(*value.Template); isTemplate {
		if parent, ok, err = c.evaluate(template.Source, template.At); !ok {
			return err
		}
	}
	prefix, separator := value.Field[string](rule, "prefix"), "_"
	if given, set := rule.Value("separator").(string); set {
		separator = given
	}
	if prefix != "" || switchedOn(c.settings, "leading_separator", true) {
		prefix += separator
	}
	names, err := keyedNames(rule, key, separator)
	if err == nil && len(names) == 0 && (key == nil || key == "") && switchedOn(c.settings, "strict", false) {
		err = fmt.Errorf("the key is empty for host %s", c.host.Name)
	}
	if err != nil {
		return err
	}
	for _, name := range names {
		group := c.group(safeName(prefix + name))
		c.join(c.host, group)
		if value.Truth(parent) {
			if _, err := c.adopt(c.group(safeName(value.Str(parent))), group); err != nil {
				return err
			}
		}
	}
	return nil
}

// keyedNames lists the group names, less their prefix, that the value of a key gives.
func keyedNames(rule *value.Dict, key any, separator string) (names []string, err error) {
	fallback := rule.Value("default_value")
	if fallback != nil && rule.Value("trailing_separator") != nil {
		return nil, errors.New("a keyed group takes default_value or trailing_separator, not both")
	}
	spell := func(v any) string {
		if v == "" && fallback != nil {
			v = fallback
		}
		return value.Str(v)
	}
	if !value.Truth(key) && (key != "" || fallback == nil) {
		return nil, nil
	}
	switch key := key.(type) {
	case string, *value.List:
		for _, item := range value.Items(key) {
			names = append(names, spell(item))
		}
	case *value.Dict:
		for name, item := range key.Named() {
			if item != "" || switchedOn(rule, "trailing_separator", true) {
				name += separator + spell(item)
			}
			names = append(names, name)
		}
	default:
		return nil, fmt.Errorf("the key of a keyed group must give a string, a list or a dictionary, not %s", value.TypeName(key))
	}
	return names, nil
}
