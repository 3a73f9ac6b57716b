package facts

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"os/exec"
	"path"
	"strings"
	"testing"

	"nozzle/runner/compat"
	"nozzle/runner/testkit"
)

// TestAnsibleDistributionFixtures checks each Linux system that Ansible's unit tests describe.
func TestAnsibleDistributionFixtures(t *testing.T) {
	archive, err := exec.Command("git", "-C", testkit.RequireDir(t, "ANSIBLE_GIT"), "archive", "v2.21.0",
		"test/units/module_utils/facts/system/distribution/fixtures").Output()
	if err != nil {
		t.Fatal(err)
	}
	// Ansible's tests also hand in answers of its distro library, which for these facts do not follow from the files.
	underdetermined := map[string]string{
		"debian_7.9.json":         "distribution_version",
		"debian_stretch_sid.json": "distribution_version distribution_major_version distribution_release",
		"fedora_25.json":          "distribution_release",
		"steamos_2.0.json":        "distribution_version",
		"debian_10.json":          "distribution_version",
		"gentoo.json":             "distribution_release",
		"archlinux_rolling.json":  "distribution_release",
	}
	checked := 0
	for reader := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := reader.Next()
		if err != nil {
			break
		}
		var fixture struct {
			System string `json:"platform.system"`
			Input  map[string]string
			Result map[string]string
		}
		name := path.Base(header.Name)
		if path.Ext(name) != ".json" {
			continue
		}
		if err := json.NewDecoder(reader).Decode(&fixture); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if fixture.System != "" && fixture.System != "Linux" {
			continue
		}
		checked++
		h := hostOf(t, fixture.Input)
		h.call.Behaviour = compat.SelectBehaviour(compat.NewestVersion)
		got := distributionFacts(t.Context(), h)
		for fact, want := range fixture.Result {
			if got[fact] != want && !strings.Contains(underdetermined[name]+" ", fact+" ") {
				t.Errorf("%s: %s is %q, want %q", name, fact, got[fact], want)
			}
		}
	}
	if checked < 60 {
		t.Errorf("only %d fixtures were checked", checked)
	}
}
