package teardown

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nozzle/runner/kubernetes/humanize"
	"nozzle/runner/kubernetes/operation"
)

// operatorVersionType has no finalizer in older versions of OLM, which nevertheless deletes its cluster-wide objects.
const operatorVersionType = "clusterserviceversions.operators.coreos.com"

// describe adds the stages, the impacts and the follow-ups to a plan.
func (s *scope) describe(plan *operation.Plan, cluster *snapshot, remaining []string) {
	groups := s.groupByPhase()
	var providers []*object
	for index, current := range slices.SortedFunc(maps.Keys(groups), phase.compare) {
		plan.AddNotef("", "%d. %s: %s", index+1, current.getTitle(), formatKindCounts(groups[current]))
		for _, member := range groups[current] {
			if current.tier != consumerTier && (member.isWorkload() || member.pod != nil) && s.findOwner(member) == nil {
				providers = append(providers, member)
			}
		}
	}
	if len(groups) == 0 {
		plan.AddNotef("", "Nothing is left to delete.")
	} else if s.StripFinalizers {
		plan.AddNotef("", "Finalizers that delay a deletion for more than %s are stripped. What they guard may be left behind.",
			s.StripAfter)
	}
	plan.AddList("", "Providers, which are deleted after their consumers", describeAll(providers, (*object).String))
	plan.AddList("", "Load balancers and volumes that stay, and may block the deletion of their network or cluster", remaining)
	var unavailable []string
	for _, group := range cluster.unavailableGroups {
		unavailable = append(unavailable, group.String())
	}
	plan.AddList("", "API groups that do not respond, which blocks the deletion of every namespace until their APIService is deleted",
		slices.Sorted(slices.Values(unavailable)))

	all := cluster.listObjects()
	plan.Impacts = slices.Concat(s.listImpacts(all), s.listProviderImpacts(all))
	for _, current := range all {
		if _, isSelected := s.deployerWaves[current.uid]; isSelected && s.suspendsOnly(current) {
			plan.FollowUps = append(plan.FollowUps, fmt.Sprintf("%s is suspended. Remove these namespaces from its source, then %s.",
				current, deployerKinds[current.resource.name].resumeHint))
		}
	}
}

func formatKindCounts(objects []*object) string {
	counts := map[string]int{}
	for _, current := range objects {
		counts[current.resource.kind]++
	}
	var phrases []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		phrases = append(phrases, fmt.Sprintf("%d %s", counts[kind], kind))
	}
	return strings.Join(phrases, ", ")
}

// describeRemaining returns the load balancers and volumes that are not in the scope.
func (s *scope) describeRemaining(cluster *snapshot) []string {
	remaining := slices.DeleteFunc(cluster.listObjects(), func(o *object) bool {
		return o.volume == nil && !o.isLoadBalancer || s.contains(o)
	})
	return describeAll(remaining, func(o *object) string {
		if o.volume != nil && s.namespaces[o.volume.claimNamespace] {
			return o.String() + " (its policy is Retain; teardown_delete_retained=true deletes it)"
		}
		return o.String()
	})
}

// listImpacts returns the impacts of those objects that are in the scope, in a stable order.
func (s *scope) listImpacts(objects []*object) (impacts []operation.Impact) {
	for _, current := range objects {
		if current.hasType(namespaceType) && current.name == metav1.NamespaceDefault && s.namespaces[current.name] {
			impact := operation.Impact{Category: "Namespaces to empty", Description: current.name, Key: string(current.uid)}
			impacts = append(impacts, impact)
		}
		if !s.contains(current) {
			continue
		}
		if impact := s.buildImpact(current); impact.Category != "" {
			impacts = append(impacts, impact)
		}
	}
	slices.SortFunc(impacts, func(a, b operation.Impact) int {
		return cmp.Or(strings.Compare(a.Category, b.Category), strings.Compare(a.Description, b.Description))
	})
	return impacts
}

// buildImpact returns an impact without a category for an object that the plan only counts. An object that holds data is
// keyed by its UID. Any other is keyed by its name, so that its replacement by a controller is no drift.
func (s *scope) buildImpact(o *object) operation.Impact {
	impact := operation.Impact{Description: o.String(), Key: o.getKey()}
	switch {
	case o.hasType(namespaceType):
		impact = operation.Impact{Category: "Namespaces to delete", Description: o.name, Key: string(o.uid)}
	case o.hasType(claimType):
		impact.Category, impact.Key = "Claims to delete", string(o.uid)
	case o.volume != nil && o.volume.isRetained && o.volume.provisioner == "":
		impact.Category, impact.Key = "Volumes to delete without their storage, which no provisioner created", string(o.uid)
	case o.volume != nil:
		impact.Category, impact.Key = "Volumes to delete with their data", string(o.uid)+"/data"
	case s.suspendsOnly(o):
		impact.Category = "Deployers in other namespaces to suspend, for all that they deploy"
	case o.deployer != nil:
		impact.Category = "Deployers to delete without their cascade"
		if chart := o.deployer.generatedChart; chart != "" {
			impact.Description += " (and its generated HelmChart " + chart + ")"
		}
	case o.isLoadBalancer:
		impact.Category = "Load balancers to delete"
	case o.isAPIExtension():
		impact.Category = "API extensions to delete, which are served from these namespaces"
	case o.hasType(definitionType):
		impact.Category = "Custom resource definitions to delete"
	case triggersController(o) && !slices.ContainsFunc(s.listAncestry(o)[1:], triggersController):
		impact.Category = "Objects whose controller may delete what they manage, also outside these namespaces"
	}
	return impact
}

// triggersController reports whether a controller does work of its own when an object is deleted. Kubernetes' finalizers on
// its built-in types, and the finalizers of pods, only delay a deletion.
func triggersController(o *object) bool {
	return o.hasType(operatorVersionType) || o.pod == nil && slices.ContainsFunc(o.finalizers, func(name string) bool {
		domain, _, _ := strings.Cut(name, "/")
		isBuiltIn := !o.resource.isCustom && strings.HasSuffix("."+domain, ".kubernetes.io")
		return !isBuiltIn && name != metav1.FinalizerOrphanDependents && name != metav1.FinalizerDeleteDependents
	})
}

// listProviderImpacts covers the volumes and load balancers that stay, and that cannot be attributed to a provider.
func (s *scope) listProviderImpacts(objects []*object) (impacts []operation.Impact) {
	volumeCounts, loadBalancerCount := map[string]int{}, 0
	for _, current := range objects {
		switch {
		case s.contains(current):
		case current.isLoadBalancer:
			loadBalancerCount++
		case current.volume != nil && current.volume.driver != "":
			volumeCounts[current.volume.driver]++
		}
	}
	addImpact := func(namespace, key, dependents string) {
		impacts = append(impacts, operation.Impact{
			Category: "Providers to delete that may serve objects that stay", Key: "provider/" + namespace + "/" + key,
			Description: fmt.Sprintf("those in %s may serve %s", namespace, dependents),
		})
	}
	for _, name := range s.listNamespaces() {
		namespace := s.providers.namespaces[name]
		if namespace == nil {
			continue
		}
		if namespace.hasLoadBalancers && loadBalancerCount > 0 {
			addImpact(name, "", humanize.FormatCount(loadBalancerCount, "load balancer"))
		}
		for _, driver := range slices.Sorted(maps.Keys(volumeCounts)) {
			if len(namespace.storageIdentifiers) > 0 {
				addImpact(name, driver, humanize.FormatCount(volumeCounts[driver], "volume")+" of the driver "+driver)
			}
		}
	}
	return impacts
}
