//go:build linux

package builtin

import (
	"bufio"
	"strings"
	"syscall"

	machines "nozzle/runner/e2e/lab"
)

var removalLease = at("kube-system", "leases.coordination.k8s.io", "nozzle-remove-node")

// createBlockedPod creates a pod on w2 that a budget protects, and returns the paths of both.
func createBlockedPod(l *lab, namespace string) (pod, budget string) {
	l.namespace(namespace)
	pod = l.boundPod(namespace, "guarded", "w2", "terminationGracePeriodSeconds: 0")
	l.patch(pod, "{metadata: {labels: {app: guarded}}}")
	l.create(at(namespace, "poddisruptionbudgets.policy"),
		"{metadata: {name: strict}, spec: {minAvailable: 1, selector: {matchLabels: {app: guarded}}}}")
	l.await("the pod to run", func() bool { return condition(l.get(pod), "Ready") == "True" })
	l.Cleanup(func() { l.delete(pod) })
	return pod, at(namespace, "poddisruptionbudgets.policy", "strict")
}

func expectReleased(l *lab, cause string) {
	l.Helper()
	if isCordoned, hasLease := l.cordoned("w2"), l.get(removalLease) != nil; isCordoned || hasLease {
		l.Errorf("after %s, expected neither a cordon nor a Lease, actual cordon: %t, Lease: %t", cause, isCordoned, hasLease)
	}
}

func checkInterruptedDrain(l *lab) {
	createBlockedPod(l, "interrupt")
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		session := machines.Start(l.TB, l.buildPlayCommand("remove_node", "node=w2", "skip_confirmation=yes"))
		l.newOutcome(session.Await("blocked by a PodDisruptionBudget").Signal(signal).Wait()).fails("remove_node interrupted", "uncordoned")
		expectReleased(l, signal.String())
	}

	command := l.buildPlayCommand("remove_node", "node=w2", "skip_confirmation=yes")
	var standardError strings.Builder
	command.Stderr = &standardError
	output, err := command.StdoutPipe()
	l.must(err)
	l.must(command.Start())
	for lines := bufio.NewScanner(output); lines.Scan() && !strings.Contains(lines.Text(), "blocked by"); {
	}
	l.must(output.Close())
	if err := command.Wait(); err == nil || !strings.Contains(standardError.String(), "remove_node interrupted") {
		l.Errorf("expected a failure with the summary on standard error, actual error %v and:\n%s", err, &standardError)
	}
	expectReleased(l, "closing standard output")
}

func checkDriftAtPrompt(l *lab) {
	l.namespace("drift")
	session := machines.StartOnTerminal(l.TB, l.buildPlayCommand("remove_node", "node=w2")).Await("Remove w2? Type 'yes'")
	pod := l.boundPod("drift", "debug", "w2", "volumes: [{name: dump, emptyDir: {}}]")
	defer l.delete(pod)
	session.Type("yes\n").Await("Proceed with these changes too?").Type("no\n")
	l.newOutcome(session.Wait()).fails("drift/debug (dump)", "nothing was changed")
	l.exists(pod)
	expectReleased(l, "a refused confirmation")
}

// checkDrainFailover freezes the API server in use, so that its connections stay open and silent.
func checkDrainFailover(l *lab) {
	pod, budget := createBlockedPod(l, "failover")
	hook := l.write("stop.yml", "- fail: {msg: the drain has finished}\n")
	session := machines.Start(l.TB, l.buildPlayCommand("remove_node", "node=w2", "skip_confirmation=yes", "pre_wipe_tasks="+hook))
	session.Await("blocked by a PodDisruptionBudget")
	_, route, _ := strings.Cut(session.Output(), "through ")
	frozenHost := route[:len("cp1")]
	witness := *l
	witness.scratch = l.TempDir()
	witness.use(map[bool]string{true: "cp2", false: "cp1"}[frozenHost == "cp1"])
	l.sh(frozenHost, "pkill -STOP -x kube-apiserver")
	session.Await("continuing with the API server")
	l.sh(frozenHost, "pkill -CONT -x kube-apiserver")
	witness.delete(budget)
	l.newOutcome(session.Wait()).fails("the drain has finished")
	l.gone(pod)
	expectReleased(l, "a failed hook")
}

func checkLostQuorum(l *lab) {
	for _, host := range []string{"cp2", "cp3"} {
		l.sh(host, "systemctl stop etcd")
	}
	result := l.play("remove_node", "node=w1", "skip_confirmation=yes").fails("etcd has lost its quorum", "nothing was changed")
	l.Logf("the lost quorum was reported after %s", result.elapsed)
	l.sh("cp2", "systemctl start --no-block etcd")
	l.sh("cp3", "systemctl start --no-block etcd")
	l.await("etcd to recover", func() bool { return !l.play("remove_node", "--check", "node=cp2").failed })
}
