package jinja

import (
	"fmt"
	"strings"

	"nozzle/runner/source"
	"nozzle/runner/value"
)

// mode says what becomes of a template's output.
type mode uint8

const (
	modeText    mode = iota // it stays text
	modeConvert             // it is read back if it looks like a list, dict or bool
	modeNative              // jinja2_native: one value stays as it is, and text is read back if it is any literal
	modeTyped               // compat.NativeTemplates: one value stays as it is, and text stays text
)

// run is the state of one evaluation.
type run struct {
	context Context
	// vaults is context, if that implements Vaults.
	vaults Vaults
	mode   mode
	// mutates is set if the template may change a value, and so works on copies of the variables.
	mutates bool
	out     output
	// keptText is the latest result of a string-type filter.
	keptText string

	program      *program
	line         int32
	depth, steps int
	pollCount    int

	firstVariables [4]variable
	variableCount  int
	moreVariables  map[string]any
	loaded         map[string]*program

	// The first frame and unit live here to save their allocations.
	firstFrame frame
	firstUnit  unit
}

func newRun(context Context, p *program, m mode) *frame {
	r := &run{context: context, mode: m, mutates: p.mutates, program: p, line: 1}
	r.vaults, _ = context.(Vaults)
	r.firstFrame = frame{run: r, unit: &r.firstUnit, scope: p.scope}
	return &r.firstFrame
}

// getFormatter returns the function that converts a printed value to text.
func (r *run) getFormatter() func(any) string {
	if r.mode == modeTyped {
		return formatPrinted
	}
	return str
}

func (r *run) position() source.Position { return r.program.position(r.line) }

// locate, deferred before catch, adds the place that the run had reached.
func (r *run) locate(err *error) {
	if *err != nil {
		*err = source.Locate(r.position(), *err)
	}
}

func (r *run) step() {
	r.pollInterrupt()
	if r.steps++; r.steps > MaxSteps {
		failf("the template loops more than the limit of %d times", MaxSteps)
	}
}

// nest runs code that belongs to program p and that may recur.
func (r *run) nest(p *program, code func()) {
	r.step()
	if r.depth++; r.depth > MaxRecursion {
		fail(&RecursionError{fmt.Sprintf("maximum recursion depth exceeded: the limit is %d", MaxRecursion)})
	}
	program, line := r.program, r.line
	r.program = p
	code()
	r.program, r.line = program, line
	r.depth--
}

// capture is nest, and returns the output instead of writing it.
func (r *run) capture(p *program, code func()) any {
	outer := r.out
	r.out = output{}
	r.nest(p, code)
	result := r.detachOutput(r.out.result(r.mode))
	r.out = outer
	return result
}

// output gathers what a template prints. The first piece stays a value, since it is often the only one.
type output struct {
	first     any
	text      []byte
	pieces    int
	keepsText bool
	muted     bool // after `extends`, only blocks count
}

func (o *output) write(v any, keepsText bool, format func(any) string) {
	switch o.pieces++; o.pieces {
	case 1:
		o.first, o.keepsText = v, keepsText
		return
	case 2:
		o.text = append(make([]byte, 0, 128), format(o.first)...)
	}
	o.text = append(o.text, format(v)...)
	checkTextSize(len(o.text))
}

func (o *output) result(m mode) any {
	var text string
	switch first, isText := o.first.(string); {
	case o.pieces == 0 && m == modeNative:
		return nil
	case o.pieces <= 1 && m == modeTyped:
		return o.first
	case o.pieces == 0:
	case o.pieces > 1:
		text = string(o.text)
	case isText && o.keepsText:
		return o.first
	case isText:
		text = first
	case m == modeNative || m == modeConvert && readsBack(o.first):
		return o.first
	default:
		text = str(o.first)
	}
	switch {
	case m == modeConvert && looksLikeData(text):
		if v, ok := value.ParseLiteral(withPythonNames(text)); ok {
			return v
		}
	case m == modeNative && text != "" && text[0] != ' ' && text[0] != '\t':
		v, ok := value.ParseLiteral(text)
		if _, isText := v.(string); ok && !isText {
			return v
		}
	}
	return text
}

// withPythonNames respells JSON's true, false and null outside quotes.
func withPythonNames(text string) string {
	out := []byte(text)
	var quote byte
	for i := 0; i < len(out); i++ {
		switch c := out[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case strings.HasPrefix(text[i:], "true"), strings.HasPrefix(text[i:], "false"):
			out[i] -= 'a' - 'A'
		case strings.HasPrefix(text[i:], "null"):
			copy(out[i:], "None")
		}
	}
	return string(out)
}

// readsBack reports whether printing v and converting the text would give v again.
func readsBack(v any) bool {
	switch v := v.(type) {
	case bool, *value.Dict, value.Lazy:
		return true
	case *value.List:
		return !v.Tuple
	}
	return false
}

func looksLikeData(text string) bool {
	return strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{") || text == "True" || text == "False"
}

// finished readies a value to leave the evaluator.
func finished(v any) any {
	s := settler{final: true}
	v, _ = s.settle(v, 0)
	return v
}
