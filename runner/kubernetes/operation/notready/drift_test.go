package notready

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/operation/operationtest"
)

func editNode(options ...fakecluster.NodeOption) func(environment) {
	return func(e environment) {
		for _, option := range options {
			fakecluster.Edit(e.Cluster, "", "w", option)
		}
	}
}

func withNewHeartbeat(node *corev1.Node) { node.Status.Conditions[0].LastHeartbeatTime = metav1.Now() }

func withoutTaints(node *corev1.Node) { node.Spec.Taints = nil }

func deleteNode(e environment) { e.Delete(e.getNode("w")) }

func registerNodeAgain(e environment) {
	deleteNode(e)
	e.Create(fakecluster.NewNode("w", notReady, outOfService))
}

func addScratchPod(e environment) {
	e.Create(fakecluster.NewPod("default", "w-scratch", "w", fakecluster.WithEmptyDir("cache")))
}

// TestChangeDuringRun changes the Node at each point between two of the run's requests that has its own precondition.
func TestChangeDuringRun(t *testing.T) {
	type trigger func(environment, fakecluster.Request) bool
	beforeCordon := func(_ environment, request fakecluster.Request) bool { return request.String() == "get nodes w" }
	beforeEviction := func(e environment, request fakecluster.Request) bool {
		return request.Resource == "nodes" && e.getNode("w") != nil && e.getNode("w").Spec.Unschedulable
	}
	beforeFence := func(_ environment, request fakecluster.Request) bool { return request.Subresource == "eviction" }
	afterFence := func(e environment, request fakecluster.Request) bool {
		return request.Resource == "nodes" && e.readFenceLog() != ""
	}
	afterTaint := func(e environment, request fakecluster.Request) bool {
		return request.Resource == "nodes" && e.getNode("w") != nil && hasOwnTaint(e.getNode("w"))
	}
	beforeNodeDeletion := func(_ environment, request fakecluster.Request) bool {
		return request.String() == "delete pods default/w-db"
	}
	annotate := editNode(withAnnotation(keepAnnotation, "true"))
	for name, test := range map[string]struct {
		trigger                      trigger
		change                       func(environment)
		exitStatus                   int
		expectsFence                 bool
		expectedNode, expectedOutput string
	}{
		"Ready before the cordon":           {beforeCordon, editNode(ready), 0, false, untouched, "Node w is skipped: it is Ready"},
		"deleted before the cordon":         {beforeCordon, deleteNode, 0, false, "absent, db, web", "it no longer exists"},
		"registered before the cordon":      {beforeCordon, registerNodeAgain, 2, false, untouched, "was registered again"},
		"annotated before the eviction":     {beforeEviction, annotate, 0, false, "cordoned, db, web", "it has the annotation"},
		"Ready before the fence":            {beforeFence, editNode(ready), 0, false, "cordoned, db", "it is Ready"},
		"registered before the fence":       {beforeFence, registerNodeAgain, 2, false, "schedulable, db, web terminating", "registered again"},
		"shut down before the fence":        {beforeFence, editNode(shutDown), 0, false, deleted, "marked as out of service"},
		"rebooted by the fence":             {afterFence, editNode(ready), 0, true, "cordoned, db", "it is Ready"},
		"deleted by the cloud":              {afterFence, deleteNode, 0, true, deleted, "force-deleted 2 pods"},
		"registered after the fence":        {afterFence, registerNodeAgain, 2, true, "schedulable, db, web terminating", "was registered again"},
		"heartbeat after the taint":         {afterTaint, editNode(withNewHeartbeat), 0, true, kept, "no taint proves any longer"},
		"taint removed before the deletion": {beforeNodeDeletion, editNode(withoutTaints), 0, true, "cordoned", "no taint proves any longer"},
		"new transition time after the fence": {
			afterFence, editNode(fakecluster.WithReadyStatus(corev1.ConditionUnknown, 0)), 0, true, deleted, "deleted the Node",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEnvironment(t)
			e.addNotReadyNode("w")
			e.onFirstRequest(func(request fakecluster.Request) bool { return test.trigger(e, request) }, func() { test.change(e) })
			e.runUnattended(e.formatFence("true")).Expect(t, test.exitStatus, test.expectedOutput)
			e.expectNode("w", test.expectedNode)
			if actual := e.readFenceLog() != ""; actual != test.expectsFence {
				t.Errorf("expected a fence: %t, actual %t", test.expectsFence, actual)
			}
		})
	}
}

func TestOwnTaintIsProofUntilTheMachineRunsAgain(t *testing.T) {
	for name, test := range map[string]struct {
		change       func(environment)
		expectedNode string
		expectsTaint bool
	}{
		"still off":                {editNode(), deleted, false},
		"ran, and is NotReady now": {editNode(withNewHeartbeat), kept, true},
		"Ready":                    {editNode(ready), "schedulable, db", false},
		"Ready and uncordoned":     {editNode(ready, fakecluster.WithUnschedulable(false)), "schedulable, db", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEnvironment(t)
			e.addNotReadyNode("w", fakecluster.WithTaint("dedicated", "a", corev1.TaintEffectNoSchedule))
			allowDeletion := e.Forbid("pods", "delete")
			e.runUnattended(e.formatFence("true")).Expect(t, 2)
			allowDeletion()
			test.change(e)
			e.runUnattended().Expect(t, 0)
			e.expectNode("w", test.expectedNode)
			if node := e.getNode("w"); node != nil && (hasOwnTaint(node) != test.expectsTaint || len(listForeignTaints(node)) != 1) {
				t.Errorf("expected the user's taint, and the own taint: %t, actual %v", test.expectsTaint, node.Spec.Taints)
			}
		})
	}
}

func TestChangeWhileThePromptIsOpen(t *testing.T) {
	for name, test := range map[string]struct {
		change func(environment)
		// expectedDrift is shown before a second prompt, which is declined. If it is empty, there is only one prompt.
		expectedDrift, expectedNode string
	}{
		"unmanaged pod":    {addScratchPod, "emptyDir data that will be lost: default/w-scratch", "schedulable, db, scratch, web"},
		"another Node UID": {registerNodeAgain, "its Node UID is", untouched},
		"new proof":        {editNode(outOfService), `the step "Delete the Nodes" was not planned`, untouched},
		"another Node":     {func(e environment) { e.addNotReadyNode("later", outOfService) }, "", kept},
		"recovery":         {editNode(ready), "", untouched},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEnvironment(t)
			e.addNotReadyNode("w")
			outcome := e.Run(operationtest.Command{ExtraVariables: "max_nodes: 2", Answer: func(prompt string) string {
				if !strings.HasPrefix(prompt, "Act on w?") {
					return "no"
				}
				test.change(e)
				return "yes"
			}})
			if test.expectedDrift == "" {
				outcome.Expect(t, 0, "!later")
			} else {
				outcome.Expect(t, 2, "has changed since the plan was shown", test.expectedDrift)
			}
			e.expectNode("w", test.expectedNode)
		})
	}
}

func TestSavedPlan(t *testing.T) {
	const secret = "token=s3cr3t"
	for name, test := range map[string]struct {
		change                       func(environment)
		omitsFence                   bool
		exitStatus                   int
		expectedNode, expectedOutput string
	}{
		"unchanged":             {change: editNode(), expectedNode: deleted},
		"without fence_command": {change: editNode(), omitsFence: true, expectedNode: kept},
		"another Node":          {change: func(e environment) { e.addNotReadyNode("later") }, expectedNode: deleted, expectedOutput: "!later"},
		"another Node UID":      {change: registerNodeAgain, exitStatus: 2, expectedNode: untouched, expectedOutput: "its Node UID is"},
		"unmanaged pod": {
			change: addScratchPod, exitStatus: 2, expectedNode: "schedulable, db, scratch, web", expectedOutput: "default/w-scratch",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEnvironment(t)
			e.addNotReadyNode("w", fakecluster.WithReadyStatus(corev1.ConditionUnknown, time.Minute))
			path, fence := filepath.Join(e.Directory, "plan.json"), e.formatFence("true "+secret)
			e.Run(operationtest.Command{ExtraVariables: "{notready_for: 0, max_nodes: 2, save_plan: " + path + ", " + fence + "}", Check: true}).
				Expect(t, 0, "!"+secret)
			if content, err := os.ReadFile(path); err != nil || strings.Contains(string(content), secret) {
				t.Fatalf("expected a plan without the secret, actual %s, %v", content, err)
			}
			test.change(e)
			if test.omitsFence {
				fence = ""
			}
			e.runUnattended("apply_plan: "+path, fence).Expect(t, test.exitStatus, test.expectedOutput, "!"+secret)
			e.expectNode("w", test.expectedNode)
		})
	}
}

func TestSavedPlanRefusesPodThatAppearsAfterTheCordon(t *testing.T) {
	e := newEnvironment(t)
	e.addNotReadyNode("w")
	path := filepath.Join(e.Directory, "plan.json")
	e.Run(operationtest.Command{ExtraVariables: "save_plan: " + path, Check: true}).Expect(t, 0)
	e.onFirstRequest(func(request fakecluster.Request) bool { return request.String() == "patch nodes w" }, func() { addScratchPod(e) })
	e.runUnattended("apply_plan: "+path).Expect(t, 2, "default/w-scratch", "cordoned, uncordoned")
	e.expectNode("w", "schedulable, db, scratch, web")
}

func TestNodeIsObservedAgainAfterPromptDuringRun(t *testing.T) {
	e := newEnvironment(t)
	e.addNotReadyNode("w")
	e.onFirstRequest(func(request fakecluster.Request) bool { return request.Subresource == "eviction" }, func() { addScratchPod(e) })
	e.Run(operationtest.Command{ExtraVariables: e.formatFence("true"), Answer: func(prompt string) string {
		if !strings.HasPrefix(prompt, "Act on w?") {
			editNode(ready)(e)
		}
		return "yes"
	}}).Expect(t, 0, "default/w-scratch", "Node w is skipped: it is Ready")
	if actual := e.readFenceLog(); actual != "" {
		t.Errorf("expected no fence, actual log %q", actual)
	}
}
