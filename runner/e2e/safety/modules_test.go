package safety

import (
	"os"
	"regexp"
	"strings"
	"testing"

	_ "nozzle/runner/action/all"
	"nozzle/runner/e2e/lab"
	"nozzle/runner/spec"
)

const everyModule = "../../../testdata/modules"

// exemptions are the modules that everyModule leaves out, by the reason why.
var exemptions = map[string]string{
	"dnf pip ufw redhat_subscription rhsm_repository": "the tool that it drives is written in Python",
	"zypper zypper_repository rpm_key subversion":     "the lab's image lacks its tool",
	"selinux seboolean":                               "the lab's kernel has no SELinux",
	"helm helm_repository kube":                       "it needs a cluster",
	"include":                                         "it exists only up to ansible-core 2.15",
	"reboot":                                          "it refuses a host that shares the controller's kernel",
}

func TestThePlaybookUsesEveryModule(t *testing.T) {
	exempt := map[string]bool{}
	for names := range exemptions {
		for name := range strings.FieldsSeq(names) {
			if exempt[name] = true; spec.Find(name) == nil {
				t.Errorf("%s is exempt, and is no module", name)
			}
		}
	}
	playbook := lab.Read(t, everyModule+"/play.yml")
	for _, module := range spec.All() {
		// The steps of the built-in playbooks need a cluster too, and runner/e2e/builtin runs them.
		if strings.HasPrefix(module.Name, "nozzle.kube.") {
			continue
		}
		used := regexp.MustCompile(`(?m)^ +- ` + module.ShortName() + `:`).MatchString(playbook)
		if used == exempt[module.ShortName()] {
			t.Errorf("%s: used is %t, and so is exempt", module.Name, used)
		}
	}
}

func TestEveryModuleWithoutPython(t *testing.T) {
	if lab.RanInSandbox(t) {
		return
	}
	sh(t, `rm -rf /usr/bin/python* /usr/lib/python* /usr/lib/*/libpython*
		test -z "$(find / -xdev -name 'python*' -type f -executable -not -path '/var/lib/dpkg/*' -not -path '/usr/share/*')"
		! command -v python3`)
	sh(t, lab.Read(t, everyModule+"/prepare.sh"))
	s := newSite(t, "PATH=/nonexistent")
	lab.Must(t, os.CopyFS(s.dir, os.DirFS(everyModule)))
	want(t, s.run("-b"), 0)
	want(t, s.run("-b"), 0, "changed=0")
}
