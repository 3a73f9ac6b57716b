package jinja

import (
	"errors"
	"math/big"
	"strings"

	"nozzle/runner/value"
)

// object is embedded in the values that belong to one evaluation.
type object struct{}

func (object) transient() {}

// builtin is the code of a global function, a method or a stock filter. A method's receiver is the Call's Input.
type builtin func(c *Call) any

type function struct {
	object
	name string
	self any
	code builtin
	// purity is nil for a method.
	purity Purity
	// handlesUndefined is HandlesUndefined for a function.
	handlesUndefined bool
}

func (f *function) TypeName() string { return "builtin_function_or_method" }

func (f *function) String() string {
	if f.self == nil {
		return "<built-in function " + f.name + ">"
	}
	return "<built-in method " + f.name + " of " + value.TypeName(f.self) + " object>"
}

func (f *function) call(c *Call) any {
	c.Name, c.Input = f.name, f.self
	if f.purity != nil {
		c.declareImpurity(f.purity)
	}
	if is[string](f.self) {
		return c.run.detachVaults(checkSize(f.code(c)))
	}
	return f.code(c)
}

type globalFunction struct {
	purity Purity
	code   builtin
}

// functions are the globals, which any variable of the same name hides.
var functions = map[string]globalFunction{}

func registerGlobal(name string, purity Purity, code builtin) {
	functions[name] = globalFunction{purity, code}
}

func init() {
	registerGlobal("range", Pure, rangeFunction)
	registerGlobal("dict", Pure, func(c *Call) any { return dictFrom(c) })
	registerGlobal("namespace", Pure, func(c *Call) any { return &namespace{attributes: dictFrom(c)} })
	registerGlobal("cycler", Pure, newCycler)
	registerGlobal("joiner", Pure, newJoiner)
	registerGlobal("now", Impure, now)
	registerGlobal("undef", Pure, undef)
	registerGlobal("lipsum", Pure, func(*Call) any { panic(errorf("lipsum() is not supported")) })
	// Each lookup plugin declares its own purity.
	registerGlobal("lookup", Pure, func(c *Call) any { return lookup(c, false) })
	for _, name := range []string{"query", "q"} {
		registerGlobal(name, Pure, func(c *Call) any { return lookup(c, true) })
	}
}

func global(name string) any {
	if found, exists := functions[name]; exists {
		return &function{name: name, code: found.code, purity: found.purity, handlesUndefined: name == "undef" || isLookupFunction(name)}
	}
	return &Undefined{Name: name}
}

func isLookupFunction(name string) bool { return name == "lookup" || name == "query" || name == "q" }

func rangeFunction(c *Call) any {
	start, stop, step := 0, 0, 1
	if len(c.Args) == 1 {
		c.bind("stop", &stop)
	} else {
		c.bind("start stop step?", &start, &stop, &step)
	}
	items := make([]any, rangeLength(start, stop, step, MaxItems))
	for i := range items {
		items[i] = start + i*step
	}
	return &value.List{Items: items, Range: c.run.mode == modeTyped}
}

func rangeLength(start, stop, step, limit int) int {
	if step == 0 {
		failf("range() arg 3 must not be zero")
	}
	switch count := signed("-", operate("//", operate("-", start, stop), step)).(type) {
	case int:
		if count <= limit {
			return max(0, count)
		}
	case *big.Int:
		if count.Sign() < 0 {
			return 0
		}
	}
	panic(errorf("the range would be longer than the limit of %d items", limit))
}

// dictFrom is Python's dict(): of a mapping or of pairs, and of keywords.
func dictFrom(c *Call) *value.Dict {
	if len(c.Args) > 1 {
		failf("%s expected at most 1 argument, got %d", c.Name, len(c.Args))
	}
	dict := value.NewDict(c.Keywords.Len())
	for _, from := range c.Args {
		if mapping, ok := asDict(from); ok {
			dict.Update(mapping)
			continue
		}
		for i, entry := range iterate(from) {
			pair := iterate(entry)
			if len(pair) != 2 {
				failf("dictionary update sequence element #%d has length %d; 2 is required", i, len(pair))
			}
			dict.Set(hashable(pair[0]), pair[1])
		}
	}
	dict.Update(c.Keywords)
	return dict
}

type namespace struct {
	object
	attributes *value.Dict
}

func (n *namespace) TypeName() string                  { return "Namespace" }
func (n *namespace) String() string                    { return "<Namespace>" }
func (n *namespace) attribute(name string) (any, bool) { return n.attributes.Get(name) }

type cycler struct {
	object
	items []any
	index int
}

func newCycler(c *Call) any {
	if len(c.Args) == 0 {
		failf("at least one item has to be provided")
	}
	return &cycler{items: c.Args}
}

func (y *cycler) TypeName() string { return "Cycler" }
func (y *cycler) String() string   { return "<Cycler>" }

func (y *cycler) attribute(name string) (any, bool) {
	switch name {
	case "current":
		return y.items[y.index], true
	case "next":
		return &function{name: name, code: func(*Call) any {
			current := y.items[y.index]
			y.index = (y.index + 1) % len(y.items)
			return current
		}}, true
	case "reset":
		return &function{name: name, code: func(*Call) any { y.index = 0; return nil }}, true
	}
	return nil, false
}

func newJoiner(c *Call) any {
	separator, next := ", ", ""
	c.bind("sep?", &separator)
	return &function{name: "joiner", code: func(*Call) any {
		current := next
		next = separator
		return current
	}}
}

func undef(c *Call) any {
	hint := ""
	if c.run.mode == modeTyped && len(c.Args) == 1 && c.Args[0] != nil && !is[string](c.Args[0]) {
		failf("undef() argument 'hint' must be a string or None, not %s", value.TypeName(c.Args[0]))
	}
	if len(c.Args) != 1 || !IsUndefined(c.Args[0]) {
		c.bind("hint?", &hint)
	}
	if hint == "" {
		hint = "Mandatory variable has not been overridden"
	}
	return NewUndefined(hint)
}

// ErrUnknownLookup is for Context.Lookup to wrap, so that errors='ignore' does not hide a mistyped name.
var ErrUnknownLookup = errors.New("lookup plugin not found")

func lookup(c *Call, alwaysList bool) any {
	fallback, hasFallback := c.Keywords.Get("default")
	if hasFallback = hasFallback && c.run.mode == modeTyped && IsUndefined(fallback); hasFallback {
		c.Keywords.Delete("default") // it is an error only if the lookup returns it
	}
	c.prepare(plain)
	if hasFallback {
		c.Keywords.Set("default", fallback)
	}
	if len(c.Args) == 0 {
		failf("%s() needs the name of a lookup plugin", c.Name)
	}
	name, options := str(c.Args[0]), c.Keywords.Copy()
	wantList, onError := alwaysList || truth(options.Value("wantlist")), options.Value("errors")
	for _, own := range [...]string{"wantlist", "errors", "allow_unsafe"} {
		options.Delete(own)
	}
	results, err := c.Context.Lookup(name, c.Args[1:], options)
	if err != nil {
		_, undefined := errors.AsType[*UndefinedError](err)
		if undefined || errors.Is(err, ErrUnknownLookup) || onError != "warn" && onError != "ignore" {
			fail(err)
		}
		if onError == "warn" {
			c.Context.Warn("ignoring a failed lookup: " + err.Error())
		}
		if !wantList {
			return nil
		}
	}
	if c.run.mode == modeTyped {
		results = mapped(results, forceList)
	}
	if wantList || len(results) == 0 {
		return c.run.own(value.NewList(results...))
	}
	texts := make([]string, len(results))
	for i, result := range results {
		text, ok := result.(string)
		if !ok && len(results) == 1 {
			return c.run.own(result)
		} else if !ok {
			return c.run.own(value.NewList(results...))
		}
		texts[i] = text
	}
	joined := strings.Join(texts, ",")
	if withoutBuiltinPrefix(name) == "template" {
		convert, given := options.Get("convert_data")
		if given && !truth(convert) || c.run.mode == modeNative && !truth(options.Value("jinja2_native")) {
			c.run.keptText = joined
		}
	}
	return joined
}
