package action

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/operation/notready"
	"nozzle/runner/kubernetes/operation/operationtest"
)

const clearNotReadyPlaybook = `
- hosts: localhost
  gather_facts: false
  tasks:
    - nozzle.kube.clear_notready: &arguments
        cluster: {kubeconfig: "{{ kubeconfig }}"}
        max_nodes: 3
        fence_command: test $NODE_NAME = $FENCEABLE
      check_mode: true
      register: plan
    - nozzle.kube.clear_notready: {<<: *arguments, only: []}
      register: nothing
    - nozzle.kube.clear_notready: {<<: *arguments, max_nodes: 2}
      register: partition
      ignore_errors: true
    - nozzle.kube.clear_notready: {<<: *arguments, selector: "a b"}
      register: invalid
      ignore_errors: true
    - nozzle.kube.clear_notready: {<<: *arguments, only: [fenced, hung]}
      environment: {FENCEABLE: fenced}
      register: run
    - assert:
        that:
          - plan.changed and plan.nodes == ['fenced', 'hung', 'unconfirmed']
          - not nothing.changed and nothing.deleted == [] and nothing.kept == []
          - partition is failed and 'network partition' in partition.msg and not partition.changed
          - invalid is failed and 'selector must be a label selector' in invalid.msg
          - run.changed and run.deleted == ['fenced'] and run.kept == ['hung'] and run.uncordoned == []
`

func TestClearNotReadyModule(t *testing.T) {
	environment := operationtest.New(t, notready.Definition)
	for _, name := range []string{"fenced", "hung", "unconfirmed"} {
		environment.Create(fakecluster.NewNode(name, fakecluster.WithReadyStatus(corev1.ConditionUnknown, time.Hour)))
	}
	environment.Run(operationtest.Command{Playbook: environment.WriteFile("site.yml", clearNotReadyPlaybook)}).
		Expect(t, 0, "fenced (NotReady for", "Node hung is skipped: fence_command failed", "Node hung stays")
	if fakecluster.Get[corev1.Node](environment.Cluster, "", "unconfirmed").Spec.Unschedulable {
		t.Error("expected the Node that `only` omits to be schedulable, actual cordoned")
	}
}
