package vars

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"nozzle/runner/value"
)

// This file reads the fact cache files of ansible-core 2.19 and later. Such a file is a JSON object whose `__payload__`
// is JSON text, in which a value may be wrapped with tags: {"__ansible_type": "_AnsibleTaggedStr", "value": ..., "tags": ...}.
//
// The format is not written, because Ansible trusts the tags, and a host could report a fact that looks like one.

const taggedFilePrefix = "s1_"

// isModifiedAfter reports whether path exists and is newer than otherPath, which need not exist.
func isModifiedAfter(path, otherPath string) bool {
	info, err := os.Lstat(path)
	if err != nil {
		return false
	}
	otherInfo, err := os.Lstat(otherPath)
	return err != nil || info.ModTime().After(otherInfo.ModTime())
}

func parseTaggedFacts(data []byte) (any, error) {
	document, err := value.ParseJSON(data)
	if err != nil {
		return nil, err
	}
	envelope, _ := document.(*value.Dict)
	payload, isText := envelope.Value("__payload__").(string)
	if !isText {
		return nil, errors.New("it has no __payload__")
	}
	facts, err := value.ParseJSON([]byte(payload))
	if err != nil {
		return nil, err
	}
	return removeTags(facts)
}

// removeTags ignores every tag, so text stays text even if it is tagged as a trusted template.
func removeTags(v any) (any, error) {
	wrapper, _ := v.(*value.Dict)
	typeName, isWrapped := wrapper.Value("__ansible_type").(string)
	if !isWrapped {
		return value.MapItems(v, removeTags)
	}
	wrapped, hasValue := wrapper.Get("value")
	if !hasValue || !strings.HasPrefix(typeName, "_AnsibleTagged") {
		return nil, fmt.Errorf("it holds a value of the unsupported type %q", typeName)
	}
	return removeTags(wrapped)
}
