package packages

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"nozzle/runner/pyregex"
	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type aptArgs struct {
	Names                []string `arg:"name" alias:"package,pkg"`
	State                string   `arg:"state" choices:"absent,build-dep,fixed,latest,present" default:"present"`
	Deb                  string   `arg:"deb"`
	Upgrade              string   `arg:"upgrade" choices:"dist,full,no,safe,yes" default:"no"`
	UpdateCache          bool     `arg:"update_cache" alias:"update-cache"`
	CacheValidTime       int      `arg:"cache_valid_time"`
	Purge                bool     `arg:"purge"`
	DefaultRelease       string   `arg:"default_release" alias:"default-release"`
	InstallRecommends    *bool    `arg:"install_recommends" alias:"install-recommends"`
	Force                bool     `arg:"force"`
	DpkgOptions          *string  `arg:"dpkg_options" default:"force-confdef,force-confold"`
	Autoremove           bool     `arg:"autoremove"`
	Autoclean            bool     `arg:"autoclean"`
	Clean                bool     `arg:"clean"`
	FailOnAutoremove     bool     `arg:"fail_on_autoremove"`
	OnlyUpgrade          bool     `arg:"only_upgrade"`
	AllowUnauthenticated bool     `arg:"allow_unauthenticated" alias:"allow-unauthenticated"`
	AllowDowngrade       bool     `arg:"allow_downgrade" alias:"allow-downgrade,allow_downgrades,allow-downgrades"`
	AllowChangeHeld      bool     `arg:"allow_change_held_packages"`
	PolicyRcD            *int     `arg:"policy_rc_d"`
	LockTimeout          int      `arg:"lock_timeout" default:"60"`
	// ForceAptGet has nothing to switch: aptitude is never used.
	ForceAptGet bool `arg:"force_apt_get"`
	// AutoInstallModuleDeps has no effect: python3-apt is not used.
	AutoInstallModuleDeps bool `arg:"auto_install_module_deps"`
	UpdateRetries
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.apt", Summary: "Manage Debian packages", CheckMode: true,
		Exclusive: [][]string{{"deb", "name", "upgrade"}},
	}, runApt)
}

// apt is one task of the apt module.
type apt struct {
	*aptArgs
	call *module.Call
}

func runApt(ctx context.Context, c *module.Call, args *aptArgs) (result module.Result, err error) {
	a := apt{args, c}
	if a.Names, err = cleanNames(a.Names); err != nil {
		return nil, err
	}
	if a.State == "latest" && slices.Contains(a.Names, "*") {
		if len(a.Names) > 1 {
			return nil, errors.New("upgrading everything with name=* cannot be combined with other names")
		}
		a.Names, a.Upgrade = nil, "yes"
	}
	onlyCache := len(a.Names) == 0 && a.Upgrade == "no" && a.Deb == ""
	if a.Clean {
		if !c.Check {
			err = aptTool(c, "apt-get", "clean").Do(ctx)
		}
		if err != nil || onlyCache {
			return module.Result{"changed": err == nil, "msg": "", "stdout": "", "stderr": ""}, err
		}
	}
	cache, err := a.refreshCache(ctx)
	if err != nil {
		return nil, err
	}
	switch {
	case onlyCache && (a.UpdateCache || a.CacheValidTime != 0):
		cache["changed"] = cache["cache_updated"]
		return cache, nil
	case a.Upgrade == "dist" || a.Upgrade == "full":
		return a.upgrade(ctx, "dist-upgrade")
	case a.Upgrade != "no":
		return a.upgrade(ctx, "upgrade", "--with-new-pkgs")
	case onlyCache && a.Autoclean:
		result, err = a.get(ctx, nil, "autoclean")
		output, _ := result["stdout"].(string)
		result["changed"] = strings.Contains(output, "\nDel ")
		return result, err
	case onlyCache && a.Autoremove:
		return a.get(ctx, a.removalOptions(), "autoremove")
	}
	db, err := readDpkg()
	switch {
	case err != nil:
		return nil, err
	case a.Deb != "":
		return a.installFiles(ctx, db)
	case a.State == "absent":
		return a.remove(ctx, db)
	}
	result, err = a.install(ctx, db)
	maps.Copy(cache, result)
	return cache, err
}

func (a apt) installOptions() (o options) {
	o.addIf(a.OnlyUpgrade, "--only-upgrade")
	o.addIf(a.State == "fixed", "--fix-broken")
	o.addIf(a.FailOnAutoremove, "--no-remove")
	o.addIf(a.AllowUnauthenticated, "--allow-unauthenticated")
	o.addIf(a.AllowDowngrade, "--allow-downgrades")
	o.addValue("--target-release=", a.DefaultRelease)
	if a.InstallRecommends != nil {
		o = append(o, "-o", fmt.Sprintf("APT::Install-Recommends=%t", *a.InstallRecommends))
	}
	return o
}

func (a apt) removalOptions() (o options) {
	o.addIf(a.Purge, "--purge")
	return o
}

func (a apt) upgrade(ctx context.Context, command string, flags ...string) (module.Result, error) {
	result, err := a.get(ctx, append(a.installOptions(), flags...), command)
	if result["msg"] = result["stdout"]; result["changed"] == false {
		delete(result, "diff")
	}
	return result, err
}

func (a apt) remove(ctx context.Context, db dpkgDatabase) (module.Result, error) {
	requests, err := parseRequests(a.Names, func() ([]string, error) { return slices.Sorted(maps.Keys(db.packages)), nil }, false)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, r := range requests {
		if p := db.find(r.name); (p.hasFiles() || a.Purge && p.state == "config-files") && r.accepts(p.version) {
			names = append(names, r.name)
		}
	}
	if names == nil {
		return module.Result{}, nil
	}
	return a.get(ctx, a.removalOptions(), "remove", names...)
}

func (a apt) install(ctx context.Context, db dpkgDatabase) (module.Result, error) {
	requests, err := parseRequests(a.Names, func() ([]string, error) {
		names, err := aptTool(a.call, "apt-cache", "pkgnames").Output(ctx)
		return slices.Sorted(strings.FieldsSeq(names)), err
	}, true)
	if err != nil {
		return nil, err
	}
	if a.State == "build-dep" {
		var sources []string
		for _, r := range requests {
			sources = append(sources, r.String())
		}
		return a.get(ctx, a.installOptions(), "build-dep", sources...)
	}
	open := slices.DeleteFunc(slices.Clone(requests), func(r debRequest) bool {
		p := db.find(r.name)
		// name=1.* means the newest version that matches, also with state=present.
		return a.State != "latest" && p.configured() && r.accepts(p.version) && !pyregex.IsGlob(r.version)
	})
	targets, err := a.chooseVersions(ctx, db, open)
	if err != nil {
		return nil, err
	}
	result := module.Result{}
	if targets != nil || a.State == "fixed" {
		if result, err = a.get(ctx, a.installOptions(), "install", targets...); err != nil {
			return result, err
		}
		if result["changed"] == false && a.State != "fixed" { // a virtual package whose provider is installed
			result = module.Result{}
		}
	}
	return result, a.markManual(ctx, db, requests)
}

// markManual keeps a later autoremove from taking packages that came as dependencies and have now been asked for.
func (a apt) markManual(ctx context.Context, db dpkgDatabase, requests []debRequest) error {
	states, err := readOptional(aptStates)
	if err != nil || a.call.Check {
		return err
	}
	automatic := map[string]bool{}
	for p := range paragraphs(states) {
		automatic[db.shortName(p.name+":"+p.architecture)] = p.automatic
	}
	var names []string
	for _, r := range requests {
		if automatic[db.shortName(r.name)] && db.find(r.name).hasFiles() {
			names = append(names, r.name)
		}
	}
	if names == nil {
		return nil
	}
	return aptTool(a.call, append([]string{"apt-mark", "manual"}, names...)...).Do(ctx)
}
