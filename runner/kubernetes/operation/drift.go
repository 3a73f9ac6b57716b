package operation

import (
	"fmt"
	"slices"
	"strings"
)

// findDrift describes each way in which current would do more than confirmed. Work that has become unnecessary is no drift.
func findDrift(confirmed, current *Plan) []string {
	return slices.Concat(findTargetDrift(confirmed.Targets, current.Targets), findStepDrift(confirmed.Steps, current.Steps),
		describeImpacts(findExcessImpacts(confirmed.Impacts, current.Impacts)))
}

func indexTargets(targets []Target) map[string]Target {
	byName := make(map[string]Target, len(targets))
	for _, target := range targets {
		byName[target.Name] = target
	}
	return byName
}

func findTargetDrift(confirmed, current []Target) (drift []string) {
	confirmedByName := indexTargets(confirmed)
	for _, target := range current {
		previous, isConfirmed := confirmedByName[target.Name]
		if !isConfirmed {
			drift = append(drift, target.Name+" was not a target")
			continue
		}
		compare := func(attribute, planned, observed string) {
			if observed != "" && observed != planned {
				drift = append(drift, fmt.Sprintf("%s: its %s is %q, and was %q", target.Name, attribute, observed, planned))
			}
		}
		compare("Node", previous.NodeName, target.NodeName)
		compare("Node UID", string(previous.NodeUID), string(target.NodeUID))
		compare("system UUID", previous.SystemUUID, target.SystemUUID)
		for _, memberID := range target.EtcdMemberIDs {
			if !slices.Contains(previous.EtcdMemberIDs, memberID) {
				compare("etcd member", strings.Join(previous.EtcdMemberIDs, ","), memberID)
			}
		}
	}
	return drift
}

func findStepDrift(confirmed, current []PlannedStep) (drift []string) {
	type stepOnTarget struct{ stepName, targetName string }
	isConfirmed := map[stepOnTarget]bool{}
	for _, step := range confirmed {
		for _, targetName := range step.listTargetNames() {
			isConfirmed[stepOnTarget{step.Name, targetName}] = true
		}
	}
	for _, step := range current {
		for _, targetName := range step.listTargetNames() {
			if step.Irreversible && !isConfirmed[stepOnTarget{step.Name, targetName}] {
				drift = append(drift, fmt.Sprintf("%s: the step %q was not planned", targetName, step.Name))
			}
		}
	}
	return drift
}

// findExcessImpacts returns the observed impacts beyond the confirmed number for their key. Among impacts with one key,
// those whose description is unchanged count as the confirmed ones.
func findExcessImpacts(confirmed, observed []Impact) (excess []Impact) {
	type impactKey struct{ target, key string }
	remainingCounts, isUnchanged := map[impactKey]int{}, map[Impact]bool{}
	for _, impact := range confirmed {
		remainingCounts[impactKey{impact.Target, impact.Key}]++
		isUnchanged[impact] = true
	}
	for _, selectsUnchanged := range []bool{true, false} {
		for _, impact := range observed {
			if isUnchanged[impact] != selectsUnchanged {
				continue
			}
			key := impactKey{impact.Target, impact.Key}
			if remainingCounts[key] == 0 {
				excess = append(excess, impact)
			} else {
				remainingCounts[key]--
			}
		}
	}
	return excess
}

func describeImpacts(impacts []Impact) (descriptions []string) {
	for _, impact := range impacts {
		descriptions = append(descriptions, strings.TrimPrefix(impact.Target+": "+impact.Category+": "+impact.Description, ": "))
	}
	return descriptions
}
