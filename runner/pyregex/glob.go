package pyregex

import (
	"slices"
	"strings"
)

// Glob compiles a shell pattern as Python's fnmatch reads it: * and ? match slashes too, [!a] negates, and a backslash
// is an ordinary character. The result matches only a whole text, whichever method is used.
func Glob(pattern string) (*Regexp, error) {
	var out strings.Builder
	for rest := []rune(pattern); len(rest) > 0; {
		r := rest[0]
		rest = rest[1:]
		switch end := globClassEnd(r, rest); {
		case r == '*':
			out.WriteString(".*")
		case r == '?':
			out.WriteString(".")
		case end >= 0:
			out.WriteString(globClass(rest[:end]))
			rest = rest[end+1:]
		default:
			out.WriteString(Escape(string(r)))
		}
	}
	return Compile(`\A`+out.String()+`\Z`, DotAll)
}

// IsGlob reports whether text holds a character that Glob treats specially.
func IsGlob(text string) bool { return strings.ContainsAny(text, "*?[") }

// globClassEnd finds in rest the bracket that closes the class that r opens, or returns -1.
func globClassEnd(r rune, rest []rune) int {
	first := 1 // a class is never empty, so its first character may be a bracket
	if len(rest) > 0 && rest[0] == '!' {
		first++
	}
	if r != '[' || first > len(rest) {
		return -1
	}
	if end := slices.Index(rest[first:], ']'); end >= 0 {
		return first + end
	}
	return -1
}

func globClass(members []rune) string {
	opening, ifEmpty := "[", `[^\s\S]`
	if members[0] == '!' {
		opening, ifEmpty, members = "[^", ".", members[1:]
	}
	var out strings.Builder
	for i := 0; i < len(members); i++ {
		low, high := members[i], members[i]
		if i+2 < len(members) && members[i+1] == '-' {
			high, i = members[i+2], i+2
		}
		if low <= high {
			out.WriteString(Escape(string(low)) + "-" + Escape(string(high)))
		}
	}
	if out.Len() == 0 {
		return ifEmpty
	}
	return opening + out.String() + "]"
}
