package nodeapi

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// endpointCases mark the bytes that must be removed with « and ».
var endpointCases = []struct{ name, text string }{
	{"first flag item", "    - --etcd-servers=«https://10.0.0.1:2379,»https://10.0.0.10:2379\n    - --advertise-address=10.0.0.1\n"},
	{"last flag items", "- --etcd-servers=https://110.0.0.1:2379«,https://10.0.0.1:2379,https://CP1:2379»\r\n"},
	{"IPv6 in another notation", `- "--etcd-servers=https://[fd00::2]:2379«,https://[fd00:0::1]:2379»,https://[fd00::3]:2379"`},
	{"separate flag value", "- --etcd-servers\n- «https://10.0.0.1:2379,»https://b:2379\n"},
	{"JSON manifest", `{"a":"b #c","command":["--etcd-servers","https://b:2379«,10.0.0.1:2379»","--etcd-prefix=/10.0.0.1"]}`},
	{"unit file", "ExecStart=/bin/kube-apiserver --etcd-servers=«https://10.0.0.1:2379,»https://b:2379 \\\n --v=1\n"},
	{"overrides", "- --etcd-servers-overrides=/events#«https://10.0.0.1:2383;»https://b:2383,apps/x#https://b:1«;https://cp1:1»\n"},
	{"comments", "# --etcd-servers=https://10.0.0.1:2379\nx: y # etcd-servers: https://10.0.0.1:2379\n"},
	{"block sequence", "etcd:\n  external:\n      endpoints:\n«      - https://10.0.0.1:2379 # cp1\n»      # cp2\n" +
		"      - 'https://b:2379'\n«      - \"https://[fd00::1]:2379\"\n»      caFile: /ca\ncertSANs:\n- 10.0.0.1\n"},
	{"flow sequence", `etcd: {external: {endpoints: [«"https://10.0.0.1:2379", »https://[fd00::2]:2379«, https://cp1:2379»]}}`},
	{"v1beta3", "extraArgs:\n  etcd-servers-overrides: \"/events#https://b:2383«;https://10.0.0.1:2383»\"\n  x: https://10.0.0.1\n"},
	{"v1beta4", "- name: etcd-servers-overrides\n  value: /events#«https://10.0.0.1:2383;»https://b:2383\n- name: x\n  value: cp1\n"},
	{"v1beta4 with the value first", "- value: https://b:1«,https://cp1:1»\n  name: etcd-servers\n- value: https://cp1:1\n  name: x\n"},
	{"stacked etcd", "- --etcd-servers=https://127.0.0.1:2379\ncontrolPlaneEndpoint: 10.0.0.1:6443\n"},
}

var removedAddresses = []string{"10.0.0.1", "fd00::1", "cp1"}

func splitMarkedText(marked string) (input, expected string) {
	for index, part := range strings.Split(strings.ReplaceAll(marked, "»", "«"), "«") {
		input += part
		if index%2 == 0 {
			expected += part
		}
	}
	return input, expected
}

func TestRemoveEtcdEndpoints(t *testing.T) {
	for _, testCase := range endpointCases {
		t.Run(testCase.name, func(t *testing.T) {
			input, expected := splitMarkedText(testCase.text)
			if actual, err := RemoveEtcdEndpoints(input, removedAddresses); err != nil || actual != expected {
				t.Errorf("expected %q, actual %q, %v", expected, actual, err)
			}
		})
	}
}

func TestRemoveEtcdEndpointsRefusesEmptyList(t *testing.T) {
	for expected, input := range map[string]string{
		"etcd-servers would":                 "- --etcd-servers=https://10.0.0.1:2379,https://cp1:2379",
		"etcd-servers-overrides for /events": "- --etcd-servers-overrides=a/b#https://b:1,/events#https://cp1:2383",
		"etcd.external.endpoints":            "endpoints:\n- https://10.0.0.1:2379\ncaFile: x",
	} {
		if _, err := RemoveEtcdEndpoints(input, removedAddresses); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("expected an error with %q, actual %v", expected, err)
		}
	}
}

// FuzzRemoveEtcdEndpoints checks that any text only loses bytes, and none if no address is given.
func FuzzRemoveEtcdEndpoints(f *testing.F) {
	for _, testCase := range endpointCases {
		input, _ := splitMarkedText(testCase.text)
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		if actual, err := RemoveEtcdEndpoints(input, nil); err != nil || actual != input {
			t.Errorf("without addresses: expected %q, actual %q, %v", input, actual, err)
		}
		actual, _ := RemoveEtcdEndpoints(input, removedAddresses)
		remainder := input
		for index := range len(actual) {
			_, after, found := strings.Cut(remainder, actual[index:index+1])
			if !found {
				t.Fatalf("expected a subsequence of %q, actual %q", input, actual)
			}
			remainder = after
		}
	})
}

// FuzzRemoveEtcdEndpointsSubset compares the removal of any subset with a text that is rendered without that subset.
func FuzzRemoveEtcdEndpointsSubset(f *testing.F) {
	for mask := range uint8(32) {
		f.Add(mask)
	}
	render := func(hosts []string) string {
		var urls []string
		for _, host := range hosts {
			urls = append(urls, "https://"+host+":2379")
		}
		return fmt.Sprintf("- --etcd-servers=%s\netcd-servers-overrides: /events#%s\nendpoints: [%s]\nendpoints:\n- %s\n",
			strings.Join(urls, ","), strings.Join(urls, ";"), strings.Join(urls, ", "), strings.Join(urls, "\n- "))
	}
	f.Fuzz(func(t *testing.T, mask uint8) {
		hosts := []string{"10.0.0.1", "10.0.0.11", "[fd00::1]", "etcd", "etcd.example"}
		var addresses []string
		keptHosts := slices.DeleteFunc(slices.Clone(hosts), func(host string) bool {
			removed := mask>>slices.Index(hosts, host)&1 == 1
			if removed {
				addresses = append(addresses, ParseEndpointHost(host))
			}
			return removed
		})
		actual, err := RemoveEtcdEndpoints(render(hosts), addresses)
		if (err != nil) != (len(keptHosts) == 0) || err == nil && actual != render(keptHosts) {
			t.Errorf("expected %q, actual %q, %v", render(keptHosts), actual, err)
		}
	})
}
