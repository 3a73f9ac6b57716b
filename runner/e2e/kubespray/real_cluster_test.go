package kubespray

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
)

var (
	removeNodeArguments = []string{"remove-node.yml", "-e", "node=w2", "-e", "skip_confirmation=yes"}
	resetArguments      = []string{"reset.yml", "-e", "reset_confirmation=yes"}
)

// comparedPlaybooks names the subdirectories in which runLifeCycle records a playbook run.
var comparedPlaybooks = []string{"remove-node.yml", "reset.yml"}

// TestRealClusterLifeCycle runs the life cycle under Nozzle, and compares remove-node.yml and reset.yml with Ansible's.
func TestRealClusterLifeCycle(t *testing.T) {
	lab.Require(t, "NOZZLE_SOAK", "KUBESPRAY_GIT")
	actual := t.ArtifactDir()
	succeeded := t.Run("nozzle", func(t *testing.T) {
		cluster := runLifeCycle(t, lab.Nozzle(), actual)
		cluster.RunPlaybook(t, lab.Nozzle(), "cluster.yml").Succeeded(t)
		assertNodes(t, cluster, "cp1", "w1", "w2")
	})
	if !succeeded {
		return
	}
	var expected string
	t.Run("ansible", func(t *testing.T) { expected = getLifeCycleReference(t, actual) })
	if expected == "" || !hasRecordedRuns(actual) { // a subtest failed, or -run excluded it
		return
	}
	for _, playbook := range comparedPlaybooks {
		t.Run(playbook, func(t *testing.T) {
			assertEqualOutcomes(t, filepath.Join(expected, playbook), filepath.Join(actual, playbook), readMaskedState)
		})
	}
}

// TestRealClusterTopologies installs the topologies that TestRealClusterLifeCycle does not.
func TestRealClusterTopologies(t *testing.T) {
	lab.Require(t, "NOZZLE_SOAK", "KUBESPRAY_GIT")
	for _, test := range []struct {
		etcd                 lab.EtcdDeployment
		expectedEtcdPodCount int
	}{{lab.EtcdOnHost, 0}, {lab.EtcdAsStaticPod, 3}} {
		t.Run("3-control-planes-etcd-"+string(test.etcd), func(t *testing.T) {
			cluster := lab.InstallRealCluster(t, lab.RealClusterOptions{ControlPlaneCount: 3, WorkerCount: 1, Etcd: test.etcd})
			assertNodes(t, cluster, "cp1", "cp2", "cp3", "w1")
			pods := cluster.RunKubectl(t, "get", "pods", "--namespace=kube-system", "--selector=component=etcd", "--output=name")
			if actual := strings.Count(pods, "pod/"); actual != test.expectedEtcdPodCount {
				t.Errorf("expected %d etcd pods, actual %d", test.expectedEtcdPodCount, actual)
			}
		})
	}
}

// runLifeCycle installs a cluster, removes a worker, adds it again, upgrades the cluster and resets it.
// runner runs comparedPlaybooks, which are recorded in outputDirectory. Nozzle runs the others.
func runLifeCycle(t *testing.T, runner, outputDirectory string) *lab.RealCluster {
	cluster := lab.InstallRealCluster(t, lab.RealClusterOptions{Version: lab.PreviousKubernetes})
	assertNodes(t, cluster, "cp1", "w1", "w2")

	// Every replica starts on w2, so that the drain has pods to evict.
	cluster.RunKubectl(t, "cordon", "w1")
	cluster.RunKubectl(t, "create", "deployment", "workload", "--replicas=2", "--image=10.77.0.1:5000/pause:3.10")
	waitForWorkload(t, cluster)
	cluster.RunKubectl(t, "uncordon", "w1")
	recordPlaybookRun(t, cluster, runner, removeNodeArguments, outputDirectory, func() {
		assertNodes(t, cluster, "cp1", "w1")
		waitForWorkload(t, cluster)
	})

	cluster.RunPlaybook(t, lab.Nozzle(), "scale.yml", "--limit=w2").Succeeded(t)
	assertNodes(t, cluster, "cp1", "w1", "w2")

	cluster.Upgrade(t, lab.CurrentKubernetes)
	assertNodes(t, cluster, "cp1", "w1", "w2")
	waitForWorkload(t, cluster)

	recordPlaybookRun(t, cluster, runner, resetArguments, outputDirectory, func() {
		for _, host := range cluster.Hosts {
			lab.Sh(t, host, "test ! -e /etc/kubernetes; test ! -e /var/lib/kubelet; test ! -e /var/lib/etcd")
		}
	})
	return cluster
}

func waitForWorkload(t *testing.T, cluster *lab.RealCluster) {
	t.Helper()
	cluster.RunKubectl(t, "rollout", "status", "deployment/workload", "--timeout=3m")
}

// assertNodes requires that exactly these nodes exist, and are Ready at cluster.Version.
func assertNodes(t *testing.T, cluster *lab.RealCluster, names ...string) {
	t.Helper()
	cluster.WaitUntilReady(t)
	var expected strings.Builder
	for _, name := range names {
		fmt.Fprintf(&expected, "%s=v%s ", name, cluster.Version)
	}
	const format = "jsonpath={range .items[*]}{.metadata.name}={.status.nodeInfo.kubeletVersion} {end}"
	actual := cluster.RunKubectl(t, "get", "nodes", "--output", format)
	if actual != expected.String() {
		t.Fatalf("nodes: expected %q, actual %q", expected.String(), actual)
	}
}

// recordPlaybookRun writes initial-state, output and state to a directory named after the playbook. verify runs before the last.
func recordPlaybookRun(t *testing.T, cluster *lab.RealCluster, runner string, arguments []string, outputDirectory string, verify func()) {
	t.Helper()
	directory := filepath.Join(outputDirectory, arguments[0])
	lab.Write(t, directory+"/initial-state", lab.Do(t, "snapshot"))
	run := cluster.RunPlaybook(t, runner, arguments...)
	lab.Write(t, directory+"/output", run.Output)
	run.Succeeded(t)
	verify()
	lab.Write(t, directory+"/state", lab.Do(t, "snapshot"))
}

func hasRecordedRuns(directory string) bool {
	_, err := os.Stat(filepath.Join(directory, comparedPlaybooks[0]))
	return err == nil
}

// getLifeCycleReference returns the life cycle that was recorded with Ansible as the runner. Nozzle installs that cluster too,
// so a cached reference is valid only if Ansible started from the host states that the current Nozzle left in actual.
func getLifeCycleReference(t *testing.T, actual string) string {
	key := lab.ReferenceKey{
		Scenario: "life-cycle", Checkout: lab.ExportKubespray(t, lab.RealClusterRevision), Ansible: "2.17",
		Arguments: slices.Concat(removeNodeArguments, resetArguments), Scripts: lab.RealClusterScripts,
	}
	isCached := true
	record := func(outputDirectory string) {
		isCached = false
		runLifeCycle(t, "ansible", outputDirectory)
	}
	directory := lab.GetReference(t, key, record)
	hasOtherInitialState := func(playbook string) bool {
		path := filepath.Join("/", playbook, "initial-state")
		return readMaskedState(t, directory+path) != readMaskedState(t, actual+path)
	}
	if isCached && hasRecordedRuns(actual) && slices.ContainsFunc(comparedPlaybooks, hasOtherInitialState) {
		t.Logf("recording %s again: its initial host states differ from the current ones", directory)
		lab.Must(t, os.RemoveAll(directory))
		directory = lab.GetReference(t, key, record)
	}
	return directory
}

// randomValues matches what differs between two installations by the same runner. The first group of each match is kept.
var randomValues = []*regexp.Regexp{
	// The trust store has etcd's CA certificate, and /etc/shadow the date on which kubespray's users were created.
	regexp.MustCompile(`(content /etc/(?:ssl/certs/ca-certificates\.crt|shadow-?) )\w+`),
	// Backups have a timestamp or a random suffix in their names.
	regexp.MustCompile(`(/var/backups/etcd-|/etc/kubernetes/tmp/kubeadm-[a-z-]+)[\d_:-]+`),
	// The CNI plugin names iptables chains after the ID of the pod's sandbox.
	regexp.MustCompile(`(CNI-|id: \\")[0-9a-f]{24,}`),
	// A pod's address depends on how many sandboxes its node has started. kube-proxy names chains after a hash of that address.
	regexp.MustCompile(`(10\.233\.)6[4-9]\.\d+`),
	regexp.MustCompile(`(KUBE-SEP-)\w+`),
	// Workers join concurrently, and get their pod CIDRs in order of arrival.
	regexp.MustCompile(`(w\d content /etc/cni/net\.d/10-containerd-net\.conflist )\w+`),
}

// readMaskedState reads a snapshot and masks its randomValues. It sorts the lines again, since those values affected their order.
func readMaskedState(t testing.TB, path string) string {
	t.Helper()
	state := lab.Read(t, path)
	for _, pattern := range randomValues {
		state = pattern.ReplaceAllString(state, "${1}RANDOM")
	}
	return strings.Join(slices.Sorted(strings.Lines(state)), "")
}
