package filter

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/jinja"
	"nozzle/runner/jmes"
	"nozzle/runner/value"
	"nozzle/runner/yamldoc"
	"nozzle/runner/yamlout"
)

// maxJSONIndent bounds to_json's indent, which multiplies the size of its output.
const maxJSONIndent = 100

func init() {
	jinja.RegisterFilter("to_json", jinja.Pure, toJSON(nil, false))
	jinja.RegisterFilter("to_nice_json", jinja.Pure, toJSON(4, true))
	jinja.RegisterFilter("from_json", jinja.Pure, fromJSON)
	jinja.RegisterFilter("community.general.json_query", jinja.Pure, jsonQuery, jinja.AcceptsDeferred)
	jinja.RegisterFilter("to_yaml", jinja.Pure, toYAML(2, nil))
	jinja.RegisterFilter("to_nice_yaml", jinja.Pure, toYAML(4, false))
	jinja.RegisterFilter("from_yaml", jinja.Pure, fromYAML(yamldoc.ParseData), jinja.AcceptsDeferred)
	jinja.RegisterFilter("from_yaml_all", jinja.Pure, fromYAMLAll)
}

// defaultProfile is the serialization profile that writes plain JSON.
const defaultProfile = "tagless"

func checkProfile(c *jinja.Call, profile string) error {
	if profile != defaultProfile && (profile != "legacy" || c.Name == "from_json") {
		return fmt.Errorf("%s: the profile %q is not supported", c.Name, profile)
	}
	return nil
}

func toJSON(defaultIndent any, sortKeys bool) jinja.Filter {
	return func(c *jinja.Call) (any, error) {
		indent, style := defaultIndent, value.JSONStyle{SortKeys: sortKeys, ASCII: true, MaxSize: jinja.MaxTextSize}
		var separators []any
		var moot bool // options about Python types that have no counterpart here
		profile, vaultToText := defaultProfile, true
		if err := c.Bind("indent? sort_keys? ensure_ascii? separators? vault_to_text? preprocess_unsafe? skipkeys? check_circular? profile?",
			&indent, &style.SortKeys, &style.ASCII, &separators, &vaultToText, &moot, &moot, &moot, &profile); err != nil {
			return nil, err
		}
		if err := checkProfile(c, profile); err != nil {
			return nil, err
		}
		style.MarkUnsafe = profile != defaultProfile
		if style.Indent, style.Lines = indent.(int); indent != nil && !style.Lines || style.Indent > maxJSONIndent {
			return nil, fmt.Errorf("%s: indent must be an integer up to %d", c.Name, maxJSONIndent)
		}
		if len(separators) == 2 {
			style.ItemSeparator, style.KeySeparator = value.Str(separators[0]), value.Str(separators[1])
		} else if separators != nil {
			return nil, fmt.Errorf("%s: separators must be two strings", c.Name)
		}
		document := c.Input
		if !vaultToText && !c.Context.Behaviour().Has(compat.NativeTemplates) {
			document = replaceVaults(c, document, keepEncrypted)
		}
		return value.JSON(document, style)
	}
}

func fromJSON(c *jinja.Call) (any, error) {
	profile := defaultProfile
	text, err := inputText(c)
	if err = cmp.Or(err, c.Bind("profile?", &profile)); err != nil {
		return nil, err
	}
	if err := checkProfile(c, profile); err != nil {
		return nil, err
	}
	return value.ParseJSON([]byte(text))
}

func jsonQuery(c *jinja.Call) (any, error) {
	var query string
	if err := c.Bind("expr", &query); err != nil {
		return nil, err
	}
	return jmes.Search(query, c.Input)
}

func toYAML(indent int, defaultFlow any) jinja.Filter {
	return func(c *jinja.Call) (any, error) {
		style := yamlout.Style{Indent: indent, SortKeys: true}
		flow, quote, unicode, width := defaultFlow, "", true, 0.0
		vaultBehaviour := "keep_encrypted"
		if c.Context.Behaviour().Has(compat.YAMLDecryptsVaults) {
			vaultBehaviour = "decrypt"
		}
		if err := c.Bind(
			"indent? width? sort_keys? default_flow_style? default_style? explicit_start? explicit_end? allow_unicode? vault_behavior?",
			&style.Indent, &width, &style.SortKeys, &flow, &quote, &style.ExplicitStart, &style.ExplicitEnd, &unicode, &vaultBehaviour,
		); err != nil {
			return nil, err
		}
		document, err := prepareYAML(c, vaultBehaviour)
		if err != nil {
			return nil, err
		}
		style.ASCII, style.Width = !unicode, int(min(width, jinja.MaxTextSize))
		if flow == nil {
			style.Flow = yamlout.FlowLeaves
		} else if value.Truth(flow) {
			style.Flow = yamlout.FlowAlways
		}
		if len(quote) > 1 || strings.Trim(quote, `'"|>`) != "" {
			return nil, errors.New(`default_style must be one of ' " | >`)
		} else if quote != "" {
			style.Quote = quote[0]
		}
		return yamlout.Marshal(document, style), nil
	}
}

func fromYAMLAll(c *jinja.Call) (any, error) {
	if c.Input == nil && c.Context.Behaviour().Has(compat.NativeTemplates) {
		return value.NewList(), c.Bind("")
	}
	return fromYAML(func(text string) (any, error) {
		documents, err := yamldoc.ParseAllData(text)
		return value.NewList(documents...), err
	})(c)
}

// fromYAML returns what is not text as it is.
func fromYAML(parse func(string) (any, error)) jinja.Filter {
	return func(c *jinja.Call) (any, error) {
		text, ok := c.Input.(string)
		if err := c.Bind(""); !ok || err != nil {
			return c.Input, err
		}
		return parse(text)
	}
}
