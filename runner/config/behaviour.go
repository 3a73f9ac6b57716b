package config

import (
	"slices"

	"nozzle/runner/compat"
	"nozzle/runner/value"
)

// SetBehaviour sets Behaviour, and adjusts the settings whose default or existence depends on it.
func (c *Config) SetBehaviour(behaviour compat.Behaviour) {
	c.Behaviour = behaviour
	if behaviour.Has(compat.NoGatherConfig) {
		c.GatherSubset, c.GatherTimeout, c.FactPath = nil, 0, ""
		for _, name := range []string{"DEFAULT_GATHER_SUBSET", "DEFAULT_GATHER_TIMEOUT", "DEFAULT_FACT_PATH"} {
			delete(c.values, name)
		}
	}
	const ignoredExtensions = "INVENTORY_IGNORE_EXTS"
	if behaviour.Has(compat.INIInventoryFiles) && c.origins[ignoredExtensions] == "" {
		isINI := func(extension string) bool { return extension == ".ini" }
		c.InventoryIgnoreExtensions = slices.DeleteFunc(c.InventoryIgnoreExtensions, isINI)
		c.values[ignoredExtensions] = value.ListOf(c.InventoryIgnoreExtensions)
	}
}
