package packages

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
)

// command prepares dnf with the options that say where packages come from.
func (d dnf) command(words ...string) sys.Command {
	argv := options{d.program}
	argv.addValue("--config=", d.ConfFile)
	argv.addIf(d.InstallRoot != "/", "--installroot="+d.InstallRoot)
	argv.addValue("--releasever=", d.ReleaseVersion)
	argv.addValue("--disablerepo=", strings.Join(d.DisableRepo, ","))
	argv.addValue("--enablerepo=", strings.Join(d.EnableRepo, ","))
	argv.addValue("--disableplugin=", strings.Join(d.DisablePlugin, ","))
	argv.addValue("--enableplugin=", strings.Join(d.EnablePlugin, ","))
	argv.addValue("--exclude=", strings.Join(d.Exclude, ","))
	argv.addValue("--setopt=disable_excludes=", d.DisableExcludes)
	argv.addIf(d.CacheOnly, "--cacheonly")
	argv.addIf(!d.SSLVerify, "--setopt=sslverify=0")
	argv.addIf(d.DisableGPGCheck, "--nogpgcheck")
	return d.call.Tool(append(argv, words...)...)
}

// refresh only marks the metadata as stale when packages are named, so that it is fetched if and when it is needed.
func (d dnf) refresh(ctx context.Context) error {
	stale := "expire-cache"
	if d.program == "microdnf" {
		stale = "all"
	}
	if err := d.command("clean", stale).Do(ctx); err != nil || d.Names != nil {
		return err
	}
	return d.command("-y", "makecache").Do(ctx)
}

func (d dnf) buildStepArguments(step dnfStep) []string {
	words := options{"-y", step[0]}
	if d.call.Check {
		words[0] = "--assumeno"
	}
	if d.State == "absent" {
		// dnf's own default would also remove the dependencies that nothing else needs.
		words.addIf(d.program != "microdnf", fmt.Sprintf("--setopt=clean_requirements_on_remove=%t", d.Autoremove))
		return append(words, step[1:]...)
	}
	words.addIf(d.program != "microdnf" && !d.DisableGPGCheck, "--setopt=localpkg_gpgcheck=1")
	words.addIf(d.program == "yum", "--setopt=skip_missing_names_on_install=0")
	words.addIf(d.Best != nil && *d.Best || d.NoBest != nil && !*d.NoBest, "--best")
	words.addIf(d.Best != nil && !*d.Best || d.NoBest != nil && *d.NoBest, "--nobest")
	words.addIf(!d.InstallWeakDeps, "--setopt=install_weak_deps=0")
	words.addIf(d.AllowErasing, "--allowerasing")
	words.addIf(d.SkipBroken, "--skip-broken")
	words.addIf(d.Security && step[0] == "upgrade", "--security")
	words.addIf(d.Bugfix && step[0] == "upgrade", "--bugfix")
	words.addIf(d.DownloadOnly, "--downloadonly")
	if d.DownloadOnly && d.program == "yum" {
		words.addValue("--downloaddir=", d.DownloadDir)
	} else if d.DownloadOnly { // `dnf5 install` has no --destdir
		words.addValue("--setopt=destdir=", d.DownloadDir)
	}
	return append(words, step[1:]...)
}

func (d dnf) perform(ctx context.Context, before *rpmDatabase, plan dnfPlan) (module.Result, error) {
	var changes []string
	var failure error
	result := module.Result{"rc": 0, "msg": ""}
	for _, step := range plan.steps {
		command := d.command(d.buildStepArguments(step)...)
		command.Transaction = !d.call.Check && !d.DownloadOnly
		outcome, err := command.Run(ctx)
		if err != nil {
			return nil, err
		}
		planned := plannedChanges(outcome.Stdout)
		said := outcome.Stdout + outcome.Stderr
		declined := d.call.Check && (strings.Contains(said, "Operation aborted") || strings.Contains(said, "Exiting on user command"))
		if outcome.Status != 0 && !declined {
			result["rc"], result["failures"] = 1, dnfFailures(said)
			failure = fmt.Errorf("Failed to %s some of the specified packages: %s", step[0], strings.TrimSpace(outcome.Stderr))
			if strings.Contains(said, "Problem") {
				failure = fmt.Errorf("Depsolve Error occurred: %s", strings.TrimSpace(outcome.Stderr))
			}
			break
		}
		if declined && planned == nil {
			planned = []string{"Would " + strings.Join(step, " ")}
		}
		changes = append(changes, planned...)
	}
	switch {
	case d.DownloadOnly:
		changes = slices.DeleteFunc(changes, func(change string) bool { return strings.HasPrefix(change, "Removed") })
		for i := range changes {
			changes[i] = strings.Replace(changes[i], "Installed", "Downloaded", 1)
		}
	case !d.call.Check && len(plan.steps) > 0:
		after, err := readRPM(ctx, d.call, d.InstallRoot)
		if err != nil {
			return nil, err
		}
		changes = after.changesSince(before)
	}
	result["changed"], result["results"] = len(changes) > 0, append(plan.notes, changes...)
	if len(changes) == 0 {
		result["msg"] = "Nothing to do"
	} else if d.call.Check {
		result["msg"] = "Check mode: No changes made, but would have if not in check mode"
	}
	return result, failure
}

func dnfFailures(output string) (failures []string) {
	for line := range strings.Lines(output) {
		if name, missing := strings.CutPrefix(strings.TrimSpace(line), "No match for argument: "); missing {
			failures = append(failures, "No package "+name+" available.")
		}
	}
	return failures
}

// plannedChanges reads the table that dnf and yum print before they ask. A long name has a line to itself.
func plannedChanges(output string) (changes []string) {
	verb, row := "", []string(nil)
	for line := range strings.Lines(output) {
		words := strings.Fields(line)
		if len(words) == 0 || line[0] != ' ' {
			verb, row = "", nil
			if len(words) > 0 && strings.HasSuffix(words[len(words)-1], ":") {
				switch strings.TrimSuffix(words[0], ":") {
				case "Installing", "Upgrading", "Updating", "Downgrading":
					verb = "Installed: "
				case "Removing":
					verb = "Removed: "
				}
			}
			continue
		}
		if verb == "" || words[0] == "replacing" {
			continue
		}
		if row = append(row, words...); len(row) >= 5 {
			changes, row = append(changes, verb+row[0]+"-"+strings.TrimPrefix(row[2], "0:")+"."+row[1]), nil
		}
	}
	return changes
}

func (d dnf) list(ctx context.Context, db *rpmDatabase) (module.Result, error) {
	var rows []map[string]any
	add := func(p rpmPackage, repository, state string) {
		epoch, _, _ := splitVersion(p.evr())
		rows = append(rows, map[string]any{
			"name": p.name, "epoch": epoch, "version": p.version, "release": p.release, "arch": p.architecture, "repo": repository,
			"nevra": p.String(), "envra": epoch + ":" + p.name + "-" + p.version + "-" + p.release + "." + p.architecture, "yumstate": state,
		})
	}
	query, installed := []string{}, []rpmPackage(nil)
	switch d.List {
	case "repos", "repositories":
		table, err := d.command("-q", "repolist").Output(ctx)
		for line := range strings.Lines(table) {
			if words := strings.Fields(line); len(words) > 0 && !strings.HasPrefix(line, "repo id") {
				rows = append(rows, map[string]any{"repoid": words[0], "state": "enabled"})
			}
		}
		return module.Result{"msg": "", "results": rows}, err
	case "installed":
		query, installed = nil, db.packages
	case "updates", "upgrades":
		query = append(query, "--upgrades")
	case "available":
	default:
		if _, err := cleanNames([]string{d.List}); err != nil {
			return nil, err
		}
		query, installed = append(query, d.List), db.find(d.List)
	}
	for _, p := range installed {
		add(p, "@System", "installed")
	}
	if query != nil {
		offers, err := d.queryRepositories(ctx, query...)
		if err != nil {
			return nil, err
		}
		for _, offer := range offers {
			add(offer.rpmPackage, offer.repository, "available")
		}
	}
	return module.Result{"msg": "", "results": rows}, nil
}

// rpmOffer is a package in a repository.
type rpmOffer struct {
	rpmPackage
	repository string
}

func (d dnf) queryRepositories(ctx context.Context, arguments ...string) (offers []rpmOffer, err error) {
	const format = "%{name}|%{epoch}|%{version}|%{release}|%{arch}|%{repoid}\n"
	output, err := d.command(append([]string{"-q", "-y", "repoquery", "--queryformat", format}, arguments...)...).Output(ctx)
	for line := range strings.Lines(output) {
		if f := strings.Split(strings.TrimSpace(line), "|"); len(f) == 6 {
			offers = append(offers, rpmOffer{rpmPackage{f[0], f[1], f[2], f[3], f[4]}, f[5]})
		}
	}
	return offers, err
}
