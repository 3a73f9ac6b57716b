package filter

import (
	"fmt"

	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

// prepareYAML returns the input of to_yaml with its vault values as vault_behavior says, and refuses `omit`.
func prepareYAML(c *jinja.Call, vaultBehaviour string) (document any, err error) {
	if value.Contains(c.Input, func(v any) bool { return v == any(jinja.Omit) }) {
		return nil, fmt.Errorf("%s cannot represent omit", c.Name)
	}
	switch vaultBehaviour {
	case "decrypt":
		return c.Input, nil
	case "keep_encrypted":
		return replaceVaults(c, c.Input, keepEncrypted), nil
	case "redact":
		return replaceVaults(c, c.Input, func(*value.Sealed) any { return "<redacted>" }), nil
	case "fail":
		document = replaceVaults(c, c.Input, func(sealed *value.Sealed) any {
			err = fmt.Errorf("%s: the input holds a vault value, and vault_behavior is fail", c.Name)
			return sealed
		})
		return document, err
	}
	return nil, fmt.Errorf("%s: vault_behavior must be decrypt, keep_encrypted, redact or fail, not %q", c.Name, vaultBehaviour)
}

func keepEncrypted(sealed *value.Sealed) any { return sealed }

// replaceVaults returns document with the result of replace for each key or value that is the plaintext of a vault value.
func replaceVaults(c *jinja.Call, document any, replace func(*value.Sealed) any) any {
	vaults, hasVaults := c.Context.(jinja.Vaults)
	if !hasVaults || !vaults.HasOpened() {
		return document
	}
	return value.CopyWith(document, func(scalar any) any {
		if text, isText := scalar.(string); isText {
			if sealed := vaults.FindOpened(text); sealed != nil {
				return replace(sealed)
			}
		}
		return scalar
	})
}
