package filter

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"nozzle/runner/compat"
	"nozzle/runner/jinja"
	"nozzle/runner/pyregex"
	"nozzle/runner/value"
)

func init() {
	jinja.RegisterFilter("strftime", jinja.ImpureWithout(0, "second"), strftime)
	jinja.RegisterFilter("to_datetime", jinja.Pure, toDatetime)
}

func strftime(c *jinja.Call) (any, error) {
	var second any
	var utc bool
	format, err := inputText(c)
	if err = cmp.Or(err, c.Bind("second? utc?", &second, &utc)); err != nil {
		return nil, err
	}
	moment := time.Now()
	if second != nil {
		epoch, err := strconv.ParseFloat(strings.TrimSpace(value.Str(second)), 64)
		if isInRange := math.Abs(epoch) < 1e15; err != nil || !isInRange {
			return nil, fmt.Errorf("Invalid value for epoch value (%s)", value.Str(second))
		}
		whole, fraction := math.Modf(epoch)
		moment = time.Unix(int64(whole), int64(fraction*1e9))
	}
	if utc {
		moment = moment.UTC()
	}
	if c.Context.Behaviour().Has(compat.DatetimeStrftime) {
		return jinja.Strftime(value.Time{Time: moment.Round(time.Microsecond), Zoned: utc}, format), nil
	}
	return jinja.Strftime(value.Time{Time: moment.Truncate(time.Second), Zoned: true}, format), nil
}

// timeField gives the pattern for one of strptime's directives, or "".
func timeField(directive byte) string {
	switch directive {
	case 'Y':
		return `\d{4}`
	case 'y':
		return `\d\d`
	case 'm', 'I':
		return `1[0-2]|0?[1-9]`
	case 'd':
		return `3[01]|[12]\d|[0 ]?[1-9]`
	case 'j':
		return `36[0-6]|3[0-5]\d|[12]\d\d|0?[1-9]\d|0{0,2}[1-9]`
	case 'H':
		return `2[0-3]|[01]?\d`
	case 'M', 'S':
		return `[0-5]?\d`
	case 'f':
		return `\d{1,6}`
	case 'w', 'u':
		return `[0-7]`
	case 'a':
		return `mon|tue|wed|thu|fri|sat|sun`
	case 'A':
		return `(?:mon|tues|wednes|thurs|fri|satur|sun)day`
	case 'b':
		return `jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec`
	case 'B':
		return `january|february|march|april|may|june|july|august|september|october|november|december`
	case 'p':
		return `am|pm`
	case 'z':
		return `z|[+-]\d\d:?[0-5]\d`
	case 'Z':
		return `[a-z]{3,5}`
	}
	return ""
}

// timePattern turns a strptime format to a pattern whose groups are named by their directives.
func timePattern(format string) (*pyregex.Regexp, error) {
	format = strings.NewReplacer("%%", "%%", "%c", "%a %b %d %H:%M:%S %Y", "%x", "%m/%d/%y", "%X", "%H:%M:%S").Replace(format)
	var out strings.Builder
	for i := 0; i < len(format); i++ {
		switch {
		case format[i] == ' ' || format[i] == '\t':
			out.WriteString(`\s+`)
			i = len(format) - len(strings.TrimLeft(format[i:], " \t")) - 1
		case format[i] != '%':
			out.WriteString(pyregex.Escape(format[i : i+1]))
		case strings.HasPrefix(format[i:], "%%"):
			out.WriteByte('%')
			i++
		case i+1 < len(format) && timeField(format[i+1]) != "":
			i++
			fmt.Fprintf(&out, "(?P<%c>%s)", format[i], timeField(format[i]))
		default:
			return nil, fmt.Errorf("'%.2s' is a bad directive in format '%s'", format[i:], format)
		}
	}
	return pyregex.Compile(out.String(), pyregex.IgnoreCase|pyregex.ASCII)
}

func toDatetime(c *jinja.Call) (any, error) {
	format := "%Y-%m-%d %H:%M:%S"
	text, err := inputText(c)
	if err = cmp.Or(err, c.Bind("format?", &format)); err != nil {
		return nil, err
	}
	re, err := timePattern(format)
	if err != nil {
		return nil, err
	}
	match, err := re.FullMatch(strings.ToLower(text))
	if match == nil {
		return nil, cmp.Or(err, fmt.Errorf("time data '%s' does not match format '%s'", text, format))
	}
	return assembleTime(match.Named)
}

func assembleTime(field func(directive string) string) (any, error) {
	number := func(digits string, fallback int) int {
		if n, err := strconv.Atoi(strings.TrimSpace(digits)); err == nil {
			return n
		}
		return fallback
	}
	year, month, day, hour := number(field("Y"), 1900), number(field("m"), 1), number(field("d"), 1), number(field("H"), 0)
	if short := number(field("y"), -1); short >= 0 {
		year = 1969 + (short+31)%100 // POSIX: 69 to 99 are of the 1900s
	}
	if name := cmp.Or(field("b"), field("B")); name != "" {
		month = strings.Index(timeField('b'), name[:3])/4 + 1
	}
	if field("I") != "" {
		if hour = number(field("I"), 0) % 12; field("p") == "pm" {
			hour += 12
		}
	}
	zone, offset := time.UTC, strings.ReplaceAll(field("z"), ":", "")
	if hoursAndMinutes := number(offset, 0); hoursAndMinutes != 0 {
		zone = time.FixedZone("", hoursAndMinutes/100*3600+hoursAndMinutes%100*60)
	}
	moment := time.Date(year, time.Month(month), day, hour, number(field("M"), 0), number(field("S"), 0),
		number((field("f") + "000000000")[:9], 0), zone)
	if moment.Day() != day {
		return nil, fmt.Errorf("day %d is out of range for month %d", day, month)
	}
	if field("j") != "" {
		moment = moment.AddDate(0, 0, number(field("j"), 1)-moment.YearDay())
	}
	return value.Time{Time: moment, Zoned: offset != ""}, nil
}
