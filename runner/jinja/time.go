package jinja

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"nozzle/runner/value"
)

const microsecondsPerDay = 86400e6

// TimeDelta is Python's timedelta: the difference of two value.Time.
type TimeDelta struct{ Microseconds int64 }

// TypeName implements value.Object.
func (d TimeDelta) TypeName() string { return "timedelta" }

// IsZero reports whether the span is empty, and so false.
func (d TimeDelta) IsZero() bool { return d.Microseconds == 0 }

// Compare implements value.Ordered.
func (d TimeDelta) Compare(other any) (int, bool) {
	span, ok := other.(TimeDelta)
	return cmp.Compare(d.Microseconds, span.Microseconds), ok
}

func (d TimeDelta) parts() (days, seconds, microseconds int) {
	days, rest := int(d.Microseconds/microsecondsPerDay), int(d.Microseconds%microsecondsPerDay)
	if rest < 0 {
		days, rest = days-1, rest+microsecondsPerDay
	}
	return days, rest / 1e6, rest % 1e6
}

func (d TimeDelta) String() string {
	days, seconds, microseconds := d.parts()
	text := fmt.Sprintf("%d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
	if microseconds != 0 {
		text += fmt.Sprintf(".%06d", microseconds)
	}
	switch days {
	case 0:
		return text
	case 1, -1:
		return fmt.Sprintf("%d day, %s", days, text)
	}
	return fmt.Sprintf("%d days, %s", days, text)
}

func (d TimeDelta) attribute(name string) (any, bool) {
	if name == "total_seconds" {
		return method(name, float64(d.Microseconds)/1e6)
	}
	days, seconds, microseconds := d.parts()
	v, ok := map[string]int{"days": days, "seconds": seconds, "microseconds": microseconds}[name]
	return v, ok
}

func spanOf(microseconds any) TimeDelta {
	if f, ok := microseconds.(float64); ok {
		microseconds = truncate(math.RoundToEven(f))
	}
	n, ok := microseconds.(int)
	if !ok {
		failf("the time span is out of range")
	}
	return TimeDelta{int64(n)}
}

// inZone reads the same clock face in another zone.
func inZone(t time.Time, zone *time.Location) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), zone)
}

// instant is the moment that t names: without a zone, it is local time.
func instant(t value.Time) time.Time {
	if t.Zoned {
		return t.Time
	}
	return inZone(t.Time, time.Local)
}

func timeArithmetic(operator string, left, right any) (any, bool) {
	span, rightIsSpan := right.(TimeDelta)
	switch a := left.(type) {
	case value.Time:
		if b, ok := right.(value.Time); ok && operator == "-" && a.DateOnly == b.DateOnly {
			if a.Zoned != b.Zoned {
				failf("can't subtract offset-naive and offset-aware datetimes")
			}
			return TimeDelta{a.UnixMicro() - b.UnixMicro()}, true
		}
		if rightIsSpan && (operator == "+" || operator == "-") {
			if days, _, _ := span.parts(); a.DateOnly {
				span.Microseconds = int64(days) * microsecondsPerDay
			}
			moved := spanOf(operate(operator, int(a.UnixMicro()), int(span.Microseconds)))
			a.Time = time.UnixMicro(moved.Microseconds).In(a.Location())
			return a, true
		}
	case TimeDelta:
		switch {
		case rightIsSpan && (operator == "/" || operator == "//"):
			return operate(operator, int(a.Microseconds), int(span.Microseconds)), true
		case rightIsSpan && (operator == "+" || operator == "-" || operator == "%"):
			return spanOf(operate(operator, int(a.Microseconds), int(span.Microseconds))), true
		case isNumber(right) && (operator == "*" || operator == "/" || operator == "//"):
			return spanOf(operate(operator, int(a.Microseconds), right)), true
		case operator == "+":
			return timeArithmetic(operator, right, left)
		}
	default:
		if rightIsSpan && operator == "*" {
			return timeArithmetic(operator, right, left)
		}
	}
	return nil, false
}

func now(c *Call) any {
	utc, format := false, ""
	c.bind("utc? fmt?", &utc, &format)
	moment := time.Now().Truncate(time.Microsecond)
	if utc {
		moment = moment.UTC()
	}
	t := value.Time{Time: inZone(moment, time.UTC)}
	if format != "" {
		return Strftime(t, format)
	}
	return t
}

func timeFields(t time.Time) [7]int {
	return [7]int{t.Year(), int(t.Month()), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond() / 1000}
}

func timeAttribute(t value.Time, name string) (any, bool) {
	for i, field := range [...]string{"year", "month", "day", "hour", "minute", "second", "microsecond"} {
		if name == field {
			return timeFields(t.Time)[i], i < 3 || !t.DateOnly
		}
	}
	var code builtin
	switch name {
	case "weekday":
		return method(name, (int(t.Weekday())+6)%7)
	case "isoweekday":
		return method(name, (int(t.Weekday())+6)%7+1)
	case "isocalendar":
		year, week := t.ISOWeek()
		return method(name, value.NewTuple(year, week, (int(t.Weekday())+6)%7+1))
	case "timestamp":
		return method(name, float64(instant(t).UnixMicro())/1e6)
	case "ctime":
		return method(name, t.Format(time.ANSIC))
	case "date":
		return method(name, value.Time{Time: time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC), DateOnly: true})
	case "astimezone":
		return method(name, value.Time{Time: instant(t).Local(), Zoned: true})
	case "strftime":
		code = func(c *Call) any { return Strftime(t, requireText(c, oneArgument(c))) }
	case "isoformat":
		code = isoFormat
	case "replace":
		code = replaceTime
	case "now", "utcnow":
		code = func(c *Call) any {
			c.bind("")
			c.Args = []any{name == "utcnow"}
			return global("now").(*function).call(c)
		}
	}
	return &function{name: name, self: t, code: code}, code != nil
}

func isoFormat(c *Call) any {
	t, separator, precision := c.Input.(value.Time), "T", "auto"
	c.bind("sep? timespec?", &separator, &precision)
	if precision == "auto" || t.DateOnly {
		return t.ISO(separator)
	}
	clock := map[string]string{"hours": "15", "minutes": "15:04", "seconds": "15:04:05",
		"milliseconds": "15:04:05.000", "microseconds": "15:04:05.000000"}[precision]
	if clock == "" {
		failf("Unknown timespec value")
	}
	if t.Zoned {
		clock += "-07:00"
	}
	return t.Format(time.DateOnly) + separator + t.Format(clock)
}

func replaceTime(c *Call) any {
	t := c.Input.(value.Time)
	f, zone := timeFields(t.Time), t.Location()
	var newZone any = unset{}
	c.bind("year? month? day? hour? minute? second? microsecond? tzinfo?", &f[0], &f[1], &f[2], &f[3], &f[4], &f[5], &f[6], &newZone)
	if newZone == nil {
		zone, t.Zoned = time.UTC, false
	} else if isSet(newZone) {
		failf("replace() supports only tzinfo=None")
	}
	if t.Time = time.Date(f[0], time.Month(f[1]), f[2], f[3], f[4], f[5], f[6]*1000, zone); timeFields(t.Time) != f {
		failf("replace() was given a value that is out of range")
	}
	return t
}

// Strftime formats a time as Python's datetime.strftime does with the GNU C library, in the C locale.
func Strftime(t value.Time, format string) string {
	var out strings.Builder
	for c := cursor(format); ; {
		text, found := c.until("%")
		if out.WriteString(text); !found {
			return out.String()
		}
		start, flag := c, c.oneOf("-_0^")
		directive := c.oneOf("aAbBcCdDeFfgGhHIjklmMnpPrRsStTuUVwWxXyYzZ%")
		if directive == 0 {
			out.WriteByte('%')
			c = start
			continue
		}
		field := timeField(t, directive)
		bare := cmp.Or(strings.TrimLeft(field, "0 "), field[max(0, len(field)-1):])
		switch {
		case flag == '^':
			field = strings.ToUpper(field)
		case flag == 0 || !all(bare, func(r rune) bool { return r >= '0' && r <= '9' }):
		case flag == '-':
			field = bare
		default:
			field = pad(bare, len(field), strings.Replace(string(flag), "_", " ", 1), '>')
		}
		out.WriteString(field)
	}
}

var timeLayouts = [...]string{
	'a': "Mon", 'A': "Monday", 'b': "Jan", 'h': "Jan", 'B': "January", 'c': time.ANSIC, 'd': "02", 'D': "01/02/06",
	'x': "01/02/06", 'e': "_2", 'F': time.DateOnly, 'H': "15", 'I': "03", 'j': "002", 'm': "01", 'M': "04", 'n': "\n",
	'p': "PM", 'P': "pm", 'r': "03:04:05 PM", 'R': "15:04", 'S': "05", 't': "\t", 'T': time.TimeOnly, 'X': time.TimeOnly,
	'y': "06", 'Y': "2006", 'z': "-0700", 'Z': "MST", '%': "%",
}

func timeField(t value.Time, directive byte) string {
	isoYear, isoWeek := t.ISOWeek()
	weekday := int(t.Weekday())
	switch directive {
	case 'C':
		return fmt.Sprintf("%02d", t.Year()/100)
	case 'f':
		return fmt.Sprintf("%06d", t.Nanosecond()/1000)
	case 'g':
		return fmt.Sprintf("%02d", isoYear%100)
	case 'G':
		return str(isoYear)
	case 'k':
		return fmt.Sprintf("%2d", t.Hour())
	case 'l':
		return fmt.Sprintf("%2d", (t.Hour()+11)%12+1)
	case 's':
		return str(int(instant(t).Unix()))
	case 'u':
		return str((weekday+6)%7 + 1)
	case 'w':
		return str(weekday)
	case 'U':
		return fmt.Sprintf("%02d", (t.YearDay()+6-weekday)/7)
	case 'W':
		return fmt.Sprintf("%02d", (t.YearDay()+6-(weekday+6)%7)/7)
	case 'V':
		return fmt.Sprintf("%02d", isoWeek)
	case 'z', 'Z':
		if !t.Zoned {
			return ""
		}
	}
	return t.Format(timeLayouts[directive])
}
