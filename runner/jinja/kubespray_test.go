package jinja

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/source"
	"nozzle/runner/testkit"
	"nozzle/runner/value"
	"nozzle/runner/yamldoc"
)

// parseStrings parses each template and condition in a YAML value, and reports each outcome.
func parseStrings(v any, isCondition bool, at source.Position, report func(error)) {
	switch v := v.(type) {
	case string:
		if value.HasMarkup(v) {
			_, err := ParseInline(v, at)
			report(err)
		} else if isCondition {
			_, err := ParseExpression(v, at)
			report(err)
		}
	case *value.List:
		for _, item := range v.Items {
			parseStrings(item, isCondition, at, report)
		}
	case *value.Dict:
		for key, item := range v.Named() {
			parseStrings(item, slices.Contains([]string{"when", "changed_when", "failed_when", "until", "that"}, key), at, report)
		}
	}
}

func TestKubesprayParses(t *testing.T) {
	checkout, parsed := os.DirFS(testkit.RequireDir(t, "KUBESPRAY_DIR")), 0
	report := func(err error) {
		if parsed++; err != nil {
			t.Error(err)
		}
	}
	visit := func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || strings.Contains(name, "/files/") {
			return err
		}
		data, err := fs.ReadFile(checkout, name)
		switch at, extension := (source.Position{File: name}), path.Ext(name); {
		case extension == ".j2" || strings.Contains(name, "/templates/"):
			_, err := ParseFile(string(data), at, DefaultSyntax())
			report(err)
		case extension == ".yml" || extension == ".yaml":
			documents, err := yamldoc.ParseAllData(string(data))
			if err != nil {
				return source.Locate(at, err)
			}
			parseStrings(value.NewList(documents...), false, at, report)
		}
		return err
	}
	for _, folder := range []string{"roles", "playbooks", "inventory"} {
		if err := fs.WalkDir(checkout, folder, visit); err != nil {
			t.Fatal(err)
		}
	}
	if parsed < 1000 {
		t.Errorf("only %d templates were found", parsed)
	}
}
