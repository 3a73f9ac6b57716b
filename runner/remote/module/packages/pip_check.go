package packages

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"nozzle/runner/remote/module"
	"nozzle/runner/shellwords"
)

// requirementPattern captures the name and the version specifiers of a requirement that is no path or URL.
var requirementPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([A-Za-z0-9][\w.-]*)\s*(?:\[[^]]*\])?\s*([<>=!~][^;]*)?$`)
})

// predictChange is check mode. It reads only the list of installed packages, which every release of pip can print, so
// an installation that depends on the package index counts as a change.
func (args *pipArgs) predictChange(ctx context.Context, c *module.Call, program, requirements []string) (module.Result, error) {
	if args.ExtraArgs != "" || args.Requirements != "" || args.State == "latest" || args.State == "forcereinstall" {
		return module.Result{"changed": true}, nil
	}
	argv := slices.Concat(program, []string{"list", "--format=freeze"})
	listing, err := args.command(c, argv...).Output(ctx)
	if err != nil {
		return nil, err
	}
	installedVersions := map[string]string{}
	for line := range strings.Lines(listing) {
		if name, version, found := strings.Cut(strings.TrimSpace(line), "=="); found {
			installedVersions[normalizeProjectName(name)] = version
		}
	}
	changed := slices.ContainsFunc(requirements, func(requirement string) bool {
		match := requirementPattern().FindStringSubmatch(requirement)
		if match == nil {
			return true
		}
		version, isInstalled := installedVersions[normalizeProjectName(match[1])]
		if args.State == "absent" { // pip uninstall disregards versions
			return isInstalled
		}
		return !isInstalled || !satisfiesSpecifiers(version, match[2])
	})
	return module.Result{"changed": changed, "cmd": shellwords.Join(argv), "stdout": listing, "stderr": ""}, nil
}

// normalizeProjectName follows PEP 503.
func normalizeProjectName(name string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return strings.ContainsRune("-_.", r) }), "-")
}
