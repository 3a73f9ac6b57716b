package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers has a row for each level. A package imports from its own row and those above it. One that is not listed is
// in the row of the nearest folder above it that is.
var layers = []string{
	"runner/compat runner/source runner/shellwords runner/charset runner/pyregex runner/passhash runner/remote/nodeapi roles playbooks",
	"runner/value",
	"runner/spec runner/wire runner/jmes",
	"runner/remote/sys",
	"runner/remote/module",
	"runner/remote/agent cmd/nozzle-agent",
	"runner/pypath runner/keyvalue",
	"runner/vault",
	"runner/yamldoc",
	"runner/yamlout",
	"runner/jinja",
	"runner/config runner/lookup",
	"inventory",
	"runner/playbook",
	"runner/vars",
	"runner/event",
	"runner/transport",
	"runner/action",
	"runner/engine",
	"runner/report runner/inspect runner/kubernetes",
	"cmd/nozzle",
}

func rowOf(path string) int {
	return slices.IndexFunc(layers, func(row string) bool {
		return slices.ContainsFunc(strings.Fields(row), func(name string) bool { return strings.HasPrefix(path+"/", "nozzle/"+name+"/") })
	})
}

// dependencies maps each package that a program links to its imports.
func dependencies(t *testing.T, program string) map[string][]string {
	t.Helper()
	listed, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, program).Output()
	if err != nil {
		t.Fatal(err)
	}
	imports := map[string][]string{}
	for line := range strings.Lines(string(listed)) {
		paths := strings.Fields(line)
		imports[paths[0]] = paths[1:]
	}
	return imports
}

func TestPackagesAreLayered(t *testing.T) {
	for path, imports := range dependencies(t, "nozzle/cmd/nozzle") {
		if strings.HasPrefix(path, "nozzle/") && rowOf(path) < 0 {
			t.Errorf("%s has no row", path)
			continue
		}
		for _, imported := range imports {
			if rowOf(imported) > rowOf(path) {
				t.Errorf("%s imports %s, from a row below it", path, imported)
			}
		}
	}
}

func TestAgentLinksNothingOfTheController(t *testing.T) {
	const agent = "nozzle/cmd/nozzle-agent"
	for path := range dependencies(t, agent) {
		heavy := func(part string) bool { return strings.Contains(path, part) }
		if rowOf(path) > rowOf(agent) || slices.ContainsFunc([]string{"k8s.io/", "yaml", "x/crypto/ssh", "urfave/cli"}, heavy) {
			t.Errorf("the agent links %s", path)
		}
	}
}
