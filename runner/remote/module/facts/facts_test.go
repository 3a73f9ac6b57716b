package facts

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/singleflight"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/value"
)

type files = map[string]string

// hostOf describes a host by its files. Content that starts with "-> " makes a link, and "#!" a program.
func hostOf(t testing.TB, content files) *host {
	root := t.TempDir()
	for path, text := range content {
		err := os.MkdirAll(filepath.Dir(root+path), 0o755)
		if target, isLink := strings.CutPrefix(text, "-> "); err == nil && isLink {
			err = os.Symlink(target, root+path)
		} else if err == nil && strings.HasPrefix(text, "#!") {
			err = os.WriteFile(root+path, []byte(text), 0o755)
		} else if err == nil {
			err = os.WriteFile(root+path, []byte(text), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	h := newHost(&module.Call{Env: []string{"PATH=" + root + "/bin"}}, root)
	h.factPath = "/facts"
	return h
}

// lookup follows a path such as "memory_mb/real/used".
func lookup(found any, path string) string {
	v := value.Of(found)
	for name := range strings.SplitSeq(path, "/") {
		dict, _ := v.(*value.Dict)
		v = dict.Value(name)
	}
	return value.Str(v)
}

func gathered(t testing.TB, args moduletest.Args) *value.Dict {
	t.Helper()
	return value.Field[*value.Dict](moduletest.Run(t, module.Call{}, "setup", args), "ansible_facts")
}

func TestDistributions(t *testing.T) {
	release := func(id, name, version, more string) string {
		return fmt.Sprintf("NAME=%q\nID=%s\nVERSION_ID=%q\n%s", name, id, version, more)
	}
	for want, content := range map[string]files{
		"Ubuntu|24.04|24|noble|Debian|apt":         {osRelease: release("ubuntu", "Ubuntu", "24.04", "VERSION_CODENAME=noble"), "/etc/debian_version": "trixie/sid", "/usr/bin/dnf": ""},
		"Debian|12.9|12|bookworm|Debian|apt":       {osRelease: release("debian", "Debian GNU/Linux", "12", "VERSION_CODENAME=bookworm\r\n"), "/etc/debian_version": "12.9\n"},
		"Rocky|9.4|9|Blue Onyx|RedHat|dnf":         {osRelease: release("rocky", "Rocky Linux", "9.4", `VERSION="9.4 (Blue Onyx)"`), "/etc/redhat-release": "Rocky Linux release 9.4 (Blue Onyx)", "/usr/bin/dnf": ""},
		"RedHat|9.4|9|Plow|RedHat|dnf":             {osRelease: release("rhel", "Red Hat Enterprise Linux", "9.4", ""), "/etc/redhat-release": "Red Hat Enterprise Linux release 9.4 (Plow)", "/usr/bin/microdnf": ""},
		"CentOS|7.9|7|Core|RedHat|yum":             {osRelease: release("centos", "CentOS Linux", "7", ""), "/etc/redhat-release": "CentOS Linux release 7.9.2009 (Core)", "/usr/bin/yum": ""},
		"OracleLinux|9.4|9|NA|RedHat|dnf":          {osRelease: release("ol", "Oracle Linux Server", "9.4", ""), "/etc/oracle-release": "Oracle Linux Server release 9.4", "/etc/redhat-release": "Red Hat Enterprise Linux release 9.4 (Plow)", "/usr/bin/dnf": ""},
		"Amazon|2023|2023|NA|RedHat|dnf":           {osRelease: release("amzn", "Amazon Linux", "2023", ""), "/usr/bin/dnf": ""},
		"Fedora|41|41||RedHat|dnf5":                {osRelease: release("fedora", "Fedora Linux", "41", `VERSION_CODENAME=""`), "/etc/redhat-release": "Fedora release 41 (Forty One)", "/usr/bin/dnf5": "", "/usr/bin/dnf": "-> dnf5"},
		"Fedora|40|40||RedHat|atomic_container":    {osRelease: release("fedora", "Fedora Linux", "40", "VERSION_CODENAME=\nVARIANT_ID=coreos"), "/etc/redhat-release": "Fedora release 40 (Forty)", "/run/ostree-booted": ""},
		"SLES|15.6|15|6|Suse|zypper":               {osRelease: release("sles", "SLES", "15.6", ""), "/usr/bin/zypper": ""},
		"Flatcar|4081.2.0|4081|NA|Flatcar|unknown": {osRelease: release("flatcar", "Flatcar Container Linux by Kinvolk", "4081.2.0", "")},
		"Alpine|3.20.3|3|NA|Alpine|apk":            {osRelease: release("alpine", "Alpine Linux", "3.20.3", ""), "/etc/alpine-release": "3.20.3\n", "/sbin/apk": ""},
		"OtherLinux|NA|NA|NA|OtherLinux|unknown":   {},
	} {
		h := hostOf(t, content)
		d := distributionFacts(t.Context(), h)
		got := fmt.Sprintf("%s|%s|%s|%s|%s|%s", d["distribution"], d["distribution_version"], d["distribution_major_version"], d["distribution_release"], d["os_family"], h.packageManager())
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestCollectors(t *testing.T) {
	h := hostOf(t, files{
		"/proc/meminfo":     "MemTotal: 4096000 kB\nMemFree: 1024000 kB\nBuffers: 10240 kB\nCached: 102400 kB\n",
		"/proc/cpuinfo":     strings.Repeat("processor\t: 0\nphysical id\t: 0\nsiblings\t: 4\ncpu cores\t: 2\n\n", 4),
		"/proc/cmdline":     `ro console=tty0 console=ttyS0 opt="a b"`,
		"/proc/1/comm":      "systemd\n",
		"/proc/self/status": "CapEff:\t0000000000000021\n", "/proc/sys/kernel/cap_last_cap": "40",
		"/etc/resolv.conf":        "# note\r\nnameserver 10.0.0.1\r\nnameserver\t10.0.0.2\nsearch a b\noptions ndots:2 rotate\n",
		"/etc/lsb-release":        "DISTRIB_ID=Ubuntu\nDISTRIB_RELEASE=24.04\n",
		"/sys/fs/selinux/enforce": "0", "/sys/fs/selinux/policyvers": "33", "/etc/selinux/config": "# SELINUX= is a mode\nSELINUX=enforcing\n",
		dmiDir + "sys_vendor": "QEMU\n", dmiDir + "chassis_type": "23\n", "/dev/kvm": "",
		"/sys/block/sda/size": "4194304", "/sys/block/sda/queue/scheduler": "none [bfq]", "/sys/block/sda/sda1/size": "2048",
		"/sys/block/sda/sda1/holders/dm-0/dm/name": "vg-root", "/dev/disk/by-uuid/1234": "-> ../../sda1",
		"/facts/a.fact": "\ufeff{\"n\": 1}", "/facts/b.fact": "[DEFAULT]\nd=0\n[s]\r\nKey : one\r\n  two\r\n", "/facts/c.fact": "#!/bin/sh\necho '[2]'",
		"/facts/d.fact": "loose=1", "/facts/e.fact": "-> none", "/facts/f.fact": "#!/bin/sh\nexit 1", "/facts/other": "{}",
		"/bin/facter": "#!/bin/sh\necho '{\"x\": 5}'",
	})
	all, err := h.gather(t.Context(), slices.DeleteFunc(slices.Clone(collectors), func(c collector) bool { return strings.HasPrefix(c.names, "fqdn") || c.subset == "network" }))
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"memory_mb/nocache": "{'free': 1110, 'used': 2890}", "memtotal_mb": "4000",
		"processor_count": "1", "processor_cores": "2", "processor_threads_per_core": "2", "processor_vcpus": "4",
		"cmdline": "{'console': 'ttyS0', 'opt': 'a b', 'ro': True}", "proc_cmdline/console": "['tty0', 'ttyS0']",
		"service_mgr": "systemd", "system_capabilities": "['cap_chown', 'cap_kill']", "lsb/major_release": "24",
		"dns":         "{'nameservers': ['10.0.0.1', '10.0.0.2'], 'options': {'ndots': '2', 'rotate': True}, 'search': ['a', 'b']}",
		"selinux":     "{'config_mode': 'enforcing', 'mode': 'permissive', 'policyvers': 33, 'status': 'enabled', 'type': 'targeted'}",
		"form_factor": "Rack Mount Chassis", "bios_date": "NA", "virtualization_role": "guest", "virtualization_tech_host": "['kvm']",
		"devices/sda/size": "2.00 GB", "devices/sda/scheduler_mode": "bfq", "devices/sda/partitions/sda1/uuid": "1234",
		"devices/sda/partitions/sda1/holders": "['vg-root']",
		"local/a/n":                           "1", "local/b": `{'s': {'d': '0', 'key': 'one\ntwo'}}`, "local/c": "[2]", "local/other": "None",
		"local/d": "error loading facts", "local/e": "Could not stat fact", "local/f": "Failure executing fact script",
	} {
		if got := lookup(all, "ansible_"+path); got != want && (len(want) < 19 || !strings.HasPrefix(got, want)) {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
	if all["facter_x"] != 5 {
		t.Errorf("facter_x is %v", all["facter_x"])
	}
	// A fact that its collector does not declare would be lost to a filter.
	for _, c := range collectors {
		if c.names == "" || strings.HasPrefix(c.names, "fqdn") {
			continue
		}
		for name := range c.gather(t.Context(), h) {
			if !slices.Contains(strings.Fields(c.names), name) {
				t.Errorf("%s does not declare %s", c.subset, name)
			}
		}
	}
}

func TestHungMount(t *testing.T) {
	h := hostOf(t, files{"/proc/self/mounts": "nas:/x /dead nfs rw 0 0\ntmpfs /run tmpfs rw 0 0\n/dev/sdb /my\\040disk ext4 rw 0 0\n/dev/sda1 /my\\040disk ext4 rw 0 2\n", "/dev/disk/by-uuid/12": "-> ../../sda1"})
	h.timeout = 0
	mounts := h.mounts(t.Context(), func(path string) <-chan singleflight.Result {
		answer := make(chan singleflight.Result, 1)
		if !strings.HasSuffix(path, "/dead") {
			answer <- singleflight.Result{Val: facts{"size_total": 7}}
		}
		return answer
	})
	if len(mounts) != 2 || mounts[0]["note"] == nil || len(h.warnings) != 1 ||
		mounts[1]["mount"] != "/my disk" || mounts[1]["size_total"] != 7 || mounts[1]["uuid"] != "12" {
		t.Errorf("got %v, with warnings %q", mounts, h.warnings)
	}
}

func TestDateTime(t *testing.T) {
	got := dateTime(time.Date(2024, 1, 7, 1, 2, 3, 4000, time.FixedZone("EET", 2*3600)))
	for name, want := range map[string]string{
		"weeknumber": "01", "weekday_number": "0", "iso8601": "2024-01-06T23:02:03Z", "iso8601_basic": "20240107T010203000004", "tz_offset": "+0200",
	} {
		if got[name] != want {
			t.Errorf("%s is %v, want %s", name, got[name], want)
		}
	}
}

func TestSubsets(t *testing.T) {
	for terms, want := range map[string]string{
		"all": "env hardware network platform virtual", "!all": "env platform", "!hardware": "env platform",
		"all,!hardware": "env network platform virtual", "!all,!min": "", "!all,!min,mounts": "hardware platform",
		"!all, !min, network": "network platform", "network,!network": "env network platform", "!env": "platform",
	} {
		selected, err := selectSubsets(strings.Split(terms, ","))
		maps.DeleteFunc(selected, func(name string, _ bool) bool {
			return !slices.Contains([]string{"env", "hardware", "network", "platform", "virtual"}, name)
		})
		if got := strings.Join(slices.Sorted(maps.Keys(selected)), " "); err != nil || got != want {
			t.Errorf("%s selects %q (%v), want %q", terms, got, err, want)
		}
	}
	if _, err := selectSubsets([]string{"nonsense"}); err == nil {
		t.Error("an unknown subset was taken")
	}
}

func TestFilter(t *testing.T) {
	for filter, want := range map[string]string{
		"date_time": "ansible_date_time", "ansible_user_[gu]id": "ansible_user_gid ansible_user_uid", "*_env,module_*": "ansible_env module_setup",
	} {
		if got := strings.Join(gathered(t, moduletest.Args{"filter": filter, "gather_subset": "min"}).Names(), " "); got != want {
			t.Errorf("%s gives %s, want %s", filter, got, want)
		}
	}
	if got := lookup(gathered(t, moduletest.Args{"filter": "system"}), "ansible_system"); !strings.EqualFold(got, runtime.GOOS) {
		t.Errorf("system is %s", got)
	}
}

func BenchmarkCollectors(b *testing.B) {
	for _, c := range collectors {
		b.Run(c.subset+"/"+firstWord(c.names), func(b *testing.B) {
			for b.Loop() {
				c.gather(b.Context(), newHost(&module.Call{Env: os.Environ()}, ""))
			}
		})
	}
}
