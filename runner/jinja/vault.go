package jinja

import (
	"strings"

	"nozzle/runner/value"
)

// Vaults may be implemented by a Context whose Var opens vault values, for the plugins that need them closed.
type Vaults interface {
	// Written returns a variable with its vault values closed and its templates unevaluated, or nil.
	Written(name string) any
	// HasOpened reports whether any vault value has been opened.
	HasOpened() bool
	// FindOpened returns the vault value whose plaintext has the value.TextAddress of text, or nil.
	FindOpened(text string) *value.Sealed
}

func (n *pluginNode) evalInput(f *frame) any {
	if n.plugin.accepts&AcceptsSealed != 0 {
		if sealed, ok := written(f, n.input).(*value.Sealed); ok {
			return sealed
		}
	}
	if n.plugin.accepts&readsSingleItems != 0 {
		return evalLazily(f, n.input)
	}
	return n.input.eval(f)
}

// written follows a path such as a.b[0] through a variable as it is written, or returns nil.
func written(f *frame, path expression) any {
	var owner, key any
	switch n := path.(type) {
	case *nameNode:
		if f.vaults != nil && len(n.slots) == 0 {
			return f.vaults.Written(n.name)
		}
	case *attributeNode:
		owner, key = written(f, n.owner), n.name
	case *itemNode:
		if owner = written(f, n.owner); owner != nil {
			key = n.key.eval(f)
		}
	}
	switch owner.(type) {
	case *value.Dict, *value.List:
		return getItem(owner, key)
	}
	return nil
}

// hasOpenedVaults reports whether any string can be the plaintext of a vault value.
func (r *run) hasOpenedVaults() bool { return r.vaults != nil && r.vaults.HasOpened() }

// detachVaults returns v with a copy of each vault value's plaintext, which is then ordinary text. It is applied to the
// results of operations on text, because Go returns the operand itself where such an operation changes nothing.
func (r *run) detachVaults(v any) any {
	if !r.hasOpenedVaults() {
		return v
	}
	return value.MapStrings(v, func(text string) any {
		if r.vaults.FindOpened(text) != nil {
			return strings.Clone(text)
		}
		return text
	})
}

// detachText is detachVaults if v is a string. The members of a list or dict stay vault values.
func (r *run) detachText(v any) any {
	if !is[string](v) {
		return v
	}
	return r.detachVaults(v)
}

// convertsVault reports whether the filter p computes text from a vault value, as opposed to selecting or returning it.
func (c *Call) convertsVault(p *plugin) bool {
	if !c.run.hasOpenedVaults() || p.accepts&KeepsVault != 0 || p.name == "string" && c.run.mode == modeTyped {
		return false
	}
	text, isText := c.Input.(string)
	return isText && c.run.vaults.FindOpened(text) != nil || p.name == "join"
}

// detachOutput returns what a template or macro has printed. Up to ansible-core 2.18, printing converts a vault value to text.
func (r *run) detachOutput(printed any) any {
	switch r.mode {
	case modeTyped:
		return printed
	case modeNative:
		return r.detachText(printed)
	default:
		return r.detachVaults(printed)
	}
}
