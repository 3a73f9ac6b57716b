package engine

import (
	"fmt"
	"path/filepath"
	"slices"

	"nozzle/runner/playbook"
	"nozzle/runner/value"
)

// magic gives the variables that describe the play and the role around a task.
type magic struct {
	around *playbook.Surround
	batch  *batch // nil while loading
}

var magicNames = []string{
	"playbook_dir", "ansible_play_name", "ansible_play_hosts", "ansible_play_hosts_all", "ansible_play_batch", "play_hosts",
	"role_names", "ansible_role_names", "ansible_play_role_names", "ansible_dependent_role_names",
	"role_name", "role_path", "role_uuid", "ansible_role_name", "ansible_collection_name",
	"ansible_parent_role_names", "ansible_parent_role_paths",
}

func (m *magic) Names() []string { return magicNames }

func (m *magic) Fetch(name string) (any, bool, error) {
	var v any
	switch name {
	case "playbook_dir":
		v = m.around.Play.Dir
	case "ansible_play_name", "ansible_play_hosts", "ansible_play_hosts_all", "ansible_play_batch", "play_hosts":
		if m.batch != nil {
			v = m.batch.describe(name)
		}
	case "role_names", "ansible_role_names", "ansible_play_role_names", "ansible_dependent_role_names":
		v = value.ListOf(m.roleNames(name))
	case "ansible_collection_name":
		if role := m.around.Role; role != nil && role.Collection == "" {
			return nil, true, nil
		}
		fallthrough
	case "role_name", "role_path", "role_uuid", "ansible_role_name", "ansible_parent_role_names", "ansible_parent_role_paths":
		if role := m.around.Role; role != nil {
			v = describeRole(role, name)
		}
	}
	return v, v != nil, nil
}

func (m *magic) roleNames(variable string) []string {
	roles := m.around.Play.Roles
	if m.batch != nil {
		roles = m.batch.exposedRoles()
	}
	var own, dependencies []string
	var addDependencies func(*playbook.Role)
	addDependencies = func(role *playbook.Role) {
		for _, dependency := range role.Dependencies {
			dependencies = append(dependencies, dependency.FullName())
			addDependencies(dependency)
		}
	}
	for _, role := range roles {
		own = append(own, role.FullName())
		addDependencies(role)
	}
	switch variable {
	case "ansible_role_names":
		dependencies = append(dependencies, own...)
		fallthrough
	case "ansible_dependent_role_names":
		slices.Sort(dependencies)
		return slices.Compact(dependencies)
	}
	return own
}

func describeRole(role *playbook.Role, variable string) any {
	switch variable {
	case "role_name":
		return role.Name
	case "ansible_role_name":
		return role.FullName()
	case "role_path":
		return role.Path
	case "role_uuid":
		return fmt.Sprintf("%s-%p", filepath.Base(role.Path), role)
	case "ansible_collection_name":
		return role.Collection
	}
	var parents []any
	for ; role.Parent != nil; role = role.Parent {
		if role.Included && variable == "ansible_parent_role_names" {
			parents = append(parents, role.Parent.FullName())
		} else if role.Included {
			parents = append(parents, role.Parent.Path)
		}
	}
	if parents == nil {
		return nil
	}
	return value.NewList(parents...)
}

// describe gives a variable about the play. Its lists of hosts are kept until a host is lost, as every host reads them.
func (b *batch) describe(variable string) any {
	if variable == "ansible_play_name" {
		return b.name
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.hostLists[variable] == nil {
		members := b.playRun.members
		if variable == "ansible_play_batch" || variable == "play_hosts" {
			members = b.members
		}
		list := &value.List{}
		for _, m := range members {
			if !m.lost() || variable == "ansible_play_hosts_all" {
				list.Items = append(list.Items, m.Name)
			}
		}
		b.hostLists[variable] = list
	}
	return b.hostLists[variable]
}
