package oracle

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"nozzle/runner/compat"
	"nozzle/runner/e2e/lab"
)

var coreVersionPattern = regexp.MustCompile(`\[core ([\d.]+)`)

func TestAnsibleGivesTheRecordedResults(t *testing.T) {
	lab.Require(t)
	releases := []lab.AnsibleRelease{"2.17", "2.19"}
	if os.Getenv("NOZZLE_SOAK") != "" {
		releases = append(releases, "2.20")
	}
	for _, release := range releases {
		t.Run(string(release), func(t *testing.T) { checkInstallation(t, release.Install(t)) })
	}
}

// TestOtherAnsibleGivesTheRecordedResults is for a release that the lab cannot install.
func TestOtherAnsibleGivesTheRecordedResults(t *testing.T) {
	lab.Require(t, "OTHER_ANSIBLE_BIN")
	checkInstallation(t, filepath.Join(os.Getenv("OTHER_ANSIBLE_BIN"), "ansible-playbook"))
}

func checkInstallation(t *testing.T, program string) {
	match := coreVersionPattern.FindStringSubmatch(lab.Output(t, "env", "LC_ALL=C.UTF-8", program, "--version"))
	if match == nil {
		t.Fatalf("%s --version reports no version", program)
	}
	version, err := compat.ParseVersion(match[1])
	lab.Must(t, err)
	CheckCases(t, program, "../../../testdata/versions", version)
}
