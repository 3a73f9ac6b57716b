package playbook

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/source"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

// moduleDefault is one entry of module_defaults. A setting of that keyword is a list of them.
type moduleDefault struct {
	// name is the module's or the action group's, and members are the modules that it stands for.
	name    string
	members []string
	args    any
}

// knownGroups are the action groups that need no collection on disk, with those of their modules that Nozzle has.
var knownGroups = map[string][]string{
	"kubernetes.core.helm": {"kubernetes.core.helm", "kubernetes.core.helm_repository"}, "kubernetes.core.k8s": nil,
	"testgroup": {"ansible.builtin.ping"},
	"acme":      nil, "aws": nil, "azure": nil, "cpm": nil, "docker": nil, "gcp": nil, "k8s": nil, "os": nil, "ovirt": nil, "vmware": nil,
}

func (l *Loader) readModuleDefaults(written any, playbookDir string) (*value.List, error) {
	entries := &value.List{}
	for _, item := range value.Items(written) {
		defaults, ok := item.(*value.Dict)
		if !ok {
			return nil, fmt.Errorf("module_defaults must be a dictionary, or a list of them, keyed by literal module or group names, not a %s", value.TypeName(item))
		}
		for name, args := range defaults.Named() {
			entry := &moduleDefault{name: canonicalModule(name), args: cmp.Or(args, any(&value.Dict{}))}
			if group, isGroup := strings.CutPrefix(name, "group/"); !isGroup {
				entry.members = []string{entry.name}
			} else if !l.addGroup(entry, group, playbookDir, map[string]bool{}) {
				return nil, source.Errorf(defaults.PositionOf(name), "module_defaults names an unknown group: %s", group).
					Hintf("install the collection that defines it, or name each module")
			}
			entries.Items = append(entries.Items, entry)
		}
	}
	return entries, nil
}

func canonicalModule(name string) string {
	if module := spec.Find(name); module != nil {
		return module.Name
	}
	return strings.TrimPrefix(name, "ansible.legacy.")
}

// addGroup adds an action group's modules to an entry, and reports whether there is such a group.
func (l *Loader) addGroup(entry *moduleDefault, group, playbookDir string, seen map[string]bool) bool {
	members, known := knownGroups[strings.TrimPrefix(group, "ansible.builtin.")]
	entry.members = append(entry.members, members...)
	collection, name, qualified := splitCollection(group)
	if known || !qualified || seen[group] {
		return known
	}
	seen[group] = true
	dir := l.collectionDir(collection, "meta", playbookDir)
	if dir == "" {
		return false
	}
	qualify := func(name string) string {
		if _, _, qualified := splitCollection(name); qualified {
			return name
		}
		return collection + "." + name
	}
	runtime, _ := l.readMapping(filepath.Join(dir, "runtime.yml")) // without the file there is no group
	listed, known := value.Field[*value.Dict](runtime, "action_groups").Get(name)
	for _, item := range value.Items(listed) {
		if extra, isDict := item.(*value.Dict); isDict {
			for _, other := range value.Strings(value.Field[*value.Dict](extra, "metadata").Value("extend_group")) {
				l.addGroup(entry, qualify(other), playbookDir, seen)
			}
		} else {
			entry.members = append(entry.members, canonicalModule(qualify(value.Str(item))))
		}
	}
	return known
}

// DefaultsFor lists what module_defaults gives to some modules, unevaluated: first from action groups, then by name.
// An entry replaces one of the same name further out.
func (s *Surround) DefaultsFor(names ...string) []any {
	var fromGroups, byName []any
	var seen []string
	for _, item := range slices.Backward(s.Keywords[ModuleDefaults].All()) {
		entry := item.(*moduleDefault)
		if slices.Contains(seen, entry.name) || !slices.ContainsFunc(names, func(name string) bool { return slices.Contains(entry.members, canonicalModule(name)) }) {
			continue
		}
		if seen = append(seen, entry.name); strings.HasPrefix(entry.name, "group/") {
			fromGroups = slices.Insert(fromGroups, 0, entry.args)
		} else {
			byName = slices.Insert(byName, 0, entry.args)
		}
	}
	return append(fromGroups, byName...)
}
