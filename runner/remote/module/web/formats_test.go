package web

import (
	"strings"
	"testing"

	"nozzle/runner/value"
)

func TestParseChecksumLine(t *testing.T) {
	for name, test := range map[string]struct{ line, expectedName string }{
		"GNU text":            {"abc  a file", "a file"},
		"GNU binary":          {"abc *file", "file"},
		"GNU with brackets":   {"abc  (a) = b", "(a) = b"},
		"BSD":                 {"SHA256 (file) = abc", "file"},
		"BSD nested brackets": {"SHA256 (a (1)) = abc", "a (1)"},
	} {
		t.Run(name, func(t *testing.T) {
			if digest, fileName := parseChecksumLine(test.line); digest != "abc" || fileName != test.expectedName {
				t.Errorf("expected abc and %q, actual %q and %q", test.expectedName, digest, fileName)
			}
		})
	}
}

func TestMultipartEncoding(t *testing.T) {
	for encoding, expected := range map[string]string{
		"base64":  "Content-Transfer-Encoding: base64\r\nContent-Type: text/plain\r\n\r\ndGV4dA==\r\n",
		"7or8bit": "\r\n\r\ntext\r\n",
		"other":   "multipart_encoding must be base64 or 7or8bit",
	} {
		t.Run(encoding, func(t *testing.T) {
			field := value.DictOf("content", "text", "mime_type", "text/plain", "multipart_encoding", encoding)
			actual, _, err := multipartEncode(value.DictOf("file", field))
			if err != nil {
				actual = err.Error()
			}
			if !strings.Contains(actual, expected) {
				t.Errorf("expected %q in %q", expected, actual)
			}
		})
	}
}
