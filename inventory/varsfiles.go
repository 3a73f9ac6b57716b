package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"nozzle/runner/value"
	"nozzle/runner/vault"
)

// dataExtensions are those of YAML and JSON files, in the order that they are tried.
var dataExtensions = [...]string{"", ".yml", ".yaml", ".json"}

// varsDir is a directory that may hold group_vars and host_vars. Each is listed once, so that a host that has no file
// costs no system call.
type varsDir struct {
	path          string
	groups, hosts folder
}

// folder has an entity for each name that one of its entries could serve.
type folder map[string]*entity

// entity is the variables of one host or group in one folder.
type entity struct {
	paths  [len(dataExtensions)]string
	loaded bool
	vars   *value.Dict
	locked error
}

// SetPlaybookDirs names the directories whose group_vars and host_vars apply beside the inventory's. The last wins.
func (inv *Inventory) SetPlaybookDirs(dirs ...string) error {
	inv.mutex.Lock()
	defer inv.mutex.Unlock()
	if slices.Equal(dirs, inv.graph.playbookPaths) {
		return nil
	}
	defer inv.graph.dropViews()
	return inv.graph.setPlaybookDirs(slices.Clone(dirs))
}

func (g *graph) setPlaybookDirs(paths []string) error {
	dirs, err := g.openVarsDirs(paths)
	if err == nil {
		err = g.loadAllVars(dirs)
	}
	if err == nil {
		g.playbookDirs, g.playbookPaths = dirs, paths
	}
	return err
}

func (g *graph) varsDirs() []*varsDir { return slices.Concat(g.inventoryDirs, g.playbookDirs) }

func (g *graph) openVarsDirs(paths []string) ([]*varsDir, error) {
	var dirs []*varsDir
	for _, path := range paths {
		path, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		known := slices.Concat(dirs, g.varsDirs())
		dir := &varsDir{path: path}
		if i := slices.IndexFunc(known, func(d *varsDir) bool { return d.path == path }); i >= 0 {
			dir = known[i]
		} else if dir.groups, err = listFolder(filepath.Join(path, "group_vars")); err != nil {
			return nil, err
		} else if dir.hosts, err = listFolder(filepath.Join(path, "host_vars")); err != nil {
			return nil, err
		}
		dirs = append(slices.DeleteFunc(dirs, func(d *varsDir) bool { return d == dir }), dir)
	}
	return dirs, nil
}

func listFolder(path string) (folder, error) {
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	listing := folder{}
	for _, entry := range entries {
		for i, extension := range dataExtensions {
			if name, found := strings.CutSuffix(entry.Name(), extension); found {
				listing[name] = cmp.Or(listing[name], &entity{})
				listing[name].paths[i] = filepath.Join(path, entry.Name())
			}
		}
	}
	return listing, err
}

func (g *graph) loadAllVars(dirs []*varsDir) error {
	return g.loadVars(dirs, slices.Sorted(maps.Keys(g.groups)), append(slices.Sorted(maps.Keys(g.hosts)), localNames[:]...))
}

// loadVars reads the files of the named groups and hosts, side by side, and returns the first error in their order.
func (g *graph) loadVars(dirs []*varsDir, groups, hosts []string) error {
	var pending []*entity
	want := func(listing folder, names []string) {
		for _, name := range names {
			if e := listing[name]; e != nil && !e.loaded {
				e.loaded, pending = true, append(pending, e)
			}
		}
	}
	for _, dir := range dirs {
		want(dir.groups, groups)
		want(dir.hosts, hosts)
	}
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	failures := make([]error, len(pending))
	for i, e := range pending {
		readers.Go(func() error {
			failures[i] = g.inventory.loadEntity(e)
			e.loaded = failures[i] == nil
			return nil
		})
	}
	return cmp.Or(readers.Wait(), cmp.Or(failures...))
}

func (inv *Inventory) loadEntity(e *entity) error {
	paths := slices.DeleteFunc(slices.Clone(e.paths[:]), func(path string) bool { return path == "" })
	for _, ignored := range paths[1:] {
		inv.warn(fmt.Sprintf("%s is not read, because %s comes first", ignored, paths[0]))
	}
	files, err := varsFiles(paths[0])
	if err != nil {
		return err
	}
	e.vars = nil
	for _, file := range files {
		vars, err := inv.options.Loader.Vars(file)
		inv.options.Loader.Forget(file) // Refresh must see changes
		switch {
		case inv.options.KeepLocked && (errors.Is(err, vault.ErrNoPassword) || errors.Is(err, vault.ErrWrongPassword)):
			e.locked = cmp.Or(e.locked, err)
		case err != nil:
			return err
		case e.vars == nil:
			e.vars = vars.Copy()
		default:
			inv.options.overlay(e.vars, vars)
		}
	}
	return nil
}

// varsFiles lists path itself, or the variable files below it if it is a directory.
func varsFiles(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		name, extension := entry.Name(), filepath.Ext(entry.Name())
		if name[0] == '.' || strings.HasSuffix(name, "~") || !slices.Contains(dataExtensions[:], extension) || entry.IsDir() && extension != "" {
			continue
		}
		below, err := varsFiles(filepath.Join(path, name))
		if err != nil {
			return nil, err
		}
		files = append(files, below...)
	}
	return files, nil
}
