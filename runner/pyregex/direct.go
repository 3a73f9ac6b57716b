package pyregex

import (
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// Ordinary patterns hardly backtrack, and then following one path at a time is several times quicker than Go's engine,
// which follows all at once. A search that outruns these bounds is handed to that engine, so time stays linear.
const (
	directStepsPerByte = 32
	directMaxChoices   = 1 << 16
)

// direct runs the program of Go's engine depth first, and finds the same matches.
type direct struct {
	*syntax.Prog
	// takes holds, for each instruction that reads a character, the ASCII ones that it accepts.
	takes []asciiSet
	// opens holds the ASCII characters with which a match can begin.
	opens    asciiSet
	anchored bool
	slots    int
}

type asciiSet [2]uint64

func (s *asciiSet) has(c byte) bool { return s[c>>6&1]>>(c&63)&1 != 0 }

func compileDirect(pattern string) (*direct, error) {
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, err
	}
	d := &direct{
		Prog: program, takes: make([]asciiSet, len(program.Inst)),
		anchored: program.StartCond()&syntax.EmptyBeginText != 0, slots: 2 * (tree.MaxCap() + 1),
	}
	for pc := range d.Inst {
		inst, low, high := &d.Inst[pc], rune(0), rune(utf8.RuneSelf-1)
		if inst.Op == syntax.InstRune1 {
			low, high = inst.Rune[0], min(inst.Rune[0], high)
		}
		for c := low; c <= high && len(inst.Rune) > 0; c++ {
			if inst.MatchRune(c) {
				d.takes[pc][c>>6] |= 1 << (c & 63)
			}
		}
	}
	d.findOpenings(uint32(d.Start), make([]bool, len(d.Inst)))
	return d, nil
}

func (d *direct) findOpenings(pc uint32, seen []bool) {
	for ; !seen[pc]; pc = d.Inst[pc].Out {
		switch seen[pc] = true; d.Inst[pc].Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			d.findOpenings(d.Inst[pc].Arg, seen)
		case syntax.InstCapture, syntax.InstEmptyWidth, syntax.InstNop:
		case syntax.InstMatch:
			d.opens = asciiSet{^uint64(0), ^uint64(0)}
			return
		default:
			d.opens = asciiSet{d.opens[0] | d.takes[pc][0], d.opens[1] | d.takes[pc][1]}
			return
		}
	}
}

// directSearch is the search of one text. It has given up if steps is negative. The next text reuses its memory.
type directSearch struct {
	*direct
	text    string
	steps   int
	choices []choice
	// offsets is where the next match goes. A path that fails leaves it as it was.
	offsets []int
}

// choice is where to go on if the present path fails. A negative pc restores slot ^pc to at instead.
type choice struct{ pc, at int }

func (s *directSearch) begin(d *direct, text string) {
	if s.direct != d || s.steps < 0 {
		s.offsets = nil
	}
	s.direct, s.text, s.steps = d, text, directStepsPerByte*(len(text)+len(d.Inst))
}

// next returns the offsets of the first match that starts at from or later, or nil.
func (s *directSearch) next(from int) (offsets []int) {
	for ; from <= len(s.text) && s.steps >= 0 && (from == 0 || !s.anchored); from++ {
		if from < len(s.text) && s.text[from] < utf8.RuneSelf && !s.opens.has(s.text[from]) {
			continue
		}
		if s.offsets == nil {
			s.offsets = slices.Repeat([]int{-1}, s.slots)
		}
		if s.matchAt(from, s.offsets) {
			offsets, s.offsets = s.offsets, nil
			return offsets
		}
		_, size := utf8.DecodeRuneInString(s.text[from:])
		from += max(size-1, 0)
	}
	return nil
}

func (s *directSearch) matchAt(start int, offsets []int) bool {
	text, pc, at := s.text, s.Start, start
	s.choices = s.choices[:0]
	for s.steps--; s.steps >= 0; s.steps-- {
		inst, holds := &s.Inst[pc], true
		switch inst.Op {
		case syntax.InstMatch:
			offsets[0], offsets[1] = start, at
			return true
		case syntax.InstAlt, syntax.InstAltMatch:
			s.remember(int(inst.Arg), at)
		case syntax.InstCapture:
			s.remember(^int(inst.Arg), offsets[inst.Arg])
			offsets[inst.Arg] = at
		case syntax.InstEmptyWidth:
			holds = syntax.EmptyOp(inst.Arg)&^syntax.EmptyOpContext(byteAt(text, at-1), byteAt(text, at)) == 0
		case syntax.InstNop:
		default:
			switch {
			case at == len(text):
				holds = false
			case text[at] < utf8.RuneSelf:
				holds, at = s.takes[pc].has(text[at]), at+1
			default:
				r, size := utf8.DecodeRuneInString(text[at:])
				holds, at = inst.MatchRune(r), at+size
			}
		}
		for pc = int(inst.Out); !holds; {
			if len(s.choices) == 0 {
				return false
			}
			last := s.choices[len(s.choices)-1]
			s.choices = s.choices[:len(s.choices)-1]
			if pc, at, holds = last.pc, last.at, last.pc >= 0; !holds {
				offsets[^pc] = at
			}
		}
	}
	return false
}

func (s *directSearch) remember(pc, at int) {
	if s.choices = append(s.choices, choice{pc, at}); len(s.choices) > directMaxChoices {
		s.steps = -1
	}
}

// byteAt is -1 outside the text. A byte serves as well as its character, since Go's \b, ^ and $ look only for ASCII.
func byteAt(text string, i int) rune {
	if i < 0 || i >= len(text) {
		return -1
	}
	return rune(text[i])
}
