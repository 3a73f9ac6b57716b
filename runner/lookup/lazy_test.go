package lookup

import (
	"context"

	"nozzle/runner/value"
)

func (s scope) LazyVar(name string) (any, bool, error) { return s.Var(name) }
func (s scope) Written(name string) any                { return s.vars.Value(name) }
func (scope) FindOpened(string) *value.Sealed          { return nil }
func (scope) HasOpened() bool                          { return false }
func (scope) GetRunContext() context.Context           { return context.Background() }
