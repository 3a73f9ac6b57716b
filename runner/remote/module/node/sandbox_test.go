package node

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/testkit"
	"nozzle/runner/value"
)

// runScript runs a Bash script that must succeed. In the script, `refute COMMAND` fails if COMMAND succeeds.
func runScript(t *testing.T, script string) {
	t.Helper()
	const preamble = `refute() { if "$@"; then exit 1; fi; }; set -ex; `
	if output, err := exec.Command("bash", "-c", preamble+script).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

// setUpSandbox runs setupScript, and runs cleanupScript when the test ends, because all tests share one sandbox.
func setUpSandbox(t *testing.T, setupScript, cleanupScript string) {
	t.Helper()
	testkit.RequireSandbox(t)
	t.Cleanup(func() { runScript(t, "set +e; "+cleanupScript+"\nrm -rf /etc/kubernetes") })
	runScript(t, setupScript)
}

func assertResultContains(t *testing.T, result *value.Dict, expectedTexts ...string) {
	t.Helper()
	for _, expected := range expectedTexts {
		if actual := value.Repr(result); !strings.Contains(actual, expected) {
			t.Errorf("expected a result with %q, actual %s", expected, actual)
		}
	}
}

func assertVerifyReports(t *testing.T, expectedTexts ...string) {
	t.Helper()
	result := moduletest.Try(t, module.Call{}, "nozzle.kube.verify", nil)
	assertResultContains(t, value.DictOf("failed", result.Value("failed"), "left", result.Value("left")),
		append(expectedTexts, "'failed': True")...)
}

func convergeModule(t *testing.T, name string, arguments moduletest.Args) *value.Dict {
	t.Helper()
	return moduletest.Converge(t, module.Call{}, "nozzle.kube."+name, arguments)
}

func runModule(t *testing.T, name string, arguments moduletest.Args) *value.Dict {
	t.Helper()
	return moduletest.Run(t, module.Call{}, "nozzle.kube."+name, arguments)
}

func TestSandboxUnmountTimesOut(t *testing.T) {
	// This umount blocks unless it is lazy, as the real one does for an unreachable NFS server.
	directory := t.TempDir()
	setUpSandbox(t, `mkdir -p /srv/volume /var/lib/kubelet/pods/a; echo data >/srv/volume/file
		mount --bind /srv/volume /var/lib/kubelet/pods/a; cd `+directory+`
		printf '#!/bin/sh\ncase "$*" in *--lazy*) exec /usr/bin/umount "$@" ;; esac\nsleep 999\n' >umount; chmod +x umount`, "")
	call := module.Call{Env: append(os.Environ(), "PATH="+directory+":"+os.Getenv("PATH"))}
	result := moduletest.Converge(t, call, "nozzle.kube.unmount", moduletest.Args{"timeout": 0.5})
	assertResultContains(t, result, "'reboot_required': True", "did not unmount within")
	convergeModule(t, "wipe", nil)
	runScript(t, "grep data /srv/volume/file; test ! -e /var/lib/kubelet")
}

func TestSandboxZeroTimeoutIsUnlimited(t *testing.T) {
	setUpSandbox(t, "mkdir -p /srv/volume /var/lib/kubelet/pods/a; mount --bind /srv/volume /var/lib/kubelet/pods/a",
		"umount /var/lib/kubelet/pods/a; rm -r /var/lib/kubelet")
	assertResultContains(t, convergeModule(t, "unmount", moduletest.Args{"timeout": 0}), "'reboot_required': False")
}

func TestSandboxWipeKeepsForeignFiles(t *testing.T) {
	// A kubeadm worker: the kubelet and containerd are packages, and etcd and nginx are not the cluster's.
	setUpSandbox(t, `mkdir -p /etc/{kubernetes/backup,nginx} /opt/cni/bin /var/lib/{containerd,etcd}/x /srv/{disk/pods,backup} /root/.kube
		touch /lib/systemd/system/{kubelet,containerd}.service /usr/local/bin/kubectl /etc/nginx/nginx.conf /root/.kube/config
		touch /srv/backup/file; ln -s /srv/disk /var/lib/kubelet; mount --bind /srv/backup /etc/kubernetes/backup`,
		"rm -r /var/lib/{kubelet,containerd,etcd} /lib/systemd/system/{kubelet,containerd}.service /{etc/nginx,opt/cni} "+
			"/usr/local/bin/kubectl")
	moduletest.Refuses(t, module.Call{}, "nozzle.kube.wipe", nil, "/etc/kubernetes/backup")
	assertVerifyReports(t, "/etc/kubernetes")
	runScript(t, "umount /etc/kubernetes/backup")
	convergeModule(t, "wipe", nil)
	runModule(t, "verify", nil)
	runScript(t, `ls -d /srv/backup/file /opt/cni/bin /var/lib/{containerd,etcd}/x /usr/local/bin/kubectl /etc/nginx/nginx.conf
		ls -d /root/.kube/config /var/lib/kubelet; test ! -e /srv/disk/pods`)
}

func TestSandboxWipeKeepsMountBehindSymlink(t *testing.T) {
	setUpSandbox(t, `mkdir -p /srv/{config/backup,kept}; touch /srv/kept/file; ln -s /srv/config /etc/kubernetes
		mount --bind /srv/kept /srv/config/backup`, "umount /srv/config/backup")
	moduletest.Refuses(t, module.Call{}, "nozzle.kube.wipe", nil, "/srv/config/backup")
	runScript(t, "ls /srv/kept/file")
}

func TestSandboxWipeKeepsSharedContainerd(t *testing.T) {
	const tasksDirectory = "/var/lib/containerd/io.containerd.runtime.v2.task/"
	setUpSandbox(t, "mkdir -p /etc/kubernetes "+tasksDirectory+"{k8s.io,default}", "")
	convergeModule(t, "wipe", nil)
	runScript(t, "rmdir "+tasksDirectory+"default")
	convergeModule(t, "wipe", nil)
	runScript(t, "test ! -e /var/lib/containerd")
}

func TestSandboxWipeKeepsCNIDirectoryOfRemainingRuntime(t *testing.T) {
	for name, packagedUnits := range map[string]string{"kubeadm": "{kubelet,containerd}", "kubespray with Docker": "containerd"} {
		t.Run(name, func(t *testing.T) {
			unitPaths := "/lib/systemd/system/" + packagedUnits + ".service"
			setUpSandbox(t, "mkdir -p /etc/cni/net.d; touch /etc/cni/net.d/{10-calico.conflist,.hidden} "+unitPaths,
				"rm -r /etc/cni "+unitPaths)
			assertVerifyReports(t, "/etc/cni")
			convergeModule(t, "wipe", nil)
			runScript(t, `test -d /etc/cni/net.d; test -z "$(ls -A /etc/cni/net.d)"`)
			runModule(t, "verify", nil)
		})
	}
}

func TestSandboxVerifyReportsPodsOfStoppedContainerd(t *testing.T) {
	setUpSandbox(t, "mkdir -p /var/lib/containerd/io.containerd.grpc.v1.cri/sandboxes/{a,b}; touch /lib/systemd/system/containerd.service",
		"rm -r /var/lib/containerd /lib/systemd/system/containerd.service")
	assertResultContains(t, moduletest.Try(t, module.Call{}, "nozzle.kube.verify", nil), "2 pods remain")
}

func TestSandboxWipeKubeOVN(t *testing.T) {
	const unitPath = "/lib/systemd/system/ovs-vswitchd.service"
	for _, testCase := range []struct{ name, setup, check string }{
		{"kube-ovn", "mkdir -p /etc/origin/{ovn,openvswitch}", "test ! -e /etc/openvswitch; test ! -e /etc/origin/ovn"},
		{"packaged Open vSwitch", "mkdir -p /etc/origin/ovn; touch " + unitPath, "test -e /etc/openvswitch; test ! -e /etc/origin/ovn"},
		{"another network plugin", "mkdir /etc/calico", "test -e /etc/openvswitch"},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			setUpSandbox(t, "mkdir /etc/openvswitch; "+testCase.setup, "rm -r /etc/{openvswitch,origin} "+unitPath)
			assertVerifyReports(t)
			convergeModule(t, "wipe", nil)
			runScript(t, testCase.check+"; test ! -e /etc/origin/openvswitch")
		})
	}
}

func TestSandboxWipeFlatcarPrograms(t *testing.T) {
	setUpSandbox(t, `mv /etc/os-release{,.saved}; printf 'NAME="Flatcar"\nID=flatcar\n' >/etc/os-release
		mkdir -p /opt/bin; touch /opt/bin/{kubelet,containerd,python}`, "mv /etc/os-release{.saved,}; rm -r /opt/bin")
	assertVerifyReports(t, "/opt/bin/kubelet")
	convergeModule(t, "wipe", nil)
	runScript(t, `test "$(ls /opt/bin)" = python`)
}

func TestSandboxKubesprayResolverAndLogind(t *testing.T) {
	setUpSandbox(t, `mkdir -p /etc/kubernetes /etc/systemd/logind.conf.d; touch /etc/systemd/logind.conf.d/99-kubelet.conf
		cp /etc/resolv.conf /srv/; echo 'clusterDNS: [10.233.0.3]' >/etc/kubernetes/kubelet-config.yaml
		printf '[Resolve]\nDNS=10.233.0.3\nFallbackDNS=192.0.2.1\nDomains=svc.cluster.local\n' >/etc/systemd/resolved.conf
		printf '%s\n' '# Ansible entries BEGIN' 'nameserver 10.233.0.3' 'nameserver 192.0.2.1' 'options ndots:2 timeout:2 attempts:2' \
			'# Ansible entries END' >/etc/resolv.conf`, "cp /srv/resolv.conf /etc/; rm /etc/systemd/resolved.conf")
	assertVerifyReports(t, "/etc/resolv.conf", "/etc/systemd/resolved.conf", "99-kubelet.conf")
	convergeModule(t, "restore_resolver", nil)
	convergeModule(t, "wipe", nil)
	runModule(t, "verify", nil)
	runScript(t, `test "$(</etc/resolv.conf)" = 'nameserver 192.0.2.1'; test ! -e /etc/systemd/logind.conf.d
		test "$(</etc/systemd/resolved.conf)" = $'[Resolve]\nFallbackDNS=192.0.2.1'`)
}

const createCAScript = `openssl req -x509 -newkey ed25519 -nodes -keyout /dev/null -subj /CN=etcd-ca -out `

func TestSandboxWipeDebianTrustStore(t *testing.T) {
	// The administrator trusts another cluster's CA, which has the same common name.
	const anchors = "/usr/local/share/ca-certificates/"
	setUpSandbox(t, `mv /etc/ssl/certs{,.saved}; mv /etc/ca-certificates.conf{,.saved}; mkdir /etc/ssl/certs
		touch /etc/ca-certificates.conf
		`+createCAScript+anchors+`other.crt; update-ca-certificates; cp -a /etc/ssl/certs /srv/expected
		`+createCAScript+anchors+`etcd-ca.crt; update-ca-certificates; cp -a /etc/ssl/certs /srv/installed; cp `+anchors+`etcd-ca.crt /srv/
		install -D /dev/stdin /etc/ca-certificates/update.d/record <<<$'#!/bin/sh\ncat >/srv/hook-input'`,
		"rm -r /etc/ssl/certs /etc/ca-certificates/update.d/record /srv/{expected,installed} "+anchors+`*.crt
		mv /etc/ssl/certs{.saved,}; mv /etc/ca-certificates.conf{.saved,}`)
	for name, script := range map[string]string{
		"installed":               "true",
		"after kubespray's reset": "rm -f " + anchors + "etcd-ca.crt /etc/ssl/certs/etcd-ca.pem",
	} {
		t.Run(name, func(t *testing.T) {
			runScript(t, "cp -a /srv/installed/. /etc/ssl/certs/; cp /srv/etcd-ca.crt "+anchors+"; "+script)
			assertVerifyReports(t, "ca-certificates.crt")
			convergeModule(t, "wipe", nil)
			runScript(t, `cmp /srv/expected/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
				grep -x -- -/etc/ssl/certs/etcd-ca.pem /srv/hook-input
				test -z "$(find /etc/ssl/certs -xtype l)"; rm /srv/hook-input
				openssl verify -no-CAfile -no-CAstore -CApath /etc/ssl/certs `+anchors+`other.crt; refute openssl verify /srv/etcd-ca.crt`)
		})
	}
}

func TestSandboxWipeGeneratedTrustStores(t *testing.T) {
	for name, store := range map[string]struct{ anchor, bundle, program string }{
		"Red Hat": {"/etc/pki/ca-trust/source/anchors/etcd-ca.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "update-ca-trust"},
		"SUSE":    {"/etc/pki/trust/anchors/etcd-ca.pem", "/var/lib/ca-certificates/ca-bundle.pem", "update-ca-certificates"},
		"Clear":   {"/etc/ca-certs/trusted/etcd-ca.pem", "/var/cache/ca-certs/compat/ca-roots.pem", "clrtrust"},
	} {
		t.Run(name, func(t *testing.T) {
			setUpSandbox(t, "mkdir -p $(dirname "+store.anchor+" "+store.bundle+"); "+createCAScript+store.anchor+
				"; cp "+store.anchor+" "+store.bundle,
				"rm "+store.anchor+" "+store.bundle)
			call, _ := moduletest.StandIns(t, map[string]string{store.program: "cat " + store.anchor + " >" + store.bundle + " || true"})
			assertVerifyReports(t, store.anchor, store.bundle)
			moduletest.Converge(t, call, "nozzle.kube.wipe", nil)
			runScript(t, "test ! -e "+store.anchor+"; test ! -s "+store.bundle)
		})
	}
}

func TestSandboxEtcdBackupsAreKeptAndListed(t *testing.T) {
	backups := []string{"/var/backups/etcd-2027-01-08_14:52:41", "/var/backups/etcd-events-20270108T145241Z-before-removing-a1.db"}
	paths := strings.Join(backups, " ")
	setUpSandbox(t, "mkdir -p /etc/kubernetes /var/backups/etcd-notes "+paths, "rm -r /var/backups/etcd-*")
	moduletest.Holds(t, runModule(t, "inspect", nil), moduletest.Args{"etcd_backups": backups})
	assertResultContains(t, convergeModule(t, "wipe", nil), backups...)
	runScript(t, "ls -d "+paths+"; mkdir -p /etc/kubernetes/etcd-2027-01-08_00:00:00")
	result := runModule(t, "inspect", moduletest.Args{"layout": map[string]any{"etcd_backup_prefix": "/etc/kubernetes"}})
	assertResultContains(t, result, "a reset would delete with /etc/kubernetes")
}
