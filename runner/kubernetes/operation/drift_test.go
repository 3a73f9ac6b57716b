package operation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func generatePlan(random *rand.Rand) *Plan {
	plan := &Plan{}
	for i := range 1 + random.IntN(4) {
		name := fmt.Sprint("w", i)
		plan.Targets = append(plan.Targets, Target{Name: name, NodeName: name, NodeUID: "uid", SystemUUID: "uuid", EtcdMemberIDs: []string{"e1"}})
		for j := range random.IntN(5) {
			plan.Impacts = append(plan.Impacts,
				Impact{Target: name, Category: "Lost", Description: fmt.Sprint(name, "-pod", j), Key: fmt.Sprint(j % 2)})
		}
	}
	plan.AddStep(PlannedStep{Name: "Wipe", Targets: plan.ListTargetNames(), Irreversible: true})
	return plan
}

func TestLessIsNeverDriftAndMoreAlwaysIs(t *testing.T) {
	additions := map[string]func(*Plan){
		"target":      func(plan *Plan) { plan.Targets = append(plan.Targets, Target{Name: "other"}) },
		"Node":        func(plan *Plan) { plan.Targets[0].NodeName = "other" },
		"Node UID":    func(plan *Plan) { plan.Targets[0].NodeUID = "other" },
		"system UUID": func(plan *Plan) { plan.Targets[0].SystemUUID = "other" },
		"etcd member": func(plan *Plan) { plan.Targets[0].EtcdMemberIDs = []string{"e1", "other"} },
		"step":        func(plan *Plan) { plan.AddClusterStep(PlannedStep{Name: "other", Irreversible: true}) },
		"impact": func(plan *Plan) {
			plan.Impacts = slices.Insert(plan.Impacts, 0, Impact{Target: "w0", Description: "other", Key: "0"})
		},
	}
	for seed := range uint64(100) {
		generate := func() *Plan { return generatePlan(rand.New(rand.NewPCG(seed, 0))) }
		random, reduced := rand.New(rand.NewPCG(seed, 1)), generate()
		reduced.Impacts = slices.DeleteFunc(reduced.Impacts, func(Impact) bool { return random.IntN(2) == 0 })
		random.Shuffle(len(reduced.Impacts), func(i, j int) { reduced.Impacts[i], reduced.Impacts[j] = reduced.Impacts[j], reduced.Impacts[i] })
		reduced.Targets[0].NodeName, reduced.Targets[0].NodeUID, reduced.Targets[0].EtcdMemberIDs = "", "", nil
		if drift := findDrift(generate(), reduced); len(drift) > 0 {
			t.Errorf("seed %d: expected no drift for a reduced plan, actual %q", seed, drift)
		}
		for name, add := range additions {
			extended := generate()
			add(extended)
			if drift := findDrift(generate(), extended); len(drift) != 1 || !strings.Contains(drift[0], "other") {
				t.Errorf("seed %d: expected one drift that names the other %s, actual %q", seed, name, drift)
			}
		}
	}
}

func TestRenderListsEveryImpact(t *testing.T) {
	plan := &Plan{Targets: []Target{{Name: "w1", Description: "w1: drain"}}}
	for i := range 200 {
		plan.Impacts = append(plan.Impacts, Impact{Target: "w1", Category: "Lost", Description: fmt.Sprintf("default/pod-%03d", i)})
	}
	text := plan.Render()
	for _, impact := range plan.Impacts {
		if strings.Count(text, impact.Description) != 1 {
			t.Fatalf("expected %s once, actual plan:\n%s", impact.Description, text)
		}
	}
	for line := range strings.Lines(text) {
		if len(line) > lineWidth+1 {
			t.Errorf("expected at most %d columns, actual %q", lineWidth, line)
		}
	}
}
