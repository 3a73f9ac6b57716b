package kubespray

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/compat"
	"nozzle/runner/e2e/lab"
)

// oldestRelease is the oldest minor release of kubespray that Nozzle supports.
var oldestRelease = compat.Version{Major: 2, Minor: 20}

// trialScenarios are the scenarios of `trial` that run on each checkout.
var trialScenarios = []string{"reset-limit", "remove-node"}

// workarounds has the arguments that a release needs in the lab, under both runners.
var workarounds = map[string][]string{
	"v2.32.0": {
		// On hosts without resolvconf these facts are None under ansible-core 2.19, and reset.yml uses them as paths.
		// Kubespray's commit 083938341 fixes that.
		"-e", "base= head=",
		// reset.yml raises machine-wide sysctls, which are read-only on lab hosts.
		"-e", `{"sysctl_minimum_values": {}}`,
	},
}

// TestReleases has the subtests REVISION/syntax-check and REVISION/SCENARIO/{ansible,nozzle}.
// Those named ansible only fill the cache of reference outcomes.
func TestReleases(t *testing.T) {
	lab.Require(t, "NOZZLE_SOAK", "KUBESPRAY_GIT")
	tags := strings.Fields(lab.Output(t, "git", "-C", os.Getenv("KUBESPRAY_GIT"), "tag", "--sort=version:refname"))
	revisions := selectLastPatches(tags)
	if len(revisions) == 0 {
		t.Fatalf("the clone in KUBESPRAY_GIT has no release tag from v%s on", oldestRelease)
	}
	for _, revision := range append(revisions, "HEAD") {
		t.Run(revision, func(t *testing.T) {
			checkout := lab.ExportKubespray(t, revision)
			releaseCase{checkout: checkout, ansible: findNearestAnsible(t, checkout), arguments: workarounds[revision]}.runSubtests(t)
		})
	}
	t.Run("HEAD-as-2.19", func(t *testing.T) {
		releaseCase{checkout: lab.ExportKubespray(t, "HEAD"), ansible: "2.19", reportedVersion: "2.19.3"}.runSubtests(t)
	})
}

// selectLastPatches returns the last tag of each minor release from oldestRelease on. The tags are in ascending order.
func selectLastPatches(tags []string) (selected []string) {
	var previous compat.Version
	for _, tag := range tags {
		version, err := compat.ParseVersion(strings.TrimPrefix(tag, "v"))
		if err != nil || isOlderMinor(version, oldestRelease) {
			continue
		}
		if !isOlderMinor(previous, version) {
			selected = selected[:len(selected)-1]
		}
		selected, previous = append(selected, tag), version
	}
	return selected
}

func isOlderMinor(a, b compat.Version) bool {
	return slices.Compare([]int{a.Major, a.Minor}, []int{b.Major, b.Minor}) < 0
}

func TestSelectLastPatches(t *testing.T) {
	for _, test := range []struct{ name, tags, expected string }{
		{"older releases", "v1.30.0 v2.3.0 v2.19.1 v2.20.0", "v2.20.0"},
		{"several patches", "v2.22.0 v2.22.2 v2.22.10 v2.23.0 v3.0.0 v3.0.1", "v2.22.10 v2.23.0 v3.0.1"},
		{"other tags", "test-tag v2.30.0 v2.31.0-rc.1", "v2.30.0"},
		{"no tags", "", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			if actual := strings.Join(selectLastPatches(strings.Fields(test.tags)), " "); actual != test.expected {
				t.Errorf("expected %q, actual %q", test.expected, actual)
			}
		})
	}
}

var versionLowerBound = regexp.MustCompile(`minimal_ansible_version: ([\d.]+)`)

// findNearestAnsible returns the lab's newest release that is not newer than the version that Nozzle follows for the
// checkout, or "" if there is none. A newer one may lack what the checkout uses, such as the short name `ipaddr`.
func findNearestAnsible(t *testing.T, checkout lab.Checkout) (nearest lab.AnsibleRelease) {
	t.Helper()
	var match []string
	for _, path := range listPlaybooks(t, checkout) {
		if match = versionLowerBound.FindStringSubmatch(lab.Read(t, path)); match != nil {
			break
		}
	}
	if match == nil {
		t.Fatalf("no playbook in %s sets minimal_ansible_version", checkout.Directory)
	}
	lowerBound, err := compat.ParseVersion(match[1])
	lab.Must(t, err)
	for _, release := range lab.AnsibleReleases {
		version, err := compat.ParseVersion(string(release))
		lab.Must(t, err)
		if !isOlderMinor(lowerBound, version) {
			nearest = release
		}
	}
	return nearest
}

// playKeyword matches the keyword that makes a top-level list item a play or an import.
var playKeyword = regexp.MustCompile(`(?m)^[- ] (hosts|(ansible\.builtin\.)?import_playbook):`)

// listPlaybooks returns the paths of the playbooks that manage a cluster. It excludes contrib, scripts and the test infrastructure.
func listPlaybooks(t *testing.T, checkout lab.Checkout) (paths []string) {
	t.Helper()
	for _, pattern := range []string{"*.yml", "playbooks/*.yml", "extra_playbooks/*.yml"} {
		matches, err := filepath.Glob(filepath.Join(checkout.Directory, pattern))
		lab.Must(t, err)
		paths = append(paths, matches...)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !playKeyword.MatchString(lab.Read(t, path)) })
}

type releaseCase struct {
	checkout lab.Checkout
	// ansible is the reference, or "" if only Nozzle's exit status is checked.
	ansible lab.AnsibleRelease
	// reportedVersion is NOZZLE_ANSIBLE_VERSION, or "" for the version that the checkout requires.
	reportedVersion string
	// arguments are passed to both runners.
	arguments []string
}

func (c releaseCase) runSubtests(t *testing.T) {
	t.Run("syntax-check", c.checkSyntax)
	for _, scenario := range trialScenarios {
		t.Run(scenario, func(t *testing.T) {
			if c.ansible != "" && !t.Run("ansible", func(t *testing.T) { c.getReference(t, scenario) }) {
				return
			}
			t.Run("nozzle", func(t *testing.T) { c.checkScenario(t, scenario) })
		})
	}
}

func (c releaseCase) checkSyntax(t *testing.T) {
	paths := listPlaybooks(t, c.checkout)
	if !slices.Contains(paths, c.checkout.Directory+"/cluster.yml") {
		t.Fatalf("cluster.yml is not among the playbooks %q", paths)
	}
	for _, path := range paths {
		command := exec.Command(lab.Nozzle(), "-i", "inventory/local/hosts.ini", "--syntax-check", path)
		command.Dir, command.Env = c.checkout.Directory, append(os.Environ(), "NOZZLE_ANSIBLE_VERSION="+c.reportedVersion)
		if run := lab.Measure(t, command); run.Status != 0 {
			t.Errorf("%s: expected exit status 0, actual %d:\n%s", path, run.Status, run.Output)
		}
	}
	t.Logf("checked %d playbooks", len(paths))
}

func (c releaseCase) checkScenario(t *testing.T, scenario string) {
	arguments := c.arguments
	if c.reportedVersion != "" {
		arguments = c.overrideVersionCheck()
	}
	outputDirectory := t.ArtifactDir()
	c.runTrial(t, lab.Nozzle(), scenario, outputDirectory, arguments)
	if c.ansible != "" {
		assertEqualOutcomes(t, c.getReference(t, scenario), outputDirectory, lab.Read)
	}
}

// overrideVersionCheck returns c.arguments and those that make the checkout accept c.ansible.
func (c releaseCase) overrideVersionCheck() []string {
	return append([]string{"-e", fmt.Sprintf("minimal_ansible_version=%s.0", c.ansible)}, c.arguments...)
}

func (c releaseCase) getReference(t *testing.T, scenario string) string {
	t.Helper()
	key := lab.ReferenceKey{
		Scenario: scenario, Checkout: c.checkout, Ansible: c.ansible, Arguments: c.overrideVersionCheck(),
		Scripts: []string{"trial", "cluster.sh", "workload.yml"},
	}
	if scenario == "remove-node" {
		// With more forks, the order of hosts after group_by, and so the host of a run_once task, depends on timing.
		key.Arguments = append(key.Arguments, "--forks=1")
	}
	return lab.GetReference(t, key, func(outputDirectory string) { c.runTrial(t, "ansible", scenario, outputDirectory, key.Arguments) })
}

// runTrial runs `trial`, and ends the test unless the playbook exits with status 0.
func (c releaseCase) runTrial(t *testing.T, runner, scenario, outputDirectory string, arguments []string) {
	t.Helper()
	command := exec.Command(lab.Tool("trial"), append([]string{runner, c.checkout.Directory, scenario, outputDirectory}, arguments...)...)
	command.Env = append(os.Environ(), "ANSIBLE_RELEASE="+string(c.ansible), "NOZZLE_ANSIBLE_VERSION="+c.reportedVersion)
	t.Log(strings.TrimSpace(lab.Measure(t, command).Succeeded(t).Output))
	if status, _, _ := strings.Cut(lab.Read(t, outputDirectory+"/outcome"), "\n"); status != "exit 0" {
		output := lab.Read(t, outputDirectory+"/output")
		t.Fatalf("expected exit 0, actual %s:\n%s", status, output[max(0, len(output)-8000):])
	}
}
