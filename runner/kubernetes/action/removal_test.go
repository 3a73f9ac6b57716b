package action

import (
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/operation/operationtest"
	"nozzle/runner/kubernetes/operation/removenode"
)

const removalPlaybook = `
- hosts: localhost
  gather_facts: false
  roles: [nozzle.kube.cluster]
  tasks:
    - nozzle.kube.confirm: {question: Remove w1?, variable: skip_confirmation}
    - nozzle.kube.lock: {cluster: "{{ kube_cluster }}"}
      register: lock
    - nozzle.kube.lock: {cluster: "{{ kube_cluster }}"}
      register: second_lock
      ignore_errors: true
    - nozzle.kube.drain: {cluster: "{{ lock.cluster }}", nodes: [w1]}
      check_mode: true
      register: checked
    - nozzle.kube.drain: {cluster: "{{ lock.cluster }}", nodes: [w2]}
      register: blocked
      ignore_errors: true
    - nozzle.kube.drain: {cluster: "{{ lock.cluster }}", nodes: " w1, absent"}
      register: drained
    - nozzle.kube.repoint: {cluster: "{{ lock.cluster }}", from: [10.0.0.1], to: "[fd00::2]:6443"}
      register: repointed
    - nozzle.kube.delete_node: {cluster: "{{ lock.cluster }}", nodes: [w1, absent]}
      register: deleted
    - nozzle.kube.lock: {cluster: "{{ lock.cluster }}", state: absent}
    - nozzle.kube.delete_node: {cluster: "{{ lock.cluster }}", nodes: [w2]}
      register: unlocked
      ignore_errors: true
    - assert:
        that:
          - "'another operation is in progress' in second_lock.msg"
          - checked is skipped
          - blocked is failed and blocked.evicted == [] and blocked.not_evicted == ['default/twice']
          - drained.changed and drained.evicted == ['default/job']
          - repointed.repointed == ['kubeadm-config']
          - deleted.deleted == ['w1']
          - "'no longer holds the Lease' in unlocked.msg"
`

func TestRemovalModules(t *testing.T) {
	environment := operationtest.New(t, removenode.Definition)
	environment.Create(fakecluster.NewNode("w1"), fakecluster.NewNode("w2"), fakecluster.NewPod("default", "job", "w1"),
		fakecluster.NewPod("default", "twice", "w2", fakecluster.WithPodLabel("app", "twice")),
		fakecluster.NewBlockingBudget("default", "first", "app", "twice"), fakecluster.NewBlockingBudget("default", "second", "app", "twice"),
		&corev1.ConfigMap{Namespace: "kube-system", Name: "kubeadm-config",
			Data: map[string]string{"ClusterConfiguration": "controlPlaneEndpoint: 10.0.0.1:6443\n"}})
	playbook := environment.WriteFile("site.yml", removalPlaybook)
	environment.Run(operationtest.Command{Playbook: playbook}).Expect(t, 2, "-e skip_confirmation=yes")
	environment.Run(operationtest.Command{Playbook: playbook, Answer: func(string) string { return "yes" }}).Expect(t, 0, "uncordoned w2")

	nodes, leases := fakecluster.List[corev1.Node](environment.Cluster, ""), fakecluster.List[coordinationv1.Lease](environment.Cluster, "")
	if len(nodes) != 1 || nodes[0].Spec.Unschedulable || len(leases) > 0 {
		t.Errorf("expected only a schedulable w2 and no Lease, actual %v and %v", nodes, leases)
	}
	const expected = "controlPlaneEndpoint: \"[fd00::2]:6443\"\n"
	actual := fakecluster.Get[corev1.ConfigMap](environment.Cluster, "kube-system", "kubeadm-config").Data["ClusterConfiguration"]
	if actual != expected {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
}
