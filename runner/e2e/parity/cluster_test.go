package parity

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
)

// makeMirror fills the folder $0 with what kubespray downloads, from the programs of the lab in $1, and writes the
// variables that point there. Debian has neither etcdutl nor nerdctl, which are only installed: others stand in.
const makeMirror = `
	cd "$0"; image=$1/image/usr
	mkdir -p parts/bin parts/etcd-v3.5.25-linux-amd64
	cp $image/bin/{containerd*,ctr} parts/bin
	cp $image/bin/{etcd,etcdctl} parts/etcd-*
	cp $image/bin/true parts/etcd-v3.5.25-linux-amd64/etcdutl
	cp $image/bin/echo parts/nerdctl
	cp $image/sbin/runc $1/k8s/bin/{kubeadm,kubectl,kubelet} .
	pack() { tar -C "$2" -c "${@:3}" | gzip -1 >"$1"; }
	pack etcd parts etcd-v3.5.25-linux-amd64; pack containerd parts bin; pack nerdctl parts nerdctl
	pack crictl $1/bin crictl; pack cni $image/lib/cni ./bridge ./loopback
	rm -r parts
	for name in *; do
		kind=binary; [[ $name != @(containerd|nerdctl) ]] || kind=archive
		echo "${name}_download_url: file://{{ mirror }}/$name"
		echo "${name}_${kind}_checksum: sha256:$(sha256sum <$name | cut -c-64)"
	done >.vars.yml`

// The control plane is where real Ansible stops without a network, since kubeadm pulls its images.
const (
	firstPlayLeftOut = "- name: Install the control plane"
	offline          = `{download_container: false, kube_network_plugin: cni, etcd_version: 3.5.25, containerd_version: 1.7.29, containerd_runc_runtime: {name: runc, type: io.containerd.runc.v2, engine: "", root: "", options: {SystemdCgroup: "true"}}}`
)

func TestCluster(t *testing.T) {
	lab.Require(t, "NOZZLE_SOAK", "KUBESPRAY_DIR")
	mirror := scratch(t)
	lab.Must(t, os.Chmod(mirror, 0o755))
	lab.Output(t, "bash", "-ec", makeMirror, mirror, lab.Dir())
	t.Setenv("LAB_BIND", mirror)
	inventory := lab.Read(t, lab.Up(t, 1, 1))

	install := func(program, out string) { installCluster(t, program, inventory, mirror, out) }
	nozzle, ansible := underNozzle(t, install), underAnsible(t, install)
	// Where hosts include different files, Ansible's order of the includes depends on which host answered first.
	for _, dir := range []string{ansible, nozzle} {
		lab.Output(t, "sort", "-o", dir+"/outcome", dir+"/outcome")
	}
	// etcd's CA and the name of its backup are new each time, and the kubelet keeps restarting until it has a control plane.
	sameFile(t, ansible, nozzle, "outcome", `content /etc/ssl/certs/ca-certificates.crt|file /var/backups/etcd-|(active|process) kubelet`)
}

func installCluster(t *testing.T, program, hosts, mirror, out string) {
	work := t.TempDir()
	lab.Output(t, "cp", "-r", os.Getenv("KUBESPRAY_DIR")+"/.", work)
	plays, _, found := strings.Cut(lab.Read(t, work+"/playbooks/cluster.yml"), firstPlayLeftOut)
	if !found {
		t.Fatalf("cluster.yml lacks %q", firstPlayLeftOut)
	}
	lab.Write(t, work+"/playbooks/cluster.yml", plays)
	inventory := lab.Write(t, work+"/inventory/sample/inventory.ini", hosts)
	lab.Do(t, "up", "1", "1")

	command := lab.Command("env", "LC_ALL=C.UTF-8", "ANSIBLE_DISPLAY_SKIPPED_HOSTS=true",
		"ANSIBLE_CACHE_PLUGIN_CONNECTION="+work+"/facts", "ANSIBLE_SSH_CONTROL_PATH_DIR="+scratch(t),
		program, "-i", inventory, "-b", "cluster.yml", "-e", "mirror="+mirror, "-e", "@"+mirror+"/.vars.yml", "-e", offline)
	command.Dir = work
	run := lab.Measure(t, command)
	t.Logf("took %s", run.Elapsed)
	outcome := lab.Output(t, lab.Tool("results"), lab.Write(t, out+"/output", run.Output))
	for _, host := range []string{"cp1", "w1"} {
		for line := range strings.Lines(lab.Do(t, "state", host)) {
			outcome += fmt.Sprint(host, " ", line)
		}
	}
	lab.Write(t, out+"/outcome", outcome)
	run.Succeeded(t)
}
