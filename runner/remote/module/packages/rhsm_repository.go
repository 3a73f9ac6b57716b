package packages

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type rhsmRepositoryArgs struct {
	Names []string `arg:"name,required"`
	State string   `arg:"state" choices:"enabled,disabled" default:"enabled"`
	Purge bool     `arg:"purge"`
}

func init() {
	module.Register(spec.Module{Name: "community.general.rhsm_repository", Summary: "Enable or disable repositories of a Red Hat subscription", CheckMode: true}, rhsmRepository)
}

// records reads subscription-manager's listings: lines of "Name: value", where a line named first starts a record.
func records(output, first string) (all []map[string]string) {
	for line := range strings.Lines(output) {
		name, v, found := strings.Cut(line, ":")
		if name == first {
			all = append(all, map[string]string{})
		}
		if found && all != nil {
			all[len(all)-1][name] = strings.TrimSpace(v)
		}
	}
	return all
}

func rhsmRepository(ctx context.Context, c *module.Call, args *rhsmRepositoryArgs) (module.Result, error) {
	output, err := c.Tool(subscriptionManager, "repos", "--list").Output(ctx)
	if err != nil {
		return nil, err
	}
	available := records(output, "Repo ID")
	if available == nil {
		return nil, errors.New("the host's subscriptions offer no repositories")
	}
	named := map[string]bool{}
	for _, pattern := range args.Names {
		matches, found := matcher(pattern), false
		for _, repository := range available {
			if matches(repository["Repo ID"]) {
				named[repository["Repo ID"]], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("%s is not a valid repository ID", pattern)
		}
	}
	var flags, results []string
	var repositories []map[string]any
	var before, after strings.Builder
	word := map[bool]string{true: "enable", false: "disable"}
	for _, repository := range available {
		id, was := repository["Repo ID"], repository["Enabled"] == "1"
		wanted := was && !args.Purge
		if named[id] {
			wanted = args.State == "enabled"
			results = append(results, fmt.Sprintf("Repository '%s' is %s for this system", id, args.State))
		}
		if wanted != was {
			flags = append(flags, "--"+word[wanted]+"="+id)
			fmt.Fprintf(&before, "Repository '%s' is %sd for this system\n", id, word[was])
			fmt.Fprintf(&after, "Repository '%s' is %sd for this system\n", id, word[wanted])
		}
		repositories = append(repositories, map[string]any{"id": id, "name": repository["Repo Name"], "url": repository["Repo URL"], "enabled": wanted})
	}
	if flags != nil && !c.Check {
		if err := c.Tool(append([]string{subscriptionManager, "repos"}, flags...)...).Do(ctx); err != nil {
			return nil, err
		}
	}
	diff := map[string]any{"before": before.String(), "after": after.String(), "before_header": "RHSM repositories", "after_header": "RHSM repositories"}
	return module.Result{"changed": flags != nil, "results": results, "repositories": repositories, "diff": diff}, nil
}
