package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/facts/ini"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type zypperRepositoryArgs struct {
	Name              string `arg:"name"`
	Repo              string `arg:"repo"`
	State             string `arg:"state" choices:"absent,present" default:"present"`
	Description       string `arg:"description"`
	Priority          *int   `arg:"priority"`
	Enabled           bool   `arg:"enabled" default:"true"`
	Autorefresh       bool   `arg:"autorefresh" alias:"refresh" default:"true"`
	DisableGPGCheck   bool   `arg:"disable_gpg_check"`
	OverwriteMultiple bool   `arg:"overwrite_multiple"`
	AutoImportKeys    bool   `arg:"auto_import_keys"`
	RunRefresh        bool   `arg:"runrefresh"`
}

func init() {
	module.Register(spec.Module{Name: "community.general.zypper_repository", Summary: "Add or remove a repository of zypper"}, zypperRepository)
}

func zypperRepository(ctx context.Context, c *module.Call, args *zypperRepositoryArgs) (module.Result, error) {
	run := func(words ...string) error {
		argv := options{"zypper", "--quiet", "--non-interactive"}
		argv.addIf(args.AutoImportKeys, "--gpg-auto-import-keys")
		return c.Tool(append(argv, words...)...).Do(ctx)
	}
	if args.Repo == "*" || args.Name == "*" {
		if !args.RunRefresh {
			return nil, errors.New("repo=* needs runrefresh=true")
		}
		return module.Result{"runrefresh": true}, run("refresh", "--force")
	}
	if err := args.complete(ctx, c); err != nil {
		return nil, err
	}
	matching, err := args.matching()
	if err != nil {
		return nil, err
	}
	present := args.State == "present"
	if present && len(matching) > 1 && !args.OverwriteMultiple {
		return nil, errors.New("several repositories match: set overwrite_multiple=true to replace them all")
	}
	changed := len(matching) > 0
	if present {
		changed = len(matching) != 1 || !args.describes(matching[args.Name])
	}
	var commands []options
	if changed {
		for _, alias := range slices.Sorted(maps.Keys(matching)) {
			commands = append(commands, options{"removerepo", "--", alias})
		}
	}
	if changed && present {
		commands = append(commands, args.addition())
	}
	if present && (args.RunRefresh || changed && args.AutoImportKeys) {
		commands = append(commands, options{"refresh", "--force", "--repo", args.Name})
	}
	for _, command := range commands {
		if err := run(command...); err != nil {
			return nil, err
		}
	}
	return module.Result{"changed": changed, "state": args.State, "repodata": map[string]any{"alias": args.Name, "url": args.Repo, "name": args.Description}}, nil
}

// complete checks the arguments, after taking them from the .repo file if repo names one.
func (args *zypperRepositoryArgs) complete(ctx context.Context, c *module.Call) error {
	if strings.HasSuffix(args.Repo, ".repo") {
		text, err := readSmall(ctx, c, args.Repo, true)
		if err != nil {
			return err
		}
		sections, _ := ini.Parse(text)
		if len(sections) != 1 {
			return fmt.Errorf("the .repo file must define one repository, not %d", len(sections))
		}
		for alias, section := range sections {
			args.Name, args.Repo, args.Description = alias, section["baseurl"], cmp.Or(args.Description, section["name"])
			args.Enabled, args.Autorefresh = switchIn(section, "enabled", args.Enabled), switchIn(section, "autorefresh", args.Autorefresh)
			args.DisableGPGCheck = !switchIn(section, "gpgcheck", !args.DisableGPGCheck)
		}
	}
	switch {
	case args.State == "present" && (args.Repo == "" || args.Name == ""):
		return errors.New("state=present requires repo, and a name unless repo is a .repo file")
	case args.Repo == "" && args.Name == "":
		return errors.New("state=absent needs name or repo")
	}
	return nil
}

func switchIn(section map[string]string, name string, fallback bool) bool {
	if truth, ok := value.ParseBool(section[name]); ok {
		return truth
	}
	return fallback
}

// sameAddress allows for how zypper writes addresses back: with no last slash or with one, and a local one as dir:/path.
func sameAddress(a, b string) bool {
	plain := func(address string) string {
		return strings.Trim(strings.TrimPrefix(strings.TrimPrefix(address, "dir:"), "file:"), "/")
	}
	return a != "" && plain(a) == plain(b)
}

// matching finds the repositories that have the task's name or address.
func (args *zypperRepositoryArgs) matching() (map[string]map[string]string, error) {
	found := map[string]map[string]string{}
	paths, _ := filepath.Glob("/etc/zypp/repos.d/*.repo")
	for _, path := range paths {
		text, err := readOptional(path)
		if err != nil {
			return nil, err
		}
		sections, _ := ini.Parse(text)
		for alias, section := range sections {
			if alias == args.Name || sameAddress(args.Repo, section["baseurl"]) {
				found[alias] = section
			}
		}
	}
	return found, nil
}

func (args *zypperRepositoryArgs) describes(section map[string]string) bool {
	return sameAddress(args.Repo, section["baseurl"]) && (args.Description == "" || args.Description == section["name"]) &&
		(args.Priority == nil || strconv.Itoa(cmp.Or(*args.Priority, 99)) == cmp.Or(section["priority"], "99")) &&
		args.Enabled == switchIn(section, "enabled", true) && args.Autorefresh == switchIn(section, "autorefresh", false) &&
		args.DisableGPGCheck != switchIn(section, "gpgcheck", true)
}

func (args *zypperRepositoryArgs) addition() options {
	o := options{"addrepo", "--check"}
	o.addValue("--name=", args.Description)
	if args.Priority != nil {
		o = append(o, "--priority="+strconv.Itoa(*args.Priority))
	}
	o.addIf(!args.Enabled, "--disable")
	o.addIf(args.Autorefresh, "--refresh")
	o.addIf(args.DisableGPGCheck, "--no-gpgcheck")
	o.addIf(!args.DisableGPGCheck, "--gpgcheck")
	return append(o, "--", args.Repo, args.Name)
}
