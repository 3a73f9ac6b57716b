package action

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/operation/operationtest"
	"nozzle/runner/kubernetes/operation/teardown"
)

const teardownPlaybook = `
- hosts: localhost
  gather_facts: false
  tasks:
    - nozzle.kube.tear_down: &arguments
        cluster: {kubeconfig: "{{ kubeconfig }}"}
        namespaces: shop
        strip_finalizers: true
        strip_after: 0
      check_mode: true
      register: plan
    - nozzle.kube.tear_down: {<<: *arguments, keep_namespaces: "{{ item.value }}"}
      loop: [{value: ""}, {value: [""]}, {value: null}]
      register: widened
      ignore_errors: true
    - nozzle.kube.tear_down: {<<: *arguments, namespaces: kube-system}
      register: refused
      ignore_errors: true
    - nozzle.kube.tear_down: {<<: *arguments, keep_namespaces: "{{ omit }}"}
      register: first
    - nozzle.kube.tear_down: *arguments
      register: second
    - assert:
        that:
          - plan.changed and plan.needed and plan.namespaces == ['shop'] and plan.outside == ['Service other/front']
          - widened.results | map(attribute='msg') | select('search', 'keep_namespaces is empty') | list | length == 3
          - refused is failed and not refused.changed
          - first.changed and first.deleted == 2
          - not second.changed and second.deleted == 0
`

func TestTeardownModule(t *testing.T) {
	environment := operationtest.New(t, teardown.Definition)
	pod := fakecluster.NewPod("shop", "web", "")
	pod.Finalizers = []string{"test/never"}
	environment.Create(pod, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "other", Name: "front"}, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer},
	})
	environment.Run(operationtest.Command{Playbook: environment.WriteFile("site.yml", teardownPlaybook)}).
		Expect(t, 0, "Namespaces to delete: shop", "Pod shop/web: finalizers were stripped", "These stay")
	expected := []string{"delete pods shop/web", "patch pods shop/web", "delete namespaces shop"}
	if actual := environment.FormatMutations(); !slices.Equal(actual, expected) {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
}
