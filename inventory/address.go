package inventory

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// maxRangeName is the length of the longest entry that may hold a range.
const maxRangeName = 1024

// SplitPort takes the port off host:22 or [::1]:22. It is 0 if there is none, as in a bare IPv6 address.
func SplitPort(address string) (host string, port int) {
	colon := strings.LastIndexByte(address, ':')
	number, err := strconv.ParseUint(address[colon+1:], 10, 16)
	if colon < 1 || err != nil {
		return address, 0
	}
	host = address[:colon]
	if last := len(host) - 1; host[0] == '[' && host[last] == ']' && strings.Count(host, ":") != 1 {
		return host[1:last], int(number)
	}
	if len(splitOutsideBrackets(host, ":")) > 1 {
		return address, 0
	}
	return host, int(number)
}

// splitOutsideBrackets cuts text at each of separators that is not between [ and ].
func splitOutsideBrackets(text, separators string) []string {
	var parts []string
	start, inside := 0, false
	for i, c := range []byte(text) {
		if c == '[' || c == ']' {
			inside = c == '['
		} else if !inside && strings.IndexByte(separators, c) >= 0 {
			parts, start = append(parts, text[start:i]), i+1
		}
	}
	return append(parts, text[start:])
}

// expandRanges lists the names that a pattern such as db-[a:c][01:10:2] stands for.
func expandRanges(pattern string) ([]string, error) {
	head, rest, found := strings.Cut(pattern, "[")
	if !found {
		return []string{pattern}, nil
	}
	bounds, tail, closed := strings.Cut(rest, "]")
	if !closed {
		return nil, errors.New("a [ is never closed")
	}
	if len(pattern) > maxRangeName {
		return nil, fmt.Errorf("a host range is longer than %d characters", maxRangeName)
	}
	items, err := rangeItems(strings.Split(bounds, ":"))
	if err != nil {
		return nil, err
	}
	tails, err := expandRanges(tail)
	if err != nil {
		return nil, err
	}
	if len(items)*len(tails) > MaxHosts {
		return nil, errRangeSize()
	}
	names := make([]string, 0, len(items)*len(tails))
	for _, item := range items {
		for _, tail := range tails {
			names = append(names, head+item+tail)
		}
	}
	return names, nil
}

func errRangeSize() error { return fmt.Errorf("host range gives more than %d hosts", MaxHosts) }

func rangeItems(bounds []string) ([]string, error) {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	if len(bounds) != 2 && len(bounds) != 3 {
		return nil, errors.New("a host range is written [begin:end] or [begin:end:step]")
	}
	begin, end, width := bounds[0], bounds[1], 0
	step, err := strconv.ParseInt(append(bounds, "1")[2], 10, 32)
	switch {
	case err != nil || step < 1:
		return nil, errors.New("host range must have a positive step")
	case end == "":
		return nil, errors.New("host range must specify end value")
	case begin == "":
		begin = "0"
	case begin[0] == '0' && len(begin) > 1:
		if width = len(begin); len(end) != width {
			return nil, errors.New("a host range with leading zeros needs as many digits at its end as at its start")
		}
	}
	first, last := int64(strings.Index(letters, begin)), int64(strings.Index(letters, end))
	spell := func(n int64) string { return letters[n : n+1] }
	if first < 0 || last < 0 || len(begin)+len(end) > 2 {
		from, beginErr := strconv.ParseUint(begin, 10, 62)
		to, endErr := strconv.ParseUint(end, 10, 62)
		if beginErr != nil || endErr != nil {
			return nil, errors.New("host range must be between two numbers or two letters")
		}
		first, last, spell = int64(from), int64(to), func(n int64) string { return fmt.Sprintf("%0*d", width, n) }
	}
	if first > last {
		return nil, errors.New("host range must have begin <= end")
	}
	if (last-first)/step >= MaxHosts {
		return nil, errRangeSize()
	}
	var items []string
	for n := first; n <= last; n += step {
		items = append(items, spell(n))
	}
	return items, nil
}
