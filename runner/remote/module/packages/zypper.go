package packages

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/pyregex"
	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/shellwords"
	"nozzle/runner/spec"
)

type zypperArgs struct {
	Names             []string `arg:"name,required" alias:"pkg"`
	State             string   `arg:"state" choices:"absent,dist-upgrade,installed,latest,present,removed" default:"present"`
	Type              string   `arg:"type" choices:"application,package,patch,pattern,product,srcpackage" default:"package"`
	ExtraArgs         string   `arg:"extra_args"`
	GlobalArgs        string   `arg:"extra_args_precommand"`
	UpdateCache       bool     `arg:"update_cache" alias:"refresh"`
	DisableGPGCheck   bool     `arg:"disable_gpg_check"`
	DisableRecommends bool     `arg:"disable_recommends" default:"true"`
	Force             bool     `arg:"force"`
	ForceResolution   bool     `arg:"force_resolution"`
	OldPackage        bool     `arg:"oldpackage"`
	AllowVendorChange bool     `arg:"allow_vendor_change"`
	ReplaceFiles      bool     `arg:"replacefiles"`
	CleanDeps         bool     `arg:"clean_deps"`
	Quiet             bool     `arg:"quiet" default:"true"`
	SimpleErrors      bool     `arg:"simple_errors"`
	SkipPostErrors    bool     `arg:"skip_post_errors"`
}

// Statuses of zypper(8) that are not plain failures.
const (
	zypperRebootNeeded  = 102
	zypperRestartNeeded = 103
	zypperReposSkipped  = 106
	zypperScriptFailed  = 107
)

func init() {
	module.Register(spec.Module{Name: "community.general.zypper", Summary: "Manage packages on SUSE and openSUSE", CheckMode: true}, zypper)
}

func zypper(ctx context.Context, c *module.Call, args *zypperArgs) (module.Result, error) {
	global, err := shellwords.Split(args.GlobalArgs)
	if err != nil {
		return nil, fmt.Errorf("extra_args_precommand: %w", err)
	}
	extra, err := shellwords.Split(args.ExtraArgs)
	if err != nil {
		return nil, fmt.Errorf("extra_args: %w", err)
	}
	base := options{"zypper", "--non-interactive", "--xmlout"}
	base.addIf(args.Quiet, "--quiet")
	base.addIf(args.DisableGPGCheck, "--no-gpg-checks")
	base = append(base, global...)
	if args.UpdateCache && !c.Check {
		if _, err := args.run(ctx, c.Tool(slices.Concat(base, options{"refresh"})...)); err != nil {
			return nil, err
		}
	}
	result := module.Result{"name": args.Names, "state": args.State, "update_cache": args.UpdateCache, "rc": 0}
	verb, targets, err := args.plan(ctx, c)
	if err != nil || verb == "" {
		return result, err
	}
	argv := slices.Concat(base, options{verb}, args.flags(verb, c.Check), extra, targets)
	command := c.Tool(argv...)
	command.Transaction = !c.Check
	outcome, err := args.run(ctx, command)
	changed := strings.Contains(outcome.Stdout, "<solvable ")
	if err == nil && outcome.Status == zypperRestartNeeded && !c.Check { // it has updated itself, and the rest is still to do
		outcome, err = args.run(ctx, command)
	}
	result["changed"], result["rc"], result["cmd"] = changed && err == nil, outcome.Status, argv
	if changed || err != nil {
		result["stdout"], result["stderr"] = outcome.Stdout, outcome.Stderr
	}
	if c.Diff {
		result["diff"] = map[string]any{"prepared": zypperPlan(outcome.Stdout)}
	}
	return result, err
}

// plan gives zypper's command and its targets, or no command if the packages are as they should be.
func (args *zypperArgs) plan(ctx context.Context, c *module.Call) (verb string, targets []string, err error) {
	removing, everything := args.State == "absent" || args.State == "removed", slices.Equal(args.Names, []string{"*"})
	switch {
	case everything && args.State == "dist-upgrade":
		return "dist-upgrade", nil, nil
	case args.State == "dist-upgrade":
		return "", nil, errors.New("Can not dist-upgrade specific packages.")
	case removing && (slices.Contains(args.Names, "*") || args.Type == "patch"):
		return "", nil, errors.New("Can not remove '*' or patches.")
	case everything && args.State == "latest" && args.Type == "patch":
		return "patch", nil, nil
	case everything && args.State == "latest":
		return "update", nil, nil
	}
	// Another root, among the global options, has another database.
	var db *rpmDatabase
	if args.Type == "package" && args.GlobalArgs == "" {
		if db, err = readRPM(ctx, c, "/"); err != nil {
			return "", nil, err
		}
	}
	for _, item := range args.Names {
		item = strings.TrimSpace(item)
		name := strings.TrimLeft(item, "+-~")
		unwanted := removing || name != item && item[0] != '+'
		switch {
		case strings.HasPrefix(item, "--") || removing && strings.HasPrefix(item, "+"):
			return "", nil, fmt.Errorf("%q is not a package name that this state takes", item)
		case name == "":
		case db != nil && unwanted && len(db.find(name)) == 0:
		case db != nil && !unwanted && args.State != "latest" && !args.Force && !pyregex.IsGlob(name) && len(db.find(name)) > 0:
		case unwanted && !removing:
			targets = append(targets, "-"+name)
		default:
			targets = append(targets, name)
		}
	}
	if targets == nil {
		return "", nil, nil
	}
	if verb = "install"; removing {
		verb = "remove"
	}
	return verb, append([]string{"--"}, targets...), nil
}

func (args *zypperArgs) flags(verb string, check bool) (o options) {
	o.addIf(check, "--dry-run")
	o.addIf(verb != "patch" && verb != "dist-upgrade", "--type", args.Type)
	o.addIf(args.ForceResolution, "--force-resolution")
	if verb == "remove" {
		o.addIf(args.CleanDeps, "--clean-deps")
		return o
	}
	o = append(o, "--auto-agree-with-licenses")
	o.addIf(args.DisableRecommends, "--no-recommends")
	o.addIf(args.ReplaceFiles, "--replacefiles")
	o.addIf(args.AllowVendorChange, "--allow-vendor-change")
	o.addIf(args.Force && verb == "install", "--force")
	versioned := slices.ContainsFunc(args.Names, func(name string) bool { return strings.ContainsAny(name, "<=>") })
	o.addIf((args.OldPackage || versioned) && verb == "install", "--oldpackage")
	return o
}

func (args *zypperArgs) run(ctx context.Context, command sys.Command) (sys.Outcome, error) {
	outcome, err := command.Run(ctx)
	if err != nil || slices.Contains([]int{0, zypperRebootNeeded, zypperRestartNeeded, zypperReposSkipped}, outcome.Status) ||
		outcome.Status == zypperScriptFailed && args.SkipPostErrors {
		return outcome, err
	}
	said := []string{fmt.Sprintf("zypper exited with status %d", outcome.Status)}
	for _, message := range strings.Split(outcome.Stdout, `<message type="error">`)[1:] {
		text, _, _ := strings.Cut(message, "</message>")
		said = append(said, strings.NewReplacer("&apos;", "'", "&quot;", `"`, "&lt;", "<", "&gt;", ">", "&amp;", "&").Replace(strings.TrimSpace(text)))
	}
	return outcome, errors.New(strings.Join(said, " "))
}

// zypperPlan lists the packages of an install summary, a line for each of its groups such as <to-install>.
func zypperPlan(output string) string {
	var plan strings.Builder
	for _, group := range strings.Split(output, "<to-")[1:] {
		action, _, _ := strings.Cut(group, ">")
		var names []string
		for _, solvable := range strings.Split(group, "<solvable ")[1:] {
			_, name, _ := strings.Cut(" "+solvable, ` name="`)
			names = append(names, take(&name, func(r rune) bool { return r != '"' }))
		}
		fmt.Fprintf(&plan, "%s: %s\n", action, strings.Join(names, ", "))
	}
	return plan.String()
}
