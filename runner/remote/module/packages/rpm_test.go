package packages

import (
	"archive/zip"
	"fmt"
	"strings"
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/testkit"
	"nozzle/runner/value"
)

// requireExtras installs dnf, zypper, rpm and pip, and builds a repository of RPM packages in /srv/rpm.
func requireExtras(t *testing.T) {
	testkit.RequireSandbox(t)
	shell(t, `test -d /srv/rpm && exit
		dpkg --force-unsafe-io -i /srv/extras/*.deb
		build() {
			printf 'Name: %s\nVersion: %s\nRelease: 1\nSummary: t\nLicense: MIT\nBuildArch: noarch\n%b\n%%description\nt\n%%files\n' "$@" >/tmp/spec
			rpmbuild --quiet -bb --define '_rpmdir /srv/rpm' /tmp/spec
		}
		build one 1.0 ''; build one 2.0 ''; build leaf 1.0 ''; build two 1.0 'Requires: leaf\nProvides: virtual'
		createrepo_c --quiet /srv/rpm; mkdir -p /etc/yum.repos.d; rpm --initdb`)
	t.Cleanup(func() { shell(t, "rpm -qa | xargs -r rpm -e") })
}

func installedRPMs(t *testing.T) string {
	return shell(t, "rpm -qa --qf '%{NAME}-%{VERSION}\n' | sort | xargs")
}

func TestSandboxDnf(t *testing.T) {
	requireExtras(t)
	converge(t, "yum_repository", args{"name": "test", "description": "t", "baseurl": "file:///srv/rpm", "gpgcheck": false})
	with := func(a args) args { a["releasever"] = "1"; return a }
	expect(t, unchanged(t, "dnf", with(args{"update_cache": true})).Value("msg"), "Cache updated")
	expect(t, moduletest.Run(t, module.Call{Check: true}, "dnf", with(args{"name": "one-1.0"})).Value("results"), "['Installed: one-1.0-1.noarch']")
	unchanged(t, "dnf", with(args{"name": "one", "state": "latest", "update_only": true}))
	converge(t, "package", with(args{"use": "yum", "name": "one-1.0, virtual", "update_cache": true}))
	unchanged(t, "dnf", with(args{"use": "dnf", "name": "one"}))
	expect(t, converge(t, "dnf", with(args{"name": "one", "state": "latest"})).Value("results"), "['Installed: one-2.0-1.noarch', 'Removed: one-1.0-1.noarch']")
	unchanged(t, "dnf", with(args{"name": []string{"one-1.0", "one >= 1.5", "/srv/rpm/noarch/one-1.0-1.noarch.rpm"}}))
	converge(t, "dnf", with(args{"name": "one-1.0", "allow_downgrade": true}))
	refused(t, "dnf", with(args{"name": "/srv/rpm/noarch/one-2.0-1.noarch.rpm"}), "GPG check FAILED")
	converge(t, "dnf", with(args{"name": "/srv/rpm/noarch/one-2.0-1.noarch.rpm", "disable_gpg_check": true}))
	expect(t, len(value.Items(unchanged(t, "dnf", with(args{"list": "one"})).Value("results"))), "3")
	expect(t, moduletest.Try(t, module.Call{}, "dnf", with(args{"name": "nope"})).Value("failures"), "['No package nope available.']")
	converge(t, "dnf", with(args{"name": "tw*,nope", "state": "absent"}))
	expect(t, installedRPMs(t), "leaf-1.0 one-2.0")
	converge(t, "dnf", with(args{"autoremove": true}))
	listed := value.Field[*value.Dict](unchanged(t, "package_facts", args{"manager": "dnf"}), "ansible_facts")
	expect(t, listed.Value("packages"), "{'one': [{'arch': 'noarch', 'epoch': None, 'name': 'one', 'release': '1', 'source': 'rpm', 'version': '2.0'}]}")

	path, fingerprint := newKey(t)
	refused(t, "rpm_key", args{"key": path, "fingerprint": strings.Repeat("A", 40)}, "does not match")
	converge(t, "rpm_key", args{"key": path, "fingerprint": []string{strings.Repeat("A", 40), fingerprint}})
	converge(t, "rpm_key", args{"key": fingerprint[32:], "state": "absent"})
}

func TestSandboxZypper(t *testing.T) {
	requireExtras(t)
	// Debian's rpm keeps its database in the user's home, and zypper in the system's place.
	write(t, "/etc/rpm/macros.test", "%_dbpath /var/lib/rpm\n", 0o644)
	repository := func(a args) {
		t.Helper()
		expect(t, moduletest.Run(t, module.Call{}, "zypper_repository", a).Value("changed"), "True")
		unchanged(t, "zypper_repository", a)
	}
	repository(args{"name": "test", "repo": "file:///srv/rpm", "disable_gpg_check": true})
	repository(args{"name": "renamed", "repo": "file:///srv/rpm/", "disable_gpg_check": true, "priority": 5, "description": "a b"})
	diff := value.Field[*value.Dict](converge(t, "package", args{"use": "zypper", "name": "one=1.0,two", "update_cache": true}), "diff")
	expect(t, diff.Value("prepared"), "install: leaf, one, two\n")
	converge(t, "zypper", args{"name": "*", "state": "latest"})
	unchanged(t, "zypper", args{"name": "one", "state": "latest"})
	expect(t, installedRPMs(t), "leaf-1.0 one-2.0 two-1.0")
	converge(t, "zypper", args{"name": "two,nope", "state": "absent"})
	converge(t, "zypper", args{"name": "-leaf"})
	expect(t, installedRPMs(t), "one-2.0")
	refused(t, "zypper", args{"name": "nope"}, "No provider of 'nope' found")
	repository(args{"name": "renamed", "state": "absent"})
}

func TestSandboxPip(t *testing.T) {
	requireExtras(t)
	dir := t.TempDir()
	for _, version := range []string{"1.0", "2.0"} {
		var wheel strings.Builder
		archive := zip.NewWriter(&wheel)
		for name, text := range map[string]string{
			"METADATA": "Metadata-Version: 2.1\nName: one\nVersion: " + version, "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true", "RECORD": "",
		} {
			file, _ := archive.Create("one-" + version + ".dist-info/" + name)
			fmt.Fprint(file, text)
		}
		archive.Close()
		write(t, dir+"/one-"+version+"-py3-none-any.whl", wheel.String(), 0o644)
	}
	with := func(a args) args {
		a["chdir"], a["virtualenv"], a["virtualenv_command"] = dir, "env", "python3 -m venv"
		if a["state"] != "absent" {
			a["extra_args"] = "--no-index --find-links ."
		}
		return a
	}
	converge(t, "pip", with(args{"name": "one>0.5,<2", "umask": "077"}))
	expect(t, shell(t, "cd "+dir+"/env/lib/*/*; stat -c '%n %a' one-*"), "one-1.0.dist-info 700")
	converge(t, "pip", with(args{"name": "one", "state": "latest"}))
	converge(t, "pip", with(args{"name": "one", "state": "absent"}))
}
