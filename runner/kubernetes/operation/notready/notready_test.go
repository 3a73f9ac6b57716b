package notready

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/kubernetes/operation/operationtest"
)

var (
	notReady     = fakecluster.WithReadyStatus(corev1.ConditionUnknown, time.Hour)
	ready        = fakecluster.WithReadyStatus(corev1.ConditionTrue, 0)
	shutDown     = fakecluster.WithTaint(shutdownTaintKey, "", corev1.TaintEffectNoSchedule)
	outOfService = fakecluster.WithTaint(corev1.TaintNodeOutOfService, "nodeshutdown", corev1.TaintEffectNoExecute)
	cordoned     = fakecluster.WithUnschedulable(true)
)

func withAnnotation(key, value string) fakecluster.NodeOption {
	return func(node *corev1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, value) }
}

// environment is a cluster with the Ready Nodes ready1 to ready4.
type environment struct {
	*operationtest.Environment
	t *testing.T
}

func newEnvironment(t *testing.T) environment {
	e := environment{operationtest.New(t, Definition), t}
	for number := range 4 {
		e.Create(fakecluster.NewNode(fmt.Sprint("ready", number+1)))
	}
	return e
}

// addNotReadyNode adds a Node with the pods NAME-web, which is stateless, and NAME-db, which belongs to a StatefulSet.
func (e environment) addNotReadyNode(name string, options ...fakecluster.NodeOption) {
	node := fakecluster.NewNode(name, append([]fakecluster.NodeOption{notReady}, options...)...)
	node.Spec.ProviderID = "cloud://" + name
	e.Create(node,
		fakecluster.NewPod("default", name+"-web", name, fakecluster.WithController("ReplicaSet", "web"), fakecluster.WithPodLabel("app", "web")),
		fakecluster.NewPod("default", name+"-db", name, fakecluster.WithController("StatefulSet", "db")))
}

// formatFence returns the variable fence_command, which runs script and then appends its environment to the fence log.
func (e environment) formatFence(script string) string {
	return fmt.Sprintf("fence_command: '%s && echo $NODE_NAME $NODE_PROVIDER_ID >>%s/fence.log'", script, e.Directory)
}

func (e environment) readFenceLog() string {
	content, err := os.ReadFile(filepath.Join(e.Directory, "fence.log"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		e.t.Fatal(err)
	}
	return string(content)
}

func (e environment) runUnattended(variables ...string) operationtest.Outcome {
	return e.Run(operationtest.Command{ExtraVariables: "{" + strings.Join(variables, ", ") + "}", Unattended: true})
}

func (e environment) getNode(name string) *corev1.Node {
	return fakecluster.Get[corev1.Node](e.Cluster, "", name)
}

// describeNode returns "absent", or the Node's cordon and the pods that are bound to it.
func (e environment) describeNode(name string) string {
	parts := []string{"schedulable"}
	if node := e.getNode(name); node == nil {
		parts = []string{"absent"}
	} else if node.Spec.Unschedulable {
		parts = []string{"cordoned"}
	}
	for _, pod := range fakecluster.List[corev1.Pod](e.Cluster, "") {
		if shortName := strings.TrimPrefix(pod.Name, name+"-"); pod.Spec.NodeName == name && pod.DeletionTimestamp != nil {
			parts = append(parts, shortName+" terminating")
		} else if pod.Spec.NodeName == name {
			parts = append(parts, shortName)
		}
	}
	return strings.Join(parts, ", ")
}

// The descriptions of a Node of addNotReadyNode.
const (
	untouched = "schedulable, db, web"
	kept      = "cordoned, db, web terminating"
	deleted   = "absent"
)

func (e environment) expectNode(name, expected string) {
	e.t.Helper()
	if actual := e.describeNode(name); actual != expected {
		e.t.Errorf("Node %s: expected %q, actual %q", name, expected, actual)
	}
}

func (e environment) expectNoMutation() {
	e.t.Helper()
	if mutations := e.FormatMutations("leases.coordination.k8s.io"); mutations != nil || e.readFenceLog() != "" {
		e.t.Errorf("expected no change, actual %q and the fence log %q", mutations, e.readFenceLog())
	}
}

// onFirstRequest calls react before the first request for which matches is true.
func (e environment) onFirstRequest(matches func(fakecluster.Request) bool, react func()) {
	reactions := make(chan func(), 1)
	reactions <- react
	e.Intercept(func(_ context.Context, request fakecluster.Request) error {
		if matches(request) {
			select {
			case react := <-reactions:
				react()
			default:
			}
		}
		return nil
	})
}

func TestNodeIsDeletedOnlyWithProof(t *testing.T) {
	for name, test := range map[string]struct {
		taint                  fakecluster.NodeOption
		fenceScript, variables string
		expectedNode           string
		expectsFence           bool
		expectedOutput         []string
	}{
		"no proof":      {expectedNode: kept, expectedOutput: []string{"may still be writing: default/w-db", "Node w stays"}},
		"blank command": {variables: "fence_command: ' '", expectedNode: kept},
		"fence succeeds": {
			fenceScript: "true", expectedNode: deleted, expectsFence: true,
			expectedOutput: []string{"w: cordoned, evicted 1 pod, fenced, force-deleted 2 pods, deleted the Node", "!Node w stays"},
		},
		"fence fails": {
			fenceScript: "echo no credentials >&2; false", expectedNode: kept,
			expectedOutput: []string{"Node w is skipped: fence_command failed", "no credentials", "Node w stays", "!deleted the Node"},
		},
		"fence times out": {
			fenceScript: "sleep 600", variables: "fence_timeout: 0.05", expectedNode: kept, expectedOutput: []string{"within fence_timeout (50ms)"},
		},
		"shutdown taint":       {taint: shutDown, fenceScript: "true", expectedNode: deleted, expectedOutput: []string{"marked as"}},
		"out-of-service taint": {taint: outOfService, expectedNode: deleted, expectedOutput: []string{"!marked as"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEnvironment(t)
			e.addNotReadyNode("w")
			if test.taint != nil {
				fakecluster.Edit(e.Cluster, "", "w", test.taint)
			}
			variables := []string{test.variables}
			if test.fenceScript != "" {
				variables = []string{e.formatFence(test.fenceScript), test.variables}
			}
			e.runUnattended(variables...).Expect(t, 0, test.expectedOutput...)
			e.expectNode("w", test.expectedNode)
			if actual := e.readFenceLog(); test.expectsFence && actual != "w cloud://w\n" || !test.expectsFence && actual != "" {
				t.Errorf("expected a fence: %t, actual log %q", test.expectsFence, actual)
			}
		})
	}
}

func TestPodWithClaimStaysWithoutProof(t *testing.T) {
	e := newEnvironment(t)
	e.addNotReadyNode("w")
	e.Create(&appsv1.DaemonSet{Namespace: "default", Name: "agent"},
		fakecluster.NewPod("default", "w-agent", "w", fakecluster.WithController("DaemonSet", "agent")),
		fakecluster.NewPod("default", "w-claim", "w", fakecluster.WithController("ReplicaSet", "files"), fakecluster.WithClaim("data")))
	e.runUnattended().Expect(t, 0)
	e.expectNode("w", "cordoned, agent, claim, db, web terminating")

	snapshot := e.TakeSnapshot()
	e.runUnattended().Expect(t, 0, "!changed:", "Node w stays")
	if changes := e.ListChangesSince(snapshot); changes != nil {
		t.Errorf("expected a second run to change nothing, actual %q", changes)
	}
}

func TestExemptNodesAreSkipped(t *testing.T) {
	e := newEnvironment(t)
	e.addNotReadyNode("recent", fakecluster.WithReadyStatus(corev1.ConditionFalse, time.Minute))
	e.addNotReadyNode("annotated", withAnnotation(keepAnnotation, "true"))
	e.addNotReadyNode("cp", fakecluster.WithControlPlaneRole())
	e.addNotReadyNode("foreign", cordoned)
	e.addNotReadyNode("unselected", fakecluster.WithNodeLabel("pool", "other"))
	e.runUnattended(e.formatFence("true"), "node_selector: pool!=other").Expect(t, 0, "No node to clear.", "recent: NotReady for only",
		"annotated: it has the annotation", "cp: it is a control plane", "foreign: someone else cordoned it", "!unselected")
	e.expectNoMutation()
}

func TestDurationIsMeasuredByTheServerClock(t *testing.T) {
	e := newEnvironment(t)
	e.addNotReadyNode("w", withAnnotation(keepAnnotation, "false"))
	e.runUnattended("notready_for: 2h").Expect(t, 0)
	e.expectNode("w", untouched)
	e.Configure(func(settings *fakecluster.Settings) { settings.ClockOffset = 2 * time.Hour })
	e.runUnattended("notready_for: 2h").Expect(t, 0)
	e.expectNode("w", kept)
}

func TestNetworkPartitionIsRefused(t *testing.T) {
	for name, test := range map[string]struct {
		eligibleCount, recentCount int
		variables, expectedError   string
	}{
		"above a fifth":           {eligibleCount: 2, expectedError: "2 of 6 nodes are NotReady and 2 qualify (w0, w1), with max_nodes at 1"},
		"above max_nodes":         {eligibleCount: 1, variables: "max_nodes: 0", expectedError: "-e max_nodes=1"},
		"majority, one eligible":  {eligibleCount: 1, recentCount: 4, expectedError: "5 of 9 nodes are NotReady"},
		"majority with max_nodes": {eligibleCount: 1, recentCount: 4, variables: "max_nodes: '1'"},
		"half, one eligible":      {eligibleCount: 1, recentCount: 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEnvironment(t)
			for index := range test.eligibleCount {
				e.addNotReadyNode(fmt.Sprint("w", index))
			}
			for index := range test.recentCount {
				e.addNotReadyNode(fmt.Sprint("recent", index), fakecluster.WithReadyStatus(corev1.ConditionUnknown, 0))
			}
			outcome := e.runUnattended(e.formatFence("true"), test.variables)
			if test.expectedError == "" {
				outcome.Expect(t, 0)
				e.expectNode("w0", deleted)
				return
			}
			outcome.Expect(t, 2, "network partition", test.expectedError)
			e.expectNoMutation()
		})
	}
}

func TestInvalidInputIsRefused(t *testing.T) {
	for name, test := range map[string]struct{ variables, limit, expected string }{
		"node":              {variables: "node: w2", expected: "remove_notready does not read the variable node"},
		"exclude_nodes":     {variables: "exclude_nodes: w", expected: keepAnnotation},
		"selector":          {variables: "selector: a=b", expected: "did you mean node_selector?"},
		"limit":             {limit: "w2", expected: "--limit does not select the Nodes"},
		"empty selector":    {variables: "node_selector: ' '", expected: "node_selector is empty"},
		"null selector":     {variables: "node_selector: null", expected: "node_selector is empty"},
		"invalid selector":  {variables: "node_selector: []", expected: "node_selector must be a label selector"},
		"negative limit":    {variables: "max_nodes: -1", expected: "max_nodes must not be negative"},
		"empty max_nodes":   {variables: "max_nodes: ''", expected: "max_nodes must be an integer"},
		"invalid duration":  {variables: "notready_for: soon", expected: "variables.yml:1"},
		"empty duration":    {variables: "notready_for: ''", expected: "notready_for must be a duration"},
		"misspelled option": {variables: "not_ready_for: 1h", expected: "did you mean notready_for?"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEnvironment(t)
			e.AddHost("w2", operationtest.Worker)
			e.addNotReadyNode("w", outOfService)
			e.Run(operationtest.Command{ExtraVariables: "{" + test.variables + "}", Limit: test.limit, Unattended: true}).Expect(t, 2, test.expected)
			e.expectNoMutation()
		})
	}
}

func TestCheckModeAndRefusalChangeNothing(t *testing.T) {
	e := newEnvironment(t)
	e.addNotReadyNode("w")
	e.Create(fakecluster.NewPod("default", "scratch", "w", fakecluster.WithEmptyDir("cache")))
	command := operationtest.Command{ExtraVariables: e.formatFence("true"), Check: true, Limit: "localhost"}
	e.Run(command).Expect(t, 0, "w (NotReady for 1h", "run fence_command", "Pods to force-delete once the machine is off: default/w-db",
		"nothing will recreate: default/scratch", "emptyDir data that will be lost: default/scratch (cache)")
	command.Check = false
	e.Run(command).Expect(t, 2, "-e skip_confirmation=yes")
	command.Answer = func(string) string { return "no" }
	e.Run(command).Expect(t, 2, "Act on w?", "not confirmed")
	e.expectNoMutation()
}

func TestOnlyTheOwnCurrentCordonIsLifted(t *testing.T) {
	for name, test := range map[string]struct {
		edits    []fakecluster.NodeOption
		expected string
	}{
		"recovered":                    {[]fakecluster.NodeOption{ready}, "schedulable, db"},
		"cordoned again and recovered": {[]fakecluster.NodeOption{fakecluster.WithUnschedulable(false), cordoned, ready}, "cordoned, db"},
		"cordoned again and still off": {[]fakecluster.NodeOption{fakecluster.WithUnschedulable(false), cordoned, outOfService}, kept},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEnvironment(t)
			e.addNotReadyNode("w")
			e.runUnattended().Expect(t, 0)
			for _, edit := range test.edits {
				fakecluster.Edit(e.Cluster, "", "w", edit)
			}
			e.runUnattended().Expect(t, 0)
			e.expectNode("w", test.expected)
		})
	}
}

func TestFailureKeepsTheCordonOfAnEarlierRun(t *testing.T) {
	e := newEnvironment(t)
	e.addNotReadyNode("w")
	e.runUnattended().Expect(t, 0)
	e.onFirstRequest(func(request fakecluster.Request) bool { return request.String() == "get nodes w" }, func() { e.Forbid("pods") })
	e.runUnattended().Expect(t, 2, "forbidden")
	e.expectNode("w", kept)
}

func TestBlockedEvictionIsReportedAsNotEvicted(t *testing.T) {
	for name, test := range map[string]struct {
		budgetNames []string
		expected    string
	}{
		"one budget":  {[]string{"a"}, "w: the eviction of pod default/w-web is blocked by a PodDisruptionBudget: The disruption budget a needs"},
		"two budgets": {[]string{"a", "b"}, "w: evicting pod default/w-web: This pod has more than one PodDisruptionBudget"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEnvironment(t)
			e.addNotReadyNode("w")
			e.Create(fakecluster.NewPod("default", "w-free", "w", fakecluster.WithController("ReplicaSet", "free")))
			for _, budgetName := range test.budgetNames {
				e.Create(fakecluster.NewBlockingBudget("default", budgetName, "app", "web"))
			}
			outcome := e.runUnattended()
			outcome.Expect(t, 0, test.expected, "evicted 1 pod")
			e.expectNode("w", "cordoned, db, free terminating, web")
			const expected = "map[evicted:[default/w-free] force_deleted:<nil> not_evicted:[default/w-web]]"
			if actual := fmt.Sprint(outcome.Result.Steps[1].Details); actual != expected {
				t.Errorf("expected the details %s, actual %s", expected, actual)
			}
		})
	}
}

func TestEventsRecordEachChange(t *testing.T) {
	e := newEnvironment(t)
	e.addNotReadyNode("w")
	e.runUnattended(e.formatFence("true")).Expect(t, 0)
	var actual []string
	for _, event := range fakecluster.List[corev1.Event](e.Cluster, "default") {
		actual = append(actual, event.InvolvedObject.Name+" "+event.Reason)
	}
	slices.Sort(actual)
	expected := []string{"w Cordoned", "w FenceCommand", "w NodeDeleted", "w PodsEvicted", "w PodsForceDeleted"}
	if !slices.Equal(actual, expected) {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
}

// readDocumentedRules returns the rules of the manual's ClusterRole.
func readDocumentedRules(t *testing.T) []rbacv1.PolicyRule {
	manual, err := os.ReadFile("../../../../docs/builtin-playbooks.md")
	if err != nil {
		t.Fatal(err)
	}
	_, manifest, _ := strings.Cut(string(manual), "kind: ClusterRole\n")
	manifest, _, _ = strings.Cut(manifest, "---")
	var role rbacv1.ClusterRole
	if err := yaml.UnmarshalStrict([]byte(manifest), &role); err != nil {
		t.Fatal(err)
	}
	return role.Rules
}

func TestDocumentedPermissionsSuffice(t *testing.T) {
	// The first release's ClusterRole, which users have installed, allows no Lease and no Event.
	isOptional := func(rule rbacv1.PolicyRule) bool {
		return slices.ContainsFunc(rule.Resources, func(name string) bool { return name == "events" || name == "leases" || name == "configmaps" })
	}
	for name, rules := range map[string][]rbacv1.PolicyRule{
		"current":       readDocumentedRules(t),
		"first release": slices.DeleteFunc(readDocumentedRules(t), isOptional),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEnvironment(t)
			e.addNotReadyNode("w")
			e.addAttachedVolume("w")
			e.Create(&appsv1.DaemonSet{Namespace: "default", Name: "agent"},
				fakecluster.NewPod("default", "w-agent", "w", fakecluster.WithController("DaemonSet", "agent"), fakecluster.WithClaim("logs")))
			e.detachVolumesWhenWatched()
			// The pod garbage collector and the StatefulSet replace the pod just before it is force-deleted.
			e.onFirstRequest(func(request fakecluster.Request) bool { return request.String() == "delete pods default/w-db" }, func() {
				e.DeleteWithOptions(fakecluster.NewPod("default", "w-db", ""), *metav1.NewDeleteOptions(0))
			})
			e.AllowOnly(rules)
			e.runUnattended(e.formatFence("true")).Expect(t, 0, "!WARNING")
			e.expectNode("w", deleted)
			if replacement := fakecluster.Get[corev1.Pod](e.Cluster, "default", "w-db"); replacement == nil || replacement.DeletionTimestamp != nil {
				t.Errorf("expected the replacement of default/w-db to run, actual %v", replacement)
			}
		})
	}
}

func TestFaults(t *testing.T) {
	for name, scenario := range map[string]struct {
		// unprovenNode must be intact unless fence_command has succeeded.
		unprovenNode string
		populate     func(environment)
	}{
		"fence": {"w", func(e environment) {
			e.addNotReadyNode("w")
			e.WriteFile("group_vars/all.yml", e.formatFence("true"))
		}},
		"shutdown taint, beside a Node without proof": {"kept", func(e environment) {
			e.addNotReadyNode("off", shutDown)
			e.addNotReadyNode("kept")
		}},
		"recovery": {"", func(e environment) {
			e.As("nozzle").Create(fakecluster.NewNode("recovered", cordoned, withAnnotation(object.CordonAnnotation, operationName)))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			operationtest.RunFaultSuite(t, operationtest.Scenario{
				Setup: func(t *testing.T) *operationtest.Environment {
					e := environment{operationtest.New(t, Definition), t}
					scenario.populate(e)
					return e.Environment
				},
				Command: operationtest.Command{ExtraVariables: "max_nodes: 2"},
				// A Node without proof stays cordoned by design if only another Node fails.
				KeepsCordon: []string{"recovered", "kept"},
				CheckInvariants: func(t *testing.T, base *operationtest.Environment) {
					e := environment{base, t}
					if scenario.unprovenNode == "" || e.readFenceLog() != "" {
						return
					}
					node, actual := e.getNode(scenario.unprovenNode), e.describeNode(scenario.unprovenNode)
					if node == nil || isProvenOff(node) || !strings.Contains(actual, " db,") {
						t.Errorf("expected the unfenced Node to have its stateful pod and no taint, actual %q", actual)
					}
				},
			})
		})
	}
}
