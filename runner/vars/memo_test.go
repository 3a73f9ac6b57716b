package vars

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"nozzle/inventory"
	"nozzle/runner/compat"
	"nozzle/runner/config"
	_ "nozzle/runner/jinja/filter"
	"nozzle/runner/value"
	"nozzle/runner/yamldoc"
)

const variableCount = 7

// definition returns a maker of one random value, so that a copy with no memory can be had. It reads only variables below n.
func definition(r *rand.Rand, n int) func() any {
	other := func() string { return fmt.Sprint("v", r.IntN(max(n, 1))) }
	plain := []any{1, 2, 1.0, true, "1", "[1]", "false", nil}[r.IntN(8)]
	text := []string{
		"{{ " + other() + " }}",
		"{{ " + other() + " | default('none') }}",
		"{{ " + other() + " | to_json }}",
		"{{ " + other() + " if " + other() + " is defined else inventory_hostname }}",
		"{{ not " + other() + " }}",
		"{{ hostvars.a." + other() + " | default(0) }}",
		"{{ groups.all | map('extract', hostvars, '" + other() + "') | select('defined') | list }}",
		"{{ lookup('vars', '" + other() + "', default=3) }}",
		"{{ vars." + other() + " | default(4) }}",
		"{{ groups.all | length }}{{ group_names }}",
		"{{ " + other() + ".member | default(5) }}",
		"{{ " + other() + "[1] | default(6) }}",
		"{{ [" + other() + ", 1 // " + other() + "] }}",
		"{{ [" + other() + " | from_json, omit] }}",
	}[r.IntN(14)]
	switch shape := r.IntN(6); {
	case n == 0 || shape == 0:
		return func() any { return plain }
	case shape == 1:
		return func() any { return value.NewList(plain, &value.Template{Source: text}) }
	case shape == 2:
		return func() any { return value.DictOf("plain", plain, "member", &value.Template{Source: text}) }
	}
	return func() any { return &value.Template{Source: text} }
}

// world is a store and two places in a playbook.
type world struct {
	store  *Store
	places [2]*Layers
}

func newWorld(t *testing.T, behaviour compat.Behaviour, steps []func(*world)) *world {
	t.Helper()
	hosts, err := inventory.Load(t.Context(), []string{"a,b"}, inventory.Options{})
	if err != nil {
		t.Fatal(err)
	}
	store, err := NewStore(t.Context(), Options{
		Inventory: hosts, Loader: &yamldoc.Loader{}, Warn: func(string) {},
		Config: &config.Config{ErrorOnUndefinedVars: true, InjectFactsAsVars: true, Behaviour: behaviour},
	})
	if err != nil {
		t.Fatal(err)
	}
	w := &world{store, [2]*Layers{{}, {}}}
	for _, step := range steps {
		step(w)
	}
	return w
}

func randomChange(r *rand.Rand) func(*world) {
	n := r.IntN(variableCount)
	name, host, place := fmt.Sprint("v", n), []string{"a", "b"}[r.IntN(2)], r.IntN(2)
	written, plain, newcomer := definition(r, n), definition(r, 0), fmt.Sprint("h", r.IntN(3))
	shared := func(w *world) {
		layer := value.DictOf(name, written())
		for _, layers := range w.places {
			layers.Defaults = append(layers.Defaults, layer)
		}
	}
	return []func(*world){
		shared, shared, shared, shared,
		func(w *world) { w.places[place].Declared = []*value.Dict{value.DictOf(name, written())} },
		func(w *world) { w.store.Include(w.store.Inventory.Host(host), value.DictOf(name, written())) },
		func(w *world) {
			w.store.Set(w.store.Inventory.Host(host), value.DictOf(name, plain()), value.DictOf(name, written()), false)
		},
		func(w *world) { w.store.AddFacts(w.store.Inventory.Host(host), value.DictOf(name, plain()), false) },
		func(w *world) { _ = w.store.ClearFacts(w.store.Inventory.Host(host)) },
		func(w *world) { _, _ = w.store.AddHost(newcomer, []string{name}, value.DictOf(name, plain()), false) },
	}[r.IntN(10)]
}

func (w *world) show(host string, place, n int) string {
	scope, name := w.store.Scope(w.store.Inventory.Host(host), w.places[place]), fmt.Sprint("v", n)
	v, err := scope.Expression(name)
	holds, fault := scope.Holds("not " + name)
	return fmt.Sprint(value.Repr(v), err != nil, holds, fault != nil)
}

func TestMemoizedResultEqualsFreshResult(t *testing.T) {
	t.Run("default", func(t *testing.T) { checkMemoization(t, 0) })
	t.Run("newest", func(t *testing.T) { checkMemoization(t, newestBehaviour) })
}

func checkMemoization(t *testing.T, behaviour compat.Behaviour) {
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 0))
		var steps []func(*world)
		used := newWorld(t, behaviour, nil)
		for range 25 {
			steps = append(steps, randomChange(r))
			steps[len(steps)-1](used)
			var hosts sync.WaitGroup
			for _, host := range []string{"a", "b"} {
				place := r.IntN(2)
				for n := range variableCount {
					expected := newWorld(t, behaviour, steps).show(host, place, n)
					hosts.Go(func() {
						if actual := used.show(host, place, n); actual != expected {
							t.Errorf("seed %d, step %d, v%d on %s: expected %s, actual %s", seed, len(steps), n, host, expected, actual)
						}
					})
				}
			}
			hosts.Wait()
		}
	}
}
