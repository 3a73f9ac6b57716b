package wire

import (
	"bytes"
	"errors"
	"io"
	"math"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"nozzle/runner/value"
)

func sample() *value.Dict {
	return value.DictOf("z", nil, "a", true, 1, false, nil, -7, 2.5, math.MinInt64, "bytes", "\xff\x00{{ x }}",
		"big", new(big.Int).Lsh(big.NewInt(-3), 100), "inf", math.Inf(1),
		"when", value.Time{Time: time.Date(2024, 2, 29, 1, 2, 3, 4000, time.FixedZone("", 3600)), Zoned: true},
		"nested", value.NewList(value.NewTuple(1, "x"), value.NewDict(0), value.NewList()))
}

func bodyOf(t testing.TB, dict *value.Dict) string {
	message, err := EncodeDict(KindResult, dict)
	if err != nil {
		t.Fatal(err)
	}
	kind, body, err := ReadMessage(bytes.NewReader(message))
	if kind != KindResult || err != nil {
		t.Fatal(kind, err)
	}
	return body
}

func TestValuesSurvive(t *testing.T) {
	body := bodyOf(t, sample())
	got, err := DecodeDict(body)
	if err != nil || value.Repr(got) != value.Repr(sample()) || !value.Equal(got, sample()) {
		t.Fatalf("got %s, %v", value.Repr(got), err)
	}
	for end := range len(body) {
		if _, err := DecodeDict(body[:end]); err == nil {
			t.Fatalf("the first %d bytes passed for a whole message", end)
		}
	}
}

func TestCallsSurvive(t *testing.T) {
	want := Call{Module: "m", Args: value.DictOf("a", 1), Check: true, Env: []string{"A=1", "B="}, Dir: "/d",
		Timeout: time.Second, Async: time.Hour, Detach: true, Output: io.Discard}
	for size, wantContent := range map[int]string{3: "xxx", InlinePayload + 1: "requested"} {
		sent := want
		sent.Payload = &Payload{Size: int64(size), Open: func() (io.ReadCloser, error) {
			return io.NopCloser(strings.NewReader(strings.Repeat("x", size))), nil
		}}
		message, err := AppendCall(nil, sent)
		if err != nil {
			t.Fatal(err)
		}
		got, err := DecodeCall(string(message[messageHeader:]), io.Discard, func(Kind) (io.ReadCloser, error) {
			return io.NopCloser(strings.NewReader("requested")), nil
		})
		if err != nil {
			t.Fatal(err)
		}
		payload, _ := got.Payload.Open()
		content, _ := io.ReadAll(payload)
		if got.Payload = nil; string(content) != wantContent || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v with %q", got, content)
		}
	}
}

func TestWhatCannotBeSent(t *testing.T) {
	cycle := value.NewList(nil)
	cycle.Items[0] = cycle
	for name, v := range map[string]any{
		"template": &value.Template{}, "sealed": &value.Sealed{}, "cycle": cycle, "tuple key": value.DictOf(value.NewTuple(), 1),
	} {
		if _, err := EncodeDict(KindResult, value.DictOf("x", v)); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestLimits(t *testing.T) {
	list := func(n int) string {
		e := encoder{out: []byte{tagList}}
		e.int(n)
		return string(e.out)
	}
	for name, c := range map[string]struct {
		body string
		want error
	}{
		"deep":                {strings.Repeat(list(1), 2*MaxDepth), errTooDeep},
		"false count":         {list(1 << 40), errMalformed},
		"nested false counts": {strings.Repeat(list(900), 400), errMalformed},
		"many":                {list(MaxValues+1) + string(make([]byte, MaxValues+1)), errTooMany},
		"trailing bytes":      {bodyOf(t, nil) + "x", errMalformed},
	} {
		if _, err := DecodeDict(c.body); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
	if _, _, err := ReadMessage(strings.NewReader("\x10\xff\xff\xff\xff")); !errors.Is(err, errTooLong) {
		t.Errorf("a huge message: got %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	call, _ := AppendCall(nil, Call{Module: "m", Args: sample(), Env: []string{"A=1"}})
	f.Add(bodyOf(f, sample()))
	f.Add(string(call[messageHeader:]))
	f.Fuzz(func(t *testing.T, body string) {
		_, _ = DecodeCall(body, nil, nil)
		dict, err := DecodeDict(body)
		if err != nil {
			return
		}
		canonical := bodyOf(t, dict)
		if again, err := DecodeDict(canonical); err != nil || bodyOf(t, again) != canonical {
			t.Fatalf("%s changes when sent again: %v", value.Repr(dict), err)
		}
	})
}
