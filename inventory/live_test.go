package inventory

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"nozzle/runner/value"
)

func TestChangesSurviveRefresh(t *testing.T) {
	dir := files{"hosts": "a\nb", "group_vars/top": "x: 1", "host_vars/new": "y: 2"}.write(t, t.TempDir())
	inv, err := Load(t.Context(), []string{dir + "/hosts"}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	a, before := inv.Host("a"), inv.Groups()
	var changes []bool
	record := func(changed bool, err error) {
		if changes = append(changes, changed); err != nil {
			t.Error(err)
		}
	}
	for range 2 {
		record(inv.AddToGroup(a, "g", []string{"top"}))
		record(inv.AddHost("new", []string{"g"}, value.DictOf("z", 3)))
	}
	record(inv.AddHost("new", nil, value.DictOf("z", 4)))
	expect(t, changes, "[True, True, False, False, True]")
	expect(t, before, "{'all': ['a', 'b'], 'ungrouped': ['a', 'b']}")
	expect(t, inv.Groups(), "{'all': ['new', 'b', 'a'], 'ungrouped': ['b'], 'g': ['a', 'new'], 'top': ['a', 'new']}")
	expect(t, variables(inv, "new"), "{'x': 1, 'z': 4, 'y': 2}")
	if _, err := inv.AddToGroup(a, "top", []string{"g"}); err == nil {
		t.Error("made a loop")
	}

	files{"hosts": "a\nc", "group_vars/top": "x: 5"}.write(t, dir)
	if err := inv.Refresh(t.Context()); err != nil || inv.Host("a") != a || inv.Host("b") != nil {
		t.Fatal("Refresh:", err)
	}
	expect(t, names(inv.Hosts()), "new c a")
	expect(t, variables(inv, "new"), "{'x': 5, 'z': 4, 'y': 2}")
}

// The caches that reads fill must never show: an inventory read after every change ends like one read only at the end.
func TestReadsBetweenChangesAlterNothing(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	describe := func(inv *Inventory) string {
		hosts, _, _ := inv.Match("g*:!g0")
		text := value.Repr(inv.Groups()) + names(hosts)
		for _, host := range inv.Hosts() {
			text += fmt.Sprint(host.GroupNames())
		}
		return text
	}
	for range 300 {
		read, _ := Load(t.Context(), []string{"h[0:4],"}, Options{})
		unread, _ := Load(t.Context(), []string{"h[0:4],"}, Options{})
		group := func() string { return []string{"all", "ungrouped", "g0", "g1", "g2", "g3"}[r.IntN(6)] }
		for range r.IntN(20) {
			host, name, parents := []string{"localhost", "h0", "h1", "h2", "h3", "h4", "h5"}[r.IntN(7)], group(), []string{group()}[:r.IntN(2)]
			byAddHost := r.IntN(4) == 0
			for _, inv := range []*Inventory{read, unread} {
				if byAddHost || inv.Host(host) == nil {
					_, _ = inv.AddHost(host, parents, nil)
				} else {
					_, _ = inv.AddToGroup(inv.Host(host), name, parents) // a loop is refused by both
				}
			}
			describe(read)
		}
		if got, want := describe(read), describe(unread); got != want {
			t.Fatalf("\n got %s\nwant %s", got, want)
		}
	}
}

func TestConcurrentUse(t *testing.T) {
	inv := files{"hosts": "h[1:50]", "group_vars/g": "x: 1"}.load(t, Options{})
	var users sync.WaitGroup
	for i, host := range inv.Hosts() {
		users.Go(func() {
			_, err := inv.AddToGroup(host, "g", nil)
			if err == nil && i%10 == 0 {
				err = inv.Refresh(t.Context())
			}
			if err != nil || variables(inv, host.Name).Value("x") != 1 || len(value.Strings(inv.Groups().Value("all"))) != 50 {
				t.Error(host.Name, err)
			}
		})
	}
	users.Wait()
	expect(t, len(inv.Group("g").Hosts()), "50")
}

func BenchmarkInventory(b *testing.B) {
	for _, size := range []int{500, 5000} {
		site := files{"group_vars/all": "a: 1", "group_vars/cluster": "b: 2"}
		text := []byte("[nodes]\n")
		for i := range size {
			text = fmt.Appendf(text, "node%d ansible_host=10.0.%d.%d rack=%d\n", i, i/256, i%256, i%40)
		}
		site["hosts"] = string(text)
		sources := []string{site.write(b, b.TempDir())}
		for name, work := range map[string]func(*Inventory) error{
			"list": func(inv *Inventory) error { return inv.WriteList(io.Discard, Output{}) },
			"group_by": func(inv *Inventory) error {
				for _, host := range inv.Hosts() {
					if _, err := inv.AddToGroup(host, "cluster", nil); err != nil {
						return err
					}
					inv.Groups()
					inv.Layers(host)
				}
				return nil
			},
		} {
			b.Run(name+"/"+strconv.Itoa(size), func(b *testing.B) {
				for b.Loop() {
					inv, err := Load(b.Context(), sources, Options{})
					if err == nil {
						err = work(inv)
					}
					if err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
