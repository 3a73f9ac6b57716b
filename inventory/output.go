package inventory

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"nozzle/runner/source"
	"nozzle/runner/value"
	"nozzle/runner/yamlout"
)

// Output holds the options of ansible-inventory.
type Output struct {
	// Export shows variables where they are defined, rather than as each host sees them.
	Export bool
	YAML   bool
	// Vars adds variables to a graph.
	Vars bool
	// Limit, if not nil, is the hosts that a list shows. As under Ansible, a graph and a single host ignore it.
	Limit []*Host
	// ExtraVars are laid over each host's variables, except in an export.
	ExtraVars *value.Dict
}

// printer describes a graph, whose lock its maker holds.
type printer struct {
	*graph
	Output
	allowed map[*Host]bool
	shown   map[any]bool // the hosts and groups whose variables have been given
	locked  error
}

// print writes nothing unless all is well.
func (inv *Inventory) print(w io.Writer, output Output, describe func(*printer) ([]string, error)) error {
	inv.mutex.Lock()
	defer inv.mutex.Unlock()
	p := &printer{graph: inv.graph, Output: output, allowed: map[*Host]bool{}, shown: map[any]bool{}}
	for _, host := range output.Limit {
		p.allowed[host] = true
	}
	chunks, err := describe(p)
	if err = cmp.Or(err, p.locked); err != nil {
		return err
	}
	for _, chunk := range chunks {
		if _, err := io.WriteString(w, chunk); err != nil {
			return err
		}
	}
	return nil
}

// WriteList is ansible-inventory --list.
func (inv *Inventory) WriteList(w io.Writer, output Output) error {
	return inv.print(w, output, func(p *printer) ([]string, error) {
		if p.YAML {
			return p.encode(value.DictOf(groupAll, p.tree(p.all)))
		}
		return p.encode(p.listing())
	})
}

// WriteHost is ansible-inventory --host.
func (inv *Inventory) WriteHost(w io.Writer, pattern string, output Output) error {
	if err := inv.CheckNames(pattern); err != nil {
		return err
	}
	hosts, _, err := inv.Match(pattern)
	if err != nil {
		return err
	}
	if len(hosts) != 1 {
		return fmt.Errorf("--host needs exactly one host, but %q means %d", pattern, len(hosts))
	}
	return inv.print(w, output, func(p *printer) ([]string, error) { return p.encode(p.hostVars(p.find(hosts[0].Name))) })
}

// WriteGraph is ansible-inventory --graph. An empty name means the group all.
func (inv *Inventory) WriteGraph(w io.Writer, name string, output Output) error {
	names := inv.Groups().Names()
	return inv.print(w, output, func(p *printer) ([]string, error) {
		group := p.groups[cmp.Or(name, groupAll)]
		if group == nil {
			return nil, source.Errorf(source.Position{}, "Pattern must be valid group name when using --graph").Suggest(name, names)
		}
		var out strings.Builder
		p.draw(&out, group, 0)
		return []string{out.String()}, nil
	})
}

func (p *printer) encode(v *value.Dict) ([]string, error) {
	if p.YAML {
		return []string{yamlout.Marshal(v, yamlout.Style{SortKeys: true})}, nil
	}
	return value.JSONChunks(v, value.JSONStyle{Indent: 4, SortKeys: true, MarkUnsafe: true, End: "\n"})
}

func (p *printer) flatten(v *view) *value.Dict {
	p.locked = cmp.Or(p.locked, v.locked)
	size := 0
	for _, layer := range v.layers {
		size += layer.Len()
	}
	if size == 0 {
		return &value.Dict{}
	}
	vars := v.layers[0].Extended(size - v.layers[0].Len())
	for _, layer := range v.layers[1:] {
		p.inventory.options.overlay(vars, layer)
	}
	return vars
}

func (p *printer) hostVars(m *member) *value.Dict { return p.flatten(p.hostView(m)) }

func (p *printer) hostView(m *member) *view {
	v := &view{}
	if p.Export {
		v.add(m.vars)
		for _, dir := range p.varsDirs() {
			v.addFiles(dir.hosts, m.Name)
		}
	} else {
		v = p.viewOf(m, p.inventoryDirs, p.playbookDirs)
		v.layers = slices.DeleteFunc(v.layers, func(layer *value.Dict) bool { return layer == m.origin })
		v.add(p.ExtraVars)
	}
	p.locked = cmp.Or(p.locked, v.locked)
	return v
}

// hostvars merges each host's variables only as they are written.
type hostvars struct {
	*printer
	views map[string]*view
}

func (h hostvars) Names() []string { return slices.Sorted(maps.Keys(h.views)) }

func (h hostvars) Fetch(name string) (any, bool, error) { return h.flatten(h.views[name]), true, nil }

func (p *printer) groupVars(group *Group) *value.Dict {
	v := &view{layers: []*value.Dict{group.vars}}
	for _, dir := range p.varsDirs() {
		v.addFiles(dir.groups, group.Name)
	}
	if group.priority != 1 {
		v.add(value.DictOf(priorityName, group.priority))
	}
	return p.flatten(v)
}

func (p *printer) allows(m *member) bool { return p.Limit == nil || p.allowed[m.Host] }

// members lists the hosts to show under a group. Those of all are shown under their other groups.
func (p *printer) members(group *Group) []*member {
	return slices.DeleteFunc(slices.Clone(group.direct()), func(m *member) bool { return group == p.all || !p.allows(m) })
}

func setUnlessEmpty(dict *value.Dict, name string, v any) {
	if value.Truth(v) {
		dict.Set(name, v)
	}
}

// listing has the form that an inventory script prints.
func (p *printer) listing() *value.Dict {
	listing, views := &value.Dict{}, map[string]*view{}
	for _, group := range p.groupOrder {
		entry, hosts, children := &value.Dict{}, &value.List{}, &value.List{}
		for _, m := range p.members(group) {
			hosts.Items = append(hosts.Items, m.Name)
		}
		for _, child := range group.children {
			children.Items = append(children.Items, child.Name)
		}
		setUnlessEmpty(entry, "hosts", hosts)
		setUnlessEmpty(entry, "children", children)
		if p.Export {
			setUnlessEmpty(entry, "vars", p.groupVars(group))
		}
		setUnlessEmpty(listing, group.Name, entry)
	}
	for _, m := range p.hostOrder {
		if !p.allows(m) {
			continue
		}
		if v := p.hostView(m); len(v.layers) > 0 {
			views[m.Name] = v
		}
	}
	listing.Set("_meta", value.DictOf("hostvars", hostvars{p, views}))
	return listing
}

// tree has the form of a YAML inventory. A host or group is described where it is first met, and only named after.
func (p *printer) tree(group *Group) *value.Dict {
	entry, children, hosts := &value.Dict{}, &value.Dict{}, &value.Dict{}
	for _, child := range group.children {
		if p.shown[child] {
			children.Set(child.Name, &value.Dict{})
			continue
		}
		p.shown[child] = true
		setUnlessEmpty(children, child.Name, p.tree(child))
	}
	for _, m := range p.members(group) {
		vars := &value.Dict{}
		if !p.shown[m] {
			p.shown[m], vars = true, p.hostVars(m)
		}
		hosts.Set(m.Name, vars)
	}
	setUnlessEmpty(entry, "children", children)
	setUnlessEmpty(entry, "hosts", hosts)
	if p.Export {
		setUnlessEmpty(entry, "vars", p.groupVars(group))
	}
	return entry
}

func (p *printer) draw(out *strings.Builder, group *Group, depth int) {
	line := func(depth int, text string) {
		if depth > 0 {
			out.WriteString(strings.Repeat("  |", depth) + "--")
		}
		out.WriteString(text + "\n")
	}
	variables := func(depth int, vars *value.Dict) {
		for _, name := range slices.Sorted(slices.Values(vars.Names())) {
			line(depth, "{"+name+" = "+value.Str(vars.Value(name))+"}")
		}
	}
	line(depth, "@"+group.Name+":")
	for _, child := range group.children {
		p.draw(out, child, depth+1)
	}
	if group != p.all {
		for _, m := range group.direct() {
			if line(depth+1, m.Name); p.Vars {
				variables(depth+2, p.hostVars(m))
			}
		}
	}
	if p.Vars {
		variables(depth+1, p.groupVars(group))
	}
}
