//go:build linux

package builtin

import "strings"

const controlPlaneTaint = "node-role.kubernetes.io/control-plane"

func placement(l *lab) {
	l.step("a control plane is opened to a namespace, and closed again", placementOnControlPlane)
	l.step("a selector is reverted if admission does not enforce it", placementWithoutPlugin)
}

func placementOnControlPlane(l *lab) {
	runOnCP3 := func(variables ...string) outcome {
		return l.play("placement", append([]string{"--limit", "cp3", "skip_confirmation=yes"}, variables...)...)
	}
	l.namespace("placed")
	l.create(at("placed", "pods"), "{metadata: {name: pending}, spec: {nodeSelector: {disk: tape}, %s}}", container)
	variables := []string{
		"node_labels=pool=a", "node_taints_absent=" + controlPlaneTaint, `{"namespace_node_selectors": {"placed": {"pool": "a"}}}`,
	}
	runOnCP3(variables...).succeeds("cp3: set label pool=a, removed taint "+controlPlaneTaint, "placed/pending (", "no label disk=tape")
	runOnCP3(variables...).changesNothing()
	l.awaitReady(l.deploy("placed", "app", 1, ""))
	if actual := field(l.list(at("placed", "pods") + "?labelSelector=app")[0], "spec.nodeName"); actual != "cp3" {
		l.Errorf("expected the pod on cp3, actual %s", actual)
	}
	if len(l.list(at("default", "events")+"?fieldSelector=reason=PlacementChanged,involvedObject.name=cp3")) != 1 {
		l.Error("expected one PlacementChanged Event for Node cp3")
	}

	runOnCP3("node_labels_absent=pool").fails("pod placed/app-", "its namespace's node selector")
	runOnCP3("node_taints=oops").fails("key=value:effect")
	runOnCP3("node_labels_absent=pool", "node_taints="+controlPlaneTaint+":NoSchedule", `{"namespace_node_selectors": {"placed": ""}}`).
		succeeds("misplaced", "on cp3 (untolerated taint "+controlPlaneTaint)
	if node := l.get(nodeAt("cp3")); node.GetLabels()["pool"] != "" || !strings.Contains(field(node, "spec.taints"), controlPlaneTaint) {
		l.Errorf("expected cp3 with its taint and without the label pool, actual %v and %v", node.Object["spec"], node.GetLabels())
	}
	l.delete(at("", "namespaces", "placed"))
	for _, pod := range l.list(at("", "pods") + "?fieldSelector=spec.nodeName=cp3") {
		l.delete(at(pod.GetNamespace(), "pods", pod.GetName()))
	}
}

// placementWithoutPlugin leaves the API server of cp3 without the PodNodeSelector admission plugin.
func placementWithoutPlugin(l *lab) {
	l.sh("cp3", `sed -i s/PodNodeSelector/LimitRanger/ /etc/systemd/system/kube-apiserver.service
		systemctl daemon-reload; systemctl restart kube-apiserver
		until kubectl get --raw /readyz; do sleep 0.5; done`)
	throughCP3 := *l
	throughCP3.kubeconfig = l.write("kubeconfig-cp3", l.sh("cp3", "cat /etc/kubernetes/admin.conf"))
	throughCP3.playByKubeconfig("placement", "skip_confirmation=yes", `{"namespace_node_selectors": {"default": "kubernetes.io/os=linux"}}`).
		fails("admission plugin is off")
	if annotations := l.get(at("", "namespaces", "default")).GetAnnotations(); len(annotations) > 0 {
		l.Errorf("expected no annotation on namespace default, actual %v", annotations)
	}
}
