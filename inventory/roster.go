package inventory

import "math"

// roster caches the hosts of a group and its descendants. Its slices are handed out, so they only ever grow at the
// end or shrink at the front.
type roster struct {
	hosts []*Host
	names []any
	// rank numbers the groups in the order that their hosts are listed; no host is listed under a rank above last.
	rank map[*Group]int
	last int
}

const unranked = math.MaxInt

func (g *Group) list() *roster {
	if g.roster != nil {
		return g.roster
	}
	r := &roster{rank: map[*Group]int{}}
	for rank, group := range walk([]*Group{g}, func(g *Group) []*Group { return g.children }) {
		r.rank[group] = rank
		for _, m := range group.direct() {
			if r.first(m.groups) == rank && g.lists(m) {
				r.add(m, rank)
			}
		}
	}
	g.roster = r
	return r
}

func (g *Group) lists(m *member) bool { return !m.implicit || g.Name != groupAll }

func (r *roster) add(m *member, rank int) {
	r.hosts, r.names, r.last = append(r.hosts, m.Host), append(r.names, m.Name), rank
}

// first is the rank under which a host that is in these groups is listed.
func (r *roster) first(groups []*Group) int {
	first := unranked
	for _, group := range groups {
		if rank, ranked := r.rank[group]; ranked {
			first = min(first, rank)
		}
	}
	return first
}

// update follows a host's move from the groups it was in before. Hosts that group_by takes in order leave from the
// front and join at the end, which costs nothing; after any other move the roster is made anew when next read.
func (g *Group) update(m *member, before []*Group) {
	r := g.roster
	if r == nil || !g.lists(m) {
		return
	}
	from, to := r.first(before), r.first(m.groups)
	if from == to {
		return
	}
	if to < r.last || from != unranked && r.hosts[0] != m.Host {
		g.roster = nil
		return
	}
	if from != unranked {
		r.hosts, r.names = r.hosts[1:], r.names[1:]
	}
	if to != unranked {
		r.add(m, to)
	}
}

func (g *Group) dropRosters() {
	for _, group := range lineage([]*Group{g}) {
		group.roster = nil
	}
}
