package filter

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

func init() {
	jinja.RegisterFilter("urlsplit", jinja.Pure, urlSplit)
	jinja.RegisterFilter("urldecode", jinja.Pure, textToText(urlDecode))
	jinja.RegisterTest("uri", jinja.Pure, uriTest(func(urlParts) bool { return true }))
	jinja.RegisterTest("url", jinja.Pure, uriTest(func(u urlParts) bool { return u.netloc != "" || u.scheme == "file" }))
	jinja.RegisterTest("urn", jinja.Pure, uriTest(func(u urlParts) bool { return u.scheme == "urn" }))
}

// urlParts is Python's urlsplit, which unlike net/url takes any text and decodes nothing.
type urlParts struct{ scheme, netloc, path, query, fragment string }

func splitURL(text string) (u urlParts) {
	text = strings.NewReplacer("\t", "", "\r", "", "\n", "").Replace(strings.TrimLeftFunc(text, func(r rune) bool { return r <= ' ' }))
	inScheme := func(r rune) bool { return isLetter(r) || isDigit(r) || strings.ContainsRune("+-.", r) }
	if scheme, rest, ok := strings.Cut(text, ":"); ok && isLetter(rune(text[0])) && strings.TrimFunc(scheme, inScheme) == "" {
		u.scheme, text = strings.ToLower(scheme), rest
	}
	text, u.fragment, _ = strings.Cut(text, "#")
	u.path, u.query, _ = strings.Cut(text, "?")
	if rest, ok := strings.CutPrefix(u.path, "//"); ok {
		u.netloc, _, _ = strings.Cut(rest, "/")
		u.path = rest[len(u.netloc):]
	}
	return u
}

func urlSplit(c *jinja.Call) (any, error) {
	var component string
	text, err := inputText(c)
	if err = cmp.Or(err, c.Bind("query?", &component)); err != nil {
		return nil, err
	}
	u := splitURL(text)
	parts := value.DictOf("fragment", u.fragment, "hostname", nil, "netloc", u.netloc, "password", nil, "path", u.path,
		"port", nil, "query", u.query, "scheme", u.scheme, "username", nil)
	at := strings.LastIndexByte(u.netloc, '@')
	if at >= 0 {
		name, password, hasPassword := strings.Cut(u.netloc[:at], ":")
		if parts.Set("username", name); hasPassword {
			parts.Set("password", password)
		}
	}
	host, port, _ := strings.Cut(u.netloc[at+1:], ":")
	if bracketed, ok := strings.CutPrefix(u.netloc[at+1:], "["); ok {
		if host, port, ok = strings.Cut(bracketed, "]"); !ok {
			return nil, errors.New("urlsplit: Invalid IPv6 URL")
		}
		port = strings.TrimPrefix(port, ":")
	}
	if host != "" {
		parts.Set("hostname", strings.ToLower(host))
	}
	if port != "" {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil {
			return nil, errors.New("urlsplit: the port is not a number from 0 to 65535")
		}
		parts.Set("port", int(number))
	}
	if component == "" {
		return parts, nil
	}
	if !parts.Has(component) {
		return nil, fmt.Errorf("urlsplit: unknown URL component: %s", component)
	}
	return parts.Value(component), nil
}

// urlDecode keeps a percent sign that starts no escape.
func urlDecode(text string) string {
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		b := text[i]
		if b == '+' {
			b = ' '
		} else if b == '%' && i+2 < len(text) {
			if code, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				b, i = byte(code), i+2
			}
		}
		out.WriteByte(b)
	}
	return strings.ToValidUTF8(out.String(), "\ufffd")
}

func uriTest(accept func(urlParts) bool) jinja.Test {
	return func(c *jinja.Call) (bool, error) {
		var schemes any
		err := c.Bind("schemes?", &schemes)
		text, _ := c.Input.(string)
		u := splitURL(text)
		return u != urlParts{} && accept(u) && (!value.Truth(schemes) || slices.Contains(value.Strings(schemes), u.scheme)), err
	}
}
