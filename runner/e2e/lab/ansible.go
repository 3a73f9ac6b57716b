package lab

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// AnsibleRelease is a minor release of ansible-core that `lab ansible` installs, such as "2.17".
type AnsibleRelease string

// AnsibleReleases lists the lab's releases in ascending order.
var AnsibleReleases = []AnsibleRelease{"2.14", "2.16", "2.17", "2.19", "2.20"}

// Install installs the release if necessary, and returns the path of its ansible-playbook.
func (release AnsibleRelease) Install(t testing.TB) string {
	t.Helper()
	return filepath.Join(getPrintedPath(t, Tool("lab"), "ansible", string(release)), "ansible-playbook")
}

// DescribeInstallation returns the output of --version, which names the exact versions of ansible-core, Python and Jinja.
func (release AnsibleRelease) DescribeInstallation(t testing.TB) string {
	t.Helper()
	return Output(t, "env", "LC_ALL=C.UTF-8", release.Install(t), "--version")
}

// Checkout is one revision of kubespray, exported from the clone in KUBESPRAY_GIT. Tests must not modify it.
type Checkout struct{ Directory, Commit string }

// ExportKubespray exports a revision if necessary.
func ExportKubespray(t testing.TB, revision string) Checkout {
	t.Helper()
	Require(t, "KUBESPRAY_GIT")
	directory := getPrintedPath(t, Tool("kubespray"), revision)
	return Checkout{Directory: directory, Commit: filepath.Base(directory)}
}

// getPrintedPath runs a command that prints one path on stdout and its progress on stderr.
func getPrintedPath(t testing.TB, argv ...string) string {
	t.Helper()
	command := exec.Command(argv[0], argv[1:]...)
	command.Stderr = os.Stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%q: %v", argv, err)
	}
	return strings.TrimSpace(string(output))
}
