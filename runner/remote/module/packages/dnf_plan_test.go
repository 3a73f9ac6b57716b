package packages

import (
	"strings"
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
)

func TestSandboxDnfRequests(t *testing.T) {
	requireExtras(t)
	shell(t, `build() {
			printf 'Name: %s\nVersion: %s\nRelease: 1\nSummary: t\nLicense: MIT\nBuildArch: noarch\n%b\n%%description\nt\n%%files\n' "$@" >/tmp/spec
			rpmbuild --quiet -bb --define '_rpmdir /srv/requests' /tmp/spec
		}
		build kubelet 1.29.1 ''; build kubelet 1.29.5 ''; build kubelet 1.30.0 ''; build php-cli 1 ''; build php-fpm 1 ''
		build vim-enhanced 1 'Provides: vim'; build containerd 1 'Provides: runc'; build runc 1 ''
		createrepo_c --quiet /srv/requests; mkdir -p /srv/requests/repos
		printf '[requests]\nbaseurl=file:///srv/requests\ngpgcheck=0\n' >/srv/requests/repos/requests.repo
		printf '[main]\nreposdir=/srv/requests/repos\n' >/srv/requests/dnf.conf`)
	for _, test := range []struct {
		name, before string
		arguments    args
		expected     string
	}{
		{"latest within a glob", "kubelet-1.29.1", args{"name": "kubelet-1.29*", "state": "latest"}, "kubelet-1.29.5"},
		{"latest of an exact version", "kubelet-1.29.1", args{"name": "kubelet-1.29.1", "state": "latest"}, "kubelet-1.29.1"},
		{"latest below a bound", "kubelet-1.29.1", args{"name": "kubelet < 1.30", "state": "latest"}, "kubelet-1.29.5"},
		{"a bound does not downgrade", "kubelet-1.30.0", args{"name": "kubelet < 1.30"}, "kubelet-1.30.0"},
		{"a bound with allow_downgrade", "kubelet-1.30.0", args{"name": "kubelet < 1.30", "allow_downgrade": true}, "kubelet-1.29.5"},
		{"a glob with one match installed", "php-cli-1", args{"name": "php-*"}, "php-cli-1 php-fpm-1"},
		{"latest of such a glob", "php-cli-1", args{"name": "php-*", "state": "latest"}, "php-cli-1 php-fpm-1"},
		{"update_only installs nothing", "php-cli-1", args{"name": "php-*,runc", "update_only": true}, "php-cli-1"},
		{"latest keeps an excluded package", "kubelet-1.29.1", args{"name": "kubelet", "state": "latest", "exclude": "kube*"}, "kubelet-1.29.1"},
		{"absent keeps an excluded package", "php-cli-1", args{"name": "php-*", "state": "absent", "exclude": "php-cli"}, "php-cli-1"},
		{"absent removes a provider", "vim-enhanced-1", args{"name": "vim", "state": "absent"}, ""},
		{"absent prefers an available name", "containerd-1", args{"name": "runc", "state": "absent"}, "containerd-1"},
		{"present prefers an available name", "containerd-1", args{"name": "runc"}, "containerd-1 runc-1"},
	} {
		t.Run(test.name, func(t *testing.T) {
			shell(t, "rpm -qa | xargs -r rpm -e; rpm -i /srv/requests/noarch/"+test.before+"-1.noarch.rpm")
			test.arguments["conf_file"], test.arguments["releasever"] = "/srv/requests/dnf.conf", "1"
			expect(t, moduletest.Run(t, module.Call{}, "dnf", test.arguments).Value("changed") == (test.before != test.expected), "True")
			expect(t, installedRPMs(t), test.expected)
		})
	}
	t.Run("download_dir", func(t *testing.T) {
		directory := t.TempDir()
		moduletest.Run(t, module.Call{}, "dnf", args{
			"name": "php-fpm", "download_only": true, "download_dir": directory, "conf_file": "/srv/requests/dnf.conf", "releasever": "1",
		})
		expect(t, shell(t, "ls "+directory), "php-fpm-1-1.noarch.rpm")
	})
}

func TestDnf5DownloadDirectory(t *testing.T) {
	call, getCommands := moduletest.StandIns(t, map[string]string{
		"rpm":  `case $* in *--whatprovides*) exit 1 ;; esac`,
		"dnf5": `case $* in *--destdir*) echo 'Unknown argument "--destdir" for command "install".' >&2; exit 2 ;; esac`,
	})
	moduletest.Run(t, call, "dnf", args{"name": "one", "use_backend": "dnf5", "download_only": true, "download_dir": "/srv/cache"})
	if actual := getCommands(); !strings.Contains(actual, "--downloadonly --setopt=destdir=/srv/cache one") {
		t.Errorf("expected the option destdir, actual %q", actual)
	}
}
