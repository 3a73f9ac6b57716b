package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/source"
)

func TestLimitsAreRefusedUnderACap(t *testing.T) {
	const play = "- hosts: all\n  gather_facts: false\n  "
	template := func(text string) string { return play + `tasks: [debug: {msg: "` + text + `"}]` }
	aliases := "a0: &a0 [x, x]\n"
	for i := 1; i < 60; i++ {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	// Each case's files replace those of a site that works.
	type files map[string]string
	for name, c := range map[string]struct {
		files   files
		refusal string
	}{
		"file size":          {files{"group_vars/all.yml": ""}, "256 MiB"},
		"alias expansion":    {files{"group_vars/all.yml": aliases}, "alias"},
		"YAML nesting":       {files{"group_vars/all.yml": "a: " + strings.Repeat("[", 100_000)}, "nest"},
		"JSON nesting":       {files{"group_vars/all.json": `{"a": ` + strings.Repeat("[", 100_000)}, "nest"},
		"host range":         {files{"hosts": "h[0:99999999999]"}, "200000"},
		"nested host ranges": {files{"hosts": "h[0:999]-[0:999]-[0:999]"}, "200000"},
		"import_playbook":    {files{"play.yml": "- import_playbook: play.yml"}, "itself"},
		"import_tasks":       {files{"play.yml": play + "tasks: [import_tasks: a.yml]", "a.yml": "- import_tasks: a.yml"}, "itself"},
		"include_tasks":      {files{"play.yml": play + "tasks: [include_tasks: a.yml]", "a.yml": "- include_tasks: a.yml"}, "1000"},
		"include_role":       {files{"play.yml": play + "roles: [r]", "roles/r/tasks/main.yml": "- include_role: {name: r}"}, "1000"},
		"role dependency":    {files{"play.yml": play + "roles: [r]", "roles/r/meta/main.yml": "dependencies: [r]"}, "recursion"},
		"variable recursion": {files{"play.yml": template("{{ a }}"), "group_vars/all.yml": `{a: "{{ b }}", b: ["{{ a }}"]}`}, "recursive"},
		"hostvars recursion": {files{"play.yml": template("{{ a }}"), "group_vars/all.yml": `a: "{{ hostvars.h.a }}"`}, "recursive"},
		"template recursion": {files{"play.yml": template("{{ lookup('template', 'a.j2') }}"), "a.j2": "{{ lookup('template', 'a.j2') }}"}, "100"},
		"macro recursion":    {files{"play.yml": template("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}")}, "500"},
		"list size":          {files{"play.yml": template("{{ range(10 ** 12) | list }}")}, "10000000"},
		"text size":          {files{"play.yml": template("{{ 'x' * 10 ** 12 }}")}, "268435456 bytes"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			for _, layer := range []files{{"ansible.cfg": "", "hosts": "h", "play.yml": template("fine")}, c.files} {
				for name, content := range layer {
					path := filepath.Join(dir, name)
					if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
						t.Fatal(err)
					}
					if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
						t.Fatal(err)
					}
				}
			}
			if name == "file size" {
				if err := os.Truncate(dir+"/group_vars/all.yml", source.MaxFileSize+1); err != nil {
					t.Fatal(err)
				}
			}
			command := exec.Command("/bin/sh", "-c", caps()+"exec nozzle -i hosts play.yml")
			command.Dir, command.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GORACE=atexit_sleep_ms=0"}
			output, err := command.CombinedOutput()
			text := string(output[max(0, len(output)-2000):])
			if err == nil || !command.ProcessState.Exited() || strings.Contains(string(output), "goroutine ") || !strings.Contains(text, c.refusal) {
				t.Errorf("%v, want a refusal that holds %q:\n%s", err, c.refusal, text)
			}
		})
	}
}

// caps is a script that allows 10 s of processor time and 512 MiB, which the race detector alone would exceed.
func caps() string {
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return "ulimit -t 60; "
	}
	return "ulimit -t 10; ulimit -d 524288; "
}
