package jinja

import (
	"errors"
	"slices"

	"nozzle/runner/value"
)

// UndefinedError reports the use of something that is not defined. Find it with errors.As.
type UndefinedError struct{ Message string }

func (e *UndefinedError) Error() string { return e.Message }

// Undefined stands, as a *Undefined, for a missing variable, attribute or item. Its attributes and items are itself;
// nearly any other use fails with its error.
type Undefined struct {
	// Name is what was asked for, if known.
	Name    string
	message string
	// lenient marks the result of `a if b` when b is false, which counts as empty instead of failing.
	lenient bool
	// cause is set if this stands for a deferred error other than an undefined variable. Not even `default` handles it.
	cause error
}

// NewUndefined makes an Undefined whose use fails with message.
func NewUndefined(message string) *Undefined { return &Undefined{message: message} }

// IsUndefined reports whether v is an Undefined.
func IsUndefined(v any) bool {
	_, is := v.(*Undefined)
	return is
}

// Err is the error for using u: an *UndefinedError, unless u stands for another deferred error.
func (u *Undefined) Err() error {
	if u.cause != nil {
		return u.cause
	}
	if u.message == "" {
		return &UndefinedError{value.Repr(u.Name) + " is undefined"}
	}
	return &UndefinedError{u.message}
}

// TypeName implements value.Object.
func (u *Undefined) TypeName() string { return "AnsibleUndefined" }

func (u *Undefined) String() string { return "AnsibleUndefined" }

func missingMember(owner, key any) *Undefined {
	kind := value.TypeName(owner) + " object"
	switch owner.(type) {
	case nil:
		kind = "None"
	case *lazyDict:
	case value.Lazy:
		kind = "ansible.vars.hostvars.HostVarsVars object"
	}
	if name, ok := key.(string); ok {
		return &Undefined{Name: name, message: "'" + kind + "' has no attribute " + value.Repr(name)}
	}
	return NewUndefined(kind + " has no element " + value.Repr(key))
}

// undefinedFrom turns an *UndefinedError into a value, and fails with any other error.
func undefinedFrom(name string, err error) *Undefined {
	undefined, ok := errors.AsType[*UndefinedError](err)
	if !ok {
		fail(err)
	}
	return &Undefined{Name: name, message: undefined.Message}
}

// defined fails if v is undefined, without looking inside it.
func defined(v any) any {
	if u, ok := v.(*Undefined); ok {
		if u.lenient {
			return ""
		}
		fail(u.Err())
	}
	return v
}

// Materialize expands every value.Lazy in v, and fails on an Undefined. It copies only the parts that change.
func Materialize(v any) (result any, err error) {
	defer catch(&err)
	return plain(v), nil
}

// plain returns v as data alone: defined throughout, and with nothing lazy.
func plain(v any) any {
	s := settler{expand: true}
	v, _ = s.settle(v, 0)
	return v
}

// settler walks a value to rid it of what must not leave the evaluator.
type settler struct {
	expand  bool // expand Lazy values
	final   bool // print macros and other objects that belong to one evaluation
	visited int
}

func (s *settler) enter(size, depth int) {
	if depth >= MaxValueDepth {
		failf("the value is nested deeper than the limit of %d", MaxValueDepth)
	}
	if s.visited += size; s.visited > MaxTextSize {
		failf("the value has more than the limit of %d parts", MaxTextSize)
	}
}

func (s *settler) settle(v any, depth int) (result any, changed bool) {
	switch x := v.(type) {
	case *value.List:
		s.enter(len(x.Items), depth)
		list := x
		for i, item := range x.Items {
			if _, isText := item.(string); isText {
				continue
			}
			if item, changed := s.settle(item, depth+1); changed {
				if list == x {
					list = &value.List{Items: slices.Clone(x.Items), Tuple: x.Tuple}
				}
				list.Items[i] = item
			}
		}
		return list, list != x
	case *value.Dict:
		s.enter(x.Len(), depth)
		dict := x
		for i := range x.Len() {
			_, item := x.Entry(i)
			if item, changed := s.settle(item, depth+1); changed {
				if dict == x {
					dict = x.Copy()
				}
				dict.SetEntry(i, item)
			}
		}
		return dict, dict != x
	case *Undefined:
		return defined(x), true
	case *lazyList:
		list, _ := s.settle(forceList(x), depth)
		return list, true
	case value.Lazy:
		if s.expand {
			dict, _ := s.settle(expand(x), depth+1)
			return dict, true
		}
	case transient:
		if s.final {
			return x.String(), true
		}
	}
	return v, false
}

// transient is an object that refers to the evaluation that made it.
type transient interface {
	value.Object
	transient()
}

// expand fetches one level of a Lazy.
func expand(lazy value.Lazy) *value.Dict {
	if container, isContainer := lazy.(*lazyDict); isContainer {
		return container.resolveAll()
	}
	names := lazy.Names()
	dict := value.NewDict(len(names))
	for _, name := range names {
		if item, found := fetch(lazy, name); found {
			dict.Set(name, forceList(item))
		}
	}
	return dict
}

func fetch(lazy value.Lazy, name string) (any, bool) {
	v, found, err := lazy.Fetch(name)
	if err != nil {
		return undefinedFrom(name, err), true
	}
	return v, found
}
