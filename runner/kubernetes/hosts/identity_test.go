package hosts

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/remote/nodeapi"
)

func TestFindNode(t *testing.T) {
	nodes := []*corev1.Node{
		fakecluster.NewNode("w1", fakecluster.WithIdentity("10.0.0.1", "AA")),
		fakecluster.NewNode("w2", fakecluster.WithIdentity("fd00::2", "bb")),
	}
	inspect := func(address, systemUUID string) *nodeapi.Inspection {
		return &nodeapi.Inspection{Addresses: []string{address}, SystemUUID: systemUUID}
	}
	for _, test := range []struct {
		name     string
		host     Host
		expected string
	}{
		{"name, address and UUID in another case", Host{Name: "W1", Inspection: inspect("10.0.0.1", "aa")}, "found w1"},
		{"name, behind NAT", Host{Name: "w1", SSHAddress: "203.0.113.9"}, "found w1"},
		{"override, with another IPv6 notation", Host{Name: "x", NodeName: "w2", Addresses: []string{"fd00:0::2"}}, "found w2"},
		{"address and UUID", Host{Name: "x", Inspection: inspect("10.0.0.1", "aa")}, "found w1"},
		{"clone with the same UUID", Host{Name: "clone", Inspection: inspect("10.0.0.10", "aa")}, "found none"},
		{"another UUID", Host{Name: "w1", Inspection: inspect("10.0.0.1", "cc")}, "is not Node w1"},
		{"another address", Host{Name: "w1", Addresses: []string{"10.0.0.10"}}, "is not Node w1"},
		{"reused address", Host{Name: "x", Inspection: inspect("10.0.0.1", "cc")}, "kube_override_hostname=w1"},
		{"wrong override", Host{Name: "x", NodeName: "y", Inspection: inspect("10.0.0.1", "aa")}, "kube_override_hostname=w1"},
		{"SSH name only", Host{Name: "x", SSHAddress: "w2"}, "kube_override_hostname=w2"},
		{"SSH address only", Host{Name: "x", SSHAddress: "10.0.0.1"}, "kube_override_hostname=w1"},
	} {
		t.Run(test.name, func(t *testing.T) {
			actual := "found none"
			if node, err := test.host.FindNode(nodes); err != nil {
				actual = err.Error()
			} else if node != nil {
				actual = "found " + node.Name
			}
			if !strings.Contains(actual, test.expected) {
				t.Errorf("expected %q, actual %q", test.expected, actual)
			}
		})
	}
}
