package platforms

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"

	"nozzle/runner/e2e/lab"
)

const moduleRoot = "../../.."

// TestImageModules runs the sandbox tests of `make e2e` on each additional image. Its subtests are IMAGE/PACKAGE.
func TestImageModules(t *testing.T) {
	lab.Require(t, "NOZZLE_SOAK")
	packages := findSandboxPackages(t)
	for _, image := range lab.AdditionalImages {
		t.Run(string(image), func(t *testing.T) {
			image.Build(t)
			for _, directory := range packages {
				t.Run(filepath.Base(directory), func(t *testing.T) {
					command := exec.Command("go", "test", "-count=1", "-v", "-exec", lab.Tool("sandbox"), "-run", "^TestSandbox", ".")
					command.Dir, command.Env = directory, append(image.GetEnvironment(), "CGO_ENABLED=0")
					if output := lab.Measure(t, command).Succeeded(t).Output; !strings.Contains(output, "--- PASS: TestSandbox") {
						t.Errorf("expected a sandbox test to pass, actual output:\n%s", output)
					}
				})
			}
		})
	}
}

// findSandboxPackages returns the directories of the packages that have a test named TestSandbox...
func findSandboxPackages(t *testing.T) (directories []string) {
	t.Helper()
	for path := range strings.Lines(lab.Output(t, "grep", "-rl", "--include=*_test.go", "^func TestSandbox", moduleRoot)) {
		directories = append(directories, filepath.Dir(path))
	}
	slices.Sort(directories)
	return slices.Compact(directories)
}

// TestImageResetLimit compares the outcome of kubespray's `reset.yml --limit` with Ansible's, on each additional image.
// Its subtests are IMAGE/{ansible,nozzle}. Those named ansible only fill the cache of reference outcomes.
func TestImageResetLimit(t *testing.T) {
	lab.Require(t, "NOZZLE_SOAK", "KUBESPRAY_GIT")
	checkout := lab.ExportKubespray(t, "v2.30.0")
	for _, image := range lab.AdditionalImages {
		t.Run(string(image), func(t *testing.T) {
			key := lab.ReferenceKey{
				Scenario: "reset-limit", Checkout: checkout, Ansible: "2.17", Image: image, Scripts: []string{"trial", "cluster.sh", "workload.yml"},
			}
			getReference := func(t *testing.T) string {
				return lab.GetReference(t, key, func(outputDirectory string) { runTrial(t, key, "ansible", outputDirectory) })
			}
			if !t.Run("ansible", func(t *testing.T) { getReference(t) }) {
				return
			}
			t.Run("nozzle", func(t *testing.T) {
				expected := lab.Read(t, getReference(t)+"/outcome")
				actual := runTrial(t, key, lab.Nozzle(), t.ArtifactDir())
				assertEqualText(t, expected, actual)
			})
		})
	}
}

// runTrial runs `trial` with the inputs in key, and returns the outcome. It ends the test unless the playbook exits with status 0.
func runTrial(t *testing.T, key lab.ReferenceKey, runner, outputDirectory string) string {
	t.Helper()
	command := exec.Command(lab.Tool("trial"), runner, key.Checkout.Directory, key.Scenario, outputDirectory)
	command.Env = append(key.Image.GetEnvironment(), "ANSIBLE_RELEASE="+string(key.Ansible))
	t.Log(strings.TrimSpace(lab.Measure(t, command).Succeeded(t).Output))
	outcome := lab.Read(t, outputDirectory+"/outcome")
	if status, _, _ := strings.Cut(outcome, "\n"); status != "exit 0" {
		output := lab.Read(t, outputDirectory+"/output")
		t.Fatalf("expected exit 0, actual %s:\n%s", status, output[max(0, len(output)-8000):])
	}
	return outcome
}

func assertEqualText(t *testing.T, expected, actual string) {
	t.Helper()
	if difference := diff.Diff("expected", []byte(expected), "actual", []byte(actual)); difference != nil {
		t.Errorf("%.20000s", difference)
	}
}
