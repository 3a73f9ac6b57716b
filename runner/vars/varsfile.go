package vars

import (
	"bytes"

	"nozzle/runner/source"
	"nozzle/runner/value"
	"nozzle/runner/vault"
)

type varsFile struct {
	content []byte
	vars    *value.Dict
}

// ReadVars loads a file of variables, and reports whether it is a vault. It reads the file each time, since a task may
// have rewritten it, but parses it only if that has happened.
func (s *Store) ReadVars(path string) (vars *value.Dict, encrypted bool, err error) {
	content, err := source.ReadFile(path)
	if err != nil {
		return nil, false, err
	}
	known, ok := s.varsFiles.Load(path)
	if !ok || !bytes.Equal(known.(*varsFile).content, content) {
		s.Loader.Forget(path)
		if vars, err = s.Loader.Vars(path); err != nil {
			return nil, false, err
		}
		known = &varsFile{content, vars}
		s.varsFiles.Store(path, known)
	}
	return known.(*varsFile).vars, vault.IsEncrypted(content), nil
}
