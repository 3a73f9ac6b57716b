package removenode_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/config"
	"nozzle/runner/engine"
	"nozzle/runner/kubernetes/fakecluster"
)

func TestEngineSettingsCannotSkipOrReorderSteps(t *testing.T) {
	for _, test := range []struct {
		name      string
		configure func(*config.Config, *engine.Options)
		runs      bool
	}{
		{"free strategy", func(c *config.Config, _ *engine.Options) { c.Strategy = "free" }, true},
		{"host_pinned with one fork", func(c *config.Config, _ *engine.Options) { c.Strategy, c.Forks = "host_pinned", new(1) }, true},
		{"--step", func(_ *config.Config, o *engine.Options) { o.Step = true }, true},
		{"--skip-tags of a hook's task", func(_ *config.Config, o *engine.Options) { o.Tags.Skip = []string{"backup"} }, true},
		{"--tags of a hook's task", func(_ *config.Config, o *engine.Options) { o.Tags.Only = []string{"backup"} }, false},
		{"--start-at-task of a step", func(_ *config.Config, o *engine.Options) { o.StartAt = "Delete the Node" }, false},
		{"--start-at-task of the operation", func(_ *config.Config, o *engine.Options) { o.StartAt = "Remove nodes" }, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			e := newCluster(t)
			hook := e.WriteFile("hook.yml",
				"- debug: {msg: 'backup of {{ kube_plan.node_of[inventory_hostname] }} by {{ bin_dir }}'}\n  tags: backup")
			answers := []string{"y", "n"}
			outcome := e.Run(command{
				ExtraVariables: "node: w1,w2\npre_wipe_tasks: " + hook, Unattended: true, Configure: test.configure,
				Answer: func(string) string { answer := answers[0]; answers = answers[1:]; return answer },
			})
			if !test.runs {
				outcome.Expect(t, 1, "only as a whole")
				expectIntact(t, e, "w1", "w2")
				return
			}
			outcome.Expect(t, 0, "backup of w1 by /usr/local/bin", "backup of w2")
			expectRemoved(t, e, "w1", "w2")
			changes := e.ListHostChanges()
			firstPodRemoval := slices.IndexFunc(changes, func(change string) bool { return strings.HasSuffix(change, " pods") })
			if firstPodRemoval != 4 {
				t.Errorf("expected both hosts to unmount before either removes its pods, actual %q", changes)
			}
		})
	}
}

func TestHookThatDoesNotSucceedEverywhereStopsTheRemoval(t *testing.T) {
	for name, tasks := range map[string]string{
		"end_host":        "- meta: end_host\n  when: inventory_hostname == 'w1'",
		"end_play":        "- meta: end_play",
		"end_batch":       "- meta: end_batch",
		"failure":         "- fail:\n  when: inventory_hostname == 'w1'",
		"cleared failure": "- fail:\n  when: inventory_hostname == 'w1'\n- meta: clear_host_errors",
	} {
		for _, option := range []string{"pre_drain_tasks", "pre_wipe_tasks"} {
			t.Run(name+" in "+option, func(t *testing.T) {
				t.Parallel()
				e := newCluster(t)
				e.Run(removeUnattended("node: w1,w2\n"+option+": "+e.WriteFile("hook.yml", tasks))).Expect(t, 2, "did not run to its end")
				expectIntact(t, e, "w1", "w2")
			})
		}
	}
}

func TestImportingPlaybook(t *testing.T) {
	const importEntry = "- import_playbook: nozzle.kube.remove_node\n  vars: {node: '{{ target }}'}\n"
	const laterPlay = "- {hosts: w3, gather_facts: false, tasks: [debug: {msg: later play}]}\n"
	for _, test := range []struct {
		name, playbook string
		exitStatus     int
		isRemoved      bool
		fragments      []string
	}{
		{"plain import", importEntry + laterPlay, 0, true, []string{"later play"}},
		{"false condition", importEntry + "  when: false\n" + laterPlay, 0, false, []string{"skipping", "later play"}},
		{"condition that differs by host", importEntry + "  when: inventory_hostname == 'w1'\n", 2, false, []string{"false only for w2"}},
		{"tag never", importEntry + "  tags: never\n", 0, false, nil},
		{"target that failed earlier", "- {hosts: 'w1,w2', gather_facts: false, tasks: [{fail: , when: inventory_hostname == 'w1'}]}\n" +
			importEntry + laterPlay, 2, false, []string{"failed in an earlier play", "!later play"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			e := newCluster(t)
			outcome := e.Run(command{Playbook: e.WriteFile("site.yml", test.playbook), ExtraVariables: "target: w1,w2", Unattended: true})
			if outcome.Expect(t, test.exitStatus, test.fragments...); test.isRemoved {
				expectRemoved(t, e, "w1", "w2")
			} else {
				expectIntact(t, e, "w1", "w2")
			}
		})
	}
}

func TestInterruptDuringADrainReleasesTheCordonAndTheLease(t *testing.T) {
	t.Parallel()
	e := newCluster(t)
	e.Create(fakecluster.NewBlockingBudget("default", "web", "app", "web"))
	ctx, cancel := context.WithCancel(t.Context())
	interceptEvictions(e, func(int64, fakecluster.Request) error { cancel(); return nil })
	e.RunContext(ctx, removeUnattended("node: w2")).Expect(t, 99, "remove_node interrupted", "uncordoned")
	expectIntact(t, e, "w2")
}

func TestNoCallbackHidesThePlanOrTheSummary(t *testing.T) {
	for _, callback := range []string{"default", "yaml", "minimal", "oneline", "json"} {
		t.Run(callback, func(t *testing.T) {
			t.Parallel()
			configure := func(c *config.Config, _ *engine.Options) {
				c.StdoutCallback, c.DisplayOKHosts, c.DisplaySkippedHosts = callback, false, false
			}
			newCluster(t).Run(command{ExtraVariables: "node: w2", Unattended: true, Configure: configure}).
				Expect(t, 0, "Pods to evict: default/web-w2", "remove_node succeeded.", "Left to do:")
		})
	}
}
