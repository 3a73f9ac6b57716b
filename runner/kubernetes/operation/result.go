package operation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/kubernetes/humanize"
)

const resultFormatVersion = 1

// Status is how a run of an operation ended.
type Status string

// The statuses. StatusRunning remains in result_file only if the process was killed.
const (
	StatusRunning     Status = "running"
	StatusSucceeded   Status = "succeeded"
	StatusPlanned     Status = "planned"
	StatusRefused     Status = "refused"
	StatusFailed      Status = "failed"
	StatusInterrupted Status = "interrupted"
)

// Result is the content of result_file.
type Result struct {
	FormatVersion int    `json:"format_version"`
	Operation     string `json:"operation"`
	Status        Status `json:"status"`
	// Changed is false only if nothing can have changed.
	Changed   bool         `json:"changed"`
	Error     string       `json:"error,omitempty"`
	Targets   []Target     `json:"targets"`
	Steps     []StepResult `json:"steps"`
	FollowUps []string     `json:"follow_ups"`
}

// complete sets the status and everything that derives from the steps. plan may be nil.
func (r *Result) complete(ctx context.Context, plan *Plan, isCheck bool, err error) {
	r.Changed = slices.ContainsFunc(r.Steps, func(step StepResult) bool { return step.Changed })
	refusal, isRefusal := errors.AsType[*RefusalError](err)
	switch {
	case err == nil && isCheck:
		r.Status = StatusPlanned
	case err == nil:
		r.Status, r.FollowUps = StatusSucceeded, append(r.FollowUps, plan.FollowUps...)
	case ctx.Err() != nil:
		r.Status = StatusInterrupted
	case isRefusal:
		r.Status, err = StatusRefused, refusal.Cause
	default:
		r.Status = StatusFailed
	}
	if plan != nil {
		r.Targets = append(r.Targets, plan.Targets...)
	}
	for _, step := range r.Steps {
		r.FollowUps = append(r.FollowUps, step.FollowUps...)
	}
	if err != nil {
		r.Error = err.Error()
	}
	if err != nil && r.Changed {
		r.FollowUps = append(r.FollowUps, "Run the same command again to finish; completed steps are skipped.")
	}
}

// renderSummary returns the text that follows the recap.
func (r *Result) renderSummary() string {
	extent := ", and nothing was changed"
	switch {
	case r.Status == StatusPlanned:
		extent = " in check mode, so nothing was changed"
	case r.Changed && r.Status == StatusSucceeded:
		extent = ""
	case r.Changed:
		extent = " after it had made changes"
	}
	lines := []string{fmt.Sprintf("%s %s%s.", r.Operation, r.Status, extent)}
	for line := range strings.Lines(r.Error) {
		lines = append(lines, indent+strings.TrimSuffix(line, "\n"))
	}
	targetLines := r.summarizeTargets()
	if r.Error != "" && targetLines != nil {
		lines = append(lines, "Done so far:")
	}
	lines = append(lines, targetLines...)
	if len(r.FollowUps) > 0 {
		lines = append(lines, "Left to do:")
	}
	for _, followUp := range r.FollowUps {
		lines = append(lines, indent+"- "+followUp)
	}
	return strings.Join(lines, "\n")
}

// summarizeTargets returns one line for each group of targets to which the same was done.
func (r *Result) summarizeTargets() (lines []string) {
	var targetNames, summaries []string
	phrasesByTarget, targetsBySummary := map[string][]string{}, map[string][]string{}
	for _, step := range r.Steps {
		if step.Summary == "" || !step.Changed {
			continue
		}
		if phrasesByTarget[step.Target] == nil {
			targetNames = append(targetNames, step.Target)
		}
		phrasesByTarget[step.Target] = append(phrasesByTarget[step.Target], step.Summary)
	}
	for _, name := range slices.Sorted(slices.Values(targetNames)) {
		summary := strings.Join(phrasesByTarget[name], ", ")
		if targetsBySummary[summary] == nil {
			summaries = append(summaries, summary)
		}
		targetsBySummary[summary] = append(targetsBySummary[summary], name)
	}
	for _, summary := range summaries {
		lines = append(lines, indent+prefixTarget(humanize.JoinNames(targetsBySummary[summary]), summary))
	}
	return lines
}
