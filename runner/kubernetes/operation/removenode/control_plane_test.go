package removenode_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/operation/operationtest"
	"nozzle/runner/kubernetes/operation/removenode"
	"nozzle/runner/remote/nodeapi"
)

func newConfigMap(namespace, name, key, text string) *corev1.ConfigMap {
	return &corev1.ConfigMap{Namespace: namespace, Name: name, Data: map[string]string{key: text}}
}

// newKubeadmCluster adds the ConfigMaps that name the first control plane.
func newKubeadmCluster(t *testing.T) *environment {
	e := newCluster(t)
	e.Create(newConfigMap("kube-public", "cluster-info", "kubeconfig", "    server: https://10.0.0.1:6443\n"),
		newConfigMap("kube-system", "kubeadm-config", "ClusterConfiguration", "controlPlaneEndpoint: 10.0.0.1:6443\netcd:\n  external:\n"+
			"    endpoints:\n    - https://10.0.0.1:2379\n    - https://10.0.0.2:2379\n    - https://10.0.0.3:2379\n"))
	return e
}

func expectMembers(t *testing.T, e *environment, expected ...string) {
	t.Helper()
	var actual []string
	for _, member := range e.EtcdMembers {
		actual = append(actual, member.ID)
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("expected the etcd members %q, actual %q", expected, actual)
	}
}

func TestFirstControlPlaneIsRemovedInOrder(t *testing.T) {
	t.Parallel()
	e := newKubeadmCluster(t)
	e.GetHost("cp2").Inspection.APIServersByKubeconfig[nodeapi.AdminKubeconfig] = []string{"10.0.0.1"}
	e.Run(removeUnattended("node: cp1")).Expect(t, 0, "through cp2", "left with 2 voting members, it tolerates no failure",
		"--etcd-servers, one at a time: cp2, cp3", "proxies to update, one at a time: w1, w2, w3", "ignore_assert_errors=yes",
		"Point admin.conf at another API server on cp2", "delete /var/backups/etcd.db on cp2")
	expected := []string{
		"cp2 etcd_servers", "cp3 etcd_servers", "w1 proxy_upstreams", "w2 proxy_upstreams", "w3 proxy_upstreams", "cp1 kubelet", "cp1 api_server",
		"etcd remove e1", "cp1 unmount", "cp1 pods", "cp1 runtime", "cp1 etcd", "cp1 clean_network", "cp1 wipe",
	}
	if actual := e.ListHostChanges(); !slices.Equal(actual, expected) {
		t.Errorf("expected the changes\n%q\nactual\n%q", expected, actual)
	}
	expectRemoved(t, e, "cp1")
	actual := fakecluster.Get[corev1.ConfigMap](e.Cluster, "kube-public", "cluster-info").Data["kubeconfig"] +
		fakecluster.Get[corev1.ConfigMap](e.Cluster, "kube-system", "kubeadm-config").Data["ClusterConfiguration"]
	if strings.Contains(actual, "10.0.0.1") || strings.Count(actual, "10.0.0.2:6443") != 2 {
		t.Errorf("expected the ConfigMaps to name 10.0.0.2:6443 instead of 10.0.0.1, actual:\n%s", actual)
	}
}

func useFloatingPeerAddress(e *environment) { e.EtcdMembers[2].Addresses = []string{"203.0.113.3"} }

func TestEtcdMemberIsFound(t *testing.T) {
	const dead = "reset_nodes: false\nallow_ungraceful_removal: true\n"
	for _, test := range []struct {
		name, variables string
		setup           func(*environment)
	}{
		{"floating address, by the ID that the host reports", "", useFloatingPeerAddress},
		{"floating address of a stopped member, by access_ip", "", func(e *environment) {
			useFloatingPeerAddress(e)
			host := e.GetHost("cp3")
			host.Variables, host.Inspection.EtcdMemberIDs = "access_ip=203.0.113.3", nil
		}},
		{"dead host, by its address", dead, func(e *environment) { e.PowerOff("cp3") }},
		{"dead host, by ansible_ssh_host", dead, func(e *environment) {
			useFloatingPeerAddress(e)
			e.GetHost("cp3").Variables = "ansible_ssh_host=203.0.113.3"
			e.Delete(getNode(e, "cp3"))
			e.WriteFile("host_vars/cp3.yml", "ip: '{{ ansible_default_ipv4.address }}'\nkube_override_hostname: '{{ ansible_hostname }}'")
			e.PowerOff("cp3")
		}},
		{"dead host, by etcd_member_id", dead + "etcd_member_id: 00E3", func(e *environment) { useFloatingPeerAddress(e); e.PowerOff("cp3") }},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			e := newKubeadmCluster(t)
			test.setup(e)
			e.Run(removeUnattended("node: cp3\n"+test.variables)).Expect(t, 0, "remove member e3")
			expectMembers(t, e, "e1", "e2")
		})
	}
}

func TestUnsafeControlPlaneRemovalIsRefused(t *testing.T) {
	for _, test := range []struct {
		name, variables string
		setup           func(*environment)
		fragment        string
	}{
		{"quorum would be lost", "", func(e *environment) { e.PowerOff("cp2") }, "would lose its quorum"},
		{"presumed dead member responds", "reset_nodes: false", func(*environment) {}, "is presumed dead"},
		{"dead member at an unknown address", "reset_nodes: false",
			func(e *environment) { useFloatingPeerAddress(e); e.PowerOff("cp3") }, "etcd_member_id=ID"},
		{"ID of another host's member", "etcd_member_id: e2", func(*environment) {}, "does not run on host cp3"},
		{"access_ip of another host", "", func(e *environment) { e.GetHost("cp3").Variables = "access_ip=10.0.0.2" }, "does not run on host cp3"},
		{"member of another etcd cluster", "", func(e *environment) { e.GetHost("cp3").Inspection.EtcdClusterIDs = []string{"c2"} },
			"etcd cluster c2"},
		{"kubelet with one API server", "",
			func(e *environment) {
				e.GetHost("w1").Inspection.APIServersByKubeconfig["kubelet.conf"] = []string{"10.0.0.3"}
			}, "kubelet.conf on w1"},
		{"API server with one etcd endpoint", "",
			func(e *environment) { e.GetHost("cp1").Inspection.EtcdServers = []string{"10.0.0.3"} }, "the API server on cp1 uses only"},
		{"kubelet that uses the advertised address", "", func(e *environment) {
			e.GetHost("cp3").Inspection.APIServerEndpoint = "192.168.0.3:6443"
			e.GetHost("w1").Inspection.APIServersByKubeconfig["kubelet.conf"] = []string{"192.168.0.3"}
		}, "kubelet.conf on w1"},
		{"kube-proxy with one API server", "", func(e *environment) {
			e.Create(newConfigMap("kube-system", "kube-proxy", "kubeconfig.conf", "    server: https://10.0.0.3:6443\n"))
		}, "kube-system/kube-proxy names only"},
		{"Calico in eBPF mode", "", func(e *environment) {
			e.Create(newConfigMap("kube-system", "kubernetes-services-endpoint", "KUBERNETES_SERVICE_HOST", "10.0.0.3"))
		}, "kubernetes-services-endpoint names only"},
		{"Cilium with k8sServiceHost", "", func(e *environment) {
			e.Create(fakecluster.NewPod("kube-system", "cilium-w1", "w1", func(pod *corev1.Pod) {
				pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "KUBERNETES_SERVICE_HOST", Value: "10.0.0.3"}}
			}))
		}, "kube-system/cilium-w1"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			e := newKubeadmCluster(t)
			test.setup(e)
			e.Run(removeUnattended("node: cp3\n"+test.variables)).Expect(t, 2, test.fragment, "refused")
			expectIntact(t, e, "cp3")
		})
	}
}

func TestLostQuorumIsNamedWithoutWaitingForDeadHosts(t *testing.T) {
	t.Parallel()
	e := newCluster(t)
	e.Configure(func(settings *fakecluster.Settings) { settings.EtcdUnavailable = true })
	for _, name := range []string{"cp1", "cp2"} {
		e.PowerOff(name)
		e.GetHost(name).Hangs = true
	}
	e.Run(removeUnattended("node: w2")).Expect(t, 2, "etcd has lost its quorum", "2 of its 3 members do not respond", "nothing was changed")
}

func TestUnreachableRemainingHostIsReportedAndReconfiguredLater(t *testing.T) {
	t.Parallel()
	e := newKubeadmCluster(t)
	e.PowerOff("w1")
	e.Interceptor = func(_ context.Context, hostName, module string) error {
		if hostName == "w2" && module == nodeapi.ModuleRemoveEndpoints {
			e.PowerOff("w3")
		}
		return nil
	}
	e.Run(removeUnattended("node: cp3")).Expect(t, 0, "w1: no route to host", "Once w1 can be reached", "[WARNING]: w3: not reconfigured")
	expectRemoved(t, e, "cp3")
	e.Interceptor, e.GetHost("w1").IsDown, e.GetHost("w3").IsDown = nil, false, false
	e.Run(removeUnattended("node: cp3")).Expect(t, 0, "w1, w3: updated the API proxy")
}

func TestFailedHealthCheckStopsBeforeTheNextHost(t *testing.T) {
	t.Parallel()
	e := newKubeadmCluster(t)
	e.Interceptor = func(_ context.Context, hostName, module string) error {
		if hostName == "cp1" && module == nodeapi.ModuleRemoveEndpoints {
			return errors.New("the API server is not ready")
		}
		return nil
	}
	e.Run(removeUnattended("node: cp3")).Expect(t, 2, "cp1: Update --etcd-servers: the API server is not ready")
	expectIntact(t, e, "cp3")
}

func TestAPIServerIsNotStoppedIfTheOthersFailedAfterThePlan(t *testing.T) {
	for _, test := range []struct {
		name     string
		fail     func(*environment)
		fragment string
	}{
		{"other API servers", func(e *environment) { e.GetHost("cp1").Endpoint.Stop(); e.GetHost("cp2").Endpoint.Stop() }, "may be the last one"},
		{"another etcd member", func(e *environment) { e.PowerOff("cp2") }, "would lose its quorum"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			e := newCluster(t)
			e.Interceptor = func(_ context.Context, hostName, module string) error {
				if hostName == "w3" && module == nodeapi.ModuleRemoveEndpoints {
					test.fail(e)
				}
				return nil
			}
			e.Run(removeUnattended("node: cp3")).Expect(t, 2, test.fragment, "uncordoned")
			if changes := e.ListHostChanges(); slices.Contains(changes, "cp3 kubelet") {
				t.Errorf("expected cp3 to keep running, actual changes %q", changes)
			}
		})
	}
}

func TestRestartOfTheOnlyAPIServerIsPlannedAndSurvived(t *testing.T) {
	t.Parallel()
	e := operationtest.New(t, removenode.Definition)
	server := e.AddHost("cp1", operationtest.ControlPlane|operationtest.Etcd).Endpoint
	e.AddHost("etcd2", operationtest.Etcd)
	e.AddHost("etcd3", operationtest.Etcd)
	e.Interceptor = func(_ context.Context, _, module string) error {
		if module == nodeapi.ModuleRemoveEndpoints {
			server.Stop()
			time.Sleep(3 * operationtest.Timeouts.Outage)
			server.Start()
		}
		return nil
	}
	e.Run(removeUnattended("node: etcd3")).Expect(t, 0, "the API is unavailable while its only server restarts on cp1")
	expectMembers(t, e, "e1", "e2")
}

func TestKubeconfigOfTheLeavingControlPlaneIsRefused(t *testing.T) {
	t.Parallel()
	e := newCluster(t)
	const address = "0.0.0.0" // reaches the fake API server, and unlike a loopback address can identify a host
	e.GetHost("cp3").Variables = "access_ip=" + address
	kubeconfig := e.WriteFile("admin.conf", strings.ReplaceAll(string(e.AddEndpoint(address).Kubeconfig()), "127.0.0.1", address))
	e.Run(removeUnattended("node: cp3\nkubeconfig: "+kubeconfig)).Expect(t, 2, "kubeconfig names the API server that is leaving")
	expectIntact(t, e, "cp3")
}

func TestFaultsDuringTheRemovalOfAControlPlane(t *testing.T) {
	t.Parallel()
	operationtest.RunFaultSuite(t, operationtest.Scenario{
		Setup: newKubeadmCluster, Command: removeUnattended("node: cp1"), CheckInvariants: checkInvariants,
	})
}
