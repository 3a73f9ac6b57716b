package playbook

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestSelects(t *testing.T) {
	for _, c := range []struct {
		tags, only, skip string
		want             bool
	}{
		{"", "", "", true}, {"", "a", "", false}, {"", "untagged", "", true}, {"", "tagged", "", false}, {"", "", "untagged", false},
		{"a", "tagged", "", true}, {"a", "", "tagged", false}, {"a b", "a", "b", false}, {"a", "a", "all", false},
		{"always", "a", "", true}, {"always", "", "all", true}, {"always", "", "always", false},
		{"never", "all", "", false}, {"never a", "tagged", "", false}, {"never a", "a", "", true}, {"never", "never", "", true},
	} {
		if got := (Selection{strings.Fields(c.only), strings.Fields(c.skip)}).Selects(strings.Fields(c.tags)); got != c.want {
			t.Errorf("%+v", c)
		}
	}
}

func TestSelectionLaws(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	some := func(names string) []string {
		return slices.DeleteFunc(strings.Fields(names), func(string) bool { return r.IntN(3) > 0 })
	}
	const words = "a b c always never all tagged untagged"
	for range 5000 {
		tags, only, more, skip := some("a b c always never"), append(some(words), "z"), append(some(words), "z"), some(words)
		selected := Selection{only, skip}.Selects(tags)
		if (Selection{slices.Concat(only, more), skip}).Selects(tags) != (selected || Selection{more, skip}.Selects(tags)) {
			t.Fatalf("--tags %v and %v is not their union for %v", only, more, tags)
		}
		if selected && !(Selection{Only: only}).Selects(tags) {
			t.Fatalf("--skip-tags %v adds %v", skip, tags)
		}
		named := slices.ContainsFunc(tags, func(tag string) bool { return slices.Contains(skip, tag) })
		if selected && named && !slices.Contains(skip, "all") {
			t.Fatalf("--skip-tags %v keeps %v", skip, tags)
		}
	}
}
