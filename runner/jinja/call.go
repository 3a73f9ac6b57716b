package jinja

import (
	"math/big"
	"slices"
	"strings"

	"nozzle/runner/value"
)

// Call is one use of a filter or test: `Input | Name(Args..., Keywords...)`.
type Call struct {
	Context  Context
	Name     string
	Input    any
	Args     []any
	Keywords *value.Dict // nil if there are none
	run      *run
}

// Bind matches the arguments, which do not include Input, to a Python signature, and stores one in each target:
//
//	replacement, count := "", 0
//	err := c.Bind("pattern replacement? count?", &pattern, &replacement, &count)
//
// Names are separated by spaces. One that ends in "?" is optional: its target keeps its value if the argument is absent
// or, unless the target is a *any or *bool, None. "*rest" takes the remaining positional arguments into a *[]any, and
// "**options" the remaining keywords into a **value.Dict.
//
// A target is a *any, *string (Python's str of the argument), *bool (its truth), *int, *float64, *[]any (its items) or
// **value.Dict.
func (c *Call) Bind(signature string, targets ...any) (err error) {
	defer catch(&err)
	c.bind(signature, targets...)
	return nil
}

func (c *Call) bind(signature string, targets ...any) {
	args, keywordsUsed, rest := c.Args, 0, signature
	for _, target := range targets {
		var name string
		name, rest, _ = strings.Cut(rest, " ")
		name, optional := strings.CutSuffix(name, "?")
		v, byKeyword := c.Keywords.Get(name)
		switch {
		case strings.HasPrefix(name, "**"):
			*target.(**value.Dict), keywordsUsed = c.keywordsOutside(signature), c.Keywords.Len()
			continue
		case name[0] == '*':
			*target.(*[]any), args = args, nil
			continue
		case len(args) > 0 && byKeyword:
			failf("%s() got multiple values for argument '%s'", c.Name, name)
		case len(args) > 0:
			v, args = args[0], args[1:]
		case byKeyword:
			keywordsUsed++
		case optional:
			continue
		default:
			failf("%s() missing 1 required positional argument: '%s'", c.Name, name)
		}
		c.store(name, v, target, optional)
	}
	if len(args) > 0 {
		failf("%s() takes at most %d arguments (%d given)", c.Name, len(c.Args)-len(args), len(c.Args))
	}
	if keywordsUsed < c.Keywords.Len() {
		failf("%s() got an unexpected keyword argument '%s'", c.Name, c.keywordsOutside(signature).Names()[0])
	}
}

func (c *Call) keywordsOutside(signature string) *value.Dict {
	others := c.Keywords.Copy()
	for name := range strings.FieldsSeq(signature) {
		others.Delete(strings.TrimSuffix(name, "?"))
	}
	return others
}

func (c *Call) store(name string, v, target any, optional bool) {
	switch target := target.(type) {
	case *any:
		*target = v
		return
	case *bool:
		*target = truth(v)
		return
	}
	if v == nil && optional {
		return
	}
	ok, want := true, ""
	switch target := target.(type) {
	case *string:
		*target = str(v)
	case *[]any:
		*target = iterate(v)
	case *int:
		*target, ok = asInt(defined(v))
		want = "an integer"
		if _, huge := v.(*big.Int); huge {
			want = "a smaller integer"
		}
	case *float64:
		*target, ok = asFloat(defined(v))
		want = "a number"
	case **value.Dict:
		*target, ok = asDict(defined(v))
		want = "a dict"
	default:
		panic("jinja: Bind cannot store into the target for " + name)
	}
	if !ok {
		failf("%s() argument '%s' must be %s, not %s", c.Name, name, want, value.TypeName(v))
	}
}

// Filter applies another filter by name.
func (c *Call) Filter(name string, input any, args []any, keywords *value.Dict) (result any, err error) {
	defer catch(&err)
	return c.nested(input, args, keywords).invoke(filters.require(name)), nil
}

// Test applies a test by name.
func (c *Call) Test(name string, input any, args []any, keywords *value.Dict) (passed bool, err error) {
	defer catch(&err)
	return truth(c.nested(input, args, keywords).invoke(tests.require(name))), nil
}

func (c *Call) nested(input any, args []any, keywords *value.Dict) *Call {
	return &Call{Context: c.Context, Input: input, Args: slices.Clone(args), Keywords: keywords.Copy(), run: c.run}
}

// apply runs a filter or test. It may replace the call's arguments in place.
func (c *Call) apply(p *plugin) any {
	if c.run.mode == modeTyped {
		return c.applyDeferring(p)
	}
	return c.invoke(p)
}

func (c *Call) invoke(p *plugin) any {
	c.Name = p.name
	switch {
	case p.accepts&AcceptsUndefined != 0:
	case p.accepts&AcceptsLazy != 0:
		c.prepare(defined)
	case p.accepts&AcceptsDeferred != 0 && c.run.mode == modeTyped:
		c.prepare((&finalizer{stage: stageExpanded}).convert)
	default:
		c.prepare(plain)
	}
	c.run.pollInterrupt()
	c.declareImpurity(p.purity)
	if p.test != nil {
		return must(p.test(c))
	}
	convertsVault := c.convertsVault(p)
	result := checkSize(must(p.filter(c)))
	if convertsVault {
		return c.run.detachVaults(result)
	}
	return result
}

func (c *Call) prepare(convert func(any) any) {
	c.Input = convert(c.Input)
	for i, arg := range c.Args {
		c.Args[i] = convert(arg)
	}
	for i := range c.Keywords.Len() {
		_, arg := c.Keywords.Entry(i)
		c.Keywords.SetEntry(i, convert(arg))
	}
}
