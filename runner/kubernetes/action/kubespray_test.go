package action

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"nozzle/runner/kubernetes/operation/operationtest"
	"nozzle/runner/testkit"
	"nozzle/runner/yamldoc"
)

// listKubesprayVariables returns the names that a checkout's role defaults and sample inventory define.
func listKubesprayVariables(t *testing.T, directory string) map[string]bool {
	names, files := map[string]bool{}, &yamldoc.Loader{}
	variablesFile := regexp.MustCompile(`^/(roles/.*/defaults|inventory/sample/group_vars)/.*\.ya?ml$`)
	err := filepath.WalkDir(directory, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !variablesFile.MatchString(strings.TrimPrefix(path, directory)) {
			return err
		}
		variables, err := files.Vars(path)
		for name := range variables.Named() {
			names[name] = true
		}
		return err
	})
	if err != nil || len(names) < 1000 {
		t.Fatalf("expected at least 1000 variables, actual %d and error %v", len(names), err)
	}
	return names
}

func TestNoKubesprayVariableIsTakenForAMisuse(t *testing.T) {
	var variables strings.Builder
	for name := range listKubesprayVariables(t, filepath.Clean(testkit.RequireDir(t, "KUBESPRAY_DIR"))) {
		variables.WriteString(name + ": '0'\n")
	}
	for _, definition := range Operations {
		t.Run(definition.Name, func(t *testing.T) {
			environment := operationtest.New(t, definition)
			environment.AddHost("w1", operationtest.Worker)
			selection := map[string]string{"remove_node": "node: w1", "teardown": "namespaces: default"}[definition.Name]
			outcome := environment.Run(operationtest.Command{ExtraVariables: variables.String() + selection, Check: true})
			if actual := regexp.MustCompile(`does not read the variable \w+`).FindAllString(outcome.Result.Error, -1); actual != nil {
				t.Errorf("expected no variable to be refused, actual %q", actual)
			}
		})
	}
}
