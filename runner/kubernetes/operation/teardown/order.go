package teardown

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// tier orders consumers before their providers. Each tier passes through all stages before the next one starts.
type tier int

const (
	consumerTier tier = iota
	// providerStateTier holds the custom resources in a provider's namespace, and the providers that have claims.
	providerStateTier
	providerTier
	// finalTier holds the objects on which nothing depends any more.
	finalTier
)

type stage int

const (
	deployerStage stage = iota
	loadBalancerStage
	customResourceStage
	// A webhook without a backend would reject the later deletions, so it precedes every workload that may be its backend.
	apiExtensionStage
	workloadStage
	podStage
	claimStage
	volumeStage
	remainderStage
	namespaceStage
	definitionStage
)

// stageNouns name one object of each stage.
var stageNouns = [...]string{
	deployerStage: "deployer", loadBalancerStage: "load balancer", customResourceStage: "custom resource",
	apiExtensionStage: "API extension", workloadStage: "workload", podStage: "pod", claimStage: "claim", volumeStage: "volume",
	remainderStage: "other object", namespaceStage: "namespace", definitionStage: "custom resource definition",
}

// phase is a stage within a tier. It corresponds to one step.
type phase struct {
	tier  tier
	stage stage
}

func (p phase) compare(other phase) int {
	return cmp.Or(cmp.Compare(p.tier, other.tier), cmp.Compare(p.stage, other.stage))
}

func (p phase) describeObjects() string {
	if p.tier == providerStateTier && p.stage != customResourceStage {
		return stageNouns[p.stage] + "s (providers' state)"
	}
	if p.tier == providerStateTier || p.tier == providerTier {
		return stageNouns[p.stage] + "s (providers)"
	}
	return stageNouns[p.stage] + "s"
}

func (p phase) getTitle() string {
	description := p.describeObjects()
	return strings.ToUpper(description[:1]) + description[1:]
}

func (p phase) getStepName() string {
	if p.stage == deployerStage {
		return "Stop deployers"
	}
	return "Delete " + p.describeObjects()
}

// rank is an object's position in the order. Within a phase, an owner is one wave before the objects that it would recreate.
type rank struct {
	phase
	wave int
}

func (r rank) compare(other rank) int {
	return cmp.Or(r.phase.compare(other.phase), cmp.Compare(r.wave, other.wave))
}

// assignTiers determines the tiers that depend on other objects: those of providers, of their operators and of their claims.
func (s *scope) assignTiers(granted permissions) {
	isProvider, stateGroups := map[types.UID]bool{}, map[string]bool{}
	var pods []*object
	for _, current := range s.objects {
		if s.providers.workloads[current.uid] {
			isProvider[s.getRootUID(current)] = true
		}
		if current.resource.isCustom && s.providers.namespaces[current.namespace] != nil {
			stateGroups[current.resource.Group] = true
		}
		if current.pod != nil {
			pods = append(pods, current)
		}
	}
	for _, current := range pods {
		root := s.getRootUID(current)
		isProvider[root] = isProvider[root] || granted.allowsGroups(current.pod.serviceAccount, stateGroups)
		if len(current.pod.claims) > 0 {
			for _, ancestor := range s.listAncestry(current) {
				s.mountsClaims[ancestor.uid] = true
			}
		}
	}
	for uid, current := range s.objects {
		switch {
		case isProvider[uid] && (current.resource.isCustom || s.mountsClaims[uid]):
			s.rootTiers[uid] = providerStateTier
		case isProvider[uid]:
			s.rootTiers[uid] = providerTier
		case s.mountsClaims[uid] && !current.resource.isCustom:
			s.rootTiers[uid] = consumerTier
		}
	}
	s.assignClaimTiers(pods)
}

// assignClaimTiers keeps each claim until the pods that mount it and its owner have been deleted.
func (s *scope) assignClaimTiers(pods []*object) {
	for _, current := range pods {
		for _, claim := range current.pod.claims {
			s.claimTiers[claim] = max(s.claimTiers[claim], s.getRank(current).tier)
		}
	}
	for _, current := range s.objects {
		if owner := s.findOwner(current); owner != nil && current.hasType(claimType) {
			s.claimTiers[current.getQualifiedName()] = max(s.claimTiers[current.getQualifiedName()], s.getRank(owner).tier)
		}
	}
}

// getOwnTier returns the tier of a custom resource, workload or pod, regardless of its owner's. It also applies to an
// object that a provider creates during the teardown, such as the pod with which local-path-provisioner deletes a volume.
func (s *scope) getOwnTier(o *object) tier {
	assigned, isAssigned := s.rootTiers[o.uid]
	switch {
	case isAssigned:
		return assigned
	case s.providers.namespaces[o.namespace] == nil:
		return consumerTier
	case o.resource.isCustom:
		return providerStateTier
	case s.findOwner(o) != nil, o.pod != nil && len(o.pod.claims) > 0:
		return consumerTier
	}
	return providerTier
}

// getOwnPhase returns an object's phase, regardless of its owner's.
func (s *scope) getOwnPhase(o *object) phase {
	switch {
	case o.deployer != nil:
		return phase{consumerTier, deployerStage}
	case o.isLoadBalancer:
		return phase{consumerTier, loadBalancerStage}
	case o.resource.isCustom:
		return phase{s.getOwnTier(o), customResourceStage}
	case o.isAPIExtension():
		return phase{consumerTier, apiExtensionStage}
	case o.isWorkload():
		return phase{s.getOwnTier(o), workloadStage}
	case o.pod != nil:
		return phase{s.getOwnTier(o), podStage}
	case o.hasType(claimType):
		return phase{s.claimTiers[o.getQualifiedName()], claimStage}
	case o.volume != nil:
		return phase{s.claimTiers[o.volume.claimNamespace+"/"+o.volume.claimName], volumeStage}
	case o.hasType(namespaceType):
		return phase{finalTier, namespaceStage}
	case o.hasType(definitionType):
		return phase{finalTier, definitionStage}
	}
	return phase{finalTier, remainderStage}
}

// getRank returns an object's rank, which is fixed by the first call.
func (s *scope) getRank(o *object) rank {
	if cached, isCached := s.ranks[o.uid]; isCached {
		return cached
	}
	result := rank{s.getOwnPhase(o), s.deployerWaves[o.uid]}
	s.ranks[o.uid] = result // terminates a cycle of owners
	if owner := s.findOwner(o); owner != nil && !s.mayPrecede(o, owner) {
		ownerRank := s.getRank(owner)
		if result.tier = max(result.tier, ownerRank.tier); result.compare(ownerRank) <= 0 {
			result = rank{ownerRank.phase, ownerRank.wave + 1}
		}
	}
	s.ranks[o.uid] = result
	return result
}

// mayPrecede reports whether an object is deleted regardless of its owner. A pod blocks the deletion of the claims that it
// mounts, so it cannot wait for an owner that is one of them or follows them.
func (s *scope) mayPrecede(o, owner *object) bool {
	return o.deployer != nil || s.mountsClaims[o.uid] && s.getOwnPhase(owner).stage >= claimStage
}

func (s *scope) groupByPhase() map[phase][]*object {
	groups := map[phase][]*object{}
	for _, current := range s.objects {
		key := s.getRank(current).phase
		groups[key] = append(groups[key], current)
	}
	return groups
}

// containsAny reports whether items contains one of candidates.
func containsAny(items []string, candidates ...string) bool {
	return slices.ContainsFunc(candidates, func(candidate string) bool { return slices.Contains(items, candidate) })
}
