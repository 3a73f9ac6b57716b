package oracle

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/compat"
	"nozzle/runner/value"
)

// CheckCases runs every case in casesDirectory that applies to version, and reports each unexpected result.
func CheckCases(t *testing.T, program, casesDirectory string, version compat.Version) {
	paths, _ := filepath.Glob(filepath.Join(casesDirectory, "*.txt"))
	if len(paths) == 0 {
		t.Fatalf("%s has no cases", casesDirectory)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			cases, err := ReadCases(path)
			if err != nil {
				t.Fatal(err)
			}
			cases = slices.DeleteFunc(cases, func(c Case) bool {
				_, applies := c.GetExpected(version)
				return !applies
			})
			results, err := RunCases(program, casesDirectory, t.TempDir(), version, cases)
			if err != nil {
				t.Fatal(err)
			}
			for index, c := range cases {
				if expected, _ := c.GetExpected(version); results[index] != expected {
					t.Errorf("%s: %s\nexpected %s\nactual   %s", c.Name, c.Source, expected, results[index])
				}
			}
		})
	}
}

// RunCases runs the cases as one playbook in workDirectory, and returns each one's normalized result.
func RunCases(program, casesDirectory, workDirectory string, version compat.Version, cases []Case) ([]string, error) {
	if err := os.CopyFS(workDirectory, os.DirFS(casesDirectory)); err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(workDirectory, "play.yml"), []byte(buildPlaybook(cases)), 0o600); err != nil {
		return nil, err
	}
	command := exec.Command(program, "-i", "inventory.yml", "--vault-password-file", "vault-password", "play.yml")
	command.Dir = workDirectory
	command.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + workDirectory, "LC_ALL=C.UTF-8", "TZ=UTC", "GORACE=atexit_sleep_ms=0",
		"NOZZLE_ANSIBLE_VERSION=" + version.String(),
	}
	if output, err := command.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", program, err, output[max(0, len(output)-3000):])
	}
	document, err := os.ReadFile(filepath.Join(workDirectory, "results.json"))
	if err != nil {
		return nil, err
	}
	registered, err := value.ParseJSON(document)
	if err != nil {
		return nil, err
	}
	results := make([]string, len(cases))
	for index, result := range value.Items(registered) {
		if results[index], err = formatResult(cases[index], result.(*value.Dict)); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// buildPlaybook gives each case's last task `register` and `ignore_errors`, and then writes all results to results.json.
func buildPlaybook(cases []Case) string {
	var playbook strings.Builder
	playbook.WriteString("- hosts: first\n  gather_facts: false\n  vars_files: [variables.yml]\n  tasks:\n")
	var outputs []string
	for index, c := range cases {
		tasks := c.Source
		if c.isTemplate() {
			tasks = "{debug: {msg: " + tasks + "}}"
		}
		tasks = strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(tasks, "["), "]"), "}")
		fmt.Fprintf(&playbook, "  - {ignore_errors: true, block: [%s, register: case_%d}]}\n", tasks, index)
		// Reading a result fails under Ansible if it quotes a condition with an undefined variable.
		outputs = append(outputs, fmt.Sprintf(`{{ case_%d | default({}) | to_json | default("{}") }}`, index))
	}
	fmt.Fprintf(&playbook, "  - copy: {dest: '{{ playbook_dir }}/results.json', content: ' [%s]'}\n", strings.Join(outputs, ", "))
	return playbook.String()
}

func (c Case) isTemplate() bool { return c.Source[0] == '"' || c.Source[0] == '\'' }

// formatResult returns a template's value or a task's result as JSON. A template may give "error" or "omitted" instead.
func formatResult(c Case, result *value.Dict) (string, error) {
	switch {
	case !c.isTemplate():
		return value.JSON(normalizeResult(result), value.JSONStyle{SortKeys: true})
	case result.Value("failed") == true:
		return "error", nil
	case result.Value("msg") == "Hello world!":
		return "omitted", nil
	}
	return value.JSON(result.Value("msg"), value.JSONStyle{})
}

// ignoredKeys differ between runs, or are documented differences from Ansible.
var ignoredKeys = []string{"start", "end", "delta", "invocation", "at", "hint", "warnings", "deprecations", "frame"}

// normalizeResult removes ignoredKeys and replaces error messages, whose wording Nozzle does not follow, and quoted
// conditions, which Ansible evaluates again when they are read.
func normalizeResult(v any) any {
	switch v := v.(type) {
	case *value.List:
		items := make([]any, len(v.Items))
		for index, item := range v.Items {
			items[index] = normalizeResult(item)
		}
		return value.NewList(items...)
	case *value.Dict:
		normalized := value.NewDict(v.Len())
		for key, item := range v.Named() {
			_, isText := item.(string)
			switch {
			case slices.Contains(ignoredKeys, key):
			case key == "false_condition", key == "assertion", strings.HasSuffix(key, "exception"),
				isText && (key == "msg" && v.Value("failed") == true || strings.HasSuffix(key, "_when_result")):
				normalized.Set(key, "...")
			default:
				normalized.Set(key, normalizeResult(item))
			}
		}
		return normalized
	}
	return v
}
