package lab

import (
	"cmp"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

// RealClusterRevision is the kubespray release whose downloads the lab's mirror provides.
const RealClusterRevision = "v2.30.0"

// RealClusterScripts are the files of the lab that affect a real cluster, for ReferenceKey.Scripts.
var RealClusterScripts = []string{"real-cluster", "real-cluster.yml", "mirror.sh"}

// EtcdDeployment is a value of kubespray's etcd_deployment_type.
type EtcdDeployment string

// etcd runs as a systemd unit, or as a static pod that kubeadm manages.
const (
	EtcdOnHost      EtcdDeployment = "host"
	EtcdAsStaticPod EtcdDeployment = "kubeadm"
)

// KubernetesVersion is a value of kubespray's kube_version that the mirror provides.
type KubernetesVersion string

// A cluster can be upgraded from PreviousKubernetes to CurrentKubernetes.
const (
	PreviousKubernetes KubernetesVersion = "1.33.4"
	CurrentKubernetes  KubernetesVersion = "1.34.3"
)

// RealClusterOptions describes a cluster. A zero field selects its default: 1 control plane, 2 workers, EtcdOnHost, CurrentKubernetes.
type RealClusterOptions struct {
	ControlPlaneCount, WorkerCount int
	Etcd                           EtcdDeployment
	Version                        KubernetesVersion
}

// RealCluster is a kubeadm cluster that kubespray installed on the lab's hosts.
type RealCluster struct {
	Checkout Checkout
	// Inventory is the path of the inventory file, which has kubespray's group_vars beside it.
	Inventory string
	// Hosts has the control planes' names, then the workers'.
	Hosts []string
	// Version is the kube_version of each playbook run.
	Version KubernetesVersion
}

// InstallRealCluster boots fresh hosts, which belong to the test until it ends, and runs cluster.yml on them under Nozzle.
// It builds the mirror on first use.
func InstallRealCluster(t testing.TB, options RealClusterOptions) *RealCluster {
	t.Helper()
	cluster := &RealCluster{Checkout: ExportKubespray(t, RealClusterRevision), Version: cmp.Or(options.Version, CurrentKubernetes)}
	controlPlaneCount, workerCount := cmp.Or(options.ControlPlaneCount, 1), cmp.Or(options.WorkerCount, 2)
	for i := range controlPlaneCount {
		cluster.Hosts = append(cluster.Hosts, "cp"+strconv.Itoa(i+1))
	}
	for i := range workerCount {
		cluster.Hosts = append(cluster.Hosts, "w"+strconv.Itoa(i+1))
	}
	Output(t, Tool("real-cluster"), "mirror") // may set up the image, which must not change under running hosts
	Up(t, controlPlaneCount, workerCount)
	etcd := cmp.Or(options.Etcd, EtcdOnHost)
	cluster.Inventory = getPrintedPath(t, Tool("real-cluster"), "prepare", cluster.Checkout.Directory, string(etcd))
	cluster.RunPlaybook(t, Nozzle(), "cluster.yml").Succeeded(t)
	cluster.WaitUntilReady(t)
	return cluster
}

// RunPlaybook runs a playbook from the checkout's directory with privilege escalation, whatever its exit status.
// runner is "ansible", "mitogen" or the path of a program.
func (c *RealCluster) RunPlaybook(t testing.TB, runner string, arguments ...string) Run {
	t.Helper()
	return c.runSubcommand(t, append([]string{"play", runner}, arguments...)...)
}

// Upgrade runs upgrade-cluster.yml under Nozzle, which must succeed.
func (c *RealCluster) Upgrade(t testing.TB, version KubernetesVersion) {
	t.Helper()
	c.Version = version
	c.runSubcommand(t, "upgrade", Nozzle()).Succeeded(t)
}

func (c *RealCluster) runSubcommand(t testing.TB, arguments ...string) Run {
	t.Helper()
	run := Measure(t, exec.Command(Tool("real-cluster"), append(arguments, "-e", "kube_version="+string(c.Version))...))
	t.Logf("%s: exit %d in %.0f s", strings.Join(arguments, " "), run.Status, run.Elapsed.Seconds())
	return run
}

// RunKubectl runs kubectl, which must succeed, on the first control plane that has not been reset.
func (c *RealCluster) RunKubectl(t testing.TB, arguments ...string) string {
	t.Helper()
	return Output(t, append([]string{Tool("real-cluster"), "kubectl"}, arguments...)...)
}

// WaitUntilReady waits until every node is Ready, and the rollouts in kube-system are complete.
func (c *RealCluster) WaitUntilReady(t testing.TB) {
	t.Helper()
	c.RunKubectl(t, "wait", "--for=condition=Ready", "nodes", "--all", "--timeout=3m")
	c.RunKubectl(t, "rollout", "status", "--namespace=kube-system", "daemonsets,deployments", "--timeout=3m")
}
