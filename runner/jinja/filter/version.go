package filter

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"nozzle/runner/jinja"
	"nozzle/runner/pyregex"
	"nozzle/runner/value"
)

func init() {
	jinja.RegisterTest("version", jinja.Pure, version)
	jinja.RegisterTest("version_compare", jinja.Pure, version)
}

func version(c *jinja.Call) (bool, error) {
	var other, strict any
	operator, scheme := "eq", ""
	switch err := c.Bind("version operator? strict? version_type?", &other, &operator, &strict, &scheme); {
	case err != nil:
		return false, err
	case strict != nil && scheme != "":
		return false, errors.New("give strict or version_type, not both")
	case !value.Truth(c.Input):
		return false, errors.New("Input version value cannot be empty")
	case !value.Truth(other):
		return false, errors.New("the version to compare against cannot be empty")
	case value.Truth(strict):
		scheme = "strict"
	}
	sortKey, err := versionScheme(scheme)
	if err != nil {
		return false, err
	}
	orders := acceptedOrders(operator)
	if orders == nil {
		return false, fmt.Errorf("unknown operator %s: use lt, le, eq, ne, ge or gt, or one of < <= == = != <> >= >", operator)
	}
	a, errA := sortKey(value.Str(c.Input))
	b, errB := sortKey(value.Str(other))
	if err := cmp.Or(errA, errB); err != nil {
		return false, fmt.Errorf("Version comparison failed: %w", err)
	}
	order, err := value.Compare(a, b)
	if err != nil {
		return false, fmt.Errorf("Version comparison failed: one of %q and %q has a number where the other has text", value.Str(c.Input), value.Str(other))
	}
	return slices.Contains(orders, order), nil
}

func acceptedOrders(operator string) []int {
	switch operator {
	case "==", "=", "eq":
		return []int{0}
	case "!=", "<>", "ne":
		return []int{-1, 1}
	case "<", "lt":
		return []int{-1}
	case "<=", "le":
		return []int{-1, 0}
	case ">", "gt":
		return []int{1}
	case ">=", "ge":
		return []int{0, 1}
	}
	return nil
}

// versionScheme returns the function that turns a version to a list which sorts as the version does.
func versionScheme(name string) (func(string) (*value.List, error), error) {
	switch name {
	case "", "loose":
		return looseVersion, nil
	case "strict":
		return strictVersion, nil
	case "semver", "semantic":
		return semanticVersion, nil
	case "pep440":
		return pep440Version, nil
	}
	return nil, fmt.Errorf("unknown version_type %s: use loose, strict, pep440, semver or semantic", name)
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func allDigits(text string) bool { return text != "" && strings.TrimFunc(text, isDigit) == "" }

// wholeNumber reads digits, and takes none for 0.
func wholeNumber(digits string) any {
	n, _ := value.ParseInteger(cmp.Or(digits, "0"), 10)
	return n
}

// looseVersion splits text into runs of digits, of small letters and of anything else but dots.
func looseVersion(text string) (*value.List, error) {
	kind := func(b byte) byte {
		switch {
		case isDigit(rune(b)):
			return '0'
		case 'a' <= b && b <= 'z':
			return 'a'
		case b == '.':
			return b
		}
		return '-'
	}
	parts := value.NewList()
	for start, end := 0, 1; start < len(text); end++ {
		if end < len(text) && kind(text[end]) == kind(text[start]) {
			continue
		}
		if run := text[start:end]; allDigits(run) {
			parts.Items = append(parts.Items, wholeNumber(run))
		} else if run[0] != '.' {
			parts.Items = append(parts.Items, run)
		}
		start = end
	}
	return parts, nil
}

func versionGroups(kind, pattern, text string) ([]string, error) {
	re, err := pyregex.Compile(pattern, pyregex.ASCII)
	if err != nil {
		return nil, err
	}
	match, err := re.FullMatch(text)
	if match == nil {
		return nil, cmp.Or(err, fmt.Errorf("invalid %s '%s'", kind, text))
	}
	return match.Groups(), nil
}

// final sorts after the letters that mark a pre-release.
const final = "z"

func strictVersion(text string) (*value.List, error) {
	g, err := versionGroups("version number", `(\d+)\.(\d+)(?:\.(\d+))?(?:([ab])(\d+))?`, text)
	if err != nil {
		return nil, err
	}
	return value.NewList(wholeNumber(g[0]), wholeNumber(g[1]), wholeNumber(g[2]), cmp.Or(g[3], final), wholeNumber(g[4])), nil
}

func semanticVersion(text string) (*value.List, error) {
	const number, label = `(0|[1-9]\d*)`, `(?:0|[1-9]\d*|\d*[a-zA-Z-][\da-zA-Z-]*)`
	g, err := versionGroups("semantic version",
		number+`\.`+number+`\.`+number+`(?:-(`+label+`(?:\.`+label+`)*))?(?:\+[\da-zA-Z-]+(?:\.[\da-zA-Z-]+)*)?`, text)
	if err != nil {
		return nil, err
	}
	return value.NewList(wholeNumber(g[0]), wholeNumber(g[1]), wholeNumber(g[2]), g[3] == "", labels(g[3], ".", false)), nil
}

// labels splits text to parts that sort numbers after words, or before them.
func labels(text, separators string, numbersLast bool) *value.List {
	parts := value.NewList()
	for _, part := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		if allDigits(part) {
			parts.Items = append(parts.Items, numbersLast, wholeNumber(part))
		} else {
			parts.Items = append(parts.Items, !numbersLast, part)
		}
	}
	return parts
}

func pep440Version(text string) (*value.List, error) {
	g, err := versionGroups("version", `v?(?:(\d+)!)?(\d+(?:\.\d+)*)(?:[-_.]?(alpha|a|beta|b|preview|pre|c|rc)[-_.]?(\d*))?`+
		`(-(\d+)|[-_.]?(?:post|rev|r)[-_.]?(\d*))?([-_.]?dev[-_.]?(\d*))?(?:\+([a-z\d]+(?:[-_.][a-z\d]+)*))?`,
		strings.ToLower(strings.TrimSpace(text)))
	if err != nil {
		return nil, err
	}
	release, _ := looseVersion(g[1])
	for n := len(release.Items); n > 0 && release.Items[n-1] == 0; n-- {
		release.Items = release.Items[:n-1]
	}
	phase := min(cmp.Or(g[2], final)[:1], "c") // every spelling of a candidate sorts as c
	var post, dev any = -1, math.Inf(1)
	if g[4] != "" {
		post = wholeNumber(g[5] + g[6])
	}
	if g[7] != "" {
		dev = wholeNumber(g[8])
	}
	if g[2] == "" && g[4] == "" && g[7] != "" {
		phase = ""
	} else if g[2] == "" {
		phase = final
	}
	return value.NewList(wholeNumber(g[0]), release, phase, wholeNumber(g[3]), post, dev, labels(g[9], "-_.", true)), nil
}
