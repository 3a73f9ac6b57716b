package teardown

import (
	"net/url"
	"strings"
	"testing"
)

func TestIsSameServer(t *testing.T) {
	for _, test := range []struct {
		name, server, api string
		expected          bool
	}{
		{"in-cluster name", "https://kubernetes.default.svc.cluster.local:443", "https://api.test", true},
		{"default port, case and slash", "https://API.test:443/", "https://api.test", true},
		{"another port", "https://api.test:6443", "https://api.test", false},
		{"another cluster behind one proxy", "https://proxy.test/clusters/b", "https://proxy.test/clusters/a", false},
		{"loopback", "https://127.0.0.1:6443", "https://127.0.0.1:6443", false},
		{"empty", "", "https://api.test", false},
		{"template", "https://{{ server }}", "https://api.test", false},
	} {
		t.Run(test.name, func(t *testing.T) {
			apiURL, err := url.Parse(test.api)
			if err != nil {
				t.Fatal(err)
			}
			if actual := isSameServer(test.server, apiURL); actual != test.expected {
				t.Errorf("expected %t, actual %t", test.expected, actual)
			}
		})
	}
}

func FuzzParseInventoryID(f *testing.F) {
	f.Add("shop", "web", "apps", "Deployment")
	f.Add("", "system__reader", "rbac.authorization.k8s.io", "ClusterRole")
	f.Add("", "shop", "", "Namespace")
	f.Fuzz(func(t *testing.T, namespace, name, group, kind string) {
		expected := reference{Group: group, Kind: kind, Namespace: namespace, Name: name}
		actual := parseInventoryID(strings.Join([]string{namespace, name, group, kind}, "_"))
		if actual != expected && !strings.Contains(namespace+group+kind, "_") {
			t.Errorf("expected %+v, actual %+v", expected, actual)
		}
	})
}
