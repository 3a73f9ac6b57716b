package removenode_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/object"
	"nozzle/runner/kubernetes/operation/operationtest"
	"nozzle/runner/kubernetes/operation/removenode"
	"nozzle/runner/remote/nodeapi"
)

type (
	environment = operationtest.Environment
	command     = operationtest.Command
)

// newCluster returns cp1 to cp3 (10.0.0.1 to .3) with etcd, and the workers w1 to w3. w1 and w2 each run a replica of web.
func newCluster(t *testing.T) *environment {
	e := operationtest.New(t, removenode.Definition)
	for _, name := range []string{"cp1", "cp2", "cp3"} {
		e.AddHost(name, operationtest.ControlPlane|operationtest.Etcd)
	}
	for _, name := range []string{"w1", "w2", "w3"} {
		e.AddHost(name, operationtest.Worker)
	}
	e.Create(&appsv1.ReplicaSet{Namespace: "default", Name: "web"}, &appsv1.DaemonSet{Namespace: "kube-system", Name: "proxy"})
	for _, name := range []string{"w1", "w2"} {
		e.Create(newReplica("web-"+name, name),
			fakecluster.NewPod("kube-system", "proxy-"+name, name, fakecluster.WithController("DaemonSet", "proxy")))
	}
	return e
}

func newReplica(name, nodeName string, options ...fakecluster.PodOption) *corev1.Pod {
	options = append(options, fakecluster.WithController("ReplicaSet", "web"), fakecluster.WithPodLabel("app", "web"))
	return fakecluster.NewPod("default", name, nodeName, options...)
}

func removeUnattended(variables string) command {
	return command{ExtraVariables: variables, Unattended: true}
}

func getNode(e *environment, name string) *corev1.Node {
	return fakecluster.Get[corev1.Node](e.Cluster, "", name)
}

func expectRemoved(t *testing.T, e *environment, names ...string) {
	t.Helper()
	for _, name := range names {
		if hasNode, isReset := getNode(e, name) != nil, e.GetHost(name).IsReset(); hasNode || !isReset {
			t.Errorf("expected %s to be removed, actual Node exists: %t, host is reset: %t", name, hasNode, isReset)
		}
	}
	expectNoLease(t, e)
}

// expectIntact checks that no host has changed, and that the named Nodes are schedulable.
func expectIntact(t *testing.T, e *environment, names ...string) {
	t.Helper()
	if changes := e.ListHostChanges(); changes != nil {
		t.Errorf("expected no change to a host, actual %q", changes)
	}
	for _, name := range names {
		if node := getNode(e, name); node == nil || node.Spec.Unschedulable {
			t.Errorf("expected Node %s to exist and be schedulable, actual %v", name, node)
		}
	}
	expectNoLease(t, e)
}

func expectNoLease(t *testing.T, e *environment) {
	t.Helper()
	if leases := fakecluster.List[coordinationv1.Lease](e.Cluster, "kube-system"); len(leases) > 0 {
		t.Errorf("expected no Lease, actual %v", leases)
	}
}

// interceptEvictions calls intercept with the number of each eviction request, starting at 1.
func interceptEvictions(e *environment, intercept func(number int64, request fakecluster.Request) error) {
	var count atomic.Int64
	e.Intercept(func(_ context.Context, request fakecluster.Request) error {
		if request.Subresource != "eviction" {
			return nil
		}
		return intercept(count.Add(1), request)
	})
}

func TestWorkerIsRemovedWithConciseOutput(t *testing.T) {
	t.Parallel()
	e := newCluster(t)
	for i := range 60 {
		e.Create(newReplica(fmt.Sprintf("web-%d", i), "w2"))
	}
	outcome := e.Run(command{ExtraVariables: "node: w2", Answer: func(string) string { return " YES " }})
	outcome.Expect(t, 0, "w2 (worker): drain, reset the host, delete Node w2", "Remove w2? Type 'yes'", "evicted 61 pods", "inventory.ini",
		"!proxy-w2", "!TASK [Verify", "!TASK [Stop etcd", "!skipping")
	expectRemoved(t, e, "w2")
	if lineCount := strings.Count(outcome.Output, "\n"); lineCount > 50 {
		t.Errorf("expected at most 50 lines, actual %d:\n%s", lineCount, outcome.Output)
	}
	var reasons []string
	for _, event := range fakecluster.List[corev1.Event](e.Cluster, "default") {
		reasons = append(reasons, event.InvolvedObject.Name+" "+event.Reason)
	}
	expected := []string{"w2 Cordoned", "w2 Drained", "w2 HostReset", "w2 KubeletStopped", "w2 NodeDeleted"}
	if slices.Sort(reasons); !slices.Equal(reasons, expected) {
		t.Errorf("expected the Events %q, actual %q", expected, reasons)
	}
	e.Run(removeUnattended("node: w2")).Expect(t, 0, "it has no Node", "succeeded, and nothing was changed", "!changed: [")
}

func TestRefusalChangesNothing(t *testing.T) {
	for _, test := range []struct {
		name      string
		setup     func(*environment)
		command   command
		fragments []string
	}{
		{"no node", nil, removeUnattended(""), []string{"-e node=a,b"}},
		{"empty node", nil, removeUnattended(`node: " , "`), []string{"no host is selected"}},
		{"unknown node", nil, removeUnattended("node: w1,w22"), []string{"w22", "variables.yml:1"}},
		{"node outside the limit", nil, command{ExtraVariables: "node: w1,w2", Limit: "w2", Unattended: true}, []string{"--limit excludes w1"}},
		{"last control plane", nil, removeUnattended("node: kube_control_plane"), []string{"last control plane"}},
		{"no terminal", nil, command{ExtraVariables: "node: w2"}, []string{"-e skip_confirmation=yes"}},
		{"answer other than yes", nil, command{ExtraVariables: "node: w2", Answer: func(string) string { return "y" }},
			[]string{"not confirmed"}},
		{"confirmation for one host only", func(e *environment) { e.GetHost("w1").Variables = "skip_confirmation=yes" },
			command{ExtraVariables: "node: w1,w2"}, []string{"not confirmed"}},
		{"misspelt option", nil, removeUnattended("node: w2\nreset_node: false"), []string{"did you mean reset_nodes?", "variables.yml:2"}},
		{"invented exclusion", nil, removeUnattended("node: kube_node\nexclude_nodes: w1"), []string{"does not read the variable exclude_nodes"}},
		{"invented check mode", nil, removeUnattended("node: w2\ndry_run: true"), []string{"pass --check"}},
		{"invalid boolean", nil, removeUnattended("node: w2\nreset_nodes: flase"), []string{"reset_nodes must be true or false"}},
		{"null boolean", nil, removeUnattended("node: w2\nreset_nodes:"), []string{"reset_nodes must be true or false"}},
		{"invalid duration", nil, removeUnattended("node: w2\ndrain_timeout: soon"), []string{"drain_timeout must be a duration"}},
		{"invalid integer", nil, removeUnattended("node: w2\ndrain_grace_period: 1m"), []string{"drain_grace_period must be an integer"}},
		{"undefined variable in an option", nil, removeUnattended("node: w2\ndrain_timeout: '{{ absent }}'"), []string{"absent"}},
		{"missing hook", nil, removeUnattended("node: w2\npre_wipe_tasks: missing.yml"), []string{"missing.yml"}},
		{"force for one host only", func(e *environment) { e.WriteFile("host_vars/w1.yml", "---\nallow_ungraceful_removal: true") },
			removeUnattended("node: w2,w1"), []string{"applies to a whole run", "host_vars/w1.yml:2"}},
		{"unreachable host", func(e *environment) { e.PowerOff("w2") }, removeUnattended("node: w1,w2"), []string{"reset_nodes=false"}},
		{"another machine's UUID", func(e *environment) { e.GetHost("w2").Inspection.SystemUUID = "other" },
			removeUnattended("node: w2"), []string{"is not Node w2", "inventory.ini"}},
		{"another cluster's CA", func(e *environment) { e.GetHost("w2").Inspection.CAHashes = []string{"sha256:00"} },
			removeUnattended("node: w2"), []string{"belongs to another cluster"}},
		{"wrong directory", func(e *environment) { e.GetHost("w2").Inspection.LayoutErrors = []string{"kubelet_root_dir differs"} },
			removeUnattended("node: w2"), []string{"kubelet_root_dir differs", "inventory.ini"}},
		{"stranded pod", func(e *environment) {
			e.Create(newReplica("pinned", "w2", fakecluster.WithNodeSelector("disk", "ssd")))
		},
			removeUnattended("node: w2"), []string{"default/pinned would have no node", "allow_stranded_pods"}},
		{"pod with two budgets", func(e *environment) {
			e.Create(fakecluster.NewBlockingBudget("default", "first", "app", "web"),
				fakecluster.NewBlockingBudget("default", "second", "app", "web"))
		}, removeUnattended("node: w2"), []string{"more than one PodDisruptionBudget (first, second)"}},
		{"Lease of another removal", func(e *environment) {
			e.Create(&coordinationv1.Lease{Namespace: "kube-system", Name: removenode.LeaseName, Spec: coordinationv1.LeaseSpec{
				HolderIdentity: new("other"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro()),
			}})
		}, removeUnattended("node: w2"), []string{"other holds the Lease"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			e := newCluster(t)
			if test.setup != nil {
				test.setup(e)
			}
			snapshot := e.TakeSnapshot()
			outcome := e.Run(test.command)
			outcome.Expect(t, 2, append(test.fragments, "refused, and nothing was changed")...)
			if changes := append(e.ListChangesSince(snapshot), e.ListHostChanges()...); changes != nil || outcome.Result.Changed {
				t.Errorf("expected no change, actual %q, and changed=%t in result_file", changes, outcome.Result.Changed)
			}
		})
	}
}

func TestCheckModeSendsNoWrite(t *testing.T) {
	t.Parallel()
	e := newCluster(t)
	e.Run(command{ExtraVariables: "node: cp3,w2", Check: true, Unattended: true}).Expect(t, 0, "remove member e3", "check mode")
	if writes := append(e.FormatMutations(), e.ListHostChanges()...); len(writes) > 0 {
		t.Errorf("expected no write, actual %q", writes)
	}
}

func TestVariantsOfRemoval(t *testing.T) {
	powerOff := func(e *environment) {
		e.PowerOff("w2")
		fakecluster.Edit(e.Cluster, "", "w2", fakecluster.WithReadyStatus(corev1.ConditionUnknown, 0))
	}
	for _, test := range []struct {
		name, variables string
		setup           func(*environment)
		fragments       []string
	}{
		{"dead host", "reset_nodes: false\nallow_ungraceful_removal: true", powerOff,
			[]string{"make sure that the machine is off", "force-deleted 1 pod", "Reinstall w2"}},
		{"host whose kubelet is stopped", "", func(e *environment) {
			e.GetHost("w2").Inspection.RunsKubelet = false
			fakecluster.Edit(e.Cluster, "", "w2", fakecluster.WithReadyStatus(corev1.ConditionUnknown, 0))
		}, []string{"evicted 1 pod"}},
		{"budget overridden at the deadline", "allow_ungraceful_removal: true\ndrain_timeout: 0.2",
			func(e *environment) { e.Create(fakecluster.NewBlockingBudget("default", "web", "app", "web")) }, []string{"force-deleted 1 pod"}},
		{"stranded pod that is allowed", "allow_stranded_pods: [default/pinned]",
			func(e *environment) {
				e.Create(newReplica("pinned", "w2", fakecluster.WithNodeSelector("disk", "ssd")))
			}, []string{"permits"}},
		{"webhook that responds with 429 for a long time", "", func(e *environment) {
			interceptEvictions(e, func(number int64, _ fakecluster.Request) error {
				if number > 9 {
					return nil
				}
				return apierrors.NewTooManyRequests("Evacuation in progress", 0)
			})
		}, []string{"blocked by the API server: Evacuation in progress"}},
		{"budget that is lifted", "", func(e *environment) {
			budget := fakecluster.NewBlockingBudget("default", "web", "app", "web")
			e.Create(budget)
			interceptEvictions(e, func(number int64, _ fakecluster.Request) error {
				if number == 2 {
					e.Delete(budget)
				}
				return nil
			})
		}, []string{"default/web allows 0 disruptions", "blocked by a PodDisruptionBudget"}},
		{"API server that stops during the drain", "", func(e *environment) {
			interceptEvictions(e, func(number int64, request fakecluster.Request) error {
				if number == 1 {
					request.Endpoint.Stop()
					return fakecluster.ErrDropRequest
				}
				return nil
			})
		}, []string{"continuing with the API server"}},
		{"dead host that is unrelated", "", func(e *environment) { e.PowerOff("cp1"); e.PowerOff("w3") }, []string{"!w3"}},
		{"expired Lease", "", func(e *environment) {
			e.Create(&coordinationv1.Lease{Namespace: "kube-system", Name: removenode.LeaseName, Spec: coordinationv1.LeaseSpec{
				HolderIdentity: new("killed"), LeaseDurationSeconds: new(int32(0)), RenewTime: new(metav1.NowMicro()),
			}})
		}, nil},
		{"kubespray's variables", "kube_version: 1.34.3\nnode_labels: {}\ndrain_retries: 3\netcd_deployment_type: host", func(*environment) {},
			nil},
		{"selector used by a template", "target: 0\ndrain_timeout: '{{ target }}'", func(*environment) {}, nil},
		{"variables of the former YAML", "kube_plan: {nodes: [w1]}\nkube_control_planes: []\nkube_lock: {}", func(*environment) {}, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			e := newCluster(t)
			test.setup(e)
			e.Run(removeUnattended("node: w2\n"+test.variables)).Expect(t, 0, test.fragments...)
			if hasW1, hasW2 := getNode(e, "w1") != nil, getNode(e, "w2") != nil; !hasW1 || hasW2 {
				t.Errorf("expected only Node w2 to be deleted, actual w1 exists: %t, w2 exists: %t", hasW1, hasW2)
			}
			expectNoLease(t, e)
		})
	}
}

func TestFailedDrainIsRolledBackAndReportedAccurately(t *testing.T) {
	t.Parallel()
	e := newCluster(t)
	e.Create(fakecluster.NewBlockingBudget("default", "web", "app", "web"), fakecluster.NewPod("default", "job", "w2"))
	outcome := e.Run(removeUnattended("node: w2\ndrain_timeout: 2s"))
	outcome.Expect(t, 2, "the drain timed out on Node w2", `"evicted": ["default/job"]`, `"not_evicted": ["default/web-w2"]`,
		"failed after it had made changes", "evicted 1 pod, did not evict 1 pod, uncordoned")
	expectIntact(t, e, "w2")
}

func TestDrainWaitsForVolumesButNotThoseOfDaemonSets(t *testing.T) {
	t.Parallel()
	e := newCluster(t)
	for _, volumeName := range []string{"data", "logs"} {
		e.Create(&storagev1.VolumeAttachment{Name: volumeName, Spec: storagev1.VolumeAttachmentSpec{
			NodeName: "w2", Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volumeName},
		}})
	}
	e.Create(&corev1.PersistentVolumeClaim{Namespace: "kube-system", Name: "logs", Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "logs"}})
	fakecluster.Edit(e.Cluster, "kube-system", "proxy-w2", fakecluster.WithClaim("logs"))
	e.Run(removeUnattended("node: w2\ndrain_timeout: 2s")).Expect(t, 2, "volume data to detach from w2", "!volume logs")
	e.Delete(&storagev1.VolumeAttachment{Name: "data"})
	e.Run(removeUnattended("node: w2")).Expect(t, 0)
}

func TestOperatorsCordonIsNeverLifted(t *testing.T) {
	t.Parallel()
	e := newCluster(t)
	fakecluster.Edit(e.As("nozzle"), "", "w2", func(node *corev1.Node) {
		node.Spec.Unschedulable, node.Annotations = true, map[string]string{object.CordonAnnotation: removenode.Name}
	})
	fakecluster.Edit(e.Cluster, "", "w2", fakecluster.WithUnschedulable(false))
	fakecluster.Edit(e.Cluster, "", "w2", fakecluster.WithUnschedulable(true))
	e.Forbid("pods/eviction")
	e.Run(removeUnattended("node: w2")).Expect(t, 2, "evicting pod default/web-w2", "!uncordoned")
	if !getNode(e, "w2").Spec.Unschedulable {
		t.Error("expected the operator's cordon to stay, actual Node is schedulable")
	}
}

func TestOutageOfTheAPIIsNamed(t *testing.T) {
	t.Parallel()
	e := newCluster(t)
	e.Create(fakecluster.NewBlockingBudget("default", "web", "app", "web"))
	interceptEvictions(e, func(number int64, _ fakecluster.Request) error {
		for _, name := range []string{"cp1", "cp2", "cp3"} {
			if number == 2 {
				e.GetHost(name).Endpoint.Stop()
			}
		}
		return nil
	})
	outcome := e.Run(removeUnattended("node: w2\ndrain_timeout: 1h"))
	outcome.Expect(t, 2, "kubectl uncordon w2", "the Lease kube-system/nozzle-remove-node was not released")
	if actual := outcome.Result.Error; !strings.Contains(actual, "the Kubernetes API is down") || strings.Contains(actual, "Budget") {
		t.Errorf("expected an error that names the outage and no budget, actual %q", actual)
	}
}

func TestPreconditionsAreObserved(t *testing.T) {
	for _, test := range []struct {
		name, module string
		interfere    func(*environment) error
		fragment     string
	}{
		{"Node is uncordoned", nodeapi.ModuleUnmount, func(e *environment) error {
			fakecluster.Edit(e.Cluster, "", "w2", fakecluster.WithUnschedulable(false))
			return nil
		}, "was uncordoned during the removal"},
		{"Node is replaced", nodeapi.ModuleVerify, func(e *environment) error {
			e.Delete(getNode(e, "w2"))
			e.Create(fakecluster.NewNode("w2"))
			return nil
		}, "was registered again"},
		{"verification fails", nodeapi.ModuleVerify, func(*environment) error { return errors.New("a mount remains") }, "a mount remains"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			e := newCluster(t)
			e.Interceptor = func(_ context.Context, _, module string) error {
				if module == test.module {
					return test.interfere(e)
				}
				return nil
			}
			e.Run(removeUnattended("node: w2")).Expect(t, 2, test.fragment, "Run the same command again")
			if getNode(e, "w2") == nil {
				t.Error("expected Node w2 to remain, actual it was deleted")
			}
		})
	}
}

func TestFaultsDuringTheRemovalOfWorkers(t *testing.T) {
	t.Parallel()
	operationtest.RunFaultSuite(t, operationtest.Scenario{
		Setup: newCluster, Command: removeUnattended("node: w1,w2"), CheckInvariants: checkInvariants,
	})
}

// checkInvariants checks that no Node was deleted before its host was reset, and no etcd member's data while it votes.
func checkInvariants(t *testing.T, e *environment) {
	for _, name := range []string{"cp1", "cp2", "cp3", "w1", "w2", "w3"} {
		host := e.GetHost(name)
		if getNode(e, name) == nil && !host.IsReset() {
			t.Errorf("expected host %s to be reset, since its Node is deleted", name)
		}
		isOwnMember := func(member nodeapi.EtcdMember) bool { return slices.Contains(member.Addresses, host.Address) }
		if !host.Inspection.RunsEtcd && slices.ContainsFunc(e.EtcdMembers, isOwnMember) {
			t.Errorf("expected etcd to run on %s, since it is a member", name)
		}
	}
}
