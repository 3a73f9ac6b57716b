package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// siteFiles maps file names to their content.
type siteFiles map[string]string

// evaluateWith returns a site whose playbook evaluates template, with one more file if name is not empty.
func evaluateWith(template, name, content string) siteFiles {
	files := siteFiles{"play.yml": "- {hosts: h, gather_facts: false, tasks: [set_fact: {result: " + strconv.Quote(template) + "}]}"}
	if name != "" {
		files[name] = content
	}
	return files
}

type limitCase struct {
	limit int
	build func(size int) siteFiles
}

// inTemplate makes a case of a template in which SIZE stands for the size.
func inTemplate(limit int, template string) limitCase {
	return limitCase{limit, func(size int) siteFiles {
		return evaluateWith(strings.ReplaceAll(template, "SIZE", strconv.Itoa(size)), "", "")
	}}
}

// repeatedIn makes a case of a text in which opener and closer each occur size times. An empty name means a template.
func repeatedIn(limit int, name, prefix, opener, middle, closer, suffix string) limitCase {
	return limitCase{limit, func(size int) siteFiles {
		text := prefix + strings.Repeat(opener, size) + middle + strings.Repeat(closer, size) + suffix
		if name == "" {
			return evaluateWith(text, "", "")
		}
		return evaluateWith("{{ 1 }}", name, text)
	}}
}

// chainOf makes a case of size variables, each defined by reference with the number of the next.
func chainOf(reference string) limitCase {
	return limitCase{200, func(size int) siteFiles {
		var definitions strings.Builder
		for index := range size {
			fmt.Fprintf(&definitions, "v%d: "+reference+"\n", index, index+1)
		}
		return evaluateWith("{{ v0 }}", "group_vars/all.yml", fmt.Sprintf("%sv%d: end", &definitions, size))
	}}
}

func TestLimitBoundaries(t *testing.T) {
	const yamlFile, jsonFile = "group_vars/all.yml", "group_vars/all.json"
	const nested = "{% set ns = namespace(v=[]) %}{% for i in range(SIZE - 1) %}{% set ns.v = [ns.v] %}{% endfor %}"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if remaining, _ := strconv.Atoi(request.URL.Path[1:]); remaining > 0 {
			http.Redirect(w, request, strconv.Itoa(remaining-1), http.StatusFound)
		}
	}))
	defer server.Close()
	checkBoundaries(t, map[string]limitCase{
		"digits in YAML":           repeatedIn(4300, yamlFile, "a: -", "1", "", "", ""),
		"digits in JSON":           repeatedIn(4300, jsonFile, `{"a": `, "1", "", "", "}"),
		"digits in an inventory":   repeatedIn(4300, "hosts", "h a=", "1", "", "", ""),
		"digits in a template":     repeatedIn(4300, "", "{{ ", "1", "", "", " > 1 }}"),
		"digits of int":            inTemplate(4300, "{{ ('1' * SIZE) | int > 1 }}"),
		"digits of from_json":      inTemplate(4300, "{{ ('1' * SIZE) | from_json > 1 }}"),
		"digits of from_yaml":      inTemplate(4300, "{{ ('1' * SIZE) | from_yaml > 1 }}"),
		"nesting in YAML":          repeatedIn(1000, yamlFile, "", "{a: ", "{}", "}", "").withOffset(-1),
		"nesting in JSON":          repeatedIn(1000, jsonFile, "", `{"a": `, "{}", "}", "").withOffset(-1),
		"nesting of from_json":     inTemplate(1000, "{{ ('[' * SIZE + ']' * SIZE) | from_json | length }}"),
		"nesting of from_yaml":     inTemplate(1000, "{{ ('[' * SIZE + ']' * SIZE) | from_yaml | length }}"),
		"nesting of to_json":       inTemplate(1000, nested+"{{ ns.v | to_json | length }}"),
		"nesting of to_yaml":       inTemplate(1000, nested+"{{ ns.v | to_yaml | length }}"),
		"variables":                chainOf(`"{{ v%d }}"`),
		"variables in lists":       chainOf(`["{{ v%d }}"]`),
		"variables in hostvars":    chainOf(`"{{ hostvars.h.v%d }}"`),
		"variables through lookup": chainOf(`"{{ lookup('vars', 'v%d') }}"`),
		"brackets":                 repeatedIn(200, "", "{{ ", "(", "1", ")", " }}"),
		"statements":               repeatedIn(200, "", "", "{% if true %}", "x", "{% endif %}", ""),
		"filters in a row":         repeatedIn(1000, "", "{{ 1", " | abs", "", "", " }}"),
		"template lookups": {100, func(size int) siteFiles {
			const template = "{{ lookup('template', 'a.j2', template_vars={'n': n - 1}) if n > 0 else 'end' }}"
			return evaluateWith(strings.ReplaceAll(template, "'n': n - 1}) if n > 0", fmt.Sprintf("'n': %d}) if true", size-1)), "a.j2", template)
		}},
		"redirects of the url lookup": inTemplate(10, "{{ lookup('url', '"+server.URL+"/SIZE') }}"),
		"macro calls":                 inTemplate(500, "{% macro m(n) %}{% if n > 1 %}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(SIZE) }}"),
		"JMESPath query":              inTemplate(65536, "{{ {} | json_query('a' * SIZE) }}"),
		"aliases": {10_000_000, func(size int) siteFiles {
			anchors := "one: &one 0\nmany: &many [" + strings.Repeat("0,", 9999) + "]\n"
			return evaluateWith("{{ 1 }}", yamlFile, anchors+"a: ["+strings.Repeat("*many,", size/10_000)+strings.Repeat("*one,", size%10_000)+"]")
		}},
		"imports": {1000, func(size int) siteFiles {
			files := siteFiles{"play.yml": "- {hosts: h, gather_facts: false, tasks: [import_tasks: 1.yml]}"}
			for index := 1; index < size; index++ {
				files[fmt.Sprint(index, ".yml")] = fmt.Sprint("- import_tasks: ", index+1, ".yml")
			}
			files[fmt.Sprint(size, ".yml")] = "- debug:"
			return files
		}},
	})
}

func TestLargeLimitBoundaries(t *testing.T) {
	if os.Getenv("NOZZLE_SOAK") == "" {
		t.Skip("NOZZLE_SOAK is not set")
	}
	checkBoundaries(t, map[string]limitCase{
		"items of a repetition": inTemplate(10_000_000, "{{ ([0] * SIZE) | length }}"),
		"items of split":        inTemplate(10_000_000, "{{ (',' * (SIZE - 1)).split(',') | length }}"),
		"items of list":         inTemplate(10_000_000, "{{ ('a' * SIZE) | list | length }}"),
		"items of from_json":    inTemplate(10_000_000, "{{ ('[' ~ '0,' * (SIZE - 1) ~ '0]') | from_json | length }}"),
		"text of a repetition":  inTemplate(256<<20, "{{ ('a' * SIZE) | length }}"),
		"text of to_json":       inTemplate(256<<20, "{{ ('a' * (SIZE - 2)) | to_json | length }}"),
		"loop iterations": inTemplate(50_000_000,
			"{% set r = range(9999) %}{% for i in range(5000) %}{% for j in r %}{% endfor %}{% endfor %}"+
				"{% for i in range(SIZE - 50000000) %}{% endfor %}"),
		"hosts": {200_000, func(size int) siteFiles { return evaluateWith("{{ 1 }}", "hosts", fmt.Sprintf("h\nx[2:%d]", size)) }},
		"plays and tasks": repeatedIn(200_000, "play.yml", "- hosts: h\n  gather_facts: false\n  tags: never\n  tasks:\n",
			"  - ping:\n", "", "", "").withOffset(-1),
	})
}

// withOffset returns the case with offset added to the size that its text is built for.
func (c limitCase) withOffset(offset int) limitCase {
	return limitCase{c.limit, func(size int) siteFiles { return c.build(size + offset) }}
}

// checkBoundaries expects input at each limit to run, and input that is larger by one to be refused with the limit's value.
func checkBoundaries(t *testing.T, cases map[string]limitCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			if output, err := runSite(t, c.build(c.limit)); err != nil {
				t.Errorf("at the limit: %v\n%.1000s", err, output)
			}
			output, err := runSite(t, c.build(c.limit+1))
			if expected := " " + strconv.Itoa(c.limit); err == nil || !strings.Contains(output, expected) {
				t.Errorf("past the limit: actual %v, expected a refusal that contains %q\n%.1000s", err, expected, output)
			}
		})
	}
}

func runSite(t *testing.T, files siteFiles) (output string, err error) {
	t.Helper()
	directory := t.TempDir()
	if err := os.Mkdir(filepath.Join(directory, "group_vars"), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, layer := range []siteFiles{{"ansible.cfg": "", "hosts": "h"}, files} {
		for name, content := range layer {
			if err := os.WriteFile(filepath.Join(directory, name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	command := exec.CommandContext(t.Context(), "nozzle", "-i", "hosts", "play.yml")
	command.Dir, command.Env = directory, []string{"HOME=" + directory, "GORACE=atexit_sleep_ms=0"}
	combined, err := command.CombinedOutput()
	return string(combined), err
}
