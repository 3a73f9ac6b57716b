package engine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// node is a task that fails on some hosts, or a block.
type node struct {
	name, failsOn        string
	main, rescue, always []node
}

func randomNodes(r *rand.Rand, depth, least int) (nodes []node) {
	for range least + r.IntN(3) {
		n := node{name: fmt.Sprint("t", r.Uint32()), failsOn: []string{"", "", "", "", "a", "b", "ab", "bc"}[r.IntN(8)]}
		if depth > 0 && r.IntN(2) == 0 {
			n.main, n.rescue, n.always = randomNodes(r, depth-1, 1), randomNodes(r, depth-1, 0), randomNodes(r, depth-1, 0)
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func asYAML(nodes []node) string {
	var items []string
	for _, n := range nodes {
		if n.main != nil {
			items = append(items, fmt.Sprintf("{block: %s, rescue: %s, always: %s}", asYAML(n.main), asYAML(n.rescue), asYAML(n.always)))
		} else {
			items = append(items, fmt.Sprintf(`{name: %s, debug: null, failed_when: "inventory_hostname in '%s'"}`, n.name, n.failsOn))
		}
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// model is try, except and finally, for one host.
func model(nodes []node, host string, ran *[]string) (ok bool) {
	for _, n := range nodes {
		if n.main == nil {
			*ran = append(*ran, n.name)
			ok = !strings.Contains(n.failsOn, host)
		} else {
			ok = model(n.main, host, ran) || n.rescue != nil && model(n.rescue, host, ran)
			ok = model(n.always, host, ran) && ok
		}
		if !ok {
			return false
		}
	}
	return true
}

func TestBlocksFollowTheModel(t *testing.T) {
	for seed := range uint64(150) {
		nodes := randomNodes(rand.New(rand.NewPCG(seed, 0)), 3, 1)
		text := fmt.Sprintf("[{hosts: all, strategy: %s, tasks: %s}]", Strategies[seed%3], asYAML(nodes))
		tr := (&trial{hosts: "a,b,c", playbook: text}).run(t)
		for _, host := range []string{"a", "b", "c"} {
			var got, want []string
			ok := model(nodes, host, &want)
			for _, result := range tr.results {
				if result.Host == host {
					got = append(got, result.Task.Name)
				}
			}
			if !slices.Equal(got, want) || ok == slices.Contains(tr.engine.FailedHosts(), host) {
				t.Fatalf("seed %d: %s ran %v, want %v and success %v, in %s", seed, host, got, want, ok, text)
			}
		}
	}
}

func TestQueuedLoopEqualsItemByItem(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	const tasks = 60
	var text strings.Builder
	text.WriteString("- hosts: all\n  ignore_errors: true\n  tasks:\n")
	for i := range tasks {
		task := "  - {loop: [1, 2, 3, 4, 5], register: R, " + pick(
			`ping: {data: "{{ item }}"}`,
			`ping: {data: "{{ R.ping | default('') }}{{ item }}"}`,
			`ping: {data: "{{ 6 // (item - 3) }}"}`,
			`ping: {data: "{{ indirect }}"}, vars: {indirect: "x{{ lookup('vars', 'R', default={}).ping | default('') }}"}`,
			`lineinfile: {path: "{{ playbook_dir }}/R", create: true, line: "{{ item % 2 }}"}`,
			`shell: {cmd: "echo {{ lookup('file', 'R', errors='ignore') }}{{ item }} | tee {{ playbook_dir }}/R"}`,
		) + pick("", ", when: item is odd", ", when: R is undefined or R is not failed", ", when: R is undefined or R is skipped") +
			pick("", ", failed_when: item == 2", ", changed_when: item > 3 and R is success") + "}\n"
		text.WriteString(strings.ReplaceAll(task, "R", fmt.Sprint("r", i)))
	}
	plain := (&trial{hosts: "a,", playbook: text.String()}).run(t)
	queued := (&trial{hosts: "a,", playbook: text.String(), overSSH: true}).run(t)
	describe := func(tr *trial) (lines []string) {
		for _, result := range tr.results {
			lines = append(lines, fmt.Sprint(result.Task.At.Line, result.Status, result.Label, result.Data.Value("ping"), result.Data.Value("stdout")))
		}
		return lines
	}
	// A task reports at least two items and its own result, since only the third item can abort a loop.
	if actual, expected := describe(queued), describe(plain); len(expected) < 3*tasks || !slices.Equal(actual, expected) {
		t.Errorf("queued:\n%q\nitem by item:\n%q", actual, expected)
	}
}

func TestATaskOrALoopIsOneRoundTrip(t *testing.T) {
	tr := (&trial{hosts: "a,b", overSSH: true, playbook: `[{hosts: all, tasks: [
		{ping: null},
		{ping: {data: "{{ item }}"}, loop: "{{ range(300) | list }}", when: item != 7, register: r, changed_when: r.ping == '8'},
		{copy: {content: "{{ item }}", dest: "{{ playbook_dir }}/{{ inventory_hostname }}{{ item }}"}, loop: [x, y, z]}]}]`}).run(t)
	if trips := tr.engine.Pool.RoundTrips(); trips != 3*2 || tr.variable("a", "r.results | select('changed') | map(attribute='item')") != "[8]" {
		t.Errorf("%d round trips, verdict %d, error %v", trips, tr.verdict, tr.err)
	}
}

func TestALoopThatBuildsAListEndsWithAllOfIt(t *testing.T) {
	tr := (&trial{hosts: "a,", playbook: `[{hosts: all, tasks: [
		{set_fact: {all: "{{ all | default([]) + [item] }}"}, loop: [1, 2, 3, 4, 5, 6], when: item != 4},
		{set_fact: {"v{{ item }}": "{{ item }}"}, loop: [1, 2, 3, 4]}]}]`}).run(t)
	if got := tr.variable("a", "[all, v1, v2, v3, v4]"); got != "[[1, 2, 3, 5, 6], 1, 2, 3, 4]" {
		t.Errorf("got %s", got)
	}
}

func TestSerialBatches(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	scope := (&vars.Store{}).Scope(nil, &vars.Layers{})
	for range 2000 {
		hosts, serial, asked := 1+r.IntN(40), &value.List{}, []int{}
		for range 1 + r.IntN(3) {
			if n := r.IntN(101); r.IntN(2) == 0 {
				serial.Items, asked = append(serial.Items, fmt.Sprint(n, "%")), append(asked, max(1, n*hosts/100))
			} else {
				serial.Items, asked = append(serial.Items, 1+n%9), append(asked, 1+n%9)
			}
		}
		left := hosts
		for i, size := range must(batchSizes(scope, serial, hosts)) {
			if size < 1 || size != min(left, asked[min(i, len(asked)-1)]) {
				t.Fatalf("serial %s of %d hosts: batch %d has %d", value.Repr(serial), hosts, i, size)
			}
			left -= size
		}
		if left != 0 {
			t.Fatalf("serial %s leaves %d of %d hosts", value.Repr(serial), left, hosts)
		}
	}
}

func TestDebugger(t *testing.T) {
	const text = `[{hosts: all, tasks: [{ping: {data: "{{ missing }}"}, debugger: on_failed, register: r}]}]`
	for _, mend := range []string{"task_vars['missing'] = 'x' ~ 2", `task.args["data"] = 'x2'`} {
		tr := (&trial{hosts: "a,", playbook: text, typed: []string{"p host", mend, "r"}}).run(t)
		if tr.verdict != Succeeded || tr.variable("a", "r.ping") != "'x2'" || !slices.Equal(tr.messages, []string{"'a'"}) {
			t.Errorf("%s: verdict %d, error %v, messages %q", mend, tr.verdict, tr.err, tr.messages)
		}
	}
	if tr := (&trial{hosts: "a,", playbook: text, typed: []string{"c"}}).run(t); tr.verdict != HostFailed || tr.err != nil {
		t.Errorf("continue: verdict %d, error %v", tr.verdict, tr.err)
	}
	if tr := (&trial{hosts: "a,", playbook: text, typed: []string{"q"}}).run(t); !errors.Is(tr.err, ErrQuit) {
		t.Errorf("quit: %v", tr.err)
	}
}
