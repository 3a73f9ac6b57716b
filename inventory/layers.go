package inventory

import (
	"cmp"
	"slices"
	"strings"

	"nozzle/runner/value"
)

// view is what follows for a host from its groups.
type view struct {
	layers     []*value.Dict
	groupNames []string
	locked     error
}

// Layers returns a host's variables in Ansible's precedence, the lowest first. None is empty.
func (inv *Inventory) Layers(host *Host) []*value.Dict { return host.currentView().layers }

// Locked returns the error of a variables file of the host that no vault password opened; see Options.KeepLocked.
func (inv *Inventory) Locked(host *Host) error { return host.currentView().locked }

// GroupNames is the variable group_names: the host's groups and their ancestors, sorted, without all.
func (h *Host) GroupNames() []string { return h.currentView().groupNames }

func (h *Host) currentView() *view {
	if v := h.view.Load(); v != nil {
		return v
	}
	h.inventory.mutex.Lock()
	defer h.inventory.mutex.Unlock()
	g := h.inventory.graph
	m := g.find(h.Name)
	if m == nil { // a Refresh has dropped it
		m = &member{Host: h}
	}
	v := g.viewOf(m, g.inventoryDirs, g.playbookDirs)
	h.view.Store(v)
	return v
}

func (g *graph) viewOf(m *member, inventoryDirs, playbookDirs []*varsDir) *view {
	groups := slices.DeleteFunc(lineage(m.groups), func(group *Group) bool { return group == g.all })
	slices.SortFunc(groups, func(a, b *Group) int {
		return cmp.Or(cmp.Compare(a.depth(), b.depth()), cmp.Compare(a.priority, b.priority), strings.Compare(a.Name, b.Name))
	})
	v, dirs := &view{}, slices.Concat(inventoryDirs, playbookDirs)
	v.add(g.all.vars)
	for _, group := range groups {
		v.add(group.vars)
		v.groupNames = append(v.groupNames, group.Name)
	}
	for _, dir := range dirs {
		v.addFiles(dir.groups, groupAll)
	}
	for _, dir := range dirs {
		for _, group := range groups {
			v.addFiles(dir.groups, group.Name)
		}
	}
	v.add(m.origin)
	v.add(m.vars)
	for _, dir := range dirs {
		v.addFiles(dir.hosts, m.Name)
	}
	slices.Sort(v.groupNames)
	v.layers, v.groupNames = slices.Clip(v.layers), slices.Clip(v.groupNames)
	return v
}

func (v *view) add(layer *value.Dict) {
	if layer.Len() > 0 {
		v.layers = append(v.layers, layer)
	}
}

func (v *view) addFiles(dir folder, name string) {
	if e := dir[name]; e != nil {
		v.add(e.vars)
		v.locked = cmp.Or(v.locked, e.locked)
	}
}

func (g *graph) dropViews() {
	for _, host := range g.handles {
		host.view.Store(nil)
	}
}
