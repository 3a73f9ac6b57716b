// Package pyregex runs regular expressions as Python's re module does.
//
// A pattern is translated for two engines. Go's, which takes linear time, is used wherever it means the same for the
// text at hand; the rest (lookaround, backreferences, empty matches in a scan) goes to a backtracking engine under
// TimeLimit. Offsets count bytes, and bytes that are not UTF-8 match as one character each and are never rewritten.
// A Regexp is safe for concurrent use.
package pyregex

import (
	"fmt"
	"strings"
	"sync"
)

// Flags are re's flags.
type Flags uint8

// The flags, as in re.
const (
	IgnoreCase Flags = 1 << iota
	Multiline
	DotAll
	Verbose
	ASCII
)

// cacheSize bounds the number of compiled patterns that are kept.
const cacheSize = 1024

type cacheKey struct {
	pattern string
	flags   Flags
}

var cache struct {
	sync.RWMutex
	compiled map[cacheKey]*Regexp
}

// Regexp is a compiled pattern.
type Regexp struct {
	pattern string
	*translation
	engines
}

// Compile is re.compile.
func Compile(pattern string, flags Flags) (*Regexp, error) {
	key := cacheKey{pattern, flags}
	cache.RLock()
	re := cache.compiled[key]
	cache.RUnlock()
	if re != nil {
		return re, nil
	}
	re = &Regexp{pattern: pattern}
	var err error
	if re.translation, err = translate(pattern, flags); err == nil {
		err = re.prepare()
	}
	if err != nil {
		return nil, fmt.Errorf("invalid regular expression %q: %w", pattern, err)
	}
	cache.Lock()
	defer cache.Unlock()
	if cache.compiled == nil || len(cache.compiled) >= cacheSize {
		cache.compiled = map[cacheKey]*Regexp{}
	}
	cache.compiled[key] = re
	return re, nil
}

// String is the pattern as it was given.
func (re *Regexp) String() string { return re.pattern }

// NumGroups is the number of capturing groups.
func (re *Regexp) NumGroups() int { return len(re.names) - 1 }

// GroupNames gives each group's name by number, or "". Do not change it.
func (re *Regexp) GroupNames() []string { return re.names }

// GroupIndex is the number of a named group, or -1.
func (re *Regexp) GroupIndex(name string) int { return re.groupIndex(name) }

// Search finds the first match anywhere in text, or returns nil.
func (re *Regexp) Search(text string) (*Match, error) { return re.first(anywhere, text) }

// Match matches at the start of text, or returns nil.
func (re *Regexp) Match(text string) (*Match, error) { return re.first(atStart, text) }

// FullMatch matches the whole of text, or returns nil.
func (re *Regexp) FullMatch(text string) (*Match, error) { return re.first(whole, text) }

// FindAll is re.finditer: every match that does not overlap an earlier one.
func (re *Regexp) FindAll(text string) ([]*Match, error) {
	var matches []*Match
	err := re.scan(text, 0, func(m Match) { matches = append(matches, &m) })
	return matches, err
}

// Split is re.split, with "" for a group that took no part. A limit of 0 means no limit.
func (re *Regexp) Split(text string, limit int) ([]string, error) {
	var parts []string
	done := 0
	err := re.scan(text, limit, func(m Match) {
		parts = append(append(parts, text[done:m.Start()]), m.Groups()...)
		done = m.End()
	})
	return append(parts, text[done:]), err
}

// Match is one match. Group 0 is the whole of it.
type Match struct {
	re      *Regexp
	text    string
	offsets []int
}

// Start is the offset of the match's first byte.
func (m *Match) Start() int { return m.offsets[0] }

// End is the offset after the match's last byte.
func (m *Match) End() int { return m.offsets[1] }

// Span gives a group's offsets, or -1, -1 if it took no part or does not exist.
func (m *Match) Span(group int) (start, end int) {
	if group < 0 || 2*group >= len(m.offsets) {
		return -1, -1
	}
	return m.offsets[2*group], m.offsets[2*group+1]
}

// Matched reports whether a group took part.
func (m *Match) Matched(group int) bool {
	start, _ := m.Span(group)
	return start >= 0
}

// Group is a group's text, or "" if it took no part.
func (m *Match) Group(group int) string {
	if start, end := m.Span(group); start >= 0 {
		return m.text[start:end]
	}
	return ""
}

// Named is Group by name.
func (m *Match) Named(name string) string { return m.Group(m.re.groupIndex(name)) }

// Groups lists the text of groups 1 and up.
func (m *Match) Groups() []string {
	groups := make([]string, m.re.NumGroups())
	for i := range groups {
		groups[i] = m.Group(i + 1)
	}
	return groups
}

// Escape is re.escape.
func Escape(text string) string {
	var out strings.Builder
	for i := range len(text) {
		if strings.IndexByte("()[]{}?*+-|^$\\.&~# \t\n\r\v\f", text[i]) >= 0 {
			out.WriteByte('\\')
		}
		out.WriteByte(text[i])
	}
	return out.String()
}
