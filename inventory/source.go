package inventory

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"nozzle/runner/pyregex"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// read builds a graph from the sources.
func (inv *Inventory) read(ctx context.Context, handles map[string]*Host) (_ *graph, err error) {
	g := newGraph(inv, handles)
	var dirs []string
	for _, name := range inv.sources {
		if info, err := os.Stat(name); err == nil && info.IsDir() {
			dirs = append(dirs, name)
		} else if err == nil {
			dirs = append(dirs, filepath.Dir(name))
		}
	}
	if g.inventoryDirs, err = g.openVarsDirs(dirs); err != nil {
		return nil, err
	}
	for _, name := range inv.sources {
		if err := g.readSource(ctx, name); err != nil {
			return nil, err
		}
	}
	g.origin = value.DictOf("inventory_file", nil, "inventory_dir", nil)
	g.settle(g.groupOrder, g.hostOrder)
	for _, group := range g.groupOrder {
		group.knownDepth = 0 // the constructed plugin may have asked before the last group was in place
		if g.hosts[group.Name] != nil {
			inv.warn("a group and a host share the name " + group.Name)
		}
	}
	return g, g.loadAllVars(g.inventoryDirs)
}

func (g *graph) readSource(ctx context.Context, name string) error {
	if strings.TrimSpace(name) == "" {
		return errors.New("an inventory source is empty")
	}
	info, err := os.Stat(name)
	if err != nil && strings.Contains(name, ",") {
		return g.readHostList(name)
	}
	if err != nil {
		return missingSource(name, err)
	}
	path, err := filepath.Abs(name)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return g.readFile(ctx, path, info)
	}
	count, err := g.readDirectory(ctx, path)
	if err == nil && count == 0 {
		fault := source.Errorf(source.Position{File: name}, "this directory holds no inventory file")
		if files, _ := filepath.Glob(filepath.Join(name, "*.ini")); len(files) > 0 {
			fault.Hint = fmt.Sprintf("inventory_ignore_extensions leaves out .ini files; name the file: -i %s", files[0])
		}
		return fault
	}
	return err
}

func missingSource(name string, err error) error {
	fault := source.Errorf(source.Position{File: name}, "cannot read the inventory: %w", errors.Unwrap(err))
	if !strings.Contains(name, "/") {
		fault.Hint = fmt.Sprintf("a list of hosts needs a comma: -i %s,", name)
	}
	siblings, _ := filepath.Glob(filepath.Join(filepath.Dir(name), "*"))
	return fault.Suggest(name, siblings)
}

func (g *graph) readHostList(list string) error {
	g.origin = value.DictOf("inventory_file", list, "inventory_dir", nil)
	for entry := range strings.SplitSeq(list, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		if err := g.addHosts(entry, g.ungrouped, nil); err != nil {
			return fmt.Errorf("Failed to parse %s with advanced_host_list: %w", list, err)
		}
	}
	return nil
}

// readDirectory reads every source below path in the order of their names, and counts them.
func (g *graph) readDirectory(ctx context.Context, path string) (count int, err error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return 0, err
	}
	for _, entry := range entries {
		if ignored, err := g.inventory.options.ignores(entry.Name()); err != nil {
			return 0, err
		} else if ignored {
			continue
		}
		child, found := filepath.Join(path, entry.Name()), 1
		info, err := os.Stat(child)
		if err == nil && info.IsDir() {
			found, err = g.readDirectory(ctx, child)
		} else if err == nil {
			err = g.readFile(ctx, child, info)
		}
		if fault, ok := errors.AsType[*source.Error](err); ok && fault.Hint == "" {
			fault.Hint = "if this file is no inventory, add it to inventory_ignore_patterns in ansible.cfg"
		}
		if err != nil {
			return 0, err
		}
		count += found
	}
	return count, nil
}

func (o *Options) ignores(name string) (bool, error) {
	if name[0] == '.' || name == "group_vars" || name == "host_vars" || name == "vars_plugins" ||
		slices.ContainsFunc(o.IgnoreExtensions, func(extension string) bool { return strings.HasSuffix(name, extension) }) {
		return true, nil
	}
	for _, pattern := range o.IgnorePatterns {
		expression, err := pyregex.Compile(pattern, 0)
		if err != nil {
			return false, fmt.Errorf("inventory_ignore_patterns: %w", err)
		}
		if found, err := expression.Search(name); found != nil || err != nil {
			return true, err
		}
	}
	return false, nil
}

func (g *graph) readFile(ctx context.Context, path string, info os.FileInfo) error {
	at := source.Position{File: path}
	g.origin = value.DictOf("inventory_file", path, "inventory_dir", filepath.Dir(path))
	if info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
		// Some file systems mark every file executable; the kernel tells which are programs.
		if err := g.readScript(ctx, path); !errors.Is(err, syscall.ENOEXEC) && !errors.Is(err, syscall.EACCES) {
			return source.Locate(at, err)
		}
	}
	loader := g.inventory.options.Loader
	data, err := loader.Read(path)
	switch {
	case err != nil:
		return err
	case filepath.Ext(path) == ".toml":
		return source.Errorf(at, "TOML inventories are not supported").Hintf("convert it with `ansible-inventory --list --export --yaml`")
	case !isYAML(path, data):
		err := g.readINI(data, path)
		if fault, ok := errors.AsType[*source.Error](err); ok && bytes.HasPrefix(data, []byte("#!")) {
			fault.Hint = "if this is a script, make it executable"
		}
		return err
	}
	document, err := loader.Parse(data, path)
	if err != nil {
		return err
	}
	return source.Locate(at, g.readYAML(document))
}

// isYAML picks the format. Ansible takes whichever parser succeeds, so a file's name does not settle it.
func isYAML(path string, data []byte) bool {
	for line := range bytes.Lines(bytes.TrimPrefix(data, []byte("\ufeff"))) {
		words := strings.Fields(string(line))
		if len(words) == 0 || words[0][0] == '#' {
			continue
		}
		switch first := words[0]; filepath.Ext(path) {
		case ".json":
			return true
		case ".yml", ".yaml":
			return first[0] != '['
		default:
			return first == "---" || first[0] == '{' || first[0] != ';' && strings.HasSuffix(first, ":") && !strings.HasSuffix(first, "::")
		}
	}
	return false
}

// addHosts adds the hosts of an entry such as web[01:20]:2222 to a group.
func (g *graph) addHosts(entry string, group *Group, vars *value.Dict) error {
	pattern, port := SplitPort(entry)
	names, err := expandRanges(pattern)
	if err != nil {
		return err
	}
	for _, name := range names {
		isNew := g.hosts[name] == nil
		m, err := g.host(name)
		if err != nil {
			return err
		}
		if isNew && port != 0 {
			m.vars.Set("ansible_port", port)
		}
		g.inventory.options.overlay(m.vars, vars)
		g.join(m, group)
	}
	return nil
}
