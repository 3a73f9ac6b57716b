package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/testkit"
)

func TestAgainstAnsible(t *testing.T) {
	runScripts(t, "cli/oracle", "REAL="+testkit.RequireDir(t, "ANSIBLE_BIN"))
}

// onKubespray runs a program over every playbook of the checkout, and returns its standard output.
func onKubespray(t *testing.T, program string, flags ...string) string {
	t.Helper()
	dir := testkit.RequireDir(t, "KUBESPRAY_DIR")
	top, _ := filepath.Glob(filepath.Join(dir, "[a-z]*.yml"))
	books, _ := filepath.Glob(filepath.Join(dir, "playbooks", "*.yml"))
	top = slices.DeleteFunc(top, func(path string) bool {
		return filepath.Base(path) == "galaxy.yml"
	})
	command := exec.Command(program, slices.Concat([]string{"-i", "inventory/local/hosts.ini"}, flags, top, books)...)
	var stderr bytes.Buffer
	command.Dir, command.Env, command.Stderr = dir, append(os.Environ(), "LC_ALL=C.UTF-8", "ANSIBLE_CACHE_PLUGIN=memory"), &stderr
	output, err := command.Output()
	if err != nil || len(books) == 0 {
		t.Fatalf("%s on %d playbooks: %v\n%s", program, len(books), err, &stderr)
	}
	return string(output)
}

func TestKubesprayPassesTheSyntaxCheck(t *testing.T) {
	if output := onKubespray(t, "nozzle", "--syntax-check"); !strings.Contains(output, "cluster.yml") {
		t.Errorf("cluster.yml was not checked:\n%s", output)
	}
}

func TestKubesprayListsAsUnderAnsible(t *testing.T) {
	ansible := filepath.Join(testkit.RequireDir(t, "ANSIBLE_BIN"), "ansible-playbook")
	playTags := regexp.MustCompile(`^(  play #.*\tTAGS: \[)(.*)\]$`) // a set, which Ansible prints in any order
	want := strings.Split(onKubespray(t, ansible, "--list-tasks", "--list-tags"), "\n")
	got := strings.Split(onKubespray(t, "nozzle", "--list-tasks", "--list-tags"), "\n")
	for i, line := range want[:min(len(want), len(got))] {
		if parts := playTags.FindStringSubmatch(line); parts != nil {
			line = parts[1] + strings.Join(slices.Sorted(strings.SplitSeq(parts[2], ",")), ",") + "]"
		}
		if got[i] != line {
			t.Fatalf("line %d:\n got %q\nwant %q", i+1, got[i], line)
		}
	}
	if len(got) != len(want) {
		t.Errorf("got %d lines, want %d", len(got), len(want))
	}
}
