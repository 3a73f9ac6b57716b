package inventory

import (
	"fmt"

	"nozzle/runner/source"
	"nozzle/runner/value"
)

func (g *graph) readYAML(document any) error {
	groups, isDict := document.(*value.Dict)
	if document != nil && !isDict {
		return fmt.Errorf("a YAML inventory must be a dictionary of groups, not %s", value.TypeName(document))
	}
	if plugin, named := groups.Value("plugin").(string); named {
		if plugin != "constructed" && plugin != "ansible.builtin.constructed" {
			return source.Errorf(groups.PositionOf("plugin"), "the inventory plugin %s is not supported", plugin).
				Hintf("save its output with `ansible-inventory --list --export --yaml`, or call `ansible-inventory` from an inventory script")
		}
		return g.construct(groups)
	}
	var skipped []error
	for name, definition := range groups.Named() {
		if _, ok := definition.(*value.Dict); !ok && definition != nil {
			skipped = append(skipped, notGroup(groups, name))
		} else if _, err := g.yamlGroup(groups, name); err != nil {
			return err
		}
	}
	if len(skipped) > 0 && len(skipped) == groups.Len() {
		return skipped[0]
	}
	for _, fault := range skipped { // beside real groups, such a key may be there to hold an anchor
		g.inventory.warn(fault.Error())
	}
	return nil
}

func notGroup(groups *value.Dict, name string) error {
	return source.Errorf(groups.PositionOf(name), "'%s' is not a valid group definition", name).
		Hintf("a group is a dictionary with the keys hosts, vars and children")
}

// yamlGroup reads the entry of groups that has that name.
func (g *graph) yamlGroup(groups *value.Dict, name string) (*Group, error) {
	raw, found := groups.Get(name)
	definition, isDict := raw.(*value.Dict)
	if !found || name == "" {
		return nil, source.Errorf(groups.Position(), "the group name %q must be a string: put it in quotes", name)
	}
	if raw != nil && !isDict {
		return nil, notGroup(groups, name)
	}
	group := g.group(name)
	readers := map[string]func(*Group, *value.Dict) error{"hosts": g.yamlHosts, "vars": g.setGroupVars, "children": g.yamlChildren}
	for key, content := range definition.Named() {
		at := definition.PositionOf(key)
		if readers[key] == nil {
			g.inventory.warn(fmt.Sprintf("%v: key '%s' of group '%s' is ignored: a group has only hosts, children and vars", at, key, name))
			continue
		}
		if only, isText := content.(string); isText {
			content = value.DictOf(only, nil)
		}
		section, isDict := content.(*value.Dict)
		if content != nil && !isDict {
			return nil, source.Errorf(at, "'%s' of group '%s' must be a dictionary, not %s", key, name, value.TypeName(content)).
				Hintf("write each as `name:`, with no dash")
		}
		if err := readers[key](group, section); err != nil {
			return nil, source.Locate(at, err)
		}
	}
	return group, nil
}

func (g *graph) yamlHosts(group *Group, hosts *value.Dict) error {
	for key, content := range hosts.All() {
		entry, isText := key.(string)
		if !isText {
			return source.Errorf(hosts.Position(), "Host pattern %s must be a string: put it in quotes", value.Str(key))
		}
		vars, isDict := content.(*value.Dict)
		if !isDict && value.Truth(content) {
			return source.Errorf(hosts.PositionOf(entry), "the variables of host %s must be a dictionary, not a %s", entry, value.TypeName(content))
		}
		if err := g.addHosts(entry, group, vars); err != nil {
			return source.Locate(hosts.PositionOf(entry), err)
		}
	}
	return nil
}

func (g *graph) yamlChildren(parent *Group, children *value.Dict) error {
	for name := range children.Named() {
		child, err := g.yamlGroup(children, name)
		if err == nil {
			_, err = g.adopt(parent, child)
		}
		if err != nil {
			return source.Locate(children.PositionOf(name), err)
		}
	}
	return nil
}
