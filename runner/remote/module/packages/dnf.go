package packages

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type dnfArgs struct {
	Names           []string `arg:"name" alias:"pkg"`
	State           string   `arg:"state" choices:"absent,installed,latest,present,removed"`
	List            string   `arg:"list"`
	AllowDowngrade  bool     `arg:"allow_downgrade"`
	AllowErasing    bool     `arg:"allowerasing"`
	Autoremove      bool     `arg:"autoremove"`
	Best            *bool    `arg:"best"`
	NoBest          *bool    `arg:"nobest"`
	Bugfix          bool     `arg:"bugfix"`
	Security        bool     `arg:"security"`
	CacheOnly       bool     `arg:"cacheonly"`
	ConfFile        string   `arg:"conf_file,path"`
	DisableExcludes string   `arg:"disable_excludes"`
	DisableGPGCheck bool     `arg:"disable_gpg_check"`
	DisablePlugin   []string `arg:"disable_plugin"`
	EnablePlugin    []string `arg:"enable_plugin"`
	DisableRepo     []string `arg:"disablerepo"`
	EnableRepo      []string `arg:"enablerepo"`
	Exclude         []string `arg:"exclude,nonnull"`
	DownloadOnly    bool     `arg:"download_only"`
	DownloadDir     string   `arg:"download_dir,path"`
	InstallWeakDeps bool     `arg:"install_weak_deps" default:"true"`
	InstallRoot     string   `arg:"installroot,path" default:"/"`
	ReleaseVersion  string   `arg:"releasever"`
	SkipBroken      bool     `arg:"skip_broken"`
	SSLVerify       bool     `arg:"sslverify" default:"true"`
	ValidateCerts   bool     `arg:"validate_certs" default:"true"`
	UpdateCache     bool     `arg:"update_cache" alias:"expire-cache"`
	UpdateOnly      bool     `arg:"update_only"`
	Backend         string   `arg:"use_backend" alias:"use" choices:"auto,dnf,dnf4,dnf5,yum,yum4" default:"auto"`
	// These two have no effect under Ansible either: dnf waits for its own lock.
	InstallRepoquery bool `arg:"install_repoquery"`
	LockTimeout      int  `arg:"lock_timeout"`
	// AutoInstallModuleDeps has no effect: python3-libdnf5 is not used.
	AutoInstallModuleDeps bool `arg:"auto_install_module_deps"`
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.dnf", Aliases: []string{"ansible.builtin.dnf5", "ansible.builtin.yum"},
		Summary: "Manage RPM packages with dnf, yum or microdnf", CheckMode: true,
		Exclusive: [][]string{{"name", "list"}, {"best", "nobest"}},
	}, runDnf)
}

// dnf is one task of the dnf module.
type dnf struct {
	*dnfArgs
	call    *module.Call
	program string
}

func runDnf(ctx context.Context, c *module.Call, args *dnfArgs) (_ module.Result, err error) {
	d := dnf{dnfArgs: args, call: c}
	if err := d.prepare(); err != nil {
		return nil, err
	}
	if d.UpdateCache {
		if err := d.refresh(ctx); err != nil {
			return nil, err
		}
		if d.Names == nil && d.List == "" && !d.Autoremove {
			return module.Result{"msg": "Cache updated", "rc": 0, "results": []string{}}, nil
		}
	}
	db, err := readRPM(ctx, c, d.InstallRoot)
	if err != nil {
		return nil, err
	}
	if d.List != "" {
		return d.list(ctx, db)
	}
	var files packageFiles
	defer files.remove()
	plan, err := d.buildPlan(ctx, db, &files)
	if err != nil {
		return nil, err
	}
	return d.perform(ctx, db, plan)
}

func (d *dnf) prepare() (err error) {
	var names []string
	for _, item := range d.Names {
		names = append(names, strings.Split(item, ",")...)
	}
	if d.Names, err = cleanNames(names); err != nil {
		return err
	}
	for _, name := range d.Names {
		if strings.Contains(name, " ") && !strings.ContainsAny(name, "@<=>/(") {
			return errors.New("a package name has spaces in it: give several packages as a list, or with commas between them")
		}
	}
	if d.State == "removed" || d.State == "" && d.Autoremove {
		d.State = "absent"
	}
	if d.Autoremove && d.State != "absent" {
		return errors.New("autoremove goes with state=absent, or with no packages")
	}
	programs := []string{"dnf", "dnf5", "yum", "microdnf"}
	if d.Backend == "dnf5" {
		programs = []string{"dnf5"}
	} else if strings.HasSuffix(d.Backend, "4") {
		programs = []string{"dnf4", "dnf-3"}
	}
	i := slices.IndexFunc(programs, d.call.HasTool)
	if i < 0 {
		return fmt.Errorf("the host has none of %s", strings.Join(programs, ", "))
	}
	d.program = programs[i]
	return nil
}

func (d dnf) buildPlan(ctx context.Context, db *rpmDatabase, files *packageFiles) (dnfPlan, error) {
	if d.State == "latest" && slices.Equal(d.Names, []string{"*"}) {
		return dnfPlan{steps: []dnfStep{{"upgrade"}}}, nil
	}
	requests, err := d.resolveRequests(ctx, db, files)
	switch {
	case err != nil:
		return dnfPlan{}, err
	case d.State == "absent":
		return d.planRemoval(db, requests), nil
	}
	return d.planInstallation(db, requests), nil
}
