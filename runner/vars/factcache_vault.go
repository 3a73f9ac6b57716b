package vars

import (
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// restoreCachedVaults returns cached with a *value.Sealed for each JSON object that represents one, or cached itself if it has none.
func (s *Store) restoreCachedVaults(cached *value.Dict, host string) *value.Dict {
	var restore func(any) (any, error)
	restore = func(v any) (any, error) {
		object, _ := v.(*value.Dict)
		if ciphertext, isVault := object.Value(value.VaultKey).(string); isVault {
			return s.Loader.Seal(ciphertext, source.Position{File: s.cache.path(host)}), nil
		}
		return value.MapItems(v, restore)
	}
	restored, _ := value.MapItems(cached, restore) // restore returns no error
	return restored.(*value.Dict)
}

// listVaultImitations returns the names of the facts that hold a mapping with value.VaultKey. They are not cached: the next
// run would decrypt a ciphertext that a host has chosen.
func listVaultImitations(facts *value.Dict) (names []string) {
	for name, v := range facts.Named() {
		if value.Contains(v, hasVaultKey) {
			names = append(names, name)
		}
	}
	return names
}

func hasVaultKey(v any) bool {
	object, _ := v.(*value.Dict)
	return object.Has(value.VaultKey)
}
