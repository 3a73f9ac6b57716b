package packages

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
)

type rpmPackage struct{ name, epoch, version, release, architecture string }

func (p rpmPackage) evr() string { return cmp.Or(p.epoch, "0") + ":" + p.version + "-" + p.release }

// String is how dnf names one build of a package.
func (p rpmPackage) String() string {
	return p.name + "-" + strings.TrimPrefix(p.evr(), "0:") + "." + p.architecture
}

// spellings lists the ways in which a task can name the package.
func (p rpmPackage) spellings() []string {
	names := []string{p.name, p.name + "." + p.architecture, cmp.Or(p.epoch, "0") + ":" + p.name + "-" + p.version + "-" + p.release + "." + p.architecture}
	for _, version := range []string{p.version, cmp.Or(p.epoch, "0") + ":" + p.version} {
		versioned := p.name + "-" + version
		names = append(names, versioned, versioned+"-"+p.release, versioned+"-"+p.release+"."+p.architecture)
	}
	return names
}

// rpmDatabase is the packages that are installed below root.
type rpmDatabase struct {
	call       *module.Call
	root       string
	packages   []rpmPackage
	bySpelling map[string][]rpmPackage
}

func readRPM(ctx context.Context, c *module.Call, root string) (*rpmDatabase, error) {
	db := &rpmDatabase{call: c, root: root, bySpelling: map[string][]rpmPackage{}}
	installed, err := db.query(ctx, "--all")
	for _, p := range installed {
		db.add(p)
	}
	return db, err
}

func (db *rpmDatabase) add(p rpmPackage) {
	db.packages = append(db.packages, p)
	for _, spelling := range p.spellings() {
		db.bySpelling[spelling] = append(db.bySpelling[spelling], p)
	}
}

func (db *rpmDatabase) query(ctx context.Context, selection ...string) ([]rpmPackage, error) {
	argv := []string{"rpm", "--root", db.root, "--query", "--nosignature", "--nodigest",
		"--queryformat", `%{NAME}|%|EPOCH?{%{EPOCH}}||%{VERSION}|%{RELEASE}|%|ARCH?{%{ARCH}}|\n`}
	output, err := db.call.Tool(append(argv, selection...)...).Output(ctx)
	var packages []rpmPackage
	for line := range strings.Lines(output) {
		if f := strings.Split(strings.TrimSpace(line), "|"); len(f) == 5 {
			packages = append(packages, rpmPackage{f[0], f[1], f[2], f[3], f[4]})
		}
	}
	return packages, err
}

// find lists the installed packages that a name, a wildcard or a comparison such as "name >= 1.2" stands for.
func (db *rpmDatabase) find(request string) []rpmPackage {
	if name, operator, version := splitComparison(request); operator != "" {
		return slices.DeleteFunc(slices.Clone(db.bySpelling[name]), func(p rpmPackage) bool {
			return !strings.ContainsRune(operator, rune("<=>"[1+compareRPM(p.evr(), version)]))
		})
	}
	if !strings.ContainsAny(request, "*?[") {
		return db.bySpelling[request]
	}
	matches := matcher(request)
	return slices.DeleteFunc(slices.Clone(db.packages), func(p rpmPackage) bool { return !slices.ContainsFunc(p.spellings(), matches) })
}

// splitComparison splits "name >= 1.2". The operator is "" if request is no comparison.
func splitComparison(request string) (name, operator, version string) {
	index := strings.IndexAny(request, "<=>")
	if index <= 0 {
		return request, "", ""
	}
	version = request[index:]
	operator = take(&version, func(r rune) bool { return strings.ContainsRune("<=> ", r) })
	return strings.TrimSpace(request[:index]), operator, version
}

// hasNewer reports whether a request that no installed package satisfies, name-version or a comparison, needs a downgrade.
func (db *rpmDatabase) hasNewer(request string) bool {
	if name, operator, version := splitComparison(request); operator != "" {
		return !strings.Contains(operator, ">") && len(db.find(name+">="+version)) > 0
	}
	for at := 1; at+1 < len(request); at++ {
		if request[at] != '-' || !isDigit(rune(request[at+1])) {
			continue
		}
		for _, p := range db.bySpelling[request[:at]] {
			version := strings.TrimSuffix(request[at+1:], "."+p.architecture)
			// In gtk-3-devel, what follows the name is no version: a release starts with a digit too.
			if _, _, release := splitVersion(version); p.name == request[:at] && (release == "" || isDigit(rune(release[0]))) && compareRPM(p.evr(), version) > 0 {
				return true
			}
		}
	}
	return false
}

// changesSince lists what has been installed and removed, in the words of dnf's results.
func (db *rpmDatabase) changesSince(earlier *rpmDatabase) (changes []string) {
	note := func(verb string, in, notIn *rpmDatabase) {
		for _, p := range in.packages {
			if p.name != "gpg-pubkey" && notIn.bySpelling[p.String()] == nil {
				changes = append(changes, verb+p.String())
			}
		}
	}
	note("Installed: ", db, earlier)
	note("Removed: ", earlier, db)
	slices.Sort(changes)
	return changes
}
