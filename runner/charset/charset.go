// Package charset converts between UTF-8 and the encodings that playbooks name in Python's spelling.
// UTF-8 itself passes through untouched, valid or not.
package charset

import (
	"fmt"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
)

// Decode turns data in the named encoding to UTF-8.
func Decode(data, name string) (string, error) {
	found, err := find(name)
	if err != nil {
		return "", err
	}
	return found.NewDecoder().String(data)
}

// Encode turns text to the named encoding.
func Encode(text, name string) (string, error) {
	found, err := find(name)
	if err != nil {
		return "", err
	}
	return found.NewEncoder().String(text)
}

func find(name string) (encoding.Encoding, error) {
	spelling := strings.ReplaceAll(strings.ToLower(name), "_", "-")
	switch strings.ReplaceAll(spelling, "-", "") {
	case "utf8":
		return encoding.Nop, nil
	case "utf8sig":
		return unicode.UTF8BOM, nil
	case "utf16":
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), nil
	}
	standard := strings.NewReplacer("iso8859", "iso-8859", "latin-", "latin", "cp125", "windows-125", "16-", "16", "ascii", "us-ascii")
	for _, candidate := range []string{name, spelling, standard.Replace(spelling)} {
		if found, _ := ianaindex.IANA.Encoding(candidate); found != nil {
			return found, nil
		}
	}
	return nil, fmt.Errorf("unknown encoding: %s", name)
}
