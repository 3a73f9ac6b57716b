package parity

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
)

// gatherFacts gives the sandbox a lab host's address, and has it stand for every host of the inventory.
const gatherFacts = `
	ip link add eth0 type veth peer name eth1; ip link set eth0 up; ip link set eth1 up
	ip addr add 10.77.0.11/24 dev eth0; ip route add default via 10.77.0.1
	ANSIBLE_CACHE_PLUGIN=jsonfile ANSIBLE_CACHE_PLUGIN_CONNECTION=. ${program%-playbook} all -i cp1, -c local -m setup >/dev/null
	cp cp1 w1`

// evaluate runs the probes in %[1]s with the facts in %[2]s, as ansible-core %[3]s.
// The password lookup writes beside the inventory, hence the copy.
// The order of Ansible's `union` depends on the hash seed. With this one, the two hosts keep their order, as under Nozzle.
const evaluate = `
	cp -r %[1]s /srv/work; cp -r %[2]s /srv/facts; touch /srv/facts/*; cd /srv/work
	for host in cp1 w1; do # ansible-core 2.19 does not read an older fact cache
		python3 -c 'import json, sys; json.dump({"__payload__": sys.stdin.read()}, sys.stdout)' </srv/facts/$host >/srv/facts/s1_$host
	done
	ANSIBLE_CACHE_PLUGIN=jsonfile ANSIBLE_CACHE_PLUGIN_CONNECTION=/srv/facts ANSIBLE_STDOUT_CALLBACK=ansible.posix.json \
		PYTHONHASHSEED=2 NOZZLE_ANSIBLE_VERSION=%[3]s $program -i inventory/hosts.ini -c local probe.yml >/srv/out/results.json 2>/srv/out/errors`

const probeInventory = `[kube_control_plane]
cp1 ansible_host=10.77.0.11 ip=10.77.0.11 kube_proxy_mode=iptables enable_nodelocaldns=False
[kube_node]
w1 ansible_host=10.77.0.21 ip=10.77.0.21 kube_proxy_mode=iptables enable_nodelocaldns=False
[etcd:children]
kube_control_plane
[k8s_cluster:children]
kube_control_plane
kube_node
`

// A probe's expression gives a list of one value. If that is undefined debug says so, and any other error gives [].
const probe = `- name: %s
  debug: {var: "query(%s, errors='ignore')"}
  loop: %s
  loop_control: {loop_var: probed}
`

var topLevelKey = regexp.MustCompile(`(?m)^(\w+):`)

// TestDefaults evaluates each default of each role, from inside that role. JSON tells the types apart.
func TestDefaults(t *testing.T) {
	compareProbes(t, "'vars', probed", func(role string) (names []string) {
		for _, path := range filesBelow(t, role+"/defaults", ".yml", ".yaml") {
			for _, key := range topLevelKey.FindAllStringSubmatch(lab.Read(t, path), -1) {
				names = append(names, key[1])
			}
		}
		slices.Sort(names)
		return slices.Compact(names)
	})
}

// TestTemplates renders each template from inside its role, and those of no role from inside kubespray_defaults.
func TestTemplates(t *testing.T) {
	root := os.Getenv("KUBESPRAY_DIR")
	compareProbes(t, "'template', probed, convert_data=false", func(role string) []string {
		paths := filesBelow(t, role+"/templates", ".j2")
		if filepath.Base(role) == "kubespray_defaults" {
			paths = append(paths, slices.DeleteFunc(filesBelow(t, root, ".j2"), func(path string) bool {
				return strings.HasPrefix(path, root+"/roles/") && strings.Contains(path, "/templates/")
			})...)
		}
		return paths
	})
}

func filesBelow(t *testing.T, dir string, extensions ...string) (paths []string) {
	t.Helper()
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if slices.Contains(extensions, filepath.Ext(path)) {
			paths = append(paths, path)
		}
		return err
	})
	if !os.IsNotExist(err) {
		lab.Must(t, err)
	}
	return paths
}

// writeProbes makes a playbook in which each of kubespray's roles has its own variables and templates, and a probe for tasks.
func writeProbes(t *testing.T, root string, buildTasks func(role, name string) string) string {
	work := scratch(t)
	lab.Write(t, work+"/inventory/hosts.ini", probeInventory)
	for _, name := range []string{"kubeadm_certificate_key", "kube_encrypt_token"} { // or each run draws its own
		lab.Write(t, work+"/inventory/credentials/"+name+".creds", "0123456789abcdef\n")
	}
	lab.Output(t, "cp", "-r", root+"/inventory/sample/group_vars", work+"/inventory")
	playbook := fmt.Sprintf("- {hosts: all, gather_facts: false, roles: [%[1]s/roles/kubespray_defaults, %[1]s/roles/network_facts]}\n", root) +
		"- hosts: cp1\n  gather_facts: false\n  roles:\n"

	parts := strings.Fields(lab.Output(t, "find", root+"/roles", "-type", "d", "-regex",
		`.*/\(defaults\|vars\|templates\|tasks\)`, "-prune"))
	slices.Sort(parts)
	for _, part := range parts {
		role := filepath.Dir(part)
		name := strings.ReplaceAll(strings.TrimPrefix(role, root+"/roles/"), "/", "+")
		if _, err := os.Stat(work + "/roles/" + name); err != nil {
			lab.Write(t, work+"/roles/"+name+"/tasks/main.yml", buildTasks(role, name))
			playbook += "  - " + name + "\n"
		}
		if filepath.Base(part) != "tasks" {
			lab.Must(t, os.Symlink(part, work+"/roles/"+name+"/"+filepath.Base(part)))
		}
	}
	lab.Write(t, work+"/probe.yml", playbook)
	return work
}

func compareProbes(t *testing.T, query string, subjects func(role string) []string) {
	lab.Require(t, "NOZZLE_SOAK", "KUBESPRAY_DIR")
	root := os.Getenv("KUBESPRAY_DIR")
	work := writeProbes(t, root, func(role, name string) string {
		items, err := json.Marshal(append([]string{}, subjects(role)...))
		lab.Must(t, err)
		return fmt.Sprintf(probe, name, query, items)
	})
	run := prepareProbes(t, root, work, "")
	compareValues(t, readProbes(t, underAnsible(t, run)), readProbes(t, underNozzle(t, run)))
}

// prepareProbes returns the function that runs the probes in work. Nozzle follows coreVersion, unless that is "".
func prepareProbes(t *testing.T, root, work, coreVersion string) func(program, out string) {
	facts := scratch(t)
	lab.Output(t, "cp", "-r", kept(t, "facts", func(out string) {
		inSandbox(t, lab.AnsibleRelease("2.17").Install(t), out, gatherFacts)
	})+"/.", facts)
	return func(program, out string) {
		script := fmt.Sprintf(evaluate, work, facts, coreVersion) + " || { tail -n 40 /srv/out/*; false; }"
		inSandbox(t, program, out, script, root, work, facts)
	}
}

func compareValues(t *testing.T, expected, actual map[string][]any) {
	var equal, failing int
	for subject, value := range expected {
		switch other, ran := actual[subject]; {
		case !ran || !reflect.DeepEqual(value, other):
			t.Errorf("%s differs: %s", subject, firstDifference(value, other))
		case value == nil:
			failing++
		default:
			equal++
		}
	}
	t.Logf("%d in all: %d equal, %d fail in both", len(expected), equal, failing)
	if equal == 0 {
		t.Error("nothing was evaluated")
	}
}

// readProbes returns, for each "role: subject", a list of its one value, or nil if it has none.
func readProbes(t *testing.T, dir string) map[string][]any {
	var run struct {
		Plays []struct {
			Tasks []struct {
				Task  struct{ Name string }
				Hosts map[string]struct{ Results []map[string]any }
			}
		}
	}
	decoder := json.NewDecoder(strings.NewReader(lab.Read(t, dir+"/results.json")))
	decoder.UseNumber()
	lab.Must(t, decoder.Decode(&run))
	values := map[string][]any{}
	for _, task := range run.Plays[1].Tasks {
		role, _, _ := strings.Cut(task.Task.Name, " ")
		for _, result := range task.Hosts["cp1"].Results {
			subject := fmt.Sprint(role, ": ", result["probed"])
			values[subject] = nil
			for key, value := range result {
				if list, _ := value.([]any); (key == "msg" || strings.HasPrefix(key, "query(")) && len(list) > 0 {
					values[subject] = list
				}
			}
		}
	}
	return values
}

func firstDifference(want, got []any) string {
	a, _ := json.Marshal(want)
	b, _ := json.Marshal(got)
	at := 0
	for at < len(a) && bytes.HasPrefix(b[at:], a[at:at+1]) {
		at++
	}
	at = max(0, at-60)
	return fmt.Sprintf("\nAnsible %.200s\nNozzle  %.200s", a[at:], b[at:])
}
