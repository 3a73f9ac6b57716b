package engine

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// An item that reads the clock or a file is evaluated after the previous item has run, which costs a round trip.
func TestImpureItemsAreNotBatched(t *testing.T) {
	templatePath := filepath.Join(t.TempDir(), "date.j2")
	if err := os.WriteFile(templatePath, []byte("{{ template_run_date.year }}"), 0o600); err != nil {
		t.Fatal(err)
	}
	const variables = `{view: "{{ hostvars.a }}"}`
	for name, c := range map[string]struct {
		task               string
		expectedRoundTrips int
	}{
		"pure host variable":        {`ping: {data: "{{ hostvars.a.constant }}"}`, 1},
		"names of host variables":   {`ping: {data: "{{ hostvars.a | length }}"}`, 1},
		"environment":               {`ping: {data: "{{ lookup('env', 'HOME') }}"}`, 1},
		"filter":                    {`ping: {data: "{{ '%s' | strftime }}"}`, 3},
		"impure host variable":      {`ping: {data: "{{ hostvars.a.clock }}"}`, 3},
		"memoized view of hostvars": {`ping: {data: "{{ view.clock }}"}`, 3},
		"template_run_date":         {`template: {src: ` + templatePath + `, dest: "{{ playbook_dir }}/{{ item }}"}`, 3},
	} {
		t.Run(name, func(t *testing.T) {
			inventoryPath := filepath.Join(t.TempDir(), "hosts.yml")
			if err := os.WriteFile(inventoryPath, []byte(`all: {hosts: {a: {constant: "{{ 1 }}", clock: "{{ now() }}"}}}`), 0o600); err != nil {
				t.Fatal(err)
			}
			run := (&trial{hosts: inventoryPath, overSSH: true, playbook: strings.Join([]string{
				`[{hosts: all, vars: `, variables, `, tasks: [{assert: {that: view.constant}}, {`, c.task, `, loop: [1, 2, 3]}]}]`,
			}, "")}).run(t)
			if actual := run.engine.Pool.RoundTrips(); actual != c.expectedRoundTrips || run.verdict != Succeeded {
				t.Errorf("actual %d round trips, expected %d; verdict %d, error %v", actual, c.expectedRoundTrips, run.verdict, run.err)
			}
		})
	}
}
