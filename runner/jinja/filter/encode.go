package filter

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"nozzle/runner/charset"
	"nozzle/runner/jinja"
	"nozzle/runner/shellwords"
	"nozzle/runner/value"
	"nozzle/runner/vault"
)

func init() {
	jinja.RegisterFilter("b64encode", jinja.Pure, base64Encode)
	jinja.RegisterFilter("b64decode", jinja.Pure, base64Decode)
	jinja.RegisterFilter("quote", jinja.Pure, func(c *jinja.Call) (any, error) {
		return shellwords.Quote(value.Str(cmp.Or[any](c.Input, ""))), c.Bind("")
	})
	jinja.RegisterFilter("vault", jinja.ImpureWithout(1, "salt"), seal)
	jinja.RegisterFilter("unvault", jinja.Pure, unseal, jinja.AcceptsSealed)
	jinja.RegisterTest("vault_encrypted", jinja.Pure, func(c *jinja.Call) (bool, error) {
		_, sealed := c.Input.(*value.Sealed)
		if vaults, ok := c.Context.(jinja.Vaults); ok && !sealed { // it may have come here opened, as a loop's item does
			text, isText := c.Input.(string)
			sealed = isText && vaults.FindOpened(text) != nil
		}
		return sealed, c.Bind("")
	}, jinja.AcceptsLazy, jinja.AcceptsSealed)
	jinja.RegisterTest("vaulted_file", jinja.Impure, readsDisk(isVaultedFile))
}

func isVaultedFile(path string) (bool, error) {
	const maxHeaderSize = 256
	file, err := os.Open(path)
	if err != nil {
		return false, fmt.Errorf("vaulted_file cannot read its input: %w", err)
	}
	defer file.Close()
	header, err := io.ReadAll(io.LimitReader(file, maxHeaderSize))
	return vault.IsEncrypted(header), err
}

func base64Encode(c *jinja.Call) (any, error) {
	encoding, urlSafe := "utf-8", false
	if err := c.Bind("encoding? urlsafe?", &encoding, &urlSafe); err != nil {
		return nil, err
	}
	alphabet := base64.StdEncoding
	if urlSafe {
		alphabet = base64.URLEncoding
	}
	data, err := charset.Encode(value.Str(c.Input), encoding)
	return alphabet.EncodeToString([]byte(data)), err
}

// base64Decode skips what is outside the alphabet and stops at the padding, as Python does.
func base64Decode(c *jinja.Call) (any, error) {
	encoding, urlSafe := "utf-8", false
	if err := c.Bind("encoding? urlsafe?", &encoding, &urlSafe); err != nil {
		return nil, err
	}
	digits, rest, padded := strings.Cut(strings.Map(func(r rune) rune {
		switch {
		case isDigit(r) || isLetter(r) || r == '+' || r == '/' || r == '=':
			return r
		case urlSafe && r == '-':
			return '+'
		case urlSafe && r == '_':
			return '/'
		}
		return -1
	}, value.Str(c.Input)), "=")
	data, err := base64.RawStdEncoding.DecodeString(digits)
	whole := len(digits)%4 == 0 && strings.Trim(rest, "=") == ""
	if err != nil || !whole && (!padded || len(digits)%4 != 3 && !strings.HasPrefix(rest, "=")) {
		return nil, errors.New("b64decode: Incorrect padding")
	}
	return charset.Decode(string(data), encoding)
}

func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }

func vaultPassword(secret any) (string, error) {
	password, ok := secret.(string)
	if !ok {
		return "", fmt.Errorf("the vault secret must be a string, not %s", value.TypeName(secret))
	}
	return password, nil
}

func seal(c *jinja.Call) (any, error) {
	var secret any
	var wrap bool
	salt, id := "", "filter_default"
	if err := c.Bind("secret salt? vault_id? wrap_object? vaultid?", &secret, &salt, &id, &wrap, &id); err != nil {
		return nil, err
	}
	text, textErr := inputText(c)
	password, err := vaultPassword(secret)
	if err = cmp.Or(textErr, err); err != nil {
		return nil, err
	}
	sealed, err := vault.Encrypt([]byte(text), password, id, []byte(salt))
	if wrap {
		return value.NewSealed(string(sealed), func() (string, error) { return text, nil }), err
	}
	return string(sealed), err
}

// unseal returns text that is no vault as it is.
func unseal(c *jinja.Call) (any, error) {
	var secret, id any
	if err := c.Bind("secret vault_id? vaultid?", &secret, &id, &id); err != nil {
		return nil, err
	}
	if value.TypeName(c.Input) != "str" {
		return nil, fmt.Errorf("the vaulted data must be a string, not %s", value.TypeName(c.Input))
	}
	data := []byte(value.Str(c.Input))
	password, err := vaultPassword(secret)
	if err == nil && vault.IsEncrypted(data) {
		data, err = vault.Decrypt(data, password)
	}
	return string(data), err
}
