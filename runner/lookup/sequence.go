package lookup

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"nozzle/runner/jinja"
	"nozzle/runner/keyvalue"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

func init() { register("sequence", pure, sequence) }

// unknownOptions lists the keys of a term's options that are not among known.
func unknownOptions(options *value.Dict, known ...string) []string {
	return slices.DeleteFunc(options.Names(), func(name string) bool { return slices.Contains(known, name) })
}

func sequence(c *call) ([]any, error) {
	if len(c.terms) == 0 && c.options.Len() > 0 {
		c.terms = []any{""}
	}
	return c.eachTerm(func(term string) ([]any, error) {
		options, err := sequenceOptions(term)
		if err != nil {
			return nil, err
		}
		if unknown := unknownOptions(options, "start", "end", "count", "stride", "format"); len(unknown) > 0 {
			return nil, fmt.Errorf("unrecognized arguments to with_sequence: %s", value.Repr(value.ListOf(unknown)))
		}
		return c.withOptions(options).generateSequence()
	})
}

// sequenceOptions reads key=value pairs, or the short form [start-]end[/stride][:format].
func sequenceOptions(term string) (*value.Dict, error) {
	numbers, format, _ := strings.Cut(term, ":")
	if strings.Contains(numbers, "=") {
		return keyvalue.ParseData(term, false)
	}
	bounds, stride, _ := strings.Cut(numbers, "/")
	start, end, ranged := strings.Cut(bounds, "-")
	if !ranged {
		start, end = "", start
	}
	options := &value.Dict{}
	for name, text := range value.DictOf("start", start, "end", end, "stride", stride, "format", format).All() {
		if text != "" {
			options.Set(name, text)
		}
	}
	return options, nil
}

func (c *call) generateSequence() ([]any, error) {
	start, end, count, stride, format := 1, 0, 0, 1, "%d"
	err := c.read("start", &start, "end", &end, "count", &count, "stride", &stride, "format", &format)
	switch hasEnd, hasCount := c.options.Value("end") != nil, c.options.Value("count") != nil; {
	case err != nil:
		return nil, err
	case !hasEnd && !hasCount:
		return nil, errors.New("must specify count or end in with_sequence")
	case hasEnd && hasCount:
		return nil, errors.New("can't specify both count and end in with_sequence")
	case stride > 0 && (hasEnd && end < start || count < 0):
		return nil, errors.New("to count backwards make stride negative")
	case stride < 0 && (hasEnd && end > start || count < 0):
		return nil, errors.New("to count forward don't make stride negative")
	case strings.Count(format, "%") != 1:
		return nil, fmt.Errorf("bad formatting string: %s", format)
	case stride == 0:
		return nil, nil
	case count > jinja.MaxItems || hasEnd && math.Abs((float64(end)-float64(start))/float64(stride)) >= jinja.MaxItems:
		return nil, fmt.Errorf("with_sequence would make more than %d items", jinja.MaxItems)
	case hasEnd:
		count = (end-start)/stride + 1
	}
	numbers := make([]any, count)
	for i := range numbers {
		numbers[i] = start + i*stride
	}
	return c.formatEach(format, numbers)
}

// formatEach applies Python's % operator, which the evaluator has.
func (c *call) formatEach(format string, numbers []any) ([]any, error) {
	expression, err := jinja.ParseExpression("format % number", source.Position{})
	if err != nil {
		return nil, err
	}
	texts, operands := make([]any, len(numbers)), &formatOperands{Context: c.Context, format: format}
	for i, number := range numbers {
		operands.number = number
		if texts[i], err = expression.Evaluate(operands); err != nil {
			return nil, fmt.Errorf("problem formatting %d with %q: %w", number, format, cmp.Or(errors.Unwrap(err), err))
		}
	}
	return texts, nil
}

type formatOperands struct {
	jinja.Context
	format, number any
}

func (f *formatOperands) Var(name string) (any, bool, error) {
	if name == "format" {
		return f.format, true, nil
	}
	return f.number, true, nil
}
