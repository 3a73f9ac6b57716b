package jinja

import (
	"slices"

	"nozzle/runner/source"
	"nozzle/runner/value"
)

// This file converts values that leave the evaluator under compat.NativeTemplates.

// Omit is the value of the variable `omit`. Finalize removes it from lists and dicts.
var Omit value.Object = omitted{}

type omitted struct{}

func (omitted) TypeName() string { return "_OmitType" }
func (omitted) String() string   { return "<<Omit>>" }

// Finalize converts a result of EvaluateNested or LazyVar to data that a task can use: lazy values are evaluated, tuples
// become lists, and Omit is removed from its container. replaceUndefined, if not nil, gives the value to use for each
// undefined one, which is otherwise an error.
func Finalize(v any, replaceUndefined func(*Undefined) any) (result any, err error) {
	defer catch(&err)
	return (&finalizer{stage: stageFinal, replaceUndefined: replaceUndefined}).convert(v), nil
}

type finalizerStage uint8

const (
	// stageNested keeps what another template can still use: tuples, ranges, Omit, deferred errors and hostvars.
	stageNested finalizerStage = iota
	// stageExpanded is stageNested, with hostvars evaluated too.
	stageExpanded
	// stagePrinted is for a value that is about to become text, so it may be of any type.
	stagePrinted
	stageFinal
)

type finalizer struct {
	limits           settler
	stage            finalizerStage
	replaceUndefined func(*Undefined) any
}

func (z *finalizer) isLeavingEvaluator() bool { return z.stage >= stagePrinted }

func (z *finalizer) convert(v any) any {
	converted, _ := z.convertValue(v, 0)
	return converted
}

func (z *finalizer) convertValue(v any, depth int) (result any, changed bool) {
	switch typed := v.(type) {
	case string, int, bool, nil, float64, omitted:
	case *value.List:
		list := z.convertList(typed, depth)
		return list, list != typed
	case *value.Dict:
		dict := z.convertDict(typed, depth)
		return dict, dict != typed
	case *lazyList:
		return z.convertList(forceList(typed).(*value.List), depth), true
	case value.Lazy:
		if _, isContainer := v.(*lazyDict); isContainer || z.stage != stageNested {
			return z.convertDict(expand(typed), depth), true
		}
	case *Undefined:
		return z.convertUndefined(typed), z.isLeavingEvaluator()
	case value.Object:
		if z.stage == stageFinal {
			fail(newStorageError(typed.TypeName(), "convert it first, for example with | string"))
		}
		if _, isTransient := v.(transient); isTransient {
			return typed.String(), true
		}
	}
	return v, false
}

func newStorageError(typeName, hint string) error {
	return source.Errorf(source.Position{}, "Type '%s' is unsupported for variable storage.", typeName).Hintf("%s", hint)
}

func (z *finalizer) convertUndefined(undefined *Undefined) any {
	switch {
	case !z.isLeavingEvaluator():
		return undefined
	case z.replaceUndefined != nil && undefined.cause == nil:
		return z.replaceUndefined(undefined)
	case undefined.lenient && z.stage == stageFinal:
		fail(newStorageError("Undefined", "give the inline `if` an `else`"))
	}
	return defined(undefined)
}

func (z *finalizer) convertList(list *value.List, depth int) *value.List {
	z.limits.enter(len(list.Items), depth)
	if list.Range && z.stage == stageFinal {
		fail(newStorageError("range", "add | list"))
	}
	items, copied, hasOmit := list.Items, false, false
	for index, item := range list.Items {
		converted, changed := z.convertValue(item, depth+1)
		if changed {
			if !copied {
				items, copied = slices.Clone(items), true
			}
			items[index] = converted
		}
		hasOmit = hasOmit || z.isLeavingEvaluator() && isOmit(converted)
	}
	keepsTuple := list.Tuple && !z.isLeavingEvaluator()
	switch {
	case hasOmit:
		return value.NewList(slices.DeleteFunc(slices.Clone(items), isOmit)...)
	case copied || list.Tuple != keepsTuple:
		return &value.List{Items: items, Tuple: keepsTuple}
	}
	return list
}

func (z *finalizer) convertDict(dict *value.Dict, depth int) *value.Dict {
	z.limits.enter(dict.Len(), depth)
	result, hasOmit := dict, false
	for index := range dict.Len() {
		_, item := dict.Entry(index)
		converted, changed := z.convertValue(item, depth+1)
		if changed {
			if result == dict {
				result = dict.Copy()
			}
			result.SetEntry(index, converted)
		}
		hasOmit = hasOmit || z.isLeavingEvaluator() && isOmit(converted)
	}
	if !hasOmit {
		return result
	}
	kept := value.NewDict(result.Len())
	for key, item := range result.All() {
		if !isOmit(item) {
			kept.Set(key, item)
		}
	}
	return kept
}

func isOmit(v any) bool { return is[omitted](v) }

// formatPrinted returns the text of a value that is printed beside other output.
func formatPrinted(v any) string {
	switch v.(type) {
	case string, int:
		return str(v)
	case nil, omitted:
		return ""
	}
	return value.Str((&finalizer{stage: stagePrinted}).convert(v))
}
