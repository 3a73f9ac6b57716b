package operation

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// readStoredPlan returns a plan in format version 1, which every release must read. Never regenerate the file.
func readStoredPlan(t testing.TB) ([]byte, *Plan) {
	document, err := os.ReadFile("testdata/plan-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	plan, err := parsePlan(document, "plan.json", "remove_node")
	if err != nil {
		t.Fatalf("expected the stored plan to load, actual %v", err)
	}
	return document, plan
}

func TestStoredPlanRoundTrips(t *testing.T) {
	expected, plan := readStoredPlan(t)
	path := filepath.Join(t.TempDir(), "plan.json")
	if err := savePlan(t.Context(), path, plan); err != nil {
		t.Fatal(err)
	}
	if actual, err := os.ReadFile(path); err != nil || !bytes.Equal(actual, expected) {
		t.Errorf("expected the stored document, actual error %v and:\n%s", err, actual)
	}
}

func TestParsePlan(t *testing.T) {
	stored, _ := readStoredPlan(t)
	document := string(stored)
	for _, test := range []struct{ name, document, operationName, expectedError string }{
		{"BOM and CRLF", "\ufeff" + strings.ReplaceAll(document, "\n", "\r\n"), "remove_node", ""},
		{"tabs and empty lines", strings.ReplaceAll(document, "\n  ", "\n\n\t"), "remove_node", ""},
		{"empty", "", "remove_node", "damaged"},
		{"truncated", document[:len(document)/2], "remove_node", "damaged"},
		{"other JSON", `{"kind": "Pod"}`, "remove_node", "no format_version"},
		{"wrong type", `{"format_version": 1, "targets": 3}`, "remove_node", "damaged"},
		{"edited target", strings.ReplaceAll(document, `"w2"`, `"w1"`), "remove_node", "does not match its checksum"},
		{"later version", strings.Replace(document, `"format_version": 1`, `"format_version": 2`, 1), "remove_node", "format_version 2"},
		{"other operation", document, "reset", "is for nozzle.kube.remove_node"},
	} {
		t.Run(test.name, func(t *testing.T) {
			_, err := parsePlan([]byte(test.document), "plan.json", test.operationName)
			if (err == nil) != (test.expectedError == "") || err != nil && !strings.Contains(err.Error(), test.expectedError) {
				t.Errorf("expected the error %q, actual %v", test.expectedError, err)
			}
		})
	}
}

// FuzzParsePlan checks that no change to a saved plan's content is accepted.
func FuzzParsePlan(f *testing.F) {
	stored, storedPlan := readStoredPlan(f)
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		damaged := bytes.Clone(stored)
		damaged[random.IntN(len(damaged))] ^= 1 << random.IntN(8)
		f.Add(damaged)
	}
	normalize := func(plan *Plan) (decoded any) {
		encoded, _ := json.Marshal(plan)
		_ = json.Unmarshal(encoded, &decoded)
		return decoded
	}
	f.Fuzz(func(t *testing.T, document []byte) {
		if plan, err := parsePlan(document, "plan.json", "remove_node"); err == nil &&
			!reflect.DeepEqual(normalize(plan), normalize(storedPlan)) {
			t.Errorf("expected an error, actual plan %+v", plan)
		}
	})
}
