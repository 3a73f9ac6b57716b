package placement

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/operation/operationtest"
	"nozzle/runner/kubernetes/scheduling"
)

// environment has the workers w1, which has the label pool=a and two taints with the key old, and w2, the etcd host etcd1, and the
// namespace apps. The admission plugin is on.
type environment struct {
	*operationtest.Environment
	t *testing.T
}

const initialNode = "pool=a old=x:NoSchedule old:PreferNoSchedule"

func newEnvironment(t *testing.T) environment {
	e := environment{operationtest.New(t, Definition), t}
	e.AddHost("w1", operationtest.Worker, fakecluster.WithNodeLabel("pool", "a"),
		fakecluster.WithTaint("old", "x", corev1.TaintEffectNoSchedule), fakecluster.WithTaint("old", "", corev1.TaintEffectPreferNoSchedule))
	e.AddHost("w2", operationtest.Worker)
	e.AddHost("etcd1", operationtest.Etcd)
	e.Create(&corev1.Namespace{Name: "apps"})
	e.setAdmission(true)
	return e
}

func (e environment) setAdmission(isEnabled bool) {
	e.Configure(func(settings *fakecluster.Settings) { settings.PodNodeSelector = isEnabled })
}

func (e environment) setSelector(namespaceName, text string) {
	fakecluster.Edit(e.Cluster, "", namespaceName, func(namespace *corev1.Namespace) {
		namespace.Annotations = map[string]string{scheduling.NodeSelectorAnnotation: text}
	})
}

func (e environment) runUnattended(limit, variables string) operationtest.Outcome {
	return e.Run(operationtest.Command{ExtraVariables: "{" + variables + "}", Limit: limit, Unattended: true})
}

// expectNode compares the labels other than the hostname, followed by the taints.
func (e environment) expectNode(name, expected string) {
	e.t.Helper()
	node := fakecluster.Get[corev1.Node](e.Cluster, "", name)
	delete(node.Labels, corev1.LabelHostname)
	actual := labels.Set(node.Labels).String()
	for _, taint := range node.Spec.Taints {
		actual += " " + taint.ToString()
	}
	if actual = strings.TrimSpace(actual); actual != expected {
		e.t.Errorf("Node %s: expected %q, actual %q", name, expected, actual)
	}
}

func (e environment) expectSelector(namespaceName, expected string) {
	e.t.Helper()
	actual, isSet := fakecluster.Get[corev1.Namespace](e.Cluster, "", namespaceName).Annotations[scheduling.NodeSelectorAnnotation]
	if !isSet {
		actual = "unset"
	}
	if actual != expected {
		e.t.Errorf("namespace %s: expected the selector %q, actual %q", namespaceName, expected, actual)
	}
}

func (e environment) expectNoMutation() {
	e.t.Helper()
	if mutations := e.FormatMutations("leases.coordination.k8s.io"); mutations != nil {
		e.t.Errorf("expected no mutation, actual %q", mutations)
	}
}

// onFirstRequest calls react before the first request that Request.String formats as description.
func (e environment) onFirstRequest(description string, react func()) {
	reactOnce := sync.OnceFunc(react)
	e.Intercept(func(_ context.Context, request fakecluster.Request) error {
		if request.String() == description {
			reactOnce()
		}
		return nil
	})
}

func TestLabelsAndTaints(t *testing.T) {
	const oldTaints = " old=x:NoSchedule old:PreferNoSchedule"
	for name, test := range map[string]struct{ variables, expectedNode, expectedSummary string }{
		"labels of any type": {
			"node_labels: {gpu: true, rack: 7, role: null}", "gpu=True,pool=a,rack=7,role=" + oldTaints,
			"w1: set label gpu=True, set label rack=7, set label role=",
		},
		"labels as text":    {"node_labels: pool=b", "pool=b" + oldTaints, "w1: set label pool=b"},
		"absent labels":     {"node_labels_absent: 'pool, unknown, pool'", oldTaints[1:], "w1: removed label pool"},
		"new taint":         {"node_taints: [new:NoExecute]", initialNode + " new:NoExecute", "w1: set taint new:NoExecute"},
		"taint value":       {"node_taints: [old=y:NoSchedule, old=z:NoSchedule]", "pool=a old=z:NoSchedule old:PreferNoSchedule", "taint old=z"},
		"absent taint":      {"node_taints_absent: old", "pool=a", "w1: removed taint old=x:NoSchedule, removed taint old:PreferNoSchedule"},
		"absent effect":     {"node_taints_absent: [old:NoSchedule]", "pool=a old:PreferNoSchedule", "w1: removed taint old=x:NoSchedule"},
		"already specified": {"node_labels: {pool: a}, node_taints: [old=x:NoSchedule]", initialNode, "is already as specified"},
		"empty variables":   {"node_labels: [], node_taints: '', node_taints_absent: false", initialNode, "is already as specified"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEnvironment(t)
			e.runUnattended("w1", test.variables).Expect(t, 0, test.expectedSummary)
			e.expectNode("w1", test.expectedNode)
			e.expectNode("w2", "")
			// With nothing to do, there is no prompt.
			e.Run(operationtest.Command{ExtraVariables: "{" + test.variables + "}", Limit: "w1"}).Expect(t, 0, "!changed:")
		})
	}
}

func TestVariablesComeFromEachHost(t *testing.T) {
	e := newEnvironment(t)
	e.WriteFile("group_vars/all.yml", "node_labels: {zone: '{{ inventory_hostname }}'}")
	e.WriteFile("host_vars/w2.yml", "{node_taints: [a:NoSchedule], namespace_node_selectors: {apps: {zone: w2}}}")
	e.runUnattended("", "").Expect(t, 0, "Node w1: set label zone=w1", "Namespace apps: set the node selector zone=w2")
	e.expectNode("w2", "zone=w2 a:NoSchedule")
	e.expectSelector("apps", "zone=w2")
	var actual []string
	for _, event := range fakecluster.List[corev1.Event](e.Cluster, "default") {
		actual = append(actual, event.InvolvedObject.Name+": "+event.Message)
	}
	expected := []string{
		"w1: nozzle.kube.placement: set label zone=w1", "w2: nozzle.kube.placement: set label zone=w2, set taint a:NoSchedule",
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("expected the Events %q, actual %q", expected, actual)
	}
}

func TestSelectorsNeedNoInventory(t *testing.T) {
	e := environment{operationtest.New(t, Definition), t}
	e.setAdmission(true)
	e.runUnattended("", "namespace_node_selectors: {default: a=b}").Expect(t, 0)
	e.expectSelector("default", "a=b")
	e.runUnattended("", "node_labels: {a: b}").Expect(t, 2, "host localhost has no Node")
}

func TestInvalidInputIsRefused(t *testing.T) {
	for name, test := range map[string]struct{ variables, hostVariables, expected string }{
		"label key":         {variables: "node_labels: {'a b': c}", expected: `variables.yml:1:2: node_labels: invalid key "a b"`},
		"label value":       {variables: "node_labels: {a: [b]}", expected: "node_labels: invalid value"},
		"labels as list":    {variables: "node_labels: [a]", expected: "node_labels: expected a mapping"},
		"absent label pair": {variables: "node_labels_absent: [pool=a]", expected: `node_labels_absent: invalid key "pool=a"`},
		"label conflict":    {variables: "node_labels: {a: b}, node_labels_absent: [a]", expected: "a is also in node_labels"},
		"no effect":         {variables: "node_taints: oops", expected: "expected key=value:effect"},
		"unknown effect":    {variables: "node_taints_absent: ['a:Never']", expected: "expected key=value:effect"},
		"taint conflict":    {variables: "node_taints: ['a:NoSchedule'], node_taints_absent: [a]", expected: "a is also in node_taints"},
		"unknown namespace": {variables: "namespace_node_selectors: {aps: a=b}", expected: `did you mean "apps"?`},
		"selector":          {variables: "namespace_node_selectors: {apps: pool}", expected: "namespace apps: expected key=value"},
		"selectors as list": {variables: "namespace_node_selectors: [apps]", expected: "namespace_node_selectors: expected a mapping"},
		"node":              {variables: "node: w1, node_labels: {a: b}", expected: "placement does not read the variable node"},
		"misspelled option": {variables: "node_taint: a:NoSchedule", expected: "did you mean node_taints or"},
		"host without Node": {
			variables: "node_labels: {a: b}", hostVariables: "{kube_override_hostname: x, ansible_host: x, ip: x}", expected: "has no Node named x",
		},
		"another address": {
			variables: "node_labels: {a: b}", hostVariables: "{ansible_host: x, ip: 10.9.9.9}", expected: "host_vars/w2.yml:1",
		},
		"two hosts, one Node": {
			variables: "node_labels: {a: b}", hostVariables: "{kube_override_hostname: w1, ip: 10.0.0.1}", expected: "both denote Node w1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEnvironment(t)
			e.WriteFile("host_vars/w2.yml", test.hostVariables)
			e.runUnattended("", test.variables).Expect(t, 2, test.expected)
			e.expectNoMutation()
		})
	}
}

func TestNodeSelectors(t *testing.T) {
	for name, test := range map[string]struct {
		current, variable string
		isPluginOff       bool
		exitStatus        int
		expected, output  string
	}{
		"first selector":         {variable: "{b: 2, a: 1}", expected: "a=1,b=2", output: "is probed with the selector of namespace apps"},
		"list":                   {current: "a=0", variable: "[a=1, b=2]", expected: "a=1,b=2", output: "!is probed"},
		"equivalent":             {current: "b=2, a=1", variable: "'a=1,b=2'", expected: "b=2, a=1", output: "already as specified"},
		"removal":                {current: "a=1", variable: "''", expected: "unset", output: "removed the node selector a=1 of namespace apps"},
		"removal of invalid one": {current: "a", variable: "null", expected: "unset"},
		"removal, plugin off":    {current: "a=1", variable: "{}", isPluginOff: true, expected: "unset"},
		"plugin off":             {current: "a=0", variable: "a=1", isPluginOff: true, exitStatus: 2, expected: "a=0", output: "plugin is off"},
		"first selector, plugin off": {
			variable: "a=1", isPluginOff: true, exitStatus: 2, expected: "unset", output: "reverted the node selector of namespace apps",
		},
		"invalid selector, plugin off": {current: "a", variable: "a=1", isPluginOff: true, exitStatus: 2, expected: "a", output: "plugin is off"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEnvironment(t)
			e.setAdmission(!test.isPluginOff)
			if test.current != "" {
				e.setSelector("apps", test.current)
			}
			variables := "node_labels: {pool: a}, namespace_node_selectors: {apps: " + test.variable + "}"
			if test.exitStatus != 0 {
				variables += ", node_taints: [new:NoSchedule]"
			}
			e.runUnattended("w1", variables).Expect(t, test.exitStatus, test.output)
			e.expectSelector("apps", test.expected)
			e.expectNode("w1", initialNode)
		})
	}
}

func TestProbeWaitsForTheAdmissionCache(t *testing.T) {
	e := newEnvironment(t)
	e.setAdmission(false)
	var probeCount int
	e.Intercept(func(_ context.Context, request fakecluster.Request) error {
		if request.String() == "create pods apps" {
			probeCount++
			e.setAdmission(probeCount > 2)
		}
		return nil
	})
	e.runUnattended("", "namespace_node_selectors: {apps: a=b}").Expect(t, 0)
	e.expectSelector("apps", "a=b")
}

func TestImpactOnPods(t *testing.T) {
	for name, test := range map[string]struct {
		variables  string
		exitStatus int
		expected   []string
	}{
		"stranded": {
			"node_labels_absent: [disk]", 2, []string{"pod apps/web would have no node to run on", "no label disk=ssd"},
		},
		"stranded in another allowed namespace": {"node_labels_absent: [disk], allow_stranded_pods: other", 2, nil},
		"stranded and allowed": {
			"node_labels_absent: [disk], allow_stranded_pods: apps/web", 0, []string{"as allow_stranded_pods permits", "apps/web on w2 (no label"},
		},
		"pending": {"node_labels: {a: b}", 0, []string{"Pending pods that stay blocked", "apps/pending (w2: no label disk=tape"}},
		"evicted": {
			"node_taints: [a:NoExecute], allow_stranded_pods: true", 0,
			[]string{"evicts immediately: apps/scratch, apps/web", "emptyDir data that will be lost: apps/scratch"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEnvironment(t)
			fakecluster.Edit(e.Cluster, "", "w2", fakecluster.WithNodeLabel("disk", "ssd"))
			owned := fakecluster.WithController("ReplicaSet", "web")
			e.Create(fakecluster.NewPod("apps", "web", "w2", owned, fakecluster.WithNodeSelector("disk", "ssd")),
				fakecluster.NewPod("apps", "scratch", "w2", fakecluster.WithEmptyDir("cache")),
				fakecluster.NewPod("apps", "pending", "", fakecluster.WithNodeSelector("disk", "tape")))
			e.Run(operationtest.Command{ExtraVariables: "{" + test.variables + "}", Limit: "w2", Check: true}).
				Expect(t, test.exitStatus, test.expected...)
			e.expectNoMutation()
		})
	}
}

func TestConfirmationMustCoverEveryHost(t *testing.T) {
	e := newEnvironment(t)
	e.WriteFile("host_vars/w1.yml", "skip_confirmation: true")
	e.Run(operationtest.Command{ExtraVariables: "node_labels: {a: b}"}).Expect(t, 2, "-e skip_confirmation=yes")
	e.expectNoMutation()
}

func TestDrift(t *testing.T) {
	const variables = "node_labels: {pool: a}, node_taints: [new:NoExecute], allow_stranded_pods: true"
	for name, test := range map[string]struct {
		change        func(environment)
		expectedDrift string
	}{
		"unrelated label": {change: func(e environment) { fakecluster.Edit(e.Cluster, "", "w1", fakecluster.WithNodeLabel("b", "c")) }},
		"label that was as specified": {
			func(e environment) { fakecluster.Edit(e.Cluster, "", "w1", fakecluster.WithNodeLabel("pool", "b")) }, "Node w1: set label pool=a",
		},
		"unmanaged pod": {func(e environment) { e.Create(fakecluster.NewPod("apps", "scratch", "w1")) }, "recreate: apps/scratch"},
		"another Node UID": {func(e environment) {
			e.Delete(fakecluster.NewNode("w1"))
			e.Create(fakecluster.NewNode("w1", fakecluster.WithNodeLabel("pool", "a")))
		}, "its Node UID is"},
	} {
		expectOutcome := func(e environment, outcome operationtest.Outcome) {
			if test.expectedDrift == "" {
				outcome.Expect(e.t, 0)
				e.expectNode("w1", "b=c,"+initialNode+" new:NoExecute")
			} else {
				outcome.Expect(e.t, 2, "has changed since the plan was", test.expectedDrift)
				e.expectNoMutation()
			}
			e.expectNode("w2", "")
		}
		t.Run(name+" at the prompt", func(t *testing.T) {
			t.Parallel()
			e := newEnvironment(t)
			expectOutcome(e, e.Run(operationtest.Command{ExtraVariables: "{" + variables + "}", Limit: "w1", Answer: func(prompt string) string {
				if !strings.HasPrefix(prompt, "Make these changes?") {
					return "no"
				}
				test.change(e)
				return "yes"
			}}))
		})
		t.Run(name+" after saving", func(t *testing.T) {
			t.Parallel()
			e := newEnvironment(t)
			path := filepath.Join(e.Directory, "plan.json")
			e.Run(operationtest.Command{ExtraVariables: fmt.Sprintf("{%s, save_plan: %s}", variables, path), Limit: "w1", Check: true}).Expect(t, 0)
			test.change(e)
			expectOutcome(e, e.runUnattended("", "apply_plan: "+path))
		})
	}
}

func TestChangeDuringRun(t *testing.T) {
	for name, test := range map[string]struct {
		request          string
		change           func(environment)
		exitStatus       int
		expectedOutput   string
		expectedSelector string
	}{
		"concurrent taint": {"patch nodes w2", func(e environment) {
			fakecluster.Edit(e.Cluster, "", "w2", fakecluster.WithTaint("other", "", corev1.TaintEffectNoSchedule))
		}, 0, "", "a=b"},
		"Node deleted": {"get nodes w2", func(e environment) { e.Delete(fakecluster.NewNode("w2")) }, 2, "Node w2 no longer exists", "unset"},
		"namespace recreated": {"get namespaces apps", func(e environment) {
			e.Delete(&corev1.Namespace{Name: "apps"})
			e.Create(&corev1.Namespace{Name: "apps"})
		}, 2, "namespace apps: it was deleted after the plan was made", "unset"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEnvironment(t)
			e.onFirstRequest(test.request, func() { test.change(e) })
			e.runUnattended("w2", "node_taints: [new:NoSchedule], namespace_node_selectors: {apps: a=b}").
				Expect(t, test.exitStatus, test.expectedOutput)
			e.expectSelector("apps", test.expectedSelector)
			if test.exitStatus == 0 {
				e.expectNode("w2", "other:NoSchedule new:NoSchedule")
			}
		})
	}
}

func TestFaults(t *testing.T) {
	operationtest.RunFaultSuite(t, operationtest.Scenario{
		Setup: func(t *testing.T) *operationtest.Environment { return newEnvironment(t).Environment },
		Command: operationtest.Command{
			ExtraVariables: "{node_labels: {zone: z}, node_taints_absent: [old], namespace_node_selectors: {apps: zone=z, default: zone=z}}",
		},
		// A selector that no Node satisfies would leave every new pod of its namespace Pending.
		CheckInvariants: func(t *testing.T, environment *operationtest.Environment) {
			for _, namespace := range fakecluster.List[corev1.Namespace](environment.Cluster, "") {
				for _, node := range fakecluster.List[corev1.Node](environment.Cluster, "") {
					if selector := scheduling.GetNodeSelector(namespace); !selector.AsSelector().Matches(labels.Set(node.Labels)) {
						t.Errorf("expected Node %s to match the selector %s of namespace %s, actual %v", node.Name, selector, namespace.Name, node.Labels)
					}
				}
			}
		},
	})
}
