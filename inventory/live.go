package inventory

import (
	"errors"
	"slices"

	"nozzle/runner/value"
)

// liveGroups returns the named groups, made if need be, once their group_vars have been read.
func (g *graph) liveGroups(names []string) (groups []*Group, made bool, err error) {
	if slices.Contains(names, "") {
		return nil, false, errors.New("a group name is empty")
	}
	for _, name := range names {
		if err := g.loadVars(g.varsDirs(), []string{g.groupName(name)}, nil); err != nil {
			return nil, false, err
		}
	}
	count := len(g.groups)
	for _, name := range names {
		groups = append(groups, g.group(name))
	}
	return groups, len(g.groups) > count, nil
}

func (g *graph) addLiveHost(name string, groupNames []string, vars *value.Dict) (bool, error) {
	if err := g.loadVars(g.varsDirs(), nil, []string{name}); err != nil {
		return false, err
	}
	groups, changed, err := g.liveGroups(groupNames)
	if err != nil {
		return false, err
	}
	g.settle(groups, nil)
	isNew := g.hosts[name] == nil
	m, err := g.host(name)
	if err != nil {
		return changed, err
	}
	if isNew {
		groups = append([]*Group{g.all}, groups...)
	}
	for _, group := range groups {
		changed = g.join(m, group) || changed
	}
	g.settle(nil, []*member{m})
	updated := m.vars.Copy()
	g.inventory.options.overlay(updated, vars)
	changed = changed || isNew || !value.Equal(updated, m.vars)
	m.vars = updated
	m.view.Store(nil)
	return changed, nil
}

func (g *graph) addLiveGroup(hostName, name string, parents []string) (bool, error) {
	m := g.find(hostName)
	if m == nil { // a Refresh has dropped it
		return false, nil
	}
	groups, changed, err := g.liveGroups(append([]string{name}, parents...))
	if err != nil {
		return false, err
	}
	for _, parent := range groups[1:] {
		adopted, err := g.adopt(parent, groups[0])
		if err != nil {
			g.settle(groups, nil)
			return changed, err
		}
		changed = changed || adopted
	}
	g.settle(groups, nil)
	return g.join(m, groups[0]) || changed, nil
}
