package pyregex

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

const (
	// TimeLimit bounds one operation of the backtracking engine.
	TimeLimit = 10 * time.Second
	// maxBacktrackSlots bounds that engine's stack, in words.
	maxBacktrackSlots = 16 << 20
)

// ErrLimit is wrapped by the error for a pattern that backtracks past the limit of time or memory.
var ErrLimit = errors.New("it backtracks too much")

// placement says where a match may lie.
type placement int

const (
	anywhere placement = iota
	atStart
	whole
	// advancing follows an empty match: the next may start at the same place, but must not end there.
	advancing
	placements
)

func (p placement) wrap(pattern string) string {
	switch p {
	case atStart:
		return `\A(?:` + pattern + `)`
	case whole:
		return `\A(?:` + pattern + `)\z`
	case advancing:
		return `(?:` + pattern + `)(?!\G)`
	}
	return pattern
}

// engines holds a pattern's compiled forms, each made on first use.
type engines struct {
	directForms       [placements]func() (*direct, error)
	linearForms       [placements]func() (*regexp.Regexp, error)
	backtrackingForms [placements]func() (*regexp2.Regexp, error)
	// tree is the linear form's syntax, or nil if there is no such form.
	tree *syntax.Regexp
	// needle is text that every match holds. Looking for it is far quicker than either engine.
	needle    string
	timeLimit time.Duration
}

func (re *Regexp) prepare() error {
	re.timeLimit = TimeLimit
	for p := range placements {
		re.directForms[p] = sync.OnceValues(func() (*direct, error) { return compileDirect(p.wrap(re.linear)) })
		re.linearForms[p] = sync.OnceValues(func() (*regexp.Regexp, error) { return regexp.Compile(p.wrap(re.linear)) })
		re.backtrackingForms[p] = sync.OnceValues(func() (*regexp2.Regexp, error) {
			compiled, err := regexp2.Compile(p.wrap(re.backtracking), regexp2.OptionMaxBacktrackingStackSize(maxBacktrackSlots))
			if err == nil {
				compiled.MatchTimeout = re.timeLimit
			}
			return compiled, err
		})
	}
	if !re.backtracks {
		// Go refuses some patterns that Python takes, such as counts above 1000.
		if tree, err := syntax.Parse(re.linear, syntax.Perl); err == nil {
			re.tree, re.needle = tree, requiredText(tree)
			return nil
		}
	}
	_, err := re.backtrackingForms[anywhere]()
	return err
}

// linearFits reports whether Go's engine gives Python's result on text.
func (re *Regexp) linearFits(text string) bool {
	return re.tree != nil && (!re.hasDollar || !strings.HasSuffix(text, "\n")) && (!re.linearNeedsASCII || isASCII(text))
}

// MayBacktrack reports whether an operation on text uses the backtracking engine, and so can last up to TimeLimit.
func (re *Regexp) MayBacktrack(text string) bool { return !re.linearFits(text) }

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

func (re *Regexp) first(p placement, text string) (*Match, error) {
	if !strings.Contains(text, re.needle) {
		return nil, nil
	}
	var offsets []int
	if re.linearFits(text) {
		if err := re.findLinear(new(directSearch), p, text, 1, func(found []int) { offsets = found }); err != nil {
			return nil, err
		}
	} else {
		var err error
		if offsets, err = re.backtrack(p, []rune(text), 0); err != nil {
			return nil, err
		}
		(&cursor{text: text}).toBytes(offsets)
	}
	if offsets == nil {
		return nil, nil
	}
	return &Match{re, text, offsets}, nil
}

// scan visits successive matches: at most limit of them, or all if limit is 0.
func (re *Regexp) scan(text string, limit int, visit func(Match)) error {
	if limit < 0 || !strings.Contains(text, re.needle) {
		return nil
	}
	if limit == 0 {
		limit = -1
	}
	// Go drops an empty match that touches the one before it; Python keeps it.
	if re.linearFits(text) && !canBeEmpty(re.tree) {
		return re.scanLinear(text, limit, visit)
	}
	runes, place := []rune(text), cursor{text: text}
	deadline := time.Now().Add(re.timeLimit + time.Duration(len(text))*time.Microsecond)
	for from, p := 0, anywhere; limit != 0; limit-- {
		offsets, err := re.backtrack(p, runes, from)
		if offsets == nil {
			return err
		}
		if time.Now().After(deadline) {
			return re.limitError()
		}
		if from, p = offsets[1], anywhere; offsets[0] == from {
			p = advancing
		}
		place.toBytes(offsets)
		visit(Match{re, text, offsets})
	}
	return nil
}

// scanLinear runs Go's engine only on the lines that hold the needle, where no match can span lines.
func (re *Regexp) scanLinear(text string, limit int, visit func(Match)) error {
	byLine, search := re.needle != "" && staysInLine(re.tree), new(directSearch)
	for start, end := 0, len(text); start < len(text) && limit != 0; start = end + 1 {
		if byLine {
			found := strings.Index(text[start:], re.needle)
			if found < 0 {
				break
			}
			start += strings.LastIndexByte(text[start:start+found], '\n') + 1
			line, _, _ := strings.Cut(text[start:], "\n")
			end = start + len(line)
		}
		err := re.findLinear(search, anywhere, text[start:end], limit, func(offsets []int) {
			for i := range offsets {
				if offsets[i] >= 0 {
					offsets[i] += start
				}
			}
			visit(Match{re, text, offsets})
			limit--
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// findLinear visits the first limit matches, or all if it is negative. Only with a limit of 1 may a match be empty.
func (re *Regexp) findLinear(search *directSearch, p placement, text string, limit int, visit func(offsets []int)) error {
	quick, err := re.directForms[p]()
	if err != nil {
		return err
	}
	search.begin(quick, text)
	visited := 0
	for from := 0; visited != limit; visited++ {
		offsets := search.next(from)
		if offsets == nil {
			break
		}
		from = offsets[1]
		visit(offsets)
	}
	if search.steps >= 0 {
		return nil
	}
	compiled, err := re.linearForms[p]()
	if err != nil {
		return err
	}
	for _, offsets := range compiled.FindAllStringSubmatchIndex(text, limit)[visited:] {
		visit(offsets)
	}
	return nil
}

// backtrack returns the first match's offsets, in runes.
func (re *Regexp) backtrack(p placement, runes []rune, from int) (offsets []int, err error) {
	compiled, err := re.backtrackingForms[p]()
	if err != nil {
		return nil, err
	}
	err = compiled.FindRunesMatches(runes, from, func(view regexp2.MatchView) bool {
		offsets = slices.Repeat([]int{-1}, 2*len(re.names))
		for group := range re.names {
			if start, length, ok := view.GroupRange(group); ok {
				offsets[2*group], offsets[2*group+1] = start, start+length
			}
		}
		return false
	})
	if err != nil { // the engine's message quotes the text, which may be secret
		return nil, re.limitError()
	}
	return offsets, nil
}

func (re *Regexp) limitError() error {
	return fmt.Errorf("regular expression %q was stopped: %w (the limit is %s)", re.pattern, ErrLimit, re.timeLimit)
}

// cursor turns rune offsets to byte offsets by walking from the last one, so that a scan stays linear.
type cursor struct {
	text         string
	runes, bytes int
}

func (c *cursor) toBytes(offsets []int) {
	for i, offset := range offsets {
		if offset < 0 {
			continue
		}
		for ; c.runes < offset; c.runes++ {
			_, size := utf8.DecodeRuneInString(c.text[c.bytes:])
			c.bytes += size
		}
		for ; c.runes > offset; c.runes-- {
			_, size := utf8.DecodeLastRuneInString(c.text[:c.bytes])
			c.bytes -= size
		}
		offsets[i] = c.bytes
	}
}

// requiredText is the longest literal that every match of tree holds.
func requiredText(tree *syntax.Regexp) (longest string) {
	switch tree.Op {
	case syntax.OpLiteral:
		if tree.Flags&syntax.FoldCase == 0 && !slices.Contains(tree.Rune, utf8.RuneError) {
			return string(tree.Rune)
		}
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		for _, sub := range tree.Sub {
			if text := requiredText(sub); len(text) > len(longest) {
				longest = text
			}
		}
	}
	return longest
}

func canBeEmpty(tree *syntax.Regexp) bool {
	switch tree.Op {
	case syntax.OpLiteral, syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return false
	case syntax.OpConcat:
		return !slices.ContainsFunc(tree.Sub, func(sub *syntax.Regexp) bool { return !canBeEmpty(sub) })
	case syntax.OpAlternate, syntax.OpCapture, syntax.OpPlus:
		return slices.ContainsFunc(tree.Sub, canBeEmpty)
	case syntax.OpRepeat:
		return tree.Min == 0 || canBeEmpty(tree.Sub[0])
	}
	return true
}

// staysInLine reports whether tree means the same on one line alone as on that line within the text.
func staysInLine(tree *syntax.Regexp) bool {
	switch tree.Op {
	case syntax.OpAnyChar, syntax.OpBeginText, syntax.OpEndText:
		return false
	case syntax.OpLiteral:
		return !slices.Contains(tree.Rune, '\n')
	case syntax.OpCharClass:
		for bounds := range slices.Chunk(tree.Rune, 2) {
			if bounds[0] <= '\n' && '\n' <= bounds[1] {
				return false
			}
		}
	}
	return !slices.ContainsFunc(tree.Sub, func(sub *syntax.Regexp) bool { return !staysInLine(sub) })
}
