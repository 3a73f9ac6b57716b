//go:build linux

package builtin

import (
	"fmt"
	"strings"
	"time"

	machines "nozzle/runner/e2e/lab"
)

func notReady(l *lab) {
	l.step("a variable that seems to select a Node is refused", notReadyWithNodeVariable)
	l.step("an operator's later cordon is not lifted", notReadyWithLaterCordon)
	l.step("with the documented permissions", notReadyAsCronJob)
}

// markNodeReady sets the Ready condition of a Node that has no machine, until the node controller misses its heartbeat.
func (l *lab) markNodeReady(name string) {
	l.patch(nodeAt(name)+"/status", "{status: {conditions: [{type: Ready, status: 'True', lastHeartbeatTime: '%s'}]}}",
		time.Now().UTC().Format(time.RFC3339))
}

func notReadyWithNodeVariable(l *lab) {
	l.deadNode("unnamed", time.Hour, "labels: {}")
	l.playByKubeconfig("remove_notready", "node=w2", "fence_command=true", "skip_confirmation=yes").fails("node_selector")
	l.exists(nodeAt("unnamed"))
}

func notReadyWithLaterCordon(l *lab) {
	l.deadNode("maintained", time.Hour, "labels: {}")
	l.playByKubeconfig("remove_notready", "skip_confirmation=yes").succeeds("maintained stays")
	l.sh("cp1", "kubectl uncordon maintained; kubectl cordon maintained")
	l.markNodeReady("maintained")
	l.playByKubeconfig("remove_notready", "skip_confirmation=yes").succeeds()
	if !l.cordoned("maintained") {
		l.Error("expected the operator's cordon to stay, actual schedulable")
	}
}

// applyDocumentedCronJob applies the manual's manifest, and returns the lab with only the permissions that it grants.
func (l *lab) applyDocumentedCronJob() *lab {
	_, manifest, _ := strings.Cut(l.command("cat", "../../../docs/builtin-playbooks.md"), "```yaml\n")
	manifest, _, _ = strings.Cut(manifest, "```")
	manifest = strings.Replace(manifest, "  concurrencyPolicy:", "  suspend: true\n  concurrencyPolicy:", 1)
	l.sh("cp1", "kubectl apply -f - <<'YAML'\n"+manifest+"YAML")
	token := field(l.create(at("kube-system", "serviceaccounts", "remove-notready", "token"), "{spec: {}}"), "status.token")
	l.command("cp", l.dir+"/nozzle", machines.Dir()+"/hosts/cp1/root/srv/")
	l.sh("cp1", `mkdir -p /run/secrets/kubernetes.io/serviceaccount; cd $_; cp /etc/kubernetes/ssl/ca.crt .; echo -n `+token+` >token
		export KUBERNETES_SERVICE_HOST=10.77.0.11 KUBERNETES_SERVICE_PORT=6443
		/srv/nozzle nozzle.kube.remove_notready -e kubeconfig=in-cluster --check -e max_nodes=1 | grep "as this pod's service account"`)
	clusters, _, _ := strings.Cut(l.command("cat", l.kubeconfig), "users:")
	restricted := *l
	restricted.kubeconfig = l.write("kubeconfig-cron", clusters+"users: [{name: lab, user: {token: "+token+"}}]")
	return &restricted
}

func notReadyAsCronJob(l *lab) {
	l.namespace("notready")
	l.deadNode("hung", time.Hour, "labels: {pool: spot}")
	l.deadNode("recent", time.Second, "labels: {}")
	l.deadNode("kept", time.Hour, "annotations: {nozzle.kube/keep: 'true'}")
	l.deadNode("master", time.Hour, "labels: {node-role.kubernetes.io/control-plane: ''}")
	l.deadNode("foreign", time.Hour, "labels: {}")
	l.patch(nodeAt("foreign"), "{spec: {unschedulable: true}}")
	stateless := l.boundPod("notready", "stateless", "hung", "")
	stateful := l.boundPod("notready", "stateful", "hung", "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]")
	cronJob := l.applyDocumentedCronJob()
	runCronJob := func(variables ...string) outcome {
		return cronJob.playByKubeconfig("remove_notready", append(variables, "skip_confirmation=yes")...)
	}

	l.deadNode("second", time.Hour, "labels: {}")
	runCronJob().fails("network partition")
	runCronJob("max_nodes=1").fails("2 qualify")
	if l.cordoned("hung") {
		l.Error("expected a refused run to cordon nothing, actual cordon on hung")
	}

	spotPool := []string{"node_selector=pool=spot", "max_nodes=1"}
	runCronJob(spotPool...).succeeds("hung stays")
	runCronJob(spotPool...).changesNothing()
	runCronJob(append(spotPool, "fence_command='echo no credentials >&2; false'")...).succeeds("no credentials", "hung stays")
	l.exists(nodeAt("hung"), stateful)
	if l.get(stateless).GetDeletionTimestamp() == nil || !l.cordoned("hung") || l.cordoned("second") {
		l.Error("expected hung, and only hung, to be cordoned, and its stateless pod to be evicted")
	}

	// The script fails unless the Node still exists while it runs.
	l.patch(nodeAt("second"), "{spec: {taints: [{key: node.cloudprovider.kubernetes.io/shutdown, effect: NoSchedule}]}}")
	fence := l.write("fence", fmt.Sprintf(
		"%s/k8s/bin/kubectl --kubeconfig %s get node $NODE_NAME && echo $NODE_NAME $NODE_PROVIDER_ID >>%s/fenced",
		machines.Dir(), l.kubeconfig, l.scratch))
	runCronJob("max_nodes=2", "fence_command='sh "+fence+"'").
		succeeds("recent: NotReady for only", "kept: it has the annotation", "master: it is a control plane", "foreign: someone else")
	l.gone(nodeAt("hung"), nodeAt("second"), stateful, stateless)
	l.exists(nodeAt("recent"), nodeAt("kept"), nodeAt("master"), nodeAt("foreign"))
	if expected, actual := "hung lab://hung\n", l.command("cat", l.scratch+"/fenced"); actual != expected {
		l.Errorf("expected the fence log %q, actual %q", expected, actual)
	}

	runCronJob("notready_for=0", "max_nodes=1").succeeds("recent stays")
	l.markNodeReady("recent")
	l.play("remove_notready", "skip_confirmation=yes").succeeds("recent has recovered")
	if l.cordoned("recent") || !l.cordoned("foreign") {
		l.Error("expected the cordon of recent, and only that one, to be lifted")
	}
}
