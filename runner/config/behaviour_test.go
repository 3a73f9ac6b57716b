package config

import (
	"slices"
	"testing"

	"nozzle/runner/compat"
)

func TestSetBehaviour(t *testing.T) {
	for name, test := range map[string]struct {
		minor                              int
		environment                        []string
		expectINIIgnored, expectSubsetRead bool
	}{
		"2.17":                     {17, nil, true, true},
		"2.18":                     {18, nil, true, false},
		"2.19":                     {19, nil, false, false},
		"2.19 with explicit value": {19, []string{"ANSIBLE_INVENTORY_IGNORE=.ini"}, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			config, err := Load(append(test.environment, "ANSIBLE_GATHER_SUBSET=min"), t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			config.SetBehaviour(compat.SelectBehaviour(compat.Version{Major: 2, Minor: test.minor}))
			if actual := slices.Contains(config.InventoryIgnoreExtensions, ".ini"); actual != test.expectINIIgnored {
				t.Errorf(".ini is ignored: expected %t, actual %t", test.expectINIIgnored, actual)
			}
			if actual := len(config.GatherSubset) > 0; actual != test.expectSubsetRead {
				t.Errorf("gather_subset is read: expected %t, actual %t", test.expectSubsetRead, actual)
			}
		})
	}
}
