package platforms

import (
	"testing"

	"nozzle/runner/e2e/lab"
)

// TestGuest runs its subtests on one guest, since a boot is expensive. Each subtest leaves it usable for the others.
func TestGuest(t *testing.T) {
	lab.Require(t, "NOZZLE_SOAK")
	guest := lab.StartGuest(t)
	for _, test := range []struct {
		name string
		run  func(t *testing.T, guest *lab.Guest)
	}{
		{"labels", testLabels},
		{"selinux", testSELinuxModules},
		{"modprobe", testModprobe},
		{"netfilter", testNetfilterReset},
		{"node-modules", testNodeModules},
		{"nfs", testUnresponsiveNFS},
		{"reboot", testReboot},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, guest) })
	}
}

// runUnderBothRunners runs test as the subtests ansible and nozzle. The first shows that the expected values are Ansible's.
func runUnderBothRunners(t *testing.T, test func(t *testing.T, program string)) {
	t.Run("ansible", func(t *testing.T) { test(t, lab.AnsibleRelease("2.17").Install(t)) })
	t.Run("nozzle", func(t *testing.T) { test(t, lab.Nozzle()) })
}

func testSELinuxModules(t *testing.T, guest *lab.Guest) {
	runUnderBothRunners(t, func(t *testing.T, program string) {
		guest.RunPlaybook(t, program, "testdata/selinux.yml").Succeeded(t)
	})
}

func testModprobe(t *testing.T, guest *lab.Guest) {
	runUnderBothRunners(t, func(t *testing.T, program string) {
		guest.RunPlaybook(t, program, "testdata/modprobe.yml").Succeeded(t)
	})
}

func testReboot(t *testing.T, guest *lab.Guest) {
	for _, test := range []struct {
		name      string
		arguments []string
	}{
		{"become password", []string{"-e", "ansible_user=guarded ansible_become_password=labpass", "--tags", "all,persistence"}},
		{"login shell with a banner", []string{"-e", "ansible_user=root ansible_become=false", "--tags", "all,banner"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			const printBootID = "cat /proc/sys/kernel/random/boot_id"
			previousBootID := guest.RunScript(t, printBootID)
			guest.RunPlaybook(t, lab.Nozzle(), append(test.arguments, "testdata/reboot.yml")...).Succeeded(t)
			if actual := guest.RunScript(t, printBootID); actual == previousBootID {
				t.Errorf("expected a new boot id, actual %q", actual)
			}
		})
	}
}
