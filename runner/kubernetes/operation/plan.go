package operation

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"nozzle/runner/engine"
)

// Plan is what an operation will do. The text that the user confirms is rendered from it, and save_plan serializes it.
type Plan struct {
	FormatVersion int    `json:"format_version"`
	Operation     string `json:"operation"`
	// Cluster describes the cluster in one line. The executor sets ClusterCAHash unless the operation has.
	Cluster       string        `json:"cluster"`
	ClusterCAHash string        `json:"cluster_ca_hash"`
	Options       SavedOptions  `json:"options"`
	Targets       []Target      `json:"targets"`
	Steps         []PlannedStep `json:"steps"`
	Impacts       []Impact      `json:"impacts,omitempty"`
	Notes         []Note        `json:"notes,omitempty"`
	// FollowUps are instructions that the summary shows after success.
	FollowUps []string `json:"follow_ups,omitempty"`

	// Question is the confirmation prompt.
	Question string `json:"-"`
	// Blockers are the reasons for which the operation is refused.
	Blockers []error `json:"-"`
	// FailedHosts are hosts that are left out of Targets and fail the run, while the other hosts proceed.
	FailedHosts []InspectedHost `json:"-"`
}

// Target is a host, Node or namespace that a plan acts on. A change of its identifiers after confirmation is drift.
type Target struct {
	// Name is the name in the recap: an inventory host's, if the target has one.
	Name string `json:"name"`
	// Description is the target's line in the plan. A target without one is not listed.
	Description   string    `json:"description,omitempty"`
	NodeName      string    `json:"node_name,omitempty"`
	NodeUID       types.UID `json:"node_uid,omitempty"`
	SystemUUID    string    `json:"system_uuid,omitempty"`
	EtcdMemberIDs []string  `json:"etcd_member_ids,omitempty"`
}

// PlannedStep is a step with its targets. The executor finishes it on all of them before it starts the next.
type PlannedStep struct {
	// Name is part of the saved plan format if the step is irreversible, as Impact.Key is: drift is detected by them.
	Name string `json:"name"`
	// Targets are names from Plan.Targets, or of other hosts that the step reconfigures. A step without targets runs
	// once, for a target named localhost, and acts for the whole plan.
	Targets []string `json:"targets,omitempty"`
	// Irreversible disables the rollback of earlier steps on each target on which this step starts.
	Irreversible bool `json:"irreversible,omitempty"`
	// Sequential processes one target at a time, and stops at the first failure.
	Sequential bool `json:"sequential,omitempty"`
	// IsolateFailures excludes a target that fails from the later steps, instead of stopping the operation.
	IsolateFailures bool `json:"-"`
	// EventReason is the reason of the Kubernetes Event that records a change to a target's Node, or empty for none.
	EventReason string `json:"-"`
	// Exactly one of Step and Hook is set.
	Step Step         `json:"-"`
	Hook *engine.Hook `json:"-"`
}

// Impact is a loss or risk that the user must confirm. A plan has drifted if it has more impacts with some Key than the
// confirmed plan had, so an object that a controller replaces should be keyed by that controller.
type Impact struct {
	// Target is the name of a target, or empty for the cluster.
	Target string `json:"target,omitempty"`
	// Category is the heading under which Description is listed.
	Category    string `json:"category"`
	Description string `json:"description"`
	Key         string `json:"key"`
}

// Note is information in a plan that is not compared for drift.
type Note struct {
	// Target is the name of a target, or empty for the cluster.
	Target string   `json:"target,omitempty"`
	Text   string   `json:"text"`
	Items  []string `json:"items,omitempty"`
}

// AddNotef adds a sentence under a target, or about the cluster if targetName is empty.
func (p *Plan) AddNotef(targetName, format string, arguments ...any) {
	p.Notes = append(p.Notes, Note{Target: targetName, Text: fmt.Sprintf(format, arguments...)})
}

// AddList adds a note that lists items under a heading, unless there are none.
func (p *Plan) AddList(targetName, heading string, items []string) {
	if len(items) > 0 {
		p.Notes = append(p.Notes, Note{Target: targetName, Text: heading, Items: items})
	}
}

// Block adds a reason to refuse the operation. A nil error is ignored.
func (p *Plan) Block(err error) {
	if err != nil {
		p.Blockers = append(p.Blockers, err)
	}
}

// Blockf is Block with a formatted reason.
func (p *Plan) Blockf(format string, arguments ...any) { p.Block(fmt.Errorf(format, arguments...)) }

// AddStep adds a step, unless it has no targets.
func (p *Plan) AddStep(step PlannedStep) {
	if len(step.Targets) > 0 {
		p.Steps = append(p.Steps, step)
	}
}

// AddClusterStep adds a step that runs once.
func (p *Plan) AddClusterStep(step PlannedStep) { p.Steps = append(p.Steps, step) }

// FindTarget returns the named target, or nil.
func (p *Plan) FindTarget(name string) *Target {
	index := slices.IndexFunc(p.Targets, func(target Target) bool { return target.Name == name })
	if index < 0 {
		return nil
	}
	return &p.Targets[index]
}

// ListTargetNames returns the names of the targets.
func (p *Plan) ListTargetNames() []string {
	names := make([]string, len(p.Targets))
	for i, target := range p.Targets {
		names[i] = target.Name
	}
	return names
}

// CheckBlockers returns a *RefusalError if the plan has blockers.
func (p *Plan) CheckBlockers() error {
	if len(p.Blockers) == 0 {
		return nil
	}
	return &RefusalError{errors.Join(p.Blockers...)}
}

// RefusalError means that an operation was not started because of its options, its plan or a missing confirmation.
type RefusalError struct{ Cause error }

func (e *RefusalError) Error() string { return "refused, and nothing was changed: " + e.Cause.Error() }
func (e *RefusalError) Unwrap() error { return e.Cause }
