package removenode_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/operation"
	"nozzle/runner/kubernetes/operation/operationtest"
)

// driftCases change the cluster after cp3 and w2 were planned. An empty fragment means that the change is no drift.
var driftCases = []struct {
	name     string
	change   func(*environment)
	fragment string
}{
	{"unmanaged pod", func(e *environment) {
		e.Create(fakecluster.NewPod("default", "debug", "w2", fakecluster.WithEmptyDir("dump")))
	},
		"w2: emptyDir data that will be lost: default/debug (dump)"},
	{"additional replica with an emptyDir", func(e *environment) { e.Create(newReplica("cache-2", "w2", fakecluster.WithEmptyDir("cache"))) },
		"default/cache-2 (cache)"},
	{"Node with another UID", func(e *environment) {
		replacement := getNode(e, "w2")
		e.Delete(replacement)
		replacement.UID, replacement.ResourceVersion = "", ""
		e.Create(replacement)
	}, "w2: its Node UID is"},
	{"another etcd membership", func(e *environment) { e.Edit(func() { e.EtcdMembers = e.EtcdMembers[1:] }) },
		"left with 1 voting member"},
	{"replacement pod", func(e *environment) {
		fakecluster.Edit(e.Cluster, "default", "cache-1", func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed })
		e.Create(newReplica("cache-2", "w2", fakecluster.WithEmptyDir("cache")))
	}, ""},
	{"managed pod without data", func(e *environment) { e.Create(newReplica("web-3", "w2")) }, ""},
}

func newClusterWithCache(t *testing.T) *environment {
	e := newCluster(t)
	e.Create(newReplica("cache-1", "w2", fakecluster.WithEmptyDir("cache")))
	return e
}

func TestDriftDuringThePromptIsAskedAboutAgain(t *testing.T) {
	for _, test := range driftCases {
		for _, secondAnswer := range []string{"yes", "no"} {
			t.Run(test.name+" and "+secondAnswer, func(t *testing.T) {
				t.Parallel()
				e, promptCount := newClusterWithCache(t), 0
				outcome := e.Run(command{ExtraVariables: "node: cp3,w2", Answer: func(string) string {
					if promptCount++; promptCount > 1 {
						return secondAnswer
					}
					test.change(e)
					return "yes"
				}})
				expectedPromptCount := 2
				switch {
				case test.fragment == "":
					expectedPromptCount = 1
					outcome.Expect(t, 0, "!has changed")
				case secondAnswer == "yes":
					outcome.Expect(t, 0, test.fragment)
				default:
					outcome.Expect(t, 2, test.fragment, "refused")
					expectIntact(t, e, "cp3", "w2")
				}
				if promptCount != expectedPromptCount {
					t.Errorf("expected %d prompts, actual %d", expectedPromptCount, promptCount)
				}
			})
		}
	}
}

func TestPodCreatedJustBeforeTheCordonIsAskedAbout(t *testing.T) {
	t.Parallel()
	e := newCluster(t)
	createPod := sync.OnceFunc(func() { e.Create(fakecluster.NewPod("default", "debug", "w2")) })
	e.Intercept(func(_ context.Context, request fakecluster.Request) error {
		if request.Verb == "patch" && request.Resource == "nodes" {
			createPod()
		}
		return nil
	})
	answer := func(prompt string) string { return map[bool]string{true: "yes"}[strings.HasPrefix(prompt, "Remove")] }
	e.Run(command{ExtraVariables: "node: w2", Answer: answer}).Expect(t, 2, "nothing will recreate: default/debug", "not confirmed")
	expectIntact(t, e, "w2")
	if fakecluster.Get[corev1.Pod](e.Cluster, "default", "debug") == nil {
		t.Error("expected the pod to remain, actual it was deleted")
	}
}

func savePlan(t *testing.T, e *environment, variables string) (path string) {
	t.Helper()
	path = filepath.Join(e.Directory, "plan.json")
	e.Run(command{ExtraVariables: variables + "\nsave_plan: " + path, Check: true}).Expect(t, 0, "apply_plan="+path)
	return path
}

func TestDriftFromASavedPlanIsRefused(t *testing.T) {
	for _, test := range driftCases {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			e := newClusterWithCache(t)
			path := savePlan(t, e, "node: cp3,w2")
			test.change(e)
			outcome := e.Run(removeUnattended("apply_plan: " + path))
			if test.fragment == "" {
				outcome.Expect(t, 0)
				expectRemoved(t, e, "cp3", "w2")
				return
			}
			outcome.Expect(t, 2, "has changed since the plan was saved", test.fragment)
			expectIntact(t, e, "cp3", "w2")
		})
	}
}

func TestSavedPlanSuppliesTargetsAndOptions(t *testing.T) {
	t.Parallel()
	e := newCluster(t)
	path := savePlan(t, e, "node: kube_node:!w1:!w3\nreset_nodes: false\nansible_become_password: hunter2")
	if content, err := os.ReadFile(path); err != nil || strings.Contains(string(content), "hunter2") ||
		strings.Contains(string(content), "KEY") {
		t.Fatalf("expected a plan without secrets, actual error %v and content:\n%s", err, content)
	}
	e.AddHost("w4", operationtest.Worker)
	e.WriteFile("group_vars/all.yml", "reset_nodes: true")
	apply := "apply_plan: " + path
	e.Run(command{ExtraVariables: apply}).Expect(t, 2, "not confirmed")
	e.Run(removeUnattended(apply+"\nnode: w1")).Expect(t, 2, "takes its options from the file")
	e.Run(command{ExtraVariables: apply, Limit: "w1", Unattended: true}).Expect(t, 2, "--limit excludes w2")
	newCluster(t).Run(removeUnattended(apply)).Expect(t, 2, "the plan is for another cluster")
	e.Run(command{ExtraVariables: apply, Answer: func(string) string { return "yes" }}).Expect(t, 0, "leave the host as it is", "!w4")
	expectIntact(t, e, "w1", "w3", "w4")
	e.Run(removeUnattended(apply)).Expect(t, 0, "nothing was changed")
}

// TestStoredPlanStillApplies fails if a step or an impact's key is renamed, which would make every saved plan drift.
func TestStoredPlanStillApplies(t *testing.T) {
	t.Parallel()
	listIdentifiers := func(path string) (identifiers []string) {
		var plan operation.Plan
		if content, err := os.ReadFile(path); err != nil || json.Unmarshal(content, &plan) != nil {
			t.Fatalf("expected a plan in %s, actual error %v and content %s", path, err, content)
		}
		for _, step := range plan.Steps {
			if step.Irreversible {
				identifiers = append(identifiers, fmt.Sprint(step.Name, step.Targets))
			}
		}
		for _, impact := range plan.Impacts {
			identifiers = append(identifiers, impact.Target+" "+impact.Key)
		}
		return identifiers
	}
	expected, actual := listIdentifiers("../testdata/plan-v1.json"), listIdentifiers(savePlan(t, newClusterWithCache(t), "node: cp3,w2"))
	if !slices.Equal(actual, expected) {
		t.Errorf("expected the identifiers\n%q\nactual\n%q", expected, actual)
	}
}

func TestInvalidFileOptionsAreRefusedBeforeAnyChange(t *testing.T) {
	for variables, fragment := range map[string]string{
		"save_plan: plan.json":    "save_plan requires --check",
		"apply_plan: ''":          "apply_plan is empty",
		"apply_plan: absent.json": "absent.json",
	} {
		t.Run(variables, func(t *testing.T) {
			t.Parallel()
			e := newCluster(t)
			e.Run(removeUnattended("node: w2\n"+variables)).Expect(t, 2, fragment)
			expectIntact(t, e, "w2")
		})
	}
}
