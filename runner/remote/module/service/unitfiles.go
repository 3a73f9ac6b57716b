package service

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
)

// `systemctl list-unit-files` walks every directory of links again for each unit, which takes a second or more. Here the
// directories are walked once, the plain cases of the table in systemctl(1) under is-enabled are settled from that, and
// systemctl is asked about the few others.

const adminUnits = "/etc/systemd/system"

var vendorUnits = []string{"/lib/systemd/system", "/usr/lib/systemd/system", "/usr/local/lib/systemd/system"}

type unitFile struct {
	path    string
	symlink bool
	// aliasOf is the unit that this is another name for, if any.
	aliasOf string
	state   string
}

// unitTree is what the unit directories hold.
type unitTree struct {
	files map[string]*unitFile
	// wanted units have a link of their own name in one of the administrator's .wants or .requires directories.
	wanted map[string]bool
	// unusual units have drop-ins, or some other link that may count as enabling them.
	unusual map[string]bool
}

func listUnitFiles(ctx context.Context, c *module.Call) (map[string]*unitFile, error) {
	shown, err := c.Tool("systemctl", "show", "--property=UnitPath").Output(ctx)
	if err != nil {
		return nil, err
	}
	tree := &unitTree{files: map[string]*unitFile{}, wanted: map[string]bool{}, unusual: map[string]bool{}}
	for _, dir := range strings.Fields(strings.TrimPrefix(shown, "UnitPath=")) {
		tree.scan(dir)
	}
	var questions []string
	for name, file := range tree.files {
		if file.state = tree.plainState(name, file); file.state == "" {
			// The names are taken as patterns, in which a backslash of an escaped name would be lost.
			questions = append(questions, strings.ReplaceAll(name, `\`, "?"))
		}
	}
	if len(questions) == 0 && len(tree.files) > 0 {
		return tree.files, nil
	}
	listing := c.Tool(append([]string{"systemctl", "list-unit-files", "--type=service", "--full", "--no-legend", "--"}, questions...)...)
	outcome, err := listing.Run(ctx) // its status is 1 when nothing matches
	for line := range strings.Lines(outcome.Stdout) {
		if row := strings.Fields(line); len(row) >= 2 {
			if tree.files[row[0]] == nil {
				tree.files[row[0]] = &unitFile{}
			}
			tree.files[row[0]].state = row[1]
		}
	}
	for name, file := range tree.files {
		if file.state == "" {
			delete(tree.files, name)
		}
	}
	return tree.files, err
}

// scan adds a directory, which must rank below those already scanned.
func (t *unitTree) scan(dir string) {
	vendor := slices.Contains(vendorUnits, dir)
	entries, _ := os.ReadDir(dir) // most of the search path does not exist
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		switch extension := filepath.Ext(name); extension {
		case ".service":
			symlink := entry.Type()&fs.ModeSymlink != 0
			if t.files[name] == nil && !entry.IsDir() {
				t.files[name] = &unitFile{path: path, symlink: symlink}
			}
			if symlink && !vendor {
				t.noteLink(path)
			}
		case ".d":
			t.unusual[strings.TrimSuffix(name, extension)] = true
		case ".wants", ".requires", ".upholds":
			if vendor { // a vendor's links do not count as enabling
				continue
			}
			links, _ := os.ReadDir(path)
			for _, link := range links {
				if dir == adminUnits && extension != ".upholds" && link.Type()&fs.ModeSymlink != 0 {
					t.wanted[link.Name()] = true
				}
				t.noteLink(filepath.Join(path, link.Name()))
			}
		}
	}
}

// noteLink marks every unit that a link could stand for.
func (t *unitTree) noteLink(path string) {
	target, _ := os.Readlink(path)
	for _, name := range []string{filepath.Base(path), filepath.Base(target)} {
		t.unusual[name] = true
		if template, _, instance := strings.Cut(name, "@"); instance {
			t.unusual[template+"@.service"] = true
		}
	}
}

// plainState is the unit file's state where every release of systemd agrees on it, else "". It also resolves an alias.
func (t *unitTree) plainState(name string, file *unitFile) string {
	dir := filepath.Dir(file.path)
	lasting := dir == adminUnits || slices.Contains(vendorUnits, dir)
	if file.symlink {
		target, err := filepath.EvalSymlinks(file.path)
		if target == os.DevNull && lasting {
			return "masked"
		}
		if err == nil && target != os.DevNull {
			file.aliasOf = filepath.Base(target)
		}
		return ""
	}
	instance := strings.Contains(name, "@") && !strings.HasSuffix(name, "@.service")
	if !lasting || instance {
		return ""
	}
	content, _ := os.ReadFile(file.path) // what we cannot read, systemd can
	switch {
	case len(content) == 0:
		return ""
	case t.wanted[name]:
		return "enabled"
	case t.unusual[name]:
		return ""
	}
	return uninstalledState(string(content))
}

// uninstalledState is the state of a unit that nothing links to, or "" if its [Install] section is not a plain one.
func uninstalledState(unit string) string {
	state, section := "static", ""
	for line := range strings.Lines(unit) {
		line = strings.TrimSpace(line)
		key, setting, _ := strings.Cut(line, "=")
		switch {
		case line == "" || line[0] == '#' || line[0] == ';':
		case line[0] == '[':
			section = line
		case strings.HasPrefix(line, ".include"):
			return ""
		case section != "[Install]":
		case setting != "" && (key == "WantedBy" || key == "RequiredBy" || key == "Alias"):
			state = "disabled"
		case key != "Also" || state != "disabled":
			return ""
		}
	}
	return state
}
