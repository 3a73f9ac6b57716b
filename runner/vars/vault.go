package vars

import (
	"nozzle/runner/compat"
	"nozzle/runner/value"
)

// The plaintext of an inline vault value is an ordinary string. Serializers recognize it by its address, so equal text
// from another source is never encrypted, and a string that is computed from it is not either.

// openVault decrypts sealed, and records the address of the plaintext.
func (s *Store) openVault(sealed *value.Sealed) (string, error) {
	plaintext, err := sealed.Open()
	if err == nil && plaintext != "" {
		s.opened.Store(value.GetAddress(plaintext), sealed)
		s.anyOpened.Store(true)
	}
	return plaintext, err
}

func (s *Store) findOpened(text string) *value.Sealed {
	if !s.anyOpened.Load() {
		return nil
	}
	opened, _ := s.opened.Load(value.GetAddress(text))
	sealed, _ := opened.(*value.Sealed)
	return sealed
}

// Reseal returns data as a report or the fact cache gets it: with a *value.Sealed for each vault value that no template
// has converted to text. Under compat.NativeTemplates Ansible writes the plaintext there, so data is returned unchanged.
func (s *Store) Reseal(data *value.Dict) *value.Dict {
	if !s.anyOpened.Load() || s.Config.Behaviour.Has(compat.NativeTemplates) {
		return data
	}
	return value.MapStrings(data, func(text string) any {
		if sealed := s.findOpened(text); sealed != nil {
			return sealed
		}
		return text
	}).(*value.Dict)
}

// Written implements jinja.Vaults.
func (s *Scope) Written(name string) any {
	s.preventReuse() // a list of reads holds only opened values
	v, _ := s.find(name)
	return v.value
}

// HasOpened implements jinja.Vaults.
func (s *Scope) HasOpened() bool { return s.store.anyOpened.Load() }

// FindOpened implements jinja.Vaults.
func (s *Scope) FindOpened(text string) *value.Sealed { return s.store.findOpened(text) }
