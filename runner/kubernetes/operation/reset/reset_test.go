package reset_test

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/config"
	"nozzle/runner/engine"
	"nozzle/runner/kubernetes/client"
	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/operation/operationtest"
	"nozzle/runner/kubernetes/operation/reset"
	"nozzle/runner/remote/nodeapi"
)

type (
	environment = operationtest.Environment
	command     = operationtest.Command
)

var allHosts = []string{"cp1", "cp2", "cp3", "w1", "w2"}

func newCluster(t *testing.T) *environment {
	e := operationtest.New(t, reset.Definition)
	for _, name := range allHosts[:3] {
		e.AddHost(name, operationtest.ControlPlane|operationtest.Etcd)
	}
	for _, name := range allHosts[3:] {
		e.AddHost(name, operationtest.Worker)
	}
	return e
}

// expectChanged checks that exactly the named hosts have been changed, and that those are completely reset.
func expectChanged(t *testing.T, e *environment, expected []string) {
	t.Helper()
	var actual []string
	for _, change := range e.ListHostChanges() {
		name, _, _ := strings.Cut(change, " ")
		if actual = append(actual, name); !e.GetHost(name).IsReset() {
			t.Errorf("expected %s to be reset completely, actual changes %q", name, e.ListHostChanges())
		}
	}
	if actual = slices.Compact(slices.Sorted(slices.Values(actual))); !slices.Equal(actual, expected) {
		t.Errorf("expected changes on %q, actual %q", expected, actual)
	}
}

func TestSelectionAndGuards(t *testing.T) {
	unlist := func(names ...string) func(*environment) {
		return func(e *environment) {
			for _, name := range names {
				e.GetHost(name).IsUnlisted = true
			}
		}
	}
	addForeignCA := func(e *environment) { e.GetHost("w2").Inspection.CAHashes = []string{"sha256:00"} }
	useFreeStrategy := func(c *config.Config, _ *engine.Options) { c.Strategy = "free" }
	for _, test := range []struct {
		name       string
		setup      func(*environment)
		command    command
		exitStatus int
		changed    []string
		fragments  []string
	}{
		{"whole cluster", nil, command{}, 0, allHosts, []string{"ALL of it"}},
		{"one worker", nil, command{Limit: "w2"}, 0, []string{"w2"}, []string{"which is running", "will stay in the cluster as NotReady"}},
		{"check mode", nil, command{Check: true}, 0, nil, []string{"cp1 (cp1): reset; runs"}},
		{"etcd member with a worker, under the free strategy", nil, command{Limit: "cp2,w2", Configure: useFreeStrategy}, 2, nil,
			[]string{"cp2 is a current member of etcd"}},
		{"etcd member at a floating address", func(e *environment) { e.EtcdMembers[1].Addresses = []string{"203.0.113.2"} },
			command{Limit: "cp2"}, 2, nil, []string{"cp2 is a current member of etcd"}},
		{"former etcd member", func(e *environment) { e.EtcdMembers = e.EtcdMembers[:2] }, command{Limit: "cp3"}, 0, []string{"cp3"}, nil},
		{"node without a limit", nil, command{ExtraVariables: "node: w2"}, 2, nil, []string{"--limit"}},
		{"node narrower than the limit", nil, command{ExtraVariables: "node: w2", Limit: "kube_node"}, 2, nil, []string{"would reset w1, w2"}},
		{"node equal to the limit", nil, command{ExtraVariables: "node: w2", Limit: "w2"}, 0, []string{"w2"}, nil},
		{"node in the inventory", func(e *environment) { e.WriteFile("group_vars/all.yml", "node: w2") }, command{}, 2, nil, []string{"all.yml:1"}},
		{"reset_nodes=false", nil, command{ExtraVariables: "reset_nodes: false"}, 2, nil, []string{"does not read the variable reset_nodes"}},
		{"variables that need facts, and reset_nodes=true", nil,
			command{ExtraVariables: "{reset_nodes: true, cri_socket: '{{ ansible_x }}', kube_override_hostname: '{{ ansible_x }}'}"}, 0, allHosts, nil},
		{"API that refuses to list Nodes", func(e *environment) { e.Forbid("nodes") }, command{}, 0, allHosts, []string{"cannot be compared"}},
		{"foreign control plane that responds first", func(e *environment) {
			foreign := newCluster(t).GetHost("cp2")
			e.GetHost("cp2").Endpoint, e.GetHost("cp2").Inspection.CAHashes = foreign.Endpoint, foreign.Inspection.CAHashes
			e.Interceptor = func(ctx context.Context, hostName, _ string) error {
				return client.Sleep(ctx, map[bool]time.Duration{true: 1200 * time.Millisecond}[hostName != "cp2"])
			}
		}, command{Limit: "cp2"}, 2, nil, []string{"belongs to another cluster"}},
		{"invented selector", nil, command{ExtraVariables: "target_hosts: w2"}, 2, nil, []string{"select hosts with --limit"}},
		{"inventory without one control plane", unlist("cp3"), command{}, 2, nil, []string{"lacks Node cp3, etcd member e3", "!ALL of it"}},
		{"inventory without one worker", unlist("w2"), command{}, 2, nil, []string{"lacks Node w2", "inventory.ini"}},
		{"unlisted worker that is accepted", unlist("w2"), command{ExtraVariables: "allow_unlisted_nodes: true"}, 0, allHosts[:4],
			[]string{"Not in the inventory, and not reset: Node w2"}},
		{"unlisted Node that is NotReady",
			func(e *environment) {
				e.Create(fakecluster.NewNode("old", fakecluster.WithReadyStatus(corev1.ConditionUnknown, 0)))
			},
			command{}, 0, allHosts, []string{"not reset: Node old"}},
		{"inventory of workers only", unlist(allHosts[:3]...), command{}, 0, allHosts[3:], []string{"!ALL of it"}},
		{"host of another cluster", addForeignCA, command{}, 2, nil, []string{"belongs to another cluster", "allow_foreign_hosts"}},
		{"host of another cluster that is accepted", addForeignCA, command{ExtraVariables: "allow_foreign_hosts: true"}, 0, allHosts, nil},
		{"unreachable worker", func(e *environment) { e.PowerOff("w2") }, command{}, 4, allHosts[:4],
			[]string{"w2: cannot be inspected", "UNREACHABLE", "left out: w2"}},
		{"cluster that is down", func(e *environment) { e.PowerOff("cp1"); e.PowerOff("cp2"); e.PowerOff("cp3") }, command{Limit: "w1"}, 0,
			[]string{"w1"}, []string{"no API server responds"}},
		{"backups", func(e *environment) { e.GetHost("cp1").Inspection.EtcdBackups = []string{"/var/backups/etcd-2027"} }, command{}, 0,
			allHosts, []string{"are kept: /var/backups/etcd-2027"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			e := newCluster(t)
			if test.setup != nil {
				test.setup(e)
			}
			test.command.Unattended = true
			e.Run(test.command).Expect(t, test.exitStatus, test.fragments...)
			expectChanged(t, e, test.changed)
		})
	}
}

func TestWorkersStopBeforeControlPlanesAndEtcd(t *testing.T) {
	t.Parallel()
	e := newCluster(t)
	e.Run(command{Unattended: true}).Expect(t, 0)
	var actual []string
	for _, change := range e.ListHostChanges() {
		name, part, _ := strings.Cut(change, " ")
		if part == nodeapi.ComponentRuntime {
			actual = append(actual, strings.TrimRight(name, "123")+" "+part)
		} else if part != nodeapi.ComponentKubelet && part != nodeapi.ComponentAPIServer {
			actual = append(actual, part)
		}
	}
	expected := []string{"unmount", "pods", "w runtime", "cp runtime", "etcd", "clean_network", "wipe"}
	if actual = slices.Compact(actual); !slices.Equal(actual, expected) {
		t.Errorf("expected the order %q, actual %q", expected, actual)
	}
	e.Run(command{Unattended: true}).Expect(t, 0, "succeeded, and nothing was changed", "!TASK [Stop")
}

func TestFailingHostIsNotWipedWhileTheOthersAre(t *testing.T) {
	t.Parallel()
	e := newCluster(t)
	e.Interceptor = func(_ context.Context, hostName, module string) error {
		if hostName == "w1" && module == nodeapi.ModuleUnmount {
			return errors.New("the volume is busy")
		}
		return nil
	}
	e.Run(command{Unattended: true, Limit: "kube_node"}).Expect(t, 2, "w1: Stop the kubelet and unmount volumes: the volume is busy")
	if changes := e.ListHostChanges(); slices.Contains(changes, "w1 wipe") || !e.GetHost("w2").IsReset() {
		t.Errorf("expected only w2 to be wiped, actual %q", changes)
	}
}

func TestHostThatBecomesReachableWasNotConfirmed(t *testing.T) {
	t.Parallel()
	e := newCluster(t)
	e.PowerOff("w2")
	path := filepath.Join(e.Directory, "plan.json")
	e.Run(command{Limit: "kube_node", Check: true, ExtraVariables: "save_plan: " + path}).Expect(t, 4)
	e.GetHost("w2").IsDown = false
	e.Run(command{Unattended: true, ExtraVariables: "apply_plan: " + path}).Expect(t, 2,
		`w2: the step "Delete files, programs and units" was not planned`)
	expectChanged(t, e, nil)
}

func TestFaults(t *testing.T) {
	for name, limit := range map[string]string{"workers of a running cluster": "kube_node", "whole cluster": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			setup := func(t *testing.T) *environment {
				e := operationtest.New(t, reset.Definition)
				e.AddHost("cp1", operationtest.ControlPlane|operationtest.Etcd)
				e.AddHost("w1", operationtest.Worker)
				return e
			}
			operationtest.RunFaultSuite(t, operationtest.Scenario{Setup: setup, Command: command{Limit: limit}})
		})
	}
}
