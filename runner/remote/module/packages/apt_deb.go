package packages

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"nozzle/runner/remote/module"
)

// installFiles installs .deb files through apt-get, which brings their dependencies.
func (a apt) installFiles(ctx context.Context, db dpkgDatabase) (module.Result, error) {
	if a.State != "present" {
		return nil, errors.New("deb only supports state=present")
	}
	var files packageFiles
	defer files.remove()
	var targets []string
	for location := range strings.SplitSeq(a.Deb, ",") {
		path, err := files.add(ctx, a.call, strings.TrimSpace(location), ".deb", true)
		if err != nil {
			return nil, err
		}
		control, err := aptTool(a.call, "dpkg-deb", "--field", path).Output(ctx)
		if err != nil {
			return nil, fmt.Errorf("Unable to install package: %w", err)
		}
		for offered := range paragraphs(control) {
			installed := db.find(offered.name + ":" + offered.architecture)
			switch order := compareDebian(offered.version, installed.version); {
			case installed.configured() && order == 0:
			case installed.hasFiles() && order < 0 && !a.Force && !a.AllowDowngrade:
				return nil, errors.New("A later version is already installed")
			default:
				targets = append(targets, path)
			}
		}
	}
	if targets == nil {
		return module.Result{"stdout": "", "stderr": "", "diff": ""}, nil
	}
	// dpkg would refuse a file that conflicts with an installed package, where apt would remove that package.
	flags := a.installOptions()
	flags.addIf(a.InstallRecommends == nil, "--no-install-recommends") // dpkg installs none
	flags.addIf(!a.Force && !a.Autoremove, "--no-remove")
	return a.get(ctx, flags, "install", targets...)
}
