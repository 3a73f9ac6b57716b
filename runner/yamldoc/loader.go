// Package yamldoc reads YAML 1.1, as PyYAML does, and JSON into values.
//
// A Loader reads the user's own files: their strings may be templates, and their dicts know where they were written.
// ParseData reads any other text, and never makes a template. Results are shared, so callers must not change them.
// Errors are *source.Error, and never quote the file, which may hold secrets.
package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"sync"

	"nozzle/runner/source"
	"nozzle/runner/value"
	"nozzle/runner/vault"
)

// Loader reads the user's own files. The zero value works, and it is safe for concurrent use.
type Loader struct {
	Keyring *vault.Keyring
	Warn    func(string)
	// DuplicateKeys is the setting duplicate_dict_key: "warn" (the default), "error" or "ignore".
	DuplicateKeys string

	files  sync.Map // path to func() (any, error)
	unsafe sync.Map // each text that was tagged !unsafe
}

// MarkedUnsafe reports whether a loaded file has tagged this very text !unsafe.
func (l *Loader) MarkedUnsafe(text string) bool {
	_, marked := l.unsafe.Load(text)
	return marked
}

// Read returns a file's bytes, decrypted if it is a vault.
func (l *Loader) Read(path string) ([]byte, error) {
	data, err := source.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return l.decrypt(data, path)
}

func (l *Loader) decrypt(data []byte, file string) ([]byte, error) {
	if !vault.IsEncrypted(data) {
		return data, nil
	}
	plaintext, err := l.Keyring.Decrypt(data)
	return plaintext, source.Locate(source.Position{File: file}, err)
}

// File parses a file, and remembers the result. A file that is not there gives an error that is fs.ErrNotExist.
func (l *Loader) File(path string) (any, error) {
	load, known := l.files.Load(path)
	if !known {
		load, _ = l.files.LoadOrStore(path, sync.OnceValues(func() (any, error) {
			data, err := source.ReadFile(path)
			if err != nil {
				return nil, err
			}
			return l.Parse(data, path)
		}))
	}
	v, err := load.(func() (any, error))()
	if err != nil {
		l.Forget(path) // a later task may write it
	}
	return v, err
}

// Forget makes File read path anew.
func (l *Loader) Forget(path string) { l.files.Delete(path) }

// Vars is File for a file of variables. An empty one gives an empty dict.
func (l *Loader) Vars(path string) (*value.Dict, error) {
	v, err := l.File(path)
	if err != nil {
		return nil, err
	}
	switch v := v.(type) {
	case nil:
		return &value.Dict{}, nil
	case *value.Dict:
		return v, nil
	case string:
		if vault.IsEncrypted([]byte(v)) {
			return nil, source.Errorf(source.Position{File: path, Line: 1}, "a vault's header must be the first line of its file")
		}
	}
	return nil, source.Errorf(source.Position{File: path, Line: 1}, "variables must be a dictionary, but this file holds a %s", value.TypeName(v)).
		Hintf("write one `name: value` on each line, with a space after the colon")
}

// Parse reads one JSON or YAML document, which may be a vault. File names it in positions.
func (l *Loader) Parse(data []byte, file string) (any, error) {
	data, err := l.decrypt(data, file)
	if err != nil {
		return nil, err
	}
	// JSON comes first, as under Ansible: YAML 1.1 reads 1e3 as text, and refuses some of JSON's tabs and escapes.
	v, jsonErr := value.ParseJSON(bytes.TrimPrefix(data, []byte("\ufeff")))
	if jsonErr == nil {
		if err := source.CheckEncoding(data, file); err != nil {
			return nil, err
		}
		return l.Trust(v, source.Position{File: file}), nil
	}
	v, err = parseOne(data, file, l)
	if fault, ok := errors.AsType[*source.Error](err); ok && fault.Hint == "" && bytes.HasPrefix(data, []byte("{")) {
		fault.Hint = fmt.Sprintf("it is not JSON either; read as JSON: %v", jsonErr)
	}
	return v, err
}

// Trust turns the user's own JSON or Python literal, freshly parsed, into what Parse would give. It reuses lists.
func (l *Loader) Trust(v any, at source.Position) any {
	switch v := v.(type) {
	case string:
		return value.Trust(v, at)
	case *value.List:
		for i, item := range v.Items {
			v.Items[i] = l.Trust(item, at)
		}
	case *value.Dict:
		if ciphertext, ok := v.Value(value.VaultKey).(string); ok {
			return l.Seal(ciphertext, at)
		}
		if unsafe, ok := v.Get("__ansible_unsafe"); ok {
			return unsafe
		}
		dict := value.NewDictAt(v.Len(), at)
		for key, item := range v.All() {
			dict.SetAt(key, l.Trust(item, at), at)
		}
		return dict
	}
	return v
}

// Seal returns the vault value of ciphertext, which is decrypted on first use. at is its position in errors.
func (l *Loader) Seal(ciphertext string, at source.Position) *value.Sealed {
	return value.NewSealed(ciphertext, func() (string, error) {
		plaintext, err := l.Keyring.Decrypt([]byte(ciphertext))
		return string(plaintext), source.Locate(at, err)
	})
}

// dataName stands for the file in errors about text that has none.
const dataName = "<string>"

// ParseData reads one YAML document that may come from anywhere.
func ParseData(text string) (any, error) { return parseOne([]byte(text), dataName, nil) }

// ParseAllData is ParseData for any number of documents.
func ParseAllData(text string) ([]any, error) {
	documents, err := parseNodes([]byte(text), dataName)
	if err != nil {
		return nil, err
	}
	b := newBuilder(dataName, nil)
	values := make([]any, len(documents))
	for i, document := range documents {
		if values[i], err = b.value(document.Content[0], false); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// parseOne trusts the text if there is a loader.
func parseOne(data []byte, file string, loader *Loader) (any, error) {
	documents, err := parseNodes(data, file)
	if err != nil || len(documents) == 0 {
		return nil, err
	}
	b := newBuilder(file, loader)
	for _, extra := range documents[1:] {
		if root := extra.Content[0]; root.Tag != "!!null" || root.Value != "" {
			return nil, b.errorf(extra, "expected a single document in the stream, but found another").Hintf("remove this `---` line")
		}
	}
	return b.value(documents[0].Content[0], loader != nil)
}
