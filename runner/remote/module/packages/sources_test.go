package packages

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/testkit"
	"nozzle/runner/value"
)

func content(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

// newKey has gpg make a key, and returns the path of its armored form and its fingerprint.
func newKey(t *testing.T) (path, fingerprint string) {
	home := t.TempDir()
	return home + "/key.asc", shell(t, "export GNUPGHOME="+home+`; chmod 700 $GNUPGHOME
		gpg -q --batch --passphrase '' --quick-gen-key test rsa2048 2>/dev/null
		gpg -a --export >$GNUPGHOME/key.asc
		gpg -k --with-colons 2>/dev/null | awk -F: '/^fpr/ {print $10; exit}'`)
}

func TestYumRepository(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/all.repo", "# mine\r\n[other]\r\nbaseurl=x", 0o644)
	repository := args{"name": "a", "file": "all", "reposdir": dir, "description": "d\n[evil]", "baseurl": []string{"u1", "u2"}, "gpgcheck": true, "exclude": "p,q", "cost": 5}
	converge(t, "yum_repository", repository)
	repository["description"] = "d"
	converge(t, "yum_repository", repository)
	expect(t, content(dir+"/all.repo"), "# mine\r\n[other]\r\nbaseurl=x\n[a]\nbaseurl = u1\n\tu2\ncost = 5\nexclude = p q\ngpgcheck = 1\nname = d\n\n")
	for _, name := range []string{"other", "a"} {
		converge(t, "yum_repository", args{"name": name, "file": "all", "reposdir": dir, "state": "absent"})
	}
	expect(t, shell(t, "ls "+dir), "")
	refused(t, "yum_repository", args{"name": "a", "reposdir": dir}, "needs baseurl, metalink or mirrorlist")
}

func TestSandboxAptSources(t *testing.T) {
	testkit.RequireSandbox(t)
	unchanged(t, "apt_repository", args{"repo": "deb [trusted=yes]  file:/srv/apt ./ # note"})
	remote := args{"repo": "deb [arch=amd64] https://u:p@ex.invalid/a-b/c stable main", "update_cache": false}
	expect(t, converge(t, "apt_repository", remote).Value("sources_added"), "['/etc/apt/sources.list.d/ex_invalid_a_b_c.list']")
	remote["state"] = "absent"
	converge(t, "apt_repository", remote)
	refused(t, "apt_repository", args{"repo": "deb file:/none ./", "update_cache_retries": 1}, "Failed to update apt cache")
	refused(t, "apt_repository", args{"repo": "nonsense"}, "Invalid repository string")
	expect(t, shell(t, "ls /etc/apt/sources.list.d"), "")
	write(t, aptSources, "# deb [trusted=yes] file:/srv/apt ./ # why\n", 0o644)
	converge(t, "apt_repository", args{"repo": "deb [trusted=yes] file:/srv/apt ./"})
	expect(t, content(aptSources), "deb [trusted=yes] file:/srv/apt ./ # why\n")

	path, fingerprint := newKey(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, path) }))
	defer server.Close()
	trusted := publishSignedRepository(t, filepath.Dir(path))
	for _, a := range []args{
		{"url": server.URL}, {"data": content(path), "keyring": aptKeyring + ".d/own.asc"},
		{"id": fingerprint, "keyserver": strings.Replace(server.URL, "http", "hkp", 1)},
	} {
		converge(t, "apt_key", a)
		expect(t, trusted(), "True")
		converge(t, "apt_key", args{"id": "0x" + fingerprint[24:], "state": "absent"})
		expect(t, trusted(), "False")
	}
	refused(t, "apt_key", args{"id": "DEADBEEF", "file": path}, "nothing was added")

	source := args{"name": "My Repo_1", "uris": "file:/srv/apt", "suites": "./", "by_hash": false, "signed_by": server.URL}
	expect(t, converge(t, "deb822_repository", source).Value("repo"),
		"By-Hash: no\nX-Repolib-Name: My Repo_1\nSigned-By: /etc/apt/keyrings/my-repo-1.asc\nSuites: ./\nTypes: deb\nURIs: file:/srv/apt\n")
	source["signed_by"] = content(path)
	converge(t, "deb822_repository", source)
	shell(t, "rm "+aptSources+"; apt-get indextargets")
	converge(t, "deb822_repository", args{"name": "My Repo_1", "state": "absent"})
	expect(t, shell(t, "find /etc/apt/keyrings /etc/apt/sources.list.d -type f"), "")
}

func TestSandboxDebconf(t *testing.T) {
	testkit.RequireSandbox(t)
	expect(t, converge(t, "debconf", args{"name": "one", "question": "one/q", "vtype": "boolean", "value": true}).Value("current"), "{'one/q': 'true'}")
	converge(t, "debconf", args{"name": "one", "question": "one/m", "vtype": "multiselect", "value": []string{"b", "a"}})
	result := converge(t, "debconf", args{"name": "one", "question": "one/p", "vtype": "password", "value": "sesame"})
	expect(t, strings.Contains(value.Repr(result), "sesame"), "False")
	refused(t, "debconf", args{"name": "one", "question": "one/s", "vtype": "string", "value": "a\nb c d e"}, "line break")
}

// TestSandboxSubscription runs against a stand-in for subscription-manager, which needs Red Hat's servers.
func TestSandboxSubscription(t *testing.T) {
	testkit.RequireSandbox(t)
	write(t, "/usr/local/bin/subscription-manager", `#!/bin/sh
case "$1 $2" in
identity*) test -e /run/registered ;;
register*) echo "$* <$(cat)>" >/run/registered ;;
unregister*) rm /run/registered ;;
attach*) printf 'Subscription Name: S\nSerial: 1\nPool ID: %s\n' "${2#*=}" >/run/pools ;;
list*) cat /run/pools || true ;;
"repos --list") for id in base extra; do echo "Repo ID: $id"; echo "Enabled: $(grep -cs -e --enable=$id /run/repos)"; done ;;
repos*) echo "$*" >/run/repos ;;
esac`, 0o755)
	changes := func(a args) {
		t.Helper()
		expect(t, moduletest.Run(t, module.Call{}, "redhat_subscription", a).Value("changed"), "True")
		unchanged(t, "redhat_subscription", a)
	}
	changes(args{"username": "u", "password": "sesame", "auto_attach": true, "server_proxy_password": "hidden", "pool_ids": "ab", "syspurpose": args{"role": "r", "sync": true}})
	expect(t, content("/run/registered"), "register --auto-attach --username=u <sesame>\n")
	expect(t, strings.TrimSpace(content("/etc/rhsm/rhsm.conf")), "[server]\nproxy_password = hidden")
	expect(t, content("/etc/rhsm/syspurpose/syspurpose.json"), `{"role": "r"}`)
	converge(t, "rhsm_repository", args{"name": "ba*"})
	converge(t, "rhsm_repository", args{"name": "extra", "purge": true})
	expect(t, content("/run/repos"), "repos --disable=base --enable=extra\n")
	refused(t, "rhsm_repository", args{"name": "nope"}, "not a valid repository ID")
	changes(args{"state": "absent"})
}
