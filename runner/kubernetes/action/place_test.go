package action

import (
	"slices"
	"testing"

	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/operation/operationtest"
	"nozzle/runner/kubernetes/operation/placement"
)

const placePlaybook = `
- hosts: localhost
  gather_facts: false
  tasks:
    - nozzle.kube.place: &arguments
        cluster: {kubeconfig: "{{ kubeconfig }}"}
        hosts: [{host: {name: w1}, node_labels: {pool: a}, node_taints: "dedicated:NoSchedule"}]
        allow_stranded_pods: [default]
      check_mode: true
      register: plan
    - nozzle.kube.place: {<<: *arguments, allow_stranded_pods: false}
      register: stranded
      ignore_errors: true
    - nozzle.kube.place: {<<: *arguments, hosts: [{host: {name: w1}, node_taints: oops}, {host: {name: w1}}]}
      register: invalid
      ignore_errors: true
    - nozzle.kube.place: *arguments
      register: first
    - nozzle.kube.place: *arguments
      register: second
    - assert:
        that:
          - plan.changed and plan.needed and plan.pending == []
          - plan.misplaced == ['default/web on w1 (untolerated taint dedicated:NoSchedule)']
          - stranded is failed and 'default/web' in stranded.msg and not stranded.changed
          - invalid is failed and 'key=value:effect' in invalid.msg and 'twice' in invalid.msg
          - first.changed and not second.changed and not second.needed
`

func TestPlaceModule(t *testing.T) {
	environment := operationtest.New(t, placement.Definition)
	environment.Create(fakecluster.NewNode("w1"), fakecluster.NewPod("default", "web", "w1", fakecluster.WithController("ReplicaSet", "web")))
	environment.Run(operationtest.Command{Playbook: environment.WriteFile("site.yml", placePlaybook)}).Expect(t, 0, "set label pool=a")
	if expected, actual := []string{"patch nodes w1"}, environment.FormatMutations("events"); !slices.Equal(actual, expected) {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
}
