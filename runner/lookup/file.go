package lookup

import (
	"fmt"
	"strings"
	"unicode"

	"nozzle/runner/charset"
	"nozzle/runner/pypath"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

func init() {
	register("file", impure, file)
	register("unvault", impure, unvault)
	register("fileglob", impure, fileglob)
}

// findAndRead returns a file's path and content.
func (c *call) findAndRead(name string) (path, content string, err error) {
	var data []byte
	if path, err = Find(c.SearchPath(), "files", name); err == nil {
		data, err = c.ReadFile(path)
	} else {
		err = fmt.Errorf("No such file or directory. %w", err)
	}
	if err != nil {
		return "", "", fmt.Errorf("the '%s' lookup cannot read '%s': %w", c.name, name, err)
	}
	return path, string(data), nil
}

// findAndDecode is findAndRead for a file that is to be parsed.
func (c *call) findAndDecode(name, encoding string) (path, text string, err error) {
	if path, text, err = c.findAndRead(name); err == nil {
		text, err = charset.Decode(text, encoding)
	}
	return path, strings.TrimPrefix(text, "\ufeff"), err
}

func newEncodingError(path string) error {
	return source.Errorf(source.Position{}, "%s is not UTF-8 text", path).
		Hintf("save the file with the UTF-8 encoding, or set the lookup's option encoding, as in encoding='cp1252'")
}

func file(c *call) ([]any, error) {
	lstrip, rstrip := false, true
	if err := c.read("lstrip", &lstrip, "rstrip", &rstrip); err != nil {
		return nil, err
	}
	return c.eachTerm(func(name string) ([]any, error) {
		_, content, err := c.findAndRead(name)
		if lstrip {
			content = strings.TrimLeftFunc(content, unicode.IsSpace)
		}
		if rstrip {
			content = strings.TrimRightFunc(content, unicode.IsSpace)
		}
		return []any{content}, err
	})
}

func unvault(c *call) ([]any, error) {
	return c.eachTerm(func(name string) ([]any, error) {
		_, content, err := c.findAndRead(name)
		return []any{content}, err
	})
}

// fileglob takes wildcards in the last part of a path only, and stops at the first directory with a match.
func fileglob(c *call) ([]any, error) {
	return c.eachTerm(func(pattern string) ([]any, error) {
		var dirs []string
		if dir := pypath.Dir(pattern); dir == "" {
			for _, dir := range c.SearchPath() {
				dirs = append(dirs, pypath.Join(dir, "files"), dir)
			}
		} else if found, err := Find(c.SearchPath(), "files", dir); err == nil {
			dirs = []string{found}
		} else {
			c.Warn(fmt.Sprintf("Unable to find '%s' in expected paths", dir))
		}
		for _, dir := range dirs {
			quoted := strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]").Replace(dir)
			if found, err := pypath.GlobFiles(pypath.Join(quoted, pypath.Base(pattern))); len(found) > 0 || err != nil {
				return value.ListOf(found).Items, err
			}
		}
		return nil, nil
	})
}
