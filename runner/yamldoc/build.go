package yamldoc

import (
	"fmt"
	"slices"

	"gopkg.in/yaml.v3"

	"nozzle/runner/source"
	"nozzle/runner/value"
)

// MaxAliasExpansion is how many values aliases may add to a text. Every 16 bytes of a string count as one more.
const MaxAliasExpansion = 10_000_000

var errTooDeep = fmt.Errorf("values are nested more than %d deep", value.MaxDepth)

// builder turns syntax trees into values.
type builder struct {
	file   string
	loader *Loader // nil for text that is not the user's own

	anchored map[anchor]*built
	// size counts the values so far as if aliases were copies, aliasedSize those copies, and deepest is the depth that they reach.
	size, aliasedSize int
	depth, deepest    int
}

// anchor names one reading of an anchored node, which differs inside and outside !unsafe.
type anchor struct {
	node    *yaml.Node
	trusted bool
}

type built struct {
	value        any
	size, height int
}

func newBuilder(file string, loader *Loader) *builder {
	return &builder{file: file, loader: loader, anchored: map[anchor]*built{}}
}

func (b *builder) position(node *yaml.Node) source.Position {
	return source.Position{File: b.file, Line: node.Line, Column: node.Column}
}

func (b *builder) errorf(node *yaml.Node, format string, args ...any) *source.Error {
	return source.Errorf(b.position(node), format, args...)
}

// grow accounts for a value of a size and height at the present depth.
func (b *builder) grow(node *yaml.Node, size, height int) error {
	b.size += size
	b.deepest = max(b.deepest, b.depth+height)
	if b.aliasedSize > MaxAliasExpansion {
		return b.errorf(node, "aliases expand to more than the limit of %d values", MaxAliasExpansion)
	}
	if b.deepest > value.MaxDepth {
		return b.errorf(node, "%w", errTooDeep)
	}
	return nil
}

func (b *builder) value(node *yaml.Node, trusted bool) (any, error) {
	target := node
	if node.Kind == yaml.AliasNode {
		target = node.Alias
	}
	if target.Anchor == "" {
		return b.construct(target, trusted)
	}
	key := anchor{target, trusted}
	if known, seen := b.anchored[key]; known != nil {
		b.aliasedSize += known.size
		return known.value, b.grow(node, known.size, known.height)
	} else if seen {
		return nil, b.errorf(node, "the alias *%s is inside its own anchor", target.Anchor)
	}
	b.anchored[key] = nil
	size, deepest := b.size, b.deepest
	b.deepest = b.depth
	v, err := b.construct(target, trusted)
	b.anchored[key] = &built{v, b.size - size, b.deepest - b.depth}
	b.deepest = max(b.deepest, deepest)
	return v, err
}

func (b *builder) construct(node *yaml.Node, trusted bool) (any, error) {
	height := 1
	if node.Kind == yaml.ScalarNode {
		height = 0
	}
	if err := b.grow(node, 1+len(node.Value)/16, height); err != nil {
		return nil, err
	}
	tag := ""
	if node.Style&yaml.TaggedStyle != 0 {
		tag = node.Tag
	}
	if node.Kind == yaml.ScalarNode {
		return b.scalar(node, tag, trusted)
	}
	b.depth++
	defer func() { b.depth-- }()
	if tag == "!unsafe" {
		tag, trusted = "", false
	}
	isMapping := node.Kind == yaml.MappingNode
	switch {
	case isMapping && (tag == "" || tag == "!!map" || tag == "!!python/dict"):
		return b.mapping(node, trusted)
	case isMapping && tag == "!!set":
		dict, err := b.mapping(node, trusted)
		return value.NewList(dict.Keys()...), err
	case !isMapping && (tag == "" || tag == "!!seq"):
		return b.sequence(node, trusted)
	case !isMapping && (tag == "!!omap" || tag == "!!pairs"):
		return b.pairs(node, trusted)
	}
	return nil, b.unknownTag(node)
}

func (b *builder) unknownTag(node *yaml.Node) error {
	// The tag is not shown: it is often a password that starts with "!".
	return b.errorf(node, "could not determine a constructor for the tag here").
		Hintf("quote a value that starts with !; the tags beyond YAML's own are !unsafe and !vault")
}

func (b *builder) sequence(node *yaml.Node, trusted bool) (_ *value.List, err error) {
	items := make([]any, len(node.Content))
	for i, child := range node.Content {
		if items[i], err = b.value(child, trusted); err != nil {
			return nil, err
		}
	}
	return value.NewList(items...), nil
}

func (b *builder) pairs(node *yaml.Node, trusted bool) (any, error) {
	list, err := b.sequence(node, trusted)
	if err != nil {
		return nil, err
	}
	for i, item := range list.Items {
		pair, _ := item.(*value.Dict)
		if pair.Len() != 1 {
			return nil, b.errorf(node.Content[i], "each item of %s must be one key and its value", node.Tag)
		}
		list.Items[i] = value.NewTuple(pair.Entry(0))
	}
	return list, nil
}

func isMerge(key *yaml.Node) bool { return key.Tag == "!!merge" }

func (b *builder) mapping(node *yaml.Node, trusted bool) (*value.Dict, error) {
	dict := value.NewDictAt(len(node.Content)/2, b.position(node))
	var inherited []*value.Dict
	for pair := range slices.Chunk(node.Content, 2) {
		item, err := b.value(pair[1], trusted)
		if err != nil {
			return nil, err
		}
		if isMerge(pair[0]) {
			bases := []any{item}
			if list, ok := item.(*value.List); ok {
				bases = list.Items
			}
			for _, base := range slices.Backward(bases) { // the first of a list wins
				base, ok := base.(*value.Dict)
				if !ok {
					return nil, b.errorf(pair[1], "<< takes a mapping or a list of mappings")
				}
				inherited = append(inherited, base)
			}
			continue
		}
		key, err := b.key(pair[0])
		if err != nil {
			return nil, err
		}
		size := dict.Len()
		if dict.SetAt(key, item, b.position(pair[0])); dict.Len() == size {
			if err := b.duplicate(pair[0], key); err != nil {
				return nil, err
			}
		}
	}
	if inherited == nil {
		return dict, nil
	}
	merged := value.NewDictAt(dict.Len(), dict.Position())
	for _, layer := range append(inherited, dict) {
		for key, item := range layer.All() {
			merged.SetAt(key, item, dict.PositionOf(value.Str(key)))
		}
	}
	return merged, nil
}

func (b *builder) key(node *yaml.Node) (any, error) {
	key, err := b.value(node, false)
	switch key.(type) {
	case *value.Dict, *value.List, *value.Sealed:
		fault := b.errorf(node, "Syntax Error while loading YAML: found unhashable key")
		if node.Kind == yaml.MappingNode {
			fault.Hint = quoteTemplateHint
		}
		return nil, fault
	}
	return key, err
}

func (b *builder) duplicate(node *yaml.Node, key any) error {
	if b.loader == nil || b.loader.DuplicateKeys == "ignore" {
		return nil
	}
	fault := b.errorf(node, "found a duplicate dict key (%s)", value.Str(key))
	if b.loader.DuplicateKeys == "error" {
		return fault
	}
	if b.loader.Warn != nil {
		b.loader.Warn(fmt.Sprintf("%v. Using last defined value only.", fault))
	}
	return nil
}
