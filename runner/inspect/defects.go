package inspect

import (
	"slices"

	"nozzle/runner/kubernetes/kubespray"
	"nozzle/runner/playbook"
	"nozzle/runner/value"
)

// CheckTasks reports the loops over unknown lookups, and each playbook.Defect whose task is certain to run and to fail.
// Every other defect is a warning. It is cheap enough for every run.
func (in *Inspector) CheckTasks(book *playbook.Playbook) {
	search := &defectSearch{Inspector: in, book: book, isBeforeStart: in.engine.StartAt != ""}
	for _, play := range book.Plays {
		search.play, search.mayHaveEnded = play, false
		for _, section := range play.Sections {
			search.checkSteps(section, reachability{isCertain: true})
		}
		search.checkHandlers(play.Gained)
	}
}

// reachability is what the enclosing blocks imply for a task.
type reachability struct {
	isCertain bool
	// isRescued says that a `rescue` handles the task's failure.
	isRescued bool
}

// defectSearch visits a playbook's tasks in the order in which they run.
type defectSearch struct {
	*Inspector
	book *playbook.Playbook
	play *playbook.Play
	// isBeforeStart is true until the task that --start-at-task names.
	isBeforeStart bool
	// mayHaveEnded says that an earlier meta task may have ended the play for every host.
	mayHaveEnded bool
	// mayAddHosts says that an earlier task may change which hosts a play's pattern matches.
	mayAddHosts bool
}

type includeState struct {
	search defectSearch
	reach  reachability
}

// checkIncluded is CheckTasks for the tasks that include has loaded.
func (in *Inspector) checkIncluded(include *playbook.Task, loaded *playbook.Included) {
	state := in.includes[include]
	state.reach.isCertain = state.reach.isCertain && state.search.isCertainToRun(include)
	state.search.checkSteps(loaded.Steps, state.reach)
	state.search.checkHandlers(loaded.Gained)
}

func (s *defectSearch) checkHandlers(gained playbook.Gained) {
	for _, handler := range slices.Concat(gained.Handlers...) {
		s.checkTask(handler, reachability{})
	}
}

func (s *defectSearch) checkSteps(steps []playbook.Step, reach reachability) {
	for _, step := range steps {
		switch step := step.(type) {
		case *playbook.Block:
			s.checkSteps(step.Main, reachability{reach.isCertain, reach.isRescued || len(step.Rescue) > 0})
			s.checkSteps(step.Rescue, reachability{})
			s.checkSteps(step.Always, reach)
		case *playbook.Task:
			s.checkTask(step, reach)
		}
	}
}

func (s *defectSearch) checkTask(task *playbook.Task, reach reachability) {
	s.loopLookup(task.Loop)
	s.isBeforeStart = s.isBeforeStart && !task.IsNamed(s.engine.StartAt)
	for _, defect := range task.Defects {
		if reach.isCertain && s.isCertainToRun(task) && s.isCertainToFail(task, defect, reach) && s.mayHaveHosts() {
			s.Report(task.At, defect.Err)
		} else {
			s.engine.Store.Warn(defect.FormatWarning())
		}
	}
	if task.Kind == playbook.IncludeTasks || task.Kind == playbook.IncludeRole {
		s.includes[task] = includeState{*s, reach}
	}
	if task.Module == nil {
		return
	}
	switch task.Module.ShortName() {
	case "meta":
		s.mayHaveEnded = s.mayHaveEnded || slices.Contains([]any{"end_play", "end_batch", "end_host", "end_role"}, task.MetaAction())
	case "add_host", "group_by":
		s.mayAddHosts = true
	}
}

func (s *defectSearch) isCertainToRun(task *playbook.Task) bool {
	if s.isBeforeStart || s.mayHaveEnded || !s.engine.Tags.Selects(task.Tags) {
		return false
	}
	if slices.ContainsFunc(task.Keywords[playbook.When].All(), func(condition any) bool { return condition != true }) {
		return false
	}
	if task.Loop != nil {
		items, isList := task.Loop.Items.(*value.List)
		if !isList || len(items.Items) == 0 || !slices.Contains([]string{"", "list", "items"}, task.Loop.Lookup) {
			return false
		}
	}
	return true
}

// mayHaveHosts reports whether the play matches a host now, or may do so later: kubespray defines k8s_cluster by group_by.
func (s *defectSearch) mayHaveHosts() bool {
	target, err := s.engine.Target(s.play)
	return err != nil || len(target.Hosts) > 0 || s.mayAddHosts
}

func (s *defectSearch) isCertainToFail(task *playbook.Task, defect playbook.Defect, reach reachability) bool {
	switch {
	case defect.Kind == playbook.IgnoredArgument || defect.Kind == playbook.OmittableArgument:
		return false
	case defect.Kind == playbook.InvalidMetaAction:
		return true
	case kubespray.ResetsHosts(s.book):
		// A reset that continues without the task, such as the one that lists the mounts, fails later on a half-wiped host.
		return true
	}
	mayBeExcused := defect.Kind == playbook.InvalidArgument && task.Keywords[playbook.FailedWhen] != nil
	return !reach.isRescued && !mayBeExcused && !mayIgnoreErrors(task)
}

func mayIgnoreErrors(task *playbook.Task) bool {
	setting := task.Keywords[playbook.IgnoreErrors]
	if setting == nil {
		return false
	}
	ignores, isLiteral := value.ParseBool(setting.Value)
	return ignores || !isLiteral
}
