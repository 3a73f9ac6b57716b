package inventory

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"nozzle/runner/value"
)

const (
	groupAll       = "all"
	groupUngrouped = "ungrouped"
	priorityName   = "ansible_group_priority"

	// MaxHosts is how many hosts an inventory, and so a host range, may hold.
	MaxHosts = 200_000
)

// graph is one reading of the sources, and what the run has added to it.
type graph struct {
	inventory *Inventory
	handles   map[string]*Host
	// live says that callers can see this graph, so that there may be caches to keep true.
	live bool

	hosts          map[string]*member
	hostOrder      []*member
	groups         map[string]*Group
	groupOrder     []*Group
	all, ungrouped *Group
	// localhost answers to all three local names: the first host that has one, or else the implicit one.
	localhost *member
	// origin holds inventory_file and inventory_dir for the hosts that are being added.
	origin *value.Dict

	inventoryDirs, playbookDirs []*varsDir
	playbookPaths               []string
	matches                     map[string]match
}

// member is what a graph knows of a host.
type member struct {
	*Host
	origin, vars *value.Dict
	groups       []*Group // those that it is in directly
	implicit     bool
}

// Group is a named set of hosts and other groups.
type Group struct {
	Name string

	inventory         *Inventory
	vars              *value.Dict
	priority          int
	members           []*member // of ungrouped, also those that have left it: see direct
	children, parents []*Group

	knownDepth int // 0 until worked out
	roster     *roster
}

func newGraph(inv *Inventory, handles map[string]*Host) *graph {
	g := &graph{inventory: inv, handles: handles, hosts: map[string]*member{}, groups: map[string]*Group{}, matches: map[string]match{}}
	g.all, g.ungrouped = g.group(groupAll), g.group(groupUngrouped)
	g.all.children, g.ungrouped.parents = []*Group{g.ungrouped}, []*Group{g.all}
	return g
}

var localNames = [...]string{"localhost", "127.0.0.1", "::1"}

func isLocalhost(name string) bool { return slices.Contains(localNames[:], name) }

func (g *graph) handle(name string) *Host {
	if g.handles[name] == nil {
		g.handles[name] = &Host{Name: name, inventory: g.inventory}
	}
	return g.handles[name]
}

// find returns a host or nil, and makes the implicit localhost when it is first asked for.
func (g *graph) find(name string) *member {
	if m := g.hosts[name]; m != nil || !isLocalhost(name) {
		return m
	}
	if g.localhost == nil {
		vars := value.DictOf("ansible_connection", "local", "ansible_python_interpreter", "/usr/bin/python3")
		g.localhost = &member{Host: g.handle(name), vars: vars, implicit: true}
	}
	return g.localhost
}

// host returns the host of that name, made if need be.
func (g *graph) host(name string) (*member, error) {
	switch m := g.hosts[name]; {
	case m != nil:
		return m, nil
	case name == "":
		return nil, errors.New("a host name is empty")
	case len(g.hosts) >= MaxHosts:
		return nil, fmt.Errorf("the inventory has more than %d hosts", MaxHosts)
	}
	m := &member{Host: g.handle(name), origin: g.origin, vars: &value.Dict{}}
	if local := g.localhost; local != nil && local.Name == name { // the implicit one keeps its groups
		m, local.implicit, local.origin = local, false, g.origin
		g.all.dropRosters()
	} else if local == nil && isLocalhost(name) {
		g.localhost = m
	}
	g.hosts[name], g.hostOrder = m, append(g.hostOrder, m)
	return m, nil
}

// group returns the group of that name, made if need be.
func (g *graph) group(name string) *Group {
	name = g.groupName(name)
	if g.groups[name] == nil {
		g.groups[name] = &Group{Name: name, inventory: g.inventory, vars: &value.Dict{}, priority: 1}
		g.groupOrder = append(g.groupOrder, g.groups[name])
	}
	return g.groups[name]
}

// groupName applies force_valid_group_names.
func (g *graph) groupName(name string) string {
	safe := safeName(name)
	if safe == name {
		return name
	}
	switch g.inventory.options.ForceValidGroupNames {
	case "always":
		g.inventory.warn("Invalid characters were found in group names and automatically replaced")
		return safe
	case "silently":
		return safe
	case "ignore":
		return name
	}
	g.inventory.warn("Invalid characters were found in group names but not replaced")
	return name
}

// safeName puts an underscore for each character that a variable's name could not have there.
func safeName(name string) string {
	first := true
	return strings.Map(func(r rune) rune {
		valid := unicode.IsLetter(r) || unicode.IsDigit(r) && !first
		if first = false; valid {
			return r
		}
		return '_'
	}, name)
}

// join puts a host into a group, and reports whether it is new there. Any other group takes it out of ungrouped.
func (g *graph) join(m *member, group *Group) bool {
	grouped := slices.ContainsFunc(m.groups, func(other *Group) bool { return other != g.all })
	if slices.Contains(m.groups, group) || group == g.ungrouped && grouped {
		return false
	}
	before := m.groups
	if group != g.all && slices.Contains(m.groups, g.ungrouped) {
		m.groups = slices.DeleteFunc(slices.Clone(m.groups), func(other *Group) bool { return other == g.ungrouped })
	}
	m.groups, group.members = append(m.groups, group), append(group.members, m)
	if g.live {
		m.view.Store(nil)
		for _, affected := range lineage([]*Group{group, g.ungrouped}) {
			affected.update(m, before)
		}
	}
	return true
}

// adopt makes child a child of parent, and reports whether that is new.
func (g *graph) adopt(parent, child *Group) (bool, error) {
	if slices.Contains(child.parents, parent) {
		return false, nil
	}
	if child == parent || child == g.all || len(child.children) > 0 && slices.Contains(lineage([]*Group{parent}), child) {
		return false, fmt.Errorf("group '%s' cannot be a child of '%s': it would contain itself", child.Name, parent.Name)
	}
	parent.children, child.parents = append(parent.children, child), append(child.parents, parent)
	if g.live {
		parent.dropRosters()
		for _, moved := range walk([]*Group{child}, func(g *Group) []*Group { return g.children }) {
			moved.knownDepth = 0
			for _, m := range moved.members {
				m.view.Store(nil)
			}
		}
	}
	return true, nil
}

// settle puts groups that have no parent under all, and hosts that have no group into ungrouped.
func (g *graph) settle(groups []*Group, hosts []*member) {
	for _, group := range groups {
		if len(group.parents) == 0 && group != g.all {
			_, _ = g.adopt(g.all, group) // nothing is above all, so there is no loop
		}
	}
	for _, m := range hosts {
		g.join(m, g.ungrouped)
	}
}

// walk lists start and all that next leads to, breadth first, each once.
func walk(start []*Group, next func(*Group) []*Group) []*Group {
	var found []*Group
	seen := map[*Group]bool{}
	visit := func(groups []*Group) {
		for _, group := range groups {
			if !seen[group] {
				seen[group], found = true, append(found, group)
			}
		}
	}
	visit(start)
	for i := 0; i < len(found); i++ { //nolint:intrange // found grows
		visit(next(found[i]))
	}
	return found
}

// lineage lists groups and their ancestors.
func lineage(groups []*Group) []*Group {
	return walk(groups, func(g *Group) []*Group { return g.parents })
}

// depth counts the groups on the longest way down from all, both ends included.
func (g *Group) depth() int {
	if g.knownDepth == 0 && g.Name != groupAll {
		g.knownDepth = 2
		for _, parent := range g.parents {
			g.knownDepth = max(g.knownDepth, parent.depth()+1)
		}
	}
	return max(g.knownDepth, 1)
}

// direct lists the hosts that are in the group itself.
func (g *Group) direct() []*member {
	if g.Name == groupUngrouped {
		g.members = slices.DeleteFunc(g.members, func(m *member) bool { return !slices.Contains(m.groups, g) })
	}
	return g.members
}

// overlay sets the variables of top in base.
func (o *Options) overlay(base, top *value.Dict) {
	for key, v := range top.All() {
		if above, ok := v.(*value.Dict); ok && o.MergeDicts {
			existing, _ := base.Lookup(key)
			if below, ok := existing.(*value.Dict); ok {
				v = value.Merge(below, above)
			}
		}
		base.Set(key, v)
	}
}

func (g *graph) setGroupVars(group *Group, vars *value.Dict) (err error) {
	g.inventory.options.overlay(group.vars, vars)
	if priority, set := vars.Get(priorityName); set {
		group.vars.Delete(priorityName)
		if group.priority, err = strconv.Atoi(value.Str(priority)); err != nil {
			return fmt.Errorf("%s must be a whole number", priorityName)
		}
	}
	return nil
}
