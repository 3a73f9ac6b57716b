package engine

import (
	"context"
	"slices"

	"nozzle/runner/playbook"
	"nozzle/runner/value"
)

// Hook is a user's task file, loaded as a play of its own.
type Hook struct{ play *playbook.Play }

// HookResult is the outcome of a hook on one host.
type HookResult struct {
	// Completed is false if a task failed, the host was unreachable, or a meta task ended the play for the host.
	Completed, Changed bool
}

// LoadHook loads the task file at path, so that its syntax errors are reported before anything changes.
func (s *Session) LoadHook(path string) (*Hook, error) {
	tasks := value.NewList(value.DictOf("ansible.builtin.import_tasks", value.DictOf("file", path)))
	play, err := s.run.Loader.LoadPlay(value.DictOf("hosts", "all", "gather_facts", false, "tasks", tasks), s.run.Dir)
	if err != nil {
		return nil, err
	}
	play.Builtin, play.Vars = true, slices.Clip(s.run.Vars)
	play.Roles = slices.Concat(s.run.exposedRoles(), play.Roles)
	return &Hook{play}, nil
}

// RunHook runs a hook on the named hosts, with additional variables, and returns their results in the same order. The
// configured strategy, --tags, --step and --start-at-task do not apply to it. It is not safe for concurrent use.
func (s *Session) RunHook(ctx context.Context, hook *Hook, hostNames []string, variables *value.Dict) ([]HookResult, error) {
	parent := s.run.Engine
	child := &Engine{Options: parent.Options, config: parent.config, hosts: parent.hosts, custom: parent.custom}
	child.Tags, child.Step, child.StartAt = playbook.Selection{}, false, ""
	hook.play.Vars = append(hook.play.Vars, variables)
	p, err := child.newPlayRun(hook.play)
	if err != nil {
		return nil, err
	}
	p.name, p.strategy, p.maxFailPercent = s.run.name, "linear", 100
	before := make([]host, len(hostNames))
	for i, name := range hostNames {
		p.members = append(p.members, &member{host: child.hostFor(s.Store.Inventory.HostOrStranger(name))})
		before[i] = *p.members[i].host
	}
	err = p.runBatch(ctx, p.members)
	results := make([]HookResult, len(hostNames))
	for i, m := range p.members {
		// The tally is compared because `meta: clear_host_errors` resets the host's state.
		hasFailed := m.tally.Failed > before[i].tally.Failed || m.tally.Unreachable > before[i].tally.Unreachable
		results[i] = HookResult{
			Completed: m.running() && !m.failed && !hasFailed && ctx.Err() == nil, Changed: m.tally.Changed > before[i].tally.Changed,
		}
	}
	return results, err
}
