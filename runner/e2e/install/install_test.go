//go:build linux

package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"nozzle/runner/e2e/lab"
)

func checkout(t *testing.T) string {
	dir, err := filepath.Abs("../../..")
	lab.Must(t, err)
	return dir
}

func clone(t *testing.T) string {
	dir := t.TempDir() + "/nozzle"
	lab.Output(t, "git", "clone", "--quiet", "file://"+checkout(t), dir)
	return dir
}

// in runs a script in a directory. It must succeed.
func in(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := exec.Command("bash", append([]string{"-ec", "set -o pipefail; " + script, "bash"}, args...)...)
	cmd.Dir = dir
	return lab.Measure(t, cmd).Succeeded(t).Output
}

func says(t *testing.T, output string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(output, phrase) {
			t.Errorf("the output lacks %q:\n%s", phrase, output)
		}
	}
}

func TestInstalledProgramsRemoveNodes(t *testing.T) {
	lab.Require(t, "NOZZLE_SOAK", "KUBESPRAY_DIR")
	source, dir := clone(t), t.TempDir()
	in(t, source, `make dist PLATFORMS=linux/$2 DIST="$1"; GOBIN=$1/go go install ./cmd/nozzle`, dir, runtime.GOARCH)
	// Nothing may depend on the checkout.
	lab.Must(t, os.RemoveAll(source))
	says(t, in(t, dir, `sha256sum -c SHA256SUMS; dpkg-deb -x ./*.deb deb; mkdir tar; tar -C tar --strip-components=1 -xf ./*.tar.gz`),
		".deb: OK", ".rpm: OK", ".tar.gz: OK")
	for _, prefix := range []string{"deb/usr", "tar"} {
		says(t, in(t, dir, `cd "$1/share"; zcat man/man1/nozzle.1.gz; cat doc/nozzle/*; ls bash-completion/*/nozzle zsh/*/_nozzle fish/*/nozzle.fish`, prefix),
			".TH ", "Apache License", "======== The Go standard library", "======== k8s.io/client-go@")
	}
	programs := []string{"deb/usr/bin/nozzle", "tar/bin/nozzle", "go/nozzle"}

	t.Run("built-in", func(t *testing.T) {
		inventory := lab.Up(t, 1, len(programs)+1)
		lab.Do(t, "cluster")
		for i, program := range programs {
			node := "w" + strconv.Itoa(i+2)
			cmd := lab.Command(filepath.Join(dir, program), "-i", inventory, "-b", "nozzle.kube.remove_node", "-e", "node="+node, "-e", "skip_confirmation=yes")
			cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "ANSIBLE_HOST_KEY_CHECKING=False")
			lab.Measure(t, cmd).Succeeded(t)
			lab.Sh(t, node, "test ! -e /etc/kubernetes; test ! -e /var/lib/kubelet")
		}
		if nodes := lab.Sh(t, "cp1", "kubectl get nodes -o name 2>/dev/null"); nodes != "node/cp1\nnode/w1\n" {
			t.Errorf("the nodes that are left:\n%s", nodes)
		}
	})

	trial := func(t *testing.T, runner string) string {
		out := t.TempDir()
		lab.Output(t, lab.Tool("trial"), runner, os.Getenv("KUBESPRAY_DIR"), "remove-node", out)
		return out + "/outcome"
	}
	reference := os.Getenv("TRIAL_OUTCOME")
	if reference == "" {
		reference = trial(t, "ansible")
	}
	for _, program := range programs {
		t.Run("kubespray/"+program, func(t *testing.T) {
			lab.Output(t, "diff", reference, trial(t, filepath.Join(dir, program)))
		})
	}
}

func TestMakeInstallAndUninstall(t *testing.T) {
	lab.Require(t)
	root := t.TempDir() + "/a root"
	// -o keeps make from building the program again.
	const makeLine = `make -s -o build "$1" BIN="$2" DESTDIR="$3" PREFIX=/usr; cd "$3"; find . -type f -size +0 -printf '%m %P\n' | LC_ALL=C sort`
	want := `644 usr/share/bash-completion/completions/nozzle
644 usr/share/fish/vendor_completions.d/nozzle.fish
644 usr/share/man/man1/nozzle.1
644 usr/share/zsh/site-functions/_nozzle
755 usr/bin/nozzle
`
	if got := in(t, checkout(t), makeLine, "install", lab.Nozzle(), root); got != want {
		t.Errorf("installed:\n%swant:\n%s", got, want)
	}
	if got := in(t, checkout(t), makeLine, "uninstall", lab.Nozzle(), root); got != "" {
		t.Errorf("left:\n%s", got)
	}
}

func TestDemoFromACloneAsAnOrdinaryUser(t *testing.T) {
	lab.Require(t, "NOZZLE_SOAK")
	const nobody = 65534
	source := clone(t)
	home := filepath.Dir(source)
	in(t, home, `chmod 755 ..; chown -R "$1:$1" .`, strconv.Itoa(nobody))
	// The modules come from the usual proxy, into empty caches.
	cmd := exec.Command("make", "demo")
	cmd.Dir, cmd.Env = source, append(os.Environ(), "HOME="+home, "GOPATH="+home+"/go", "GOMODCACHE=", "GOCACHE="+home+"/cache")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	says(t, lab.Measure(t, cmd).Succeeded(t).Output, "Type 'yes'", "PLAY RECAP", "Kubernetes is gone from w2")
}
