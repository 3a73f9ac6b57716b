// Package inventory knows the hosts of a run: their groups, their variables, and which of them a pattern means.
//
// Load reads INI, YAML and JSON files, directories, host lists, scripts and the constructed plugin, with the
// group_vars and host_vars beside them. A source that is missing or does not parse is an error.
//
// An Inventory is safe for concurrent use. What it returns is shared and never changes afterwards, so callers must
// not change it either. A name gives the same *Host for the whole run.
package inventory

import (
	"context"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"nozzle/runner/value"
	"nozzle/runner/yamldoc"
)

// Options says how sources are read. The zero value works.
type Options struct {
	Loader *yamldoc.Loader
	Warn   func(string)
	// IgnoreExtensions and IgnorePatterns (regular expressions) name the files of a directory that are no sources.
	IgnoreExtensions, IgnorePatterns []string
	// ForceValidGroupNames is "never" (the default), "always", "ignore" or "silently".
	ForceValidGroupNames string
	// MergeDicts is hash_behaviour=merge.
	MergeDicts bool
	// KeepLocked lets Load succeed although a group_vars or host_vars file needs a vault password that was not given.
	// The caller must then ask Locked before it uses a host's variables.
	KeepLocked bool

	// Stderr receives what inventory scripts write there.
	Stderr io.Writer
	// Evaluate renders a template for the constructed plugin, given layers of variables, the lowest first. A template
	// that is one expression keeps its type.
	Evaluate func(template string, layers []*value.Dict) (any, error)
	// ExtraVars serves the constructed plugin's use_extra_vars.
	ExtraVars *value.Dict
}

// Inventory is the hosts and groups of a run.
type Inventory struct {
	options Options
	sources []string
	warned  sync.Map

	// mutex guards the graph and all that hangs from it, caches included.
	mutex   sync.RWMutex
	graph   *graph
	changes []func(*graph) (bool, error) // what the run has added, to be added again after Refresh

	groupsVariable atomic.Pointer[value.Dict]
}

// Host is a machine that tasks can run on.
type Host struct {
	Name string

	inventory *Inventory
	view      atomic.Pointer[view]
}

// Load reads sources in order. No sources give an inventory that has only the implicit localhost.
func Load(ctx context.Context, sources []string, options Options) (_ *Inventory, err error) {
	if options.Loader == nil {
		options.Loader = &yamldoc.Loader{Warn: options.Warn}
	}
	inv := &Inventory{options: options, sources: sources}
	if inv.graph, err = inv.read(ctx, map[string]*Host{}); err != nil {
		return nil, err
	}
	inv.graph.live = true
	return inv, nil
}

// Refresh reads the sources and variable files again, and keeps what AddHost and AddToGroup added. After an error
// the inventory is as it was.
func (inv *Inventory) Refresh(ctx context.Context) error {
	inv.mutex.RLock()
	handles := maps.Clone(inv.graph.handles)
	inv.mutex.RUnlock()
	fresh, err := inv.read(ctx, handles)
	if err != nil {
		return err
	}
	inv.mutex.Lock()
	defer inv.mutex.Unlock()
	if err := fresh.setPlaybookDirs(inv.graph.playbookPaths); err != nil {
		return err
	}
	if old := inv.graph.localhost; old != nil && old.implicit {
		fresh.find(old.Name)
	}
	for _, change := range inv.changes {
		if _, err := change(fresh); err != nil {
			return err
		}
	}
	inv.graph, fresh.live = fresh, true
	inv.groupsVariable.Store(nil)
	fresh.dropViews()
	return nil
}

// warn says each thing once.
func (inv *Inventory) warn(message string) {
	if _, said := inv.warned.LoadOrStore(message, true); !said && inv.options.Warn != nil {
		inv.options.Warn(message)
	}
}

// Host returns the host of that name, or nil. The names localhost, 127.0.0.1 and ::1 always give one.
func (inv *Inventory) Host(name string) *Host {
	inv.mutex.RLock()
	m := inv.graph.hosts[name]
	inv.mutex.RUnlock()
	if m == nil && isLocalhost(name) {
		inv.mutex.Lock()
		defer inv.mutex.Unlock()
		m = inv.graph.find(name)
	}
	if m == nil {
		return nil
	}
	return m.Host
}

// Hosts lists the hosts of the group all, which the implicit localhost is not among.
func (inv *Inventory) Hosts() []*Host { return inv.Group(groupAll).Hosts() }

// Group returns the group of that name, or nil.
func (inv *Inventory) Group(name string) *Group {
	inv.mutex.RLock()
	defer inv.mutex.RUnlock()
	return inv.graph.groups[name]
}

// Hosts lists the hosts of the group and of its descendants, breadth first.
func (g *Group) Hosts() []*Host {
	g.inventory.mutex.Lock()
	defer g.inventory.mutex.Unlock()
	return slices.Clip(g.list().hosts)
}

// Groups is the variable `groups`: each group's name, and the names of its hosts.
func (inv *Inventory) Groups() *value.Dict {
	if groups := inv.groupsVariable.Load(); groups != nil {
		return groups
	}
	inv.mutex.Lock()
	defer inv.mutex.Unlock()
	groups := value.NewDict(len(inv.graph.groupOrder))
	for _, group := range inv.graph.groupOrder {
		groups.Set(group.Name, value.NewList(slices.Clip(group.list().names)...))
	}
	inv.groupsVariable.CompareAndSwap(nil, groups)
	return inv.groupsVariable.Load()
}

// AddHost is the add_host task: it makes the host if need be, sets its variables and puts it into groups.
func (inv *Inventory) AddHost(name string, groups []string, vars *value.Dict) (changed bool, err error) {
	return inv.change(func(g *graph) (bool, error) { return g.addLiveHost(name, groups, vars) })
}

// AddToGroup is the group_by task: it puts a host into a group, and that under parents, making groups as need be.
func (inv *Inventory) AddToGroup(host *Host, group string, parents []string) (changed bool, err error) {
	return inv.change(func(g *graph) (bool, error) { return g.addLiveGroup(host.Name, group, parents) })
}

func (inv *Inventory) change(apply func(*graph) (bool, error)) (bool, error) {
	inv.mutex.Lock()
	defer inv.mutex.Unlock()
	changed, err := apply(inv.graph)
	if changed || err != nil {
		inv.groupsVariable.Store(nil)
		clear(inv.graph.matches)
	}
	if err == nil {
		inv.changes = append(inv.changes, apply)
	}
	return changed, err
}
