package source

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Lines cuts a UTF-8 file into lines, whatever their endings, and drops a byte order mark.
func Lines(data []byte) []string {
	text := strings.TrimPrefix(string(data), "\ufeff")
	return strings.Split(strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n"), "\n")
}

// CheckText refuses a line that is not UTF-8 text. Comments need not be checked.
func CheckText(line string, at Position) error {
	if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
		return newEncodingError(at)
	}
	return nil
}

// CheckEncoding refuses the content of a file that is not UTF-8, and names the first invalid line.
func CheckEncoding(data []byte, file string) error {
	if utf8.Valid(data) {
		return nil
	}
	index := slices.IndexFunc(Lines(data), func(line string) bool { return !utf8.ValidString(line) })
	return newEncodingError(Position{File: file, Line: index + 1})
}

func newEncodingError(at Position) error {
	return Errorf(at, "this line is not UTF-8 text").Hintf("save the file with the UTF-8 encoding")
}
