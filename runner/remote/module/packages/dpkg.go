package packages

import (
	"iter"
	"os"
	"strings"
)

const (
	dpkgStatus = "/var/lib/dpkg/status"
	aptStates  = "/var/lib/apt/extended_states"
)

// debPackage is a paragraph of dpkg's or apt's records.
type debPackage struct {
	name, architecture, version, section string
	// selection is what is wanted of it, such as "hold", and state is how far its installation has come.
	selection, state string
	automatic        bool
}

// hasFiles reports whether more than its configuration is on the disk.
func (p debPackage) hasFiles() bool { return p.state != "not-installed" && p.state != "config-files" }

func (p debPackage) configured() bool {
	return p.state == "installed" || strings.HasPrefix(p.state, "triggers-")
}

func paragraphs(text string) iter.Seq[debPackage] {
	return func(yield func(debPackage) bool) {
		for paragraph := range strings.SplitSeq(text, "\n\n") {
			var p debPackage
			for line := range strings.SplitSeq(paragraph, "\n") {
				switch field, v, _ := strings.Cut(line, ": "); field {
				case "Package":
					p.name = v
				case "Architecture":
					p.architecture = v
				case "Version":
					p.version = v
				case "Section":
					p.section = v
				case "Auto-Installed":
					p.automatic = v == "1"
				case "Status":
					p.selection, _, _ = strings.Cut(v, " ")
					p.state = v[strings.LastIndexByte(v, ' ')+1:]
				}
			}
			if p.name != "" && !yield(p) {
				return
			}
		}
	}
}

// dpkgDatabase holds the packages under apt's short names: those of a foreign architecture end in :ARCH.
type dpkgDatabase struct {
	native   string
	packages map[string]debPackage
}

func readDpkg() (dpkgDatabase, error) {
	status, err := os.ReadFile(dpkgStatus)
	return parseDpkg(string(status)), err
}

func parseDpkg(status string) dpkgDatabase {
	db := dpkgDatabase{packages: map[string]debPackage{}}
	var all []debPackage
	for p := range paragraphs(status) {
		if all = append(all, p); p.name == "dpkg" && p.hasFiles() {
			db.native = p.architecture
		}
	}
	for _, p := range all {
		db.packages[db.shortName(p.name+":"+p.architecture)] = p
	}
	return db
}

func (db dpkgDatabase) shortName(name string) string {
	switch bare, architecture, _ := strings.Cut(name, ":"); architecture {
	case "", "all", "any", "native", db.native:
		return bare
	}
	return name
}

func (db dpkgDatabase) find(name string) debPackage {
	if p, known := db.packages[db.shortName(name)]; known {
		return p
	}
	return debPackage{state: "not-installed"}
}
