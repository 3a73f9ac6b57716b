// Package source names places in users' files, and carries the errors that point at them.
package source

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Position is a place in a file. Line and Column count from 1; zero means unknown.
type Position struct {
	File         string
	Line, Column int
}

func (p Position) String() string {
	text := p.File
	if p.Line > 0 {
		text += ":" + strconv.Itoa(p.Line)
		if p.Column > 0 {
			text += ":" + strconv.Itoa(p.Column)
		}
	}
	return text
}

// Error is a fault in the user's input: where it is, what is wrong, and how to mend it.
type Error struct {
	At    Position
	Cause error
	Hint  string
}

// Errorf makes an Error at a position, which may be the zero Position.
func Errorf(at Position, format string, args ...any) *Error {
	return &Error{At: at, Cause: fmt.Errorf(format, args...)}
}

// Hintf adds the line that tells the user what to do.
func (e *Error) Hintf(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

// Suggest hints at the candidate nearest to a mistyped name, if one is near.
func (e *Error) Suggest(name string, candidates []string) *Error {
	if nearest := Nearest(name, candidates); nearest != "" {
		return e.Hintf("did you mean %q?", nearest)
	}
	return e
}

func (e *Error) Error() string {
	text := e.Cause.Error()
	if e.At.File != "" {
		text = e.At.String() + ": " + text
	}
	if e.Hint != "" {
		text += "\nhint: " + e.Hint
	}
	return text
}

func (e *Error) Unwrap() error { return e.Cause }

// Locate gives err a position, unless it already has one, which is the more precise.
func Locate(at Position, err error) error {
	if err == nil {
		return nil
	}
	if located, ok := errors.AsType[*Error](err); ok && located.At.File != "" {
		return err
	}
	return &Error{At: at, Cause: err}
}

// Split takes an error's text apart into the bare cause, and the most precise place and hint that it holds.
func Split(err error) (cause string, at Position, hint string) {
	cause = err.Error()
	for ; err != nil; err = errors.Unwrap(err) {
		if joined, ok := err.(interface{ Unwrap() []error }); ok && len(joined.Unwrap()) == 1 {
			err = joined.Unwrap()[0]
		}
		located, ok := err.(*Error) //nolint:errorlint // each link of the chain is looked at
		if ok && located.At.File != "" {
			cause, at = strings.Replace(cause, located.At.String()+": ", "", 1), located.At
		}
		if ok && located.Hint != "" {
			cause, hint = strings.Replace(cause, "\nhint: "+located.Hint, "", 1), located.Hint
		}
	}
	return cause, at, hint
}
