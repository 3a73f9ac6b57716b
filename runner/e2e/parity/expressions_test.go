package parity

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
	"nozzle/runner/value"
	"nozzle/runner/yamldoc"
)

// Under ansible-core 2.19 an error fails only its own loop item, so one task can evaluate all of a role's expressions.
const typedProbe = `- name: %s
  debug: {msg: "{{ [lookup('vars', probed) | type_debug, lookup('vars', probed)] }}"}
  loop: %s
  loop_control: {loop_var: probed}
  ignore_errors: true
  vars: %s
`

// sampleResult stands for every registered result.
const sampleResult = `{changed: false, failed: false, rc: 0, stdout: "1", stdout_lines: ["1"], stderr: "", stderr_lines: [], msg: "",
  content: MQ==, status: 200, path: /tmp/sample, matched: 0, files: [], results: [],
  stat: {exists: true, isdir: false, islnk: false, isreg: true, readable: true, writeable: true, checksum: a, path: /tmp/sample}}`

// TestNewestCommitUnderAnsible219 compares the value and type of every role variable, template file, condition and
// templated string in the roles of kubespray's newest commit.
func TestNewestCommitUnderAnsible219(t *testing.T) {
	lab.Require(t, "NOZZLE_SOAK")
	root := lab.ExportKubespray(t, "HEAD").Directory
	var unordered []string
	work := writeProbes(t, root, func(role, name string) string {
		collector := &expressionCollector{variables: &value.Dict{}}
		collector.collectRole(t, role, root)
		for variable, text := range collector.variables.Named() {
			if setOperation.MatchString(value.Str(text)) {
				unordered = append(unordered, name+": "+variable)
			}
		}
		return fmt.Sprintf(typedProbe, name, formatJSON(t, value.ListOf(collector.names)), formatJSON(t, collector.variables))
	})
	lab.Write(t, work+"/group_vars/all.yml", formatJSON(t, collectTaskVariables(t, root)))
	run := prepareProbes(t, root, work, "2.19.3")
	expected := readProbes(t, kept(t, t.Name()+"/ansible", func(out string) { run(lab.AnsibleRelease("2.19").Install(t), out) }))
	actual := readProbes(t, underNozzle(t, run))
	for _, subject := range unordered {
		sortLists(expected[subject])
		sortLists(actual[subject])
	}
	compareValues(t, expected, actual)
}

// setOperation matches a template whose result Ansible orders arbitrarily.
var setOperation = regexp.MustCompile(`\| *(union|intersect|difference)\(`)

func sortLists(values []any) {
	for _, v := range values {
		list, _ := v.([]any)
		slices.SortFunc(list, func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	}
}

func formatJSON(t *testing.T, v any) string {
	text, err := value.JSON(v, value.JSONStyle{})
	lab.Must(t, err)
	return text
}

// visitTasks calls visit for each task, block, role dependency or play in the YAML files below directory.
func visitTasks(t *testing.T, directory string, visit func(task *value.Dict)) {
	var walk func(tasks any)
	walk = func(tasks any) {
		for _, item := range value.Items(tasks) {
			if task, isDict := item.(*value.Dict); isDict {
				visit(task)
				for _, key := range nestingKeys {
					walk(task.Value(key))
				}
			}
		}
	}
	for _, path := range filesBelow(t, directory, ".yml", ".yaml") {
		walk(parseYAML(t, lab.Read(t, path)))
	}
}

var (
	nestingKeys   = []string{"block", "rescue", "always", "tasks", "pre_tasks", "post_tasks", "roles", "dependencies"}
	conditionKeys = []string{"when", "changed_when", "failed_when", "until", "that"}
)

func parseYAML(t *testing.T, text string) any {
	document, err := yamldoc.ParseData(text)
	lab.Must(t, err)
	return document
}

// collectTaskVariables returns a value for each variable that only a task defines, so that fewer expressions are undefined.
func collectTaskVariables(t *testing.T, root string) *value.Dict {
	variables, defaults := &value.Dict{}, &value.Dict{}
	for _, path := range filesBelow(t, root+"/roles", ".yml", ".yaml") {
		switch relative := strings.TrimPrefix(path, root); {
		case strings.Contains(relative, "/defaults/") || strings.Contains(relative, "/vars/"):
			if document, isDict := parseYAML(t, lab.Read(t, path)).(*value.Dict); isDict {
				defaults.Update(document)
			}
		case strings.Contains(relative, "/tasks/") || strings.Contains(relative, "/handlers/"):
			visitTasks(t, path, func(task *value.Dict) {
				for _, key := range []string{"vars", "set_fact", "ansible.builtin.set_fact"} {
					for name, v := range value.Field[*value.Dict](task, key).Named() {
						if !value.HasMarkup(name) && !strings.HasPrefix(name, "ansible_") && !strings.Contains(value.Repr(v), name) {
							variables.Set(name, v)
						}
					}
				}
				if name := value.Field[string](task, "register"); name != "" {
					variables.Set(name, parseYAML(t, sampleResult))
				}
			})
		}
	}
	for name := range defaults.Named() {
		variables.Delete(name)
	}
	return variables
}

// expressionCollector makes a variable of each expression.
type expressionCollector struct {
	variables *value.Dict
	names     []string
}

// nondeterministic matches a template of which only the type can be compared.
var nondeterministic = regexp.MustCompile(`\| *random\b|\bnow\(`)

// addTemplate names the variable after the template, so that a difference identifies it.
func (c *expressionCollector) addTemplate(text string) {
	if nondeterministic.MatchString(text) {
		text = "{% set result %}" + text + "{% endset %}{{ result | type_debug }}"
	}
	identifier := strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r < 'a' || r > 'z' }), "_")
	name := fmt.Sprintf("probe_%d_%.80s", len(c.names), identifier)
	c.variables.Set(name, text)
	c.names = append(c.names, name)
}

func (c *expressionCollector) collectRole(t *testing.T, role, root string) {
	for _, directory := range []string{"defaults", "vars"} {
		for _, path := range filesBelow(t, filepath.Join(role, directory), ".yml", ".yaml") {
			document, _ := parseYAML(t, lab.Read(t, path)).(*value.Dict)
			c.names = append(c.names, document.Names()...)
		}
	}
	slices.Sort(c.names)
	c.names = slices.Compact(c.names)
	for _, path := range filesBelow(t, role+"/templates", ".j2") {
		c.addTemplate("{{ lookup('template', '" + strings.TrimPrefix(path, role+"/templates/") + "') }}")
	}
	directories := []string{role + "/tasks", role + "/handlers", role + "/meta"}
	if filepath.Base(role) == "kubespray_defaults" {
		directories = append(directories, root+"/playbooks")
	}
	for _, directory := range directories {
		visitTasks(t, directory, c.collectTask)
	}
}

// collectTask evaluates the strings of a task with a loop for that loop's first item.
func (c *expressionCollector) collectTask(task *value.Dict) {
	prefix := ""
	for _, key := range []string{"loop", "with_items"} {
		if items, exists := task.Get(key); exists {
			name := fmt.Sprint("items_", c.variables.Len())
			c.variables.Set(name, items)
			prefix = "{% set item = " + name + " | first %}"
		}
	}
	for key, v := range task.Named() {
		if !slices.Contains(nestingKeys, key) {
			c.collectStrings(key, v, prefix)
		}
	}
}

func (c *expressionCollector) collectStrings(key string, v any, prefix string) {
	switch v := v.(type) {
	case string:
		if value.HasMarkup(v) {
			c.addTemplate(prefix + v)
		} else if slices.Contains(conditionKeys, key) {
			c.addTemplate(prefix + "{{ " + v + " }}")
		}
	case *value.List:
		for _, item := range v.Items {
			c.collectStrings(key, item, prefix)
		}
	case *value.Dict:
		for key, item := range v.Named() {
			c.collectStrings(key, item, prefix)
		}
	}
}
