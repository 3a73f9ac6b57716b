package operation

import (
	"fmt"
	"path/filepath"
	"slices"

	"nozzle/runner/engine"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// Hook is a user's task file, with the hosts whose variables name it.
type Hook struct {
	name      string
	hostNames []string
	tasks     *engine.Hook
}

// LoadHooks loads the task files that an option names for each host: one or a list, relative to the working directory.
// Hosts with equal lists share their hooks, so that a run_once task runs once for them.
func (r *Request) LoadHooks(hostNames []string, optionName string) (hooks []Hook) {
	var pathLists, hostGroups [][]string
	for _, hostName := range hostNames {
		option, _ := r.GetOptions(hostName).Lookup(optionName)
		paths := value.Strings(option)
		index := slices.IndexFunc(pathLists, func(other []string) bool { return slices.Equal(paths, other) })
		if index < 0 {
			index, pathLists, hostGroups = len(pathLists), append(pathLists, paths), append(hostGroups, nil)
		}
		hostGroups[index] = append(hostGroups[index], hostName)
	}
	for index, paths := range pathLists {
		for _, path := range paths {
			tasks, err := r.loadTaskFile(path)
			if err != nil {
				r.GetOptions(hostGroups[index][0]).Reject(optionName, fmt.Errorf("%s must name task files: %w", optionName, err))
			}
			hooks = append(hooks, Hook{optionName + " " + path, hostGroups[index], tasks})
		}
	}
	return hooks
}

func (r *Request) loadTaskFile(path string) (*engine.Hook, error) {
	content, err := source.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r.referringTexts[string(content)] = true
	absolutePath, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	return r.session.LoadHook(absolutePath)
}

// AddHooks adds a step for each hook. Anything but success on all its hosts stops the operation.
func (p *Plan) AddHooks(hooks []Hook) {
	for _, hook := range hooks {
		p.AddStep(PlannedStep{Name: hook.name, Targets: hook.hostNames, Hook: hook.tasks})
		for _, hostName := range hook.hostNames {
			p.AddNotef(hostName, "Run %s", hook.name)
		}
	}
}
