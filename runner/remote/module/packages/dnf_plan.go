package packages

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/pyregex"
)

// dnfStep is a command of dnf's, followed by its targets.
type dnfStep []string

// dnfPlan is what a task has to do.
type dnfPlan struct {
	steps []dnfStep
	// notes start the result's `results`.
	notes []string
}

// dnfRequest is an item of the name argument, resolved against the RPM database.
type dnfRequest struct {
	// specification is the item itself, or for an RPM file its name-epoch:version-release.architecture.
	specification string
	// filePath is the local path of an RPM file, or "".
	filePath string
	// installed are the packages that satisfy the request.
	installed []rpmPackage
	// isProvided says that installed only provide the specification, and have other names.
	isProvided bool
	// isIncomplete says that a glob also matches an available package of which no version is installed.
	isIncomplete bool
}

func (r dnfRequest) isGroup() bool { return r.specification[0] == '@' }

// needsRepositories reports whether the installed packages alone cannot tell what the request means.
func (r dnfRequest) needsRepositories(state string) bool {
	if r.isProvided {
		return r.specification[0] != '/'
	}
	return state != "absent" && len(r.installed) > 0 && pyregex.IsGlob(r.specification)
}

// resolveRequests follows dnf's order: a package's own name, installed or available, takes precedence over a provide.
// So `name: runc, state: absent` keeps containerd.io, which provides runc, wherever a repository has runc itself.
func (d dnf) resolveRequests(ctx context.Context, db *rpmDatabase, files *packageFiles) ([]dnfRequest, error) {
	requests := make([]dnfRequest, len(d.Names))
	var ambiguousSpecifications []string
	for index, name := range d.Names {
		request, err := d.resolveLocally(ctx, db, files, name)
		if err != nil {
			return nil, err
		}
		if requests[index] = request; request.needsRepositories(d.State) {
			ambiguousSpecifications = append(ambiguousSpecifications, request.specification)
		}
	}
	if ambiguousSpecifications == nil {
		return requests, nil
	}
	available, err := d.findAvailable(ctx, ambiguousSpecifications)
	if err != nil {
		return nil, err
	}
	for index := range requests {
		switch request := &requests[index]; {
		case !request.needsRepositories(d.State):
		case available == nil: // the tool decides what to install, and no provider is removed
			request.isIncomplete = !request.isProvided
			if d.State == "absent" {
				request.installed = nil
			}
		case !request.isProvided:
			request.isIncomplete = slices.ContainsFunc(available.find(request.specification), func(offered rpmPackage) bool {
				return !slices.ContainsFunc(request.installed, func(p rpmPackage) bool { return p.name == offered.name })
			})
		case len(available.find(request.specification)) > 0:
			request.installed, request.isProvided = nil, false
		}
	}
	return requests, nil
}

func (d dnf) resolveLocally(ctx context.Context, db *rpmDatabase, files *packageFiles, name string) (dnfRequest, error) {
	if isURL(name) || strings.HasSuffix(name, ".rpm") {
		path, err := files.add(ctx, d.call, name, ".rpm", d.ValidateCerts)
		if err != nil {
			return dnfRequest{}, err
		}
		offered, err := db.query(ctx, "--nomanifest", "--package", path)
		if err != nil || len(offered) != 1 {
			return dnfRequest{}, errors.Join(fmt.Errorf("%s is not an RPM package", name), err)
		}
		build := offered[0].name + "-" + offered[0].evr() + "." + offered[0].architecture
		return dnfRequest{specification: build, filePath: path, installed: db.find(build)}, nil
	}
	request := dnfRequest{specification: name, installed: db.find(name)}
	if len(request.installed) == 0 && !request.isGroup() {
		request.installed, _ = db.query(ctx, "--whatprovides", name) // rpm fails if nothing provides it
		request.isProvided = len(request.installed) > 0
	}
	return request, nil
}

// findAvailable returns the repositories' packages that match specifications, or nil under yum 3 and microdnf, which
// lack dnf's repoquery.
func (d dnf) findAvailable(ctx context.Context, specifications []string) (*rpmDatabase, error) {
	if d.program == "yum" || d.program == "microdnf" {
		return nil, nil
	}
	offers, err := d.queryRepositories(ctx, specifications...)
	available := &rpmDatabase{bySpelling: map[string][]rpmPackage{}}
	for _, offer := range offers {
		available.add(offer.rpmPackage)
	}
	return available, err
}

// isExcluded reports whether the argument exclude hides an installed package from dnf, which then cannot change it.
func (d dnf) isExcluded(db *rpmDatabase, p rpmPackage) bool {
	patterns := strings.FieldsFunc(strings.Join(d.Exclude, ","), func(r rune) bool { return r == ',' || r == ' ' })
	return slices.ContainsFunc(patterns, func(pattern string) bool { return slices.Contains(db.find(pattern), p) })
}

func (d dnf) planRemoval(db *rpmDatabase, requests []dnfRequest) (plan dnfPlan) {
	remove := dnfStep{"remove"}
	for _, request := range requests {
		for _, p := range request.installed {
			if !d.isExcluded(db, p) {
				remove = append(remove, p.String())
			}
		}
		if request.isGroup() {
			remove = append(remove, request.specification)
		} else if len(request.installed) == 0 && strings.Contains(request.specification, "*") {
			plan.notes = append(plan.notes, request.specification+" is not installed")
		}
	}
	plan.steps = withTargets(remove)
	if d.Autoremove {
		plan.steps = append(plan.steps, dnfStep{"autoremove"})
	}
	return plan
}

func (d dnf) planInstallation(db *rpmDatabase, requests []dnfRequest) (plan dnfPlan) {
	install, upgrade, downgrade := dnfStep{"install"}, dnfStep{"upgrade"}, dnfStep{"downgrade"}
	for index, request := range requests {
		target, isFile := request.specification, request.filePath != ""
		if isFile {
			target, plan.notes = request.filePath, append(plan.notes, "Installed "+d.Names[index])
		}
		if request.isIncomplete && !d.UpdateOnly {
			install = append(install, target)
		}
		switch {
		case len(request.installed) > 0 && (isFile || d.State != "latest" && !d.UpdateOnly):
		case len(request.installed) > 0 && !slices.ContainsFunc(request.installed, func(p rpmPackage) bool { return !d.isExcluded(db, p) }):
		case request.isProvided:
			for _, p := range request.installed {
				upgrade = append(upgrade, p.name+"."+p.architecture)
			}
		case len(request.installed) > 0: // a version in the specification bounds the upgrade
			upgrade = append(upgrade, target)
		case d.UpdateOnly && !isFile && !request.isGroup():
			plan.notes = append(plan.notes, fmt.Sprintf("Packages providing %s not installed due to update_only specified", target))
		case db.hasNewer(request.specification):
			if d.AllowDowngrade && !d.UpdateOnly {
				downgrade = append(downgrade, target)
			}
		case d.UpdateOnly:
			upgrade = append(upgrade, target)
		default:
			install = append(install, target)
		}
	}
	plan.steps = withTargets(install, upgrade, downgrade)
	return plan
}

// withTargets drops the steps that name nothing, which dnf would apply to everything.
func withTargets(steps ...dnfStep) []dnfStep {
	return slices.DeleteFunc(steps, func(step dnfStep) bool { return len(step) == 1 })
}
