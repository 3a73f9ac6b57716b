package operation

import (
	"fmt"
	"slices"

	"nozzle/runner/kubernetes/object"
	"nozzle/runner/kubernetes/scheduling"
	"nozzle/runner/value"
)

// StrandingPolicy is allow_stranded_pods: the pods that may be left without a node to run on.
type StrandingPolicy struct {
	AllowAll bool
	// AllowedNames are namespaces, and pods as namespace/name.
	AllowedNames []string
}

// ParseStrandingPolicy reads a boolean or a list of names.
func ParseStrandingPolicy(option any) StrandingPolicy {
	if allowAll, isBool := value.ParseBool(option); isBool {
		return StrandingPolicy{AllowAll: allowAll}
	}
	return StrandingPolicy{AllowedNames: ParseNames(option)}
}

// GetStrandingPolicy returns the option allow_stranded_pods.
func (o *Options) GetStrandingPolicy() StrandingPolicy {
	option, _ := o.Lookup("allow_stranded_pods")
	return ParseStrandingPolicy(option)
}

// AddStrandedPods adds an impact for each stranded pod that policy allows, and a blocker for each other.
func (p *Plan) AddStrandedPods(strandedPods []scheduling.StrandedPod, policy StrandingPolicy) {
	blockerCount := len(p.Blockers)
	for _, stranded := range strandedPods {
		name := object.FormatPodName(stranded.Pod)
		if policy.AllowAll || slices.Contains(policy.AllowedNames, stranded.Pod.Namespace) || slices.Contains(policy.AllowedNames, name) {
			p.Impacts = append(p.Impacts, Impact{
				Category:    "Pods that will have no node to run on, as allow_stranded_pods permits",
				Description: fmt.Sprintf("%s (%s)", name, stranded.Reason), Key: "stranded/" + object.GetWorkloadKey(stranded.Pod),
			})
		} else {
			p.Blockf("pod %s would have no node to run on (%s)", name, stranded.Reason)
		}
	}
	if len(p.Blockers) > blockerCount {
		p.Blockf("hint: to accept that, pass -e allow_stranded_pods=true, or a list of namespaces and namespace/pod names")
	}
}
