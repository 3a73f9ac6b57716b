package packages

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/testkit"
	"nozzle/runner/value"
)

type args = moduletest.Args

func shell(t *testing.T, script string) string {
	t.Helper()
	output, err := exec.Command("bash", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

func write(t *testing.T, path, text string, mode os.FileMode) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), mode); err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, got any, want string) {
	t.Helper()
	if text := value.Str(value.Of(got)); text != want {
		t.Errorf("got %q, want %q", text, want)
	}
}

func converge(t *testing.T, name string, a args) *value.Dict {
	t.Helper()
	return moduletest.Converge(t, module.Call{Diff: true}, name, a)
}

func unchanged(t *testing.T, name string, a args) *value.Dict {
	t.Helper()
	result := moduletest.Run(t, module.Call{}, name, a)
	if result.Value("changed") != false {
		t.Errorf("%s %v changed: %s", name, a, value.Repr(result))
	}
	return result
}

func refused(t *testing.T, name string, a args, message string) {
	t.Helper()
	result := moduletest.Try(t, module.Call{}, name, a)
	if result.Value("failed") != true || !strings.Contains(value.Str(result.Value("msg")), message) {
		t.Errorf("%s %v: want a failure with %q, got %s", name, a, message, value.Repr(result))
	}
}

// publishDeb builds a package with one configuration file, and adds it to the sandbox's repository.
func publishDeb(t *testing.T, name, version, fields string) string {
	t.Helper()
	dir, path := t.TempDir(), fmt.Sprintf("/srv/apt/%s_%s.deb", name, version)
	control := fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: all\nSection: misc\nMaintainer: test\n%sDescription: test\n", name, version, fields)
	write(t, dir+"/DEBIAN/control", control, 0o644)
	write(t, dir+"/DEBIAN/conffiles", "/etc/"+name+".conf\n", 0o644)
	write(t, dir+"/DEBIAN/postinst", "#!/bin/sh\n/usr/sbin/policy-rc.d 2>/dev/null\necho $? >/run/policy\n", 0o755)
	write(t, dir+"/etc/"+name+".conf", "", 0o644)
	shell(t, "dpkg-deb -Zgzip -b "+dir+" "+path)
	data, _ := os.ReadFile(path)
	index, _ := os.ReadFile("/srv/apt/Packages")
	write(t, "/srv/apt/Packages", fmt.Sprintf("%s%sFilename: ./%s\nSize: %d\nSHA256: %x\n\n", index, control, filepath.Base(path), len(data), sha256.Sum256(data)), 0o644)
	return path
}

func TestSandboxAptCache(t *testing.T) {
	testkit.RequireSandbox(t)
	age := func() { shell(t, "touch -d 2020-01-01 /var/lib/apt/lists") }
	age()
	converge(t, "package", args{"name": []string{}, "state": "absent", "update_cache": true, "cache_valid_time": 86400})
	age()
	expect(t, unchanged(t, "package", args{"name": "bash", "update_cache": true, "cache_valid_time": 86400}).Value("cache_updated"), "True")
	expect(t, unchanged(t, "package", args{"name": "bash", "update_cache": true, "cache_valid_time": 86400}).Value("cache_updated"), "False")
}

func TestSandboxApt(t *testing.T) {
	testkit.RequireSandbox(t)
	old := publishDeb(t, "one", "1.0", "")
	publishDeb(t, "one", "1.5", "")
	publishDeb(t, "one", "2.0", "")
	publishDeb(t, "leaf", "1.0", "")
	publishDeb(t, "twig", "1.0", "")
	two := publishDeb(t, "two", "1.0", "Depends: leaf, twig\nProvides: virtual\n")
	version := func() string { return shell(t, "dpkg-query -Wf '${Version}' one") }

	moduletest.Run(t, module.Call{}, "apt", args{"update_cache": true})
	unchanged(t, "apt", args{"name": "one", "state": "latest", "only_upgrade": true})
	diff := value.Field[*value.Dict](converge(t, "package", args{"name": "one=1.0", "policy_rc_d": 101}), "diff")
	expect(t, diff.Value("prepared"), "The following NEW packages will be installed:\n  one\n0 upgraded, 1 newly installed, 0 to remove and 0 not upgraded.")
	expect(t, shell(t, "cat /run/policy; ls /usr/sbin | grep policy-rc || true"), "101")
	converge(t, "apt", args{"name": "one=1.*"})
	unchanged(t, "apt", args{"name": "one=1.*", "state": "latest"})
	refused(t, "apt", args{"name": "nope", "only_upgrade": true}, "No package matching 'nope' is available")
	expect(t, version(), "1.5")

	converge(t, "dpkg_selections", args{"name": "one", "selection": "hold"})
	refused(t, "apt", args{"name": "one", "state": "latest"}, "Held packages")
	converge(t, "dpkg_selections", args{"name": "one", "selection": "install"})
	refused(t, "dpkg_selections", args{"name": "kernel", "selection": "hold"}, "Failed to find package")
	converge(t, "apt", args{"name": "one>=1.6"})
	refused(t, "apt", args{"name": "one=1.0"}, "downgraded")
	refused(t, "apt", args{"deb": old}, "A later version")
	converge(t, "apt", args{"deb": old, "allow_downgrade": true})
	converge(t, "apt", args{"upgrade": true})
	expect(t, version(), "2.0")

	for name, message := range map[string]string{
		"nope": "No package matching 'nope' is available", "one-": "No package matching", "o.e": "No package matching",
		"one=3": "no available installation candidate for one=3", "zz*": "No package(s) matching 'zz*' available",
		"~i": "invalid package spec", "--purge": "not a package name",
	} {
		refused(t, "apt", args{"name": name}, message)
	}
	listed := moduletest.Run(t, module.Call{}, "package_facts", args{})
	packages := value.Field[*value.Dict](value.Field[*value.Dict](listed, "ansible_facts"), "packages")
	expect(t, packages.Value("one"), "[{'arch': 'all', 'category': 'misc', 'name': 'one', 'origin': '', 'source': 'apt', 'version': '2.0'}]")
	// With no PATH to speak of, only a run that starts no process can succeed.
	moduletest.Run(t, module.Call{Env: []string{"PATH=/none"}}, "apt", args{"name": []string{"one=2.0", "bash"}})

	converge(t, "apt", args{"name": "virtual"})
	unchanged(t, "apt", args{"name": "leaf"})
	converge(t, "apt", args{"name": []string{"two", "nope"}, "state": "absent"})
	converge(t, "apt", args{"autoremove": true})
	expect(t, shell(t, "dpkg-query -Wf '${db:Status-Status} ' leaf twig"), "installed config-files")
	converge(t, "apt", args{"name": "tw[io]*", "state": "absent", "purge": true})

	server := httptest.NewServer(http.FileServer(http.Dir("/")))
	defer server.Close()
	converge(t, "apt", args{"deb": server.URL + two})
	refused(t, "apt", args{"deb": server.URL + "/none.deb"}, "404")
}
