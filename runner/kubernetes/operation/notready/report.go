package notready

import (
	"slices"

	"nozzle/runner/kubernetes/operation"
)

// Report is what a run did. Its lists of Nodes are sorted.
type Report struct {
	// Kept are the NotReady Nodes of the plan that were not deleted.
	Deleted, Kept, Uncordoned []string
	Changed                   bool
	Warnings, FollowUps       []string
}

// BuildReport summarizes the results of a plan's steps.
func BuildReport(results []operation.StepResult) Report {
	var report Report
	var notReadyNames []string
	for _, result := range results {
		report.Changed = report.Changed || result.Changed
		for _, warning := range result.Warnings {
			report.Warnings = append(report.Warnings, result.Target+": "+warning)
		}
		report.FollowUps = append(report.FollowUps, result.FollowUps...)
		switch {
		case result.Step == cordonStepName:
			notReadyNames = append(notReadyNames, result.Target)
		case result.Step == uncordonStepName && result.Status == operation.StepSucceeded && result.Changed:
			report.Uncordoned = append(report.Uncordoned, result.Target)
		case result.Step == deleteStepName && result.Details != nil:
			report.Deleted = append(report.Deleted, result.Target)
		}
	}
	slices.Sort(notReadyNames)
	slices.Sort(report.Deleted)
	slices.Sort(report.Uncordoned)
	report.Kept = operation.ExcludeNames(slices.Compact(notReadyNames), report.Deleted)
	return report
}
