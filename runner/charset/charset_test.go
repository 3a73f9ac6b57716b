package charset

import "testing"

func TestPythonSpellings(t *testing.T) {
	for name, want := range map[string]string{
		"UTF_8": "é", "utf-8-sig": "\ufeffé", "latin-1": "\xe9", "iso8859-15": "\xe9", "cp1252": "\xe9",
		"utf-16-le": "\xe9\x00", "utf-16": "\xff\xfe\xe9\x00",
	} {
		encoded, err := Encode("é", name)
		if back, _ := Decode(encoded, name); err != nil || encoded != want || back != "é" {
			t.Errorf("%s: %q, %q, %v", name, encoded, back, err)
		}
	}
	for _, name := range []string{"ascii", "no-such"} {
		if _, err := Encode("é", name); err == nil {
			t.Errorf("%s took é", name)
		}
	}
}
