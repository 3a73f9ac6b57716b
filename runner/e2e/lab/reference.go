package lab

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// ReferenceKey holds every input of a run under real Ansible. hostScripts are an implicit part of it.
type ReferenceKey struct {
	Scenario  string
	Checkout  Checkout
	Ansible   AnsibleRelease
	Arguments []string
	// Image is the hosts' image. The zero value is the default image.
	Image Image
	// Scripts names the further files of the lab that affect the run.
	Scripts []string
}

// hostScripts boot the hosts and record their state.
var hostScripts = []string{"lab", "host.sh", "setup.sh", "state.sh"}

// GetReference returns the cache directory for key. On a cache miss, record fills it first.
// If the test fails during record, nothing is cached, and the files remain in a directory with the suffix ".partial".
func GetReference(t testing.TB, key ReferenceKey, record func(outputDirectory string)) string {
	t.Helper()
	description := key.describe(t)
	name := fmt.Sprintf("%.10s-%s-%s-%.8x", key.Checkout.Commit, key.Scenario, key.Ansible, sha256.Sum256([]byte(description)))
	directory := filepath.Join(Dir(), "references", name)
	if _, err := os.Stat(directory); err == nil {
		return directory
	}
	partialDirectory := directory + ".partial"
	Must(t, os.RemoveAll(partialDirectory))
	Write(t, partialDirectory+"/key", description)
	record(partialDirectory)
	if t.Failed() {
		t.FailNow()
	}
	Must(t, os.Rename(partialDirectory, directory))
	return directory
}

func (key ReferenceKey) describe(t testing.TB) string {
	t.Helper()
	var text strings.Builder
	fmt.Fprintf(&text, "scenario %s\ncommit %s\narguments %q\nimage %x\n", key.Scenario, key.Checkout.Commit, key.Arguments, key.Image.hash(t))
	for _, name := range slices.Concat(hostScripts, key.Scripts) {
		fmt.Fprintf(&text, "script %s %x\n", name, sha256.Sum256([]byte(Read(t, Tool(name)))))
	}
	return text.String() + key.Ansible.DescribeInstallation(t)
}
