package value

import "testing"

func TestParseListSum(t *testing.T) {
	for _, test := range []struct{ name, text, expected string }{
		{"two lists", "[1] + ['a', {'b': True}]", "[1, 'a', {'b': True}]"},
		{"empty operands", "[]+[] + [[2]]", "[[2]]"},
		{"plus in a string", "['] + ['] + [1e+2]", "['] + [', 100.0]"},
		{"trailing plus", "[1] +", ""},
		{"scalar operand", "[1] + 2", ""},
		{"no literal", "[a] + [b]", ""},
		{"empty text", "", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			actual := ""
			if sum, ok := ParseListSum(test.text); ok {
				actual = Repr(sum)
			}
			if actual != test.expected {
				t.Errorf("expected %q, actual %q", test.expected, actual)
			}
		})
	}
}

func FuzzParseListSum(f *testing.F) {
	f.Add("] + [", "+")
	f.Fuzz(func(t *testing.T, first, second string) {
		left, right := Repr(NewList(first)), Repr(NewList(second))
		leftList, _ := ParseLiteral(left)
		rightList, _ := ParseLiteral(right)
		expected := NewList(append(Items(leftList), Items(rightList)...)...)
		if actual, ok := ParseListSum(left + " + " + right); !ok || !Equal(actual, expected) {
			t.Errorf("expected %s, actual %s", Repr(expected), Repr(actual))
		}
	})
}
