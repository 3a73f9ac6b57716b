package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"time"

	"nozzle/runner/value"
)

// Limits on one message. A host is not trusted, so they hold for whatever it sends.
const (
	MaxMessage      = 1 << 30
	MaxValues       = 1 << 25
	MaxDepth        = 500
	maxIntegerBytes = 4096
)

// A value is a tag, then what the tag needs. There is no tag for a template, so none can come from a host.
const (
	tagNil byte = iota
	tagFalse
	tagTrue
	tagInt
	tagBigInt
	tagFloat
	tagString
	tagList
	tagTuple
	tagDict
	tagTime
)

var (
	errMalformed = errors.New("malformed message")
	errTooDeep   = fmt.Errorf("data is nested more than %d deep", MaxDepth)
	errTooMany   = fmt.Errorf("data holds more than %d values", MaxValues)
	errTooLong   = fmt.Errorf("a message is longer than %d MiB", MaxMessage>>20)
	errKey       = errors.New("a key is a list or a dict")
)

// encoder appends to out. Its first error sticks.
type encoder struct {
	out []byte
	err error
}

func (e *encoder) tag(t byte) { e.out = append(e.out, t) }
func (e *encoder) int(n int)  { e.out = binary.AppendVarint(e.out, int64(n)) }

func (e *encoder) bool(b bool) {
	if b {
		e.tag(tagTrue)
	} else {
		e.tag(tagFalse)
	}
}

func (e *encoder) string(s string) {
	e.int(len(s))
	e.out = append(e.out, s...)
}

func (e *encoder) value(v any, depth int) {
	switch {
	case e.err != nil:
		return
	case depth > MaxDepth:
		e.err = errTooDeep
		return
	case len(e.out) > MaxMessage:
		e.err = errTooLong
		return
	}
	switch v := v.(type) {
	case nil:
		e.tag(tagNil)
	case bool:
		e.bool(v)
	case int:
		e.tag(tagInt)
		e.int(v)
	case *big.Int:
		e.tag(tagBigInt)
		e.bool(v.Sign() < 0)
		e.string(string(v.Bytes()))
	case float64:
		e.tag(tagFloat)
		e.out = binary.BigEndian.AppendUint64(e.out, math.Float64bits(v))
	case string:
		e.tag(tagString)
		e.string(v)
	case value.Time:
		_, offset := v.Zone()
		e.tag(tagTime)
		e.int(int(v.Unix()))
		e.int(v.Nanosecond())
		e.int(offset)
		e.bool(v.DateOnly)
		e.bool(v.Zoned)
	case *value.List:
		if v.Tuple {
			e.tag(tagTuple)
		} else {
			e.tag(tagList)
		}
		e.int(len(v.Items))
		for _, item := range v.Items {
			e.value(item, depth+1)
		}
	case *value.Dict:
		e.tag(tagDict)
		e.int(v.Len())
		for i := range v.Len() {
			key, item := v.Entry(i)
			if isContainer(key) {
				e.err = errKey
			}
			e.value(key, depth+1)
			e.value(item, depth+1)
		}
	case value.Lazy:
		names := v.Names()
		e.tag(tagDict)
		e.int(len(names))
		for _, name := range names {
			item, _, err := v.Fetch(name)
			if err != nil {
				e.err = err
				return
			}
			e.value(name, depth+1)
			e.value(item, depth+1)
		}
	case value.Object:
		e.value(v.String(), depth)
	default:
		e.err = fmt.Errorf("a %T cannot be sent to or from a host", v)
	}
}

func isContainer(v any) bool {
	switch v.(type) {
	case *value.List, *value.Dict:
		return true
	}
	return false
}

// decoder consumes in, whose memory the decoded strings share. After an error, everything reads as zero.
type decoder struct {
	in  string
	err error
	// promised counts the items that containers have announced. Each takes a byte at least, so checking the sum
	// against the input keeps nested false counts from multiplying.
	promised, size int
}

func newDecoder(in string) *decoder { return &decoder{in: in, size: len(in)} }

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
	d.in = ""
}

// finish returns the error, counting input that is left over as one.
func (d *decoder) finish() error {
	if d.in != "" {
		d.fail(errMalformed)
	}
	return d.err
}

func (d *decoder) take(n int) (taken string) {
	if n < 0 || n > len(d.in) {
		d.fail(errMalformed)
		return ""
	}
	taken, d.in = d.in[:n], d.in[n:]
	return taken
}

func (d *decoder) tag() byte {
	if taken := d.take(1); taken != "" {
		return taken[0]
	}
	return tagNil
}

func (d *decoder) int() int {
	n, width := binary.Varint([]byte(d.in[:min(len(d.in), binary.MaxVarintLen64)]))
	if width <= 0 {
		d.fail(errMalformed)
		return 0
	}
	d.in = d.in[width:]
	return int(n)
}

func (d *decoder) bool() bool     { return d.tag() == tagTrue }
func (d *decoder) string() string { return d.take(d.int()) }

func (d *decoder) count() int {
	switch n := d.int(); {
	case n < 0 || n > d.size-d.promised:
		d.fail(errMalformed)
	case n > MaxValues-d.promised:
		d.fail(errTooMany)
	default:
		d.promised += n
		return n
	}
	return 0
}

func (d *decoder) dict() *value.Dict {
	dict, ok := d.value(0).(*value.Dict)
	if !ok {
		d.fail(errMalformed)
	}
	return dict
}

func (d *decoder) value(depth int) any {
	if depth > MaxDepth {
		d.fail(errTooDeep)
	}
	switch tag := d.tag(); tag {
	case tagNil:
		return nil
	case tagFalse, tagTrue:
		return tag == tagTrue
	case tagInt:
		return d.int()
	case tagBigInt:
		if negative, digits := d.bool(), d.string(); len(digits) <= maxIntegerBytes {
			n := new(big.Int).SetBytes([]byte(digits))
			if negative {
				n.Neg(n)
			}
			return value.Integer(n)
		}
	case tagFloat:
		if bits := d.take(8); bits != "" {
			return math.Float64frombits(binary.BigEndian.Uint64([]byte(bits)))
		}
	case tagString:
		return d.string()
	case tagTime:
		at := time.Unix(int64(d.int()), int64(d.int())).In(time.FixedZone("", d.int()))
		return value.Time{Time: at, DateOnly: d.bool(), Zoned: d.bool()}
	case tagList, tagTuple:
		list := &value.List{Items: make([]any, d.count()), Tuple: tag == tagTuple}
		for i := 0; i < len(list.Items) && d.err == nil; i++ {
			list.Items[i] = d.value(depth + 1)
		}
		return list
	case tagDict:
		n := d.count()
		dict := value.NewDict(n)
		for i := 0; i < n && d.err == nil; i++ {
			if key := d.value(depth + 1); isContainer(key) {
				d.fail(errKey)
			} else {
				dict.Set(key, d.value(depth+1))
			}
		}
		return dict
	}
	d.fail(errMalformed)
	return nil
}
