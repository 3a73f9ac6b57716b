package yamldoc

import (
	"encoding/base64"
	"errors"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"gopkg.in/yaml.v3"

	"nozzle/runner/value"
)

// The forms of yaml.org/type that PyYAML takes. A float needs its point, and a sign in its exponent.
var (
	intForm = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^[-+]?(0b[01_]+|0x[\da-fA-F_]+|0[0-7_]*|[1-9][\d_]*(:[0-5]?\d)*)$`)
	})
	floatForm = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(([-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)([eE][-+]\d+)?|[-+]?\d[\d_]*(:[0-5]?\d)+\.[\d_]*|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$`)
	})
	timeForm = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(\d{4})-(\d\d?)-(\d\d?)(?:(?:[Tt]|[ \t]+)(\d\d?):(\d\d):(\d\d)(?:\.(\d*))?(?:[ \t]*(Z|[-+](\d\d?)(?::(\d\d))?))?)?$`)
	})
)

// ImplicitTag is the type that YAML 1.1 gives text written without quotes: !!null, !!bool, !!int, !!float,
// !!timestamp or !!str.
func ImplicitTag(text string) string {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return "!!null"
	case "yes", "Yes", "YES", "no", "No", "NO", "true", "True", "TRUE", "false", "False", "FALSE", "on", "On", "ON", "off", "Off", "OFF":
		return "!!bool"
	}
	switch {
	case strings.IndexByte("0123456789+-.", text[0]) < 0 || strings.Count(text, ".") > 1:
		return "!!str"
	case text[0] != '0' && strings.Trim(text, "0123456789") == "" || intForm().MatchString(text):
		return "!!int"
	case floatForm().MatchString(text):
		return "!!float"
	case len(text) >= len(time.DateOnly) && timeForm().MatchString(text):
		return "!!timestamp"
	}
	return "!!str"
}

func (b *builder) scalar(node *yaml.Node, tag string, trusted bool) (v any, err error) {
	text := node.Value
	if node.Style == 0 {
		tag = ImplicitTag(text)
	}
	var ok bool
	switch tag {
	case "", "!!str", "!!python/unicode":
		if trusted {
			return value.Trust(text, b.position(node)), nil
		}
		return text, nil
	case "!unsafe":
		if b.loader != nil {
			b.loader.unsafe.Store(text, true)
		}
		return text, nil
	case "!vault", "!vault-encrypted":
		if b.loader == nil {
			return nil, b.errorf(node, "!vault is read only in playbooks, inventories and variable files")
		}
		return b.loader.Seal(text, b.position(node)), nil
	case "!!null":
		return nil, nil
	case "!!bool":
		v, ok = value.ParseBool(text)
	case "!!int":
		if value.HasTooManyDigits(strings.ReplaceAll(text, ":", "")) {
			return nil, b.errorf(node, "%w", value.ErrTooManyDigits).Hintf("quote it if it is text")
		}
		v, ok = parseInt(strings.ReplaceAll(text, "_", ""))
	case "!!float":
		v, ok = parseFloat(strings.ReplaceAll(text, "_", ""))
	case "!!timestamp":
		v, ok = parseTime(text)
	case "!!binary":
		data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
		v, ok = string(data), err == nil
	default:
		return nil, b.unknownTag(node)
	}
	if !ok {
		return nil, b.errorf(node, "this value is not a valid %s", tag[2:]).Hintf("quote it if it is text")
	}
	return v, nil
}

// parseInt also reads base 60, in which 1:30 is 90.
func parseInt(text string) (any, bool) {
	if !strings.Contains(text, ":") || len(text) > 2*value.MaxDigits {
		return value.ParseInteger(text, 0)
	}
	total := new(big.Int)
	for part := range strings.SplitSeq(strings.TrimPrefix(text, "-"), ":") {
		digit, ok := new(big.Int).SetString(part, 10)
		if !ok {
			return nil, false
		}
		total.Add(total.Mul(total, big.NewInt(60)), digit)
	}
	if text[0] == '-' {
		total.Neg(total)
	}
	return value.Integer(total), true
}

func parseFloat(text string) (total float64, ok bool) {
	text, negative := strings.CutPrefix(strings.ToLower(text), "-")
	text = strings.Replace(strings.Replace(text, ".inf", "inf", 1), ".nan", "nan", 1)
	for part := range strings.SplitSeq(text, ":") {
		digit, err := strconv.ParseFloat(part, 64)
		if errors.Is(err, strconv.ErrSyntax) {
			return 0, false
		}
		total = total*60 + digit
	}
	if negative {
		total = -total
	}
	return total, true
}

func parseTime(text string) (value.Time, bool) {
	match := timeForm().FindStringSubmatch(text)
	if match == nil {
		return value.Time{}, false
	}
	match[7] = (match[7] + "000000")[:6]
	n := func(group int) int {
		number, _ := strconv.Atoi(match[group]) // an absent group is 0
		return number
	}
	zone := time.UTC
	if offset := n(9)*3600 + n(10)*60; offset != 0 {
		if match[8][0] == '-' {
			offset = -offset
		}
		zone = time.FixedZone("", offset)
	}
	t := time.Date(n(1), time.Month(n(2)), n(3), n(4), n(5), n(6), n(7)*1000, zone)
	valid := int(t.Month()) == n(2) && t.Day() == n(3) && t.Minute() == n(5) && t.Second() == n(6) && n(1) > 0
	return value.Time{Time: t, DateOnly: match[4] == "", Zoned: match[8] != ""}, valid
}
