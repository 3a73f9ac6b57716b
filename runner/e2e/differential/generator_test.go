package differential

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"nozzle/runner/e2e/lab"
)

const sequenceLength = 40

// arguments are those of one module invocation.
type arguments map[string]any

// task is a generated task. With more than one invocation it is a loop.
type task struct {
	module      string
	invocations []arguments
	becomeUser  string
	check, diff bool
}

// moduleGenerator describes how to generate tasks of one module.
type moduleGenerator struct {
	name string
	// weight is the module's relative frequency.
	weight int
	// becomePercent is the probability of an unprivileged become_user.
	becomePercent int
	generate      func(b *builder)
}

// builder accumulates the random arguments of one invocation.
type builder struct {
	*rand.Rand
	arguments arguments
}

func (b *builder) drawChance(percent int) bool { return b.IntN(100) < percent }

// set gives key one of choices, and returns it.
func (b *builder) set(key string, choices ...any) any {
	b.arguments[key] = choices[b.IntN(len(choices))]
	return b.arguments[key]
}

// setSometimes is set with a probability in percent. It returns nil if key stays unset.
func (b *builder) setSometimes(percent int, key string, choices ...any) any {
	if !b.drawChance(percent) {
		return nil
	}
	return b.set(key, choices...)
}

// generateSequence depends on seed and index alone. Each sequence favours one family of modules, so that its tasks interact.
func generateSequence(seed, index uint64) []task {
	b := &builder{Rand: rand.New(rand.NewPCG(seed, index))}
	families := [][]moduleGenerator{fileModules, accountModules, fileModules, serviceModules, fileModules, packageModules, accountModules}
	everyModule := slices.Concat(fileModules, accountModules, serviceModules, packageModules)
	tasks := make([]task, sequenceLength)
	for position := range tasks {
		switch {
		case position > 0 && b.drawChance(10): // a repetition tests idempotence, and what check mode predicted
			tasks[position] = tasks[position-1]
			tasks[position].check = b.drawChance(25)
		case b.drawChance(65):
			tasks[position] = b.generateTask(families[index%uint64(len(families))])
		default:
			tasks[position] = b.generateTask(everyModule)
		}
	}
	return tasks
}

func (b *builder) generateTask(modules []moduleGenerator) task {
	var weighted []moduleGenerator
	for _, module := range modules {
		weighted = append(weighted, slices.Repeat([]moduleGenerator{module}, module.weight)...)
	}
	module := weighted[b.IntN(len(weighted))]
	generated := task{module: module.name, check: b.drawChance(18), diff: b.drawChance(20)}
	if b.drawChance(module.becomePercent) {
		generated.becomeUser = []string{"alice", "alice", "alice", "bob", "bob", "carol"}[b.IntN(6)]
	}
	invocationCount := 1
	if b.drawChance(10) {
		invocationCount = 2 + b.IntN(2)
	}
	for range invocationCount {
		b.arguments = arguments{}
		module.generate(b)
		generated.invocations = append(generated.invocations, b.arguments)
	}
	return generated
}

// buildKeywords returns the task as a playbook has it.
func (generated task) buildKeywords() map[string]any {
	keywords := map[string]any{generated.module: generated.invocations[0]}
	if len(generated.invocations) > 1 {
		templates := arguments{}
		for _, invocation := range generated.invocations {
			for key := range maps.Keys(invocation) {
				templates[key] = fmt.Sprintf("{{ item['%s'] | default(omit) }}", key)
				if key == "values" { // a subscript would fall back on the dict's method
					templates[key] = "{{ item.get('values', omit) }}"
				}
			}
		}
		keywords[generated.module], keywords["loop"] = templates, generated.invocations
	}
	if generated.becomeUser != "" {
		keywords["become"], keywords["become_user"] = true, generated.becomeUser
	}
	if generated.check {
		keywords["check_mode"] = true
	}
	if generated.diff {
		keywords["diff"] = true
	}
	return keywords
}

// buildPlaybook returns one line of JSON. After each task, a lookup runs the recorder of twin.sh.
func buildPlaybook(t *testing.T, tasks []task) string {
	var entries []map[string]any
	for index, generated := range tasks {
		keywords := generated.buildKeywords()
		maps.Copy(keywords, map[string]any{"register": "result", "ignore_errors": true, "ignore_unreachable": true})
		record := fmt.Sprintf("{{ lookup('pipe', 'record %d %s ' ~ result | to_json | b64encode) }}", index, generated.module)
		entries = append(entries, keywords, map[string]any{"debug": arguments{"msg": record}})
	}
	return formatJSON(t, []map[string]any{{
		"hosts": "localhost", "gather_subset": []string{"!all", "!min", "pkg_mgr", "service_mgr"},
		"vars": map[string]any{"words": []string{"one", "two"}}, "tasks": entries,
	}})
}

func formatJSON(t *testing.T, data any) string {
	t.Helper()
	text, err := json.Marshal(data)
	lab.Must(t, err)
	return string(text)
}
