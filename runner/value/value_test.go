package value

import (
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"nozzle/runner/source"
)

func literal(t testing.TB, text string) any {
	t.Helper()
	v, ok := ParseLiteral(text)
	if !ok {
		t.Fatalf("%s is no literal", text)
	}
	return v
}

// randomValue makes data that both JSON and Python literals can hold.
func randomValue(r *rand.Rand, depth int) any {
	text := func() string {
		runes := make([]rune, r.IntN(6))
		alphabet := []rune("ab'\"\\\n\x00\x7f é\u2028😀{")
		for i := range runes {
			runes[i] = alphabet[r.IntN(len(alphabet))]
		}
		return string(runes)
	}
	switch r.IntN(6 + 2*min(depth, 1)) {
	case 0:
		return nil
	case 1:
		return r.IntN(2) == 0
	case 2:
		return r.IntN(7) - 3
	case 3:
		return Integer(new(big.Int).Lsh(big.NewInt(r.Int64N(9)-4), r.UintN(90)))
	case 4:
		return r.NormFloat64() * math.Pow(10, float64(r.IntN(60)-30))
	case 5:
		return text()
	case 6:
		list := &List{}
		for range r.IntN(4) {
			list.Items = append(list.Items, randomValue(r, depth-1))
		}
		return list
	}
	dict := &Dict{}
	for range r.IntN(12) {
		dict.Set(text(), randomValue(r, depth-1))
	}
	return dict
}

func TestTruthAndTypeName(t *testing.T) {
	for _, c := range []struct {
		falsy, truthy, name string
	}{{"0", "-1", "int"}, {"0.0", "0.1", "float"}, {"''", "'false'", "str"}, {"[]", "[0]", "list"}, {"()", "(0,)", "tuple"}, {"{}", "{0: 0}", "dict"}, {"False", "True", "bool"}} {
		falsy, truthy := literal(t, c.falsy), literal(t, c.truthy)
		if Truth(falsy) || !Truth(truthy) || TypeName(truthy) != c.name {
			t.Errorf("%v: got %v, %v, %s", c, Truth(falsy), Truth(truthy), TypeName(truthy))
		}
	}
}

func TestParseBool(t *testing.T) {
	for v, want := range map[any][2]bool{" Yes ": {true, true}, "off": {false, true}, 1.0: {true, true}, 0: {false, true}, 2: {}, "": {}, nil: {}} {
		if truth, ok := ParseBool(v); [2]bool{truth, ok} != want {
			t.Errorf("ParseBool(%#v) = %v, %v", v, truth, ok)
		}
	}
}

func TestEqualAndHashKey(t *testing.T) {
	for pair, want := range map[string]bool{
		"1, 1.0": true, "True, 1": true, "'1', 1": false, "[1], (1,)": false, "[1], [1.0]": true, "None, False": false,
		"{'a': 1, 'b': 2}, {'b': 2, 'a': 1}": true, "{'a': None}, {'b': None}": false, "['a', 'b'], [\"a','b\"]": false,
		"9007199254740993, 9007199254740992.0": false, "18446744073709551616, 18446744073709551616.0": true,
	} {
		items := Items(literal(t, pair))
		if Equal(items[0], items[1]) != want || (HashKey(items[0]) == HashKey(items[1])) != want {
			t.Errorf("%s: want equal = %v, from Equal and HashKey alike", pair, want)
		}
	}
	if Equal(math.NaN(), math.NaN()) {
		t.Error("NaN equals itself")
	}
}

func TestCompare(t *testing.T) {
	for _, pair := range []string{"1, 1.5", "False, 1", "'B', 'a'", "[1], [1, 0]", "[1, 'z'], [2, 0]", "1e18, 18446744073709551616"} {
		items := Items(literal(t, pair))
		forward, err := Compare(items[0], items[1])
		if backward, _ := Compare(items[1], items[0]); err != nil || forward >= 0 || backward <= 0 {
			t.Errorf("%s: got %d and %d, %v", pair, forward, backward, err)
		}
	}
	for _, pair := range []string{"1, '1'", "None, None", "{}, {}", "[1], (1,)"} {
		items := Items(literal(t, pair))
		if _, err := Compare(items[0], items[1]); err == nil {
			t.Errorf("%s can be ordered", pair)
		}
	}
}

func TestStr(t *testing.T) {
	moment := time.Date(2020, 1, 2, 3, 4, 5, 6000, time.UTC)
	for want, v := range map[string]any{
		"1e+16": 1e16, "1000000000000000.0": 1e15, "1e-05": 1e-5, "-inf": math.Inf(-1), "None": nil, "(1,)": NewTuple(1),
		`["it's", 'a"\'', '\x00é\u200b']`: NewList("it's", `a"'`, "\x00é\u200b"), "{{ a }}": Trust("{{ a }}", source.Position{}),
		"2020-01-02": Time{Time: moment, DateOnly: true}, "2020-01-02 03:04:05.000006+00:00": Time{Time: moment, Zoned: true},
	} {
		if got := Str(v); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOnlyMarkupIsTrusted(t *testing.T) {
	for text, want := range map[string]bool{"{{ a }}": true, "x {% y %}": true, "{# #}": true, "{ a }": false, "": false} {
		if _, got := Trust(text, source.Position{}).(*Template); got != want {
			t.Errorf("%q is a template: %v", text, got)
		}
	}
}

func TestDictAgreesWithModel(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		dict, model := &Dict{}, map[any]any{}
		var order []any
		for step := range 60 {
			key := []any{r.IntN(12), Str(r.IntN(12))}[r.IntN(2)]
			_, present := model[key]
			if r.IntN(3) == 0 {
				if dict.Delete(key) != present {
					t.Fatalf("Delete(%v) disagrees", key)
				}
				delete(model, key)
				order = slices.DeleteFunc(order, func(k any) bool { return k == key })
			} else {
				if !present {
					order = append(order, key)
				}
				dict.Set(key, step)
				model[key] = step
			}
			original := dict
			dict = dict.Copy()
			original.Set("stray", 0)
		}
		if !slices.Equal(dict.Keys(), order) {
			t.Fatalf("keys %v, want %v", dict.Keys(), order)
		}
		for key, want := range model {
			if got, _ := dict.Lookup(key); got != want {
				t.Fatalf("%v is %v, want %v", key, got, want)
			}
		}
	}
}

func TestDictPositions(t *testing.T) {
	line := func(n int) source.Position { return source.Position{File: "f", Line: n} }
	dict := NewDictAt(2, line(1))
	dict.SetAt("a", 1, line(2))
	dict.SetAt("b", 1, line(3))
	copied := dict.Copy()
	copied.Delete("a")
	copied.Set("c", 1)
	if dict.PositionOf("a") != line(2) || copied.PositionOf("b") != line(3) || copied.PositionOf("c") != line(1) {
		t.Error(dict.PositionOf("a"), copied.PositionOf("b"), copied.PositionOf("c"))
	}
}

func TestMergeLeavesItsArguments(t *testing.T) {
	const baseText = "{'a': {'x': 1}, 'b': [1]}"
	base, top := literal(t, baseText).(*Dict), literal(t, "{'a': {'y': 2}, 'b': [2]}").(*Dict)
	if got := Repr(Merge(base, top)); got != "{'a': {'x': 1, 'y': 2}, 'b': [2]}" || Repr(base) != baseText {
		t.Errorf("got %s from %s", got, Repr(base))
	}
}

func TestOf(t *testing.T) {
	got := Repr(Of(map[string]any{"b": []uint64{math.MaxUint64}, "a": (*int)(nil), "c": []byte("x")}))
	if want := "{'a': None, 'b': [18446744073709551615], 'c': 'x'}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestValuesSurviveEveryForm(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		v := randomValue(r, 3)
		text, err := JSON(v, JSONStyle{Indent: r.IntN(3), ASCII: r.IntN(2) == 0, SortKeys: r.IntN(2) == 0})
		if err != nil {
			t.Fatal(err)
		}
		parsed, err := ParseJSON([]byte(text))
		if err != nil {
			t.Fatal(text, err)
		}
		for _, back := range []any{parsed, literal(t, Repr(v)), Clone(v), Of(Native(v))} {
			if !Equal(v, back) || HashKey(v) != HashKey(back) {
				t.Fatalf("%s came back as %s", Repr(v), Repr(back))
			}
		}
	}
}
