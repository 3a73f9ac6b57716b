package jinja

import (
	"nozzle/runner/compat"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// This file holds the entry points for compat.NativeTemplates, under which a template that prints one value has that
// value's type, and text is never parsed as data.

func usesTypedMode(context Context) bool { return context.Behaviour().Has(compat.NativeTemplates) }

// EvaluateNested gives the template's value for use by another template, as the value of a variable is. The result may be
// or hold anything that LazyVar can return, but a lazy container only at the top.
func (t *Template) EvaluateNested(context Context) (any, error) {
	return t.evaluateTyped(context, stageNested)
}

// EvaluateNested is Template.EvaluateNested for an expression.
func (e *Expression) EvaluateNested(context Context) (any, error) {
	return e.evaluateTyped(context, stageNested)
}

func (e *Expression) evaluateTyped(context Context, stage finalizerStage) (result any, err error) {
	f := newRun(context, &e.program, modeTyped)
	defer f.locate(&err)
	defer catch(&err)
	return convertResult(e.root.eval(f), stage), nil
}

func (t *Template) evaluateTyped(context Context, stage finalizerStage) (result any, err error) {
	f := newRun(context, &t.program, modeTyped)
	defer f.locate(&err)
	defer catch(&err)
	if t.loneVariable == "" {
		f.start(&t.program)
		result = convertResult(f.out.result(modeTyped), stage)
	} else if result = f.variable(t.loneVariable); !isStoredData(context, t.loneVariable, result) {
		result = convertResult(result, stage)
	}
	return t.restoreTrailingNewlines(result), nil
}

// isStoredData reports whether a variable's value is a container that no template has produced, and so needs no conversion.
func isStoredData(context Context, name string, v any) bool {
	definitions, known := context.(Definitions)
	return known && (is[*value.List](v) || is[*value.Dict](v)) && !definitions.IsTemplate(name)
}

func convertResult(v any, stage finalizerStage) any {
	if isDeferredError(v) {
		defined(v)
	}
	if stored, _ := UnwrapLazyContainer(v); stored != nil && stage == stageNested {
		return v
	}
	return (&finalizer{stage: stage}).convert(v)
}

// ResolveNested evaluates every lazy container in a result of EvaluateNested or LazyVar, so that it can outlive its Resolver.
func ResolveNested(v any) (result any, err error) {
	defer catch(&err)
	return (&finalizer{stage: stageNested}).convert(v), nil
}

// ReturnsStoredText reports whether the template can give a variable's text unchanged, as opposed to building new text.
func (t *Template) ReturnsStoredText() bool {
	if len(t.body) != 1 {
		return false
	}
	printed, isPrint := t.body[0].executable.(*printNode)
	return isPrint && printed.mayKeepText
}

// renderTyped gives the text of a template file, which need not have evaluated to text.
func (t *Template) renderTyped(context Context) (string, error) {
	result, err := t.evaluateTyped(context, stagePrinted)
	if isOmit(result) {
		return "", source.Errorf(t.at, "the template gives only omit, so it has no content")
	}
	return formatPrinted(result), err
}

// execTyped is printNode.exec. None is not output at all, so `{{ items.append(1) }}{{ items }}` is one value.
func (n *printNode) execTyped(f *frame) {
	v := n.printed.eval(f)
	if isDeferredError(v) {
		defined(v)
	}
	if v != nil {
		f.out.write(v, false, formatPrinted)
	}
}
