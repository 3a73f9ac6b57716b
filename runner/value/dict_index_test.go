package value

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func TestDictAgreesWithAListOfKeys(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	dict, keys := &Dict{}, []any{}
	for step := range 20_000 {
		n := random.IntN(1 + step/100)
		key := []any{n, float64(n), strconv.Itoa(n), NewTuple(n)}[random.IntN(4)]
		want := slices.IndexFunc(keys, func(other any) bool { return Equal(key, other) })
		if got := dict.find(key); got != want {
			t.Fatalf("step %d: %s is at %d, want %d", step, Repr(key), got, want)
		}
		if random.IntN(3) > 0 {
			if dict.Set(key, step); want < 0 {
				keys = append(keys, key)
			}
		} else if original := dict; want >= 0 {
			dict, keys = dict.Copy(), slices.Delete(keys, want, want+1)
			if !dict.Delete(key) || original.find(key) != want {
				t.Fatalf("step %d: %s was not deleted from the copy alone", step, Repr(key))
			}
		}
	}
}
