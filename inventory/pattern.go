package inventory

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"nozzle/runner/pyregex"
)

// match is the answer to a pattern.
type match struct {
	hosts     []*Host
	unmatched []string
}

// Match returns the hosts that a pattern means, in Ansible's order, and its terms that name no host or group.
func (inv *Inventory) Match(pattern string) (hosts []*Host, unmatched []string, err error) {
	inv.mutex.Lock()
	defer inv.mutex.Unlock()
	found, known := inv.graph.matches[pattern]
	if !known {
		if found, err = inv.graph.evaluate(SplitPattern(pattern)); err != nil {
			return nil, nil, err
		}
		inv.graph.matches[pattern] = found
	}
	return found.hosts, found.unmatched, nil
}

// SplitPattern lists the terms of a pattern. Commas part them; if there is none, colons and spaces do, except in an
// address or between brackets.
func SplitPattern(pattern string) []string {
	terms := strings.Split(pattern, ",")
	if len(terms) == 1 && isAddress(strings.TrimSpace(pattern)) {
		terms = strings.Fields(pattern)
	} else if len(terms) == 1 {
		terms = splitOutsideBrackets(pattern, ": \t\r\n")
	}
	for i, term := range terms {
		terms[i] = strings.TrimSpace(term)
	}
	return slices.DeleteFunc(terms, func(term string) bool { return term == "" })
}

func isAddress(text string) bool {
	_, text = cutOperator(text)
	_, err := netip.ParseAddr(text)
	_, port := SplitPort(text)
	return err == nil || port != 0 || strings.Contains(text, "::") // cut up, fd00::1* would select 1*
}

// cutOperator takes the & or ! off a term.
func cutOperator(term string) (operator byte, rest string) {
	if term != "" && (term[0] == '&' || term[0] == '!') {
		return term[0], term[1:]
	}
	return 0, term
}

func selects(term string) bool {
	operator, _ := cutOperator(term)
	return operator == 0
}

// evaluate unites the plain terms, or takes all if there is none, and then applies the others, wherever they stand.
func (g *graph) evaluate(terms []string) (result match, err error) {
	if len(terms) > 0 && !slices.ContainsFunc(terms, selects) {
		terms = append([]string{groupAll}, terms...)
	}
	var (
		chosen, excluded = map[*Host]bool{}, map[*Host]bool{}
		shared           = map[*Host]int{} // how many of the intersections so far hold the host
		intersections    int
	)
	for _, term := range terms {
		operator, expression := cutOperator(term)
		if expression == "" {
			return match{}, fmt.Errorf("a host pattern has nothing after %s", term)
		}
		hosts, known, err := g.term(expression, operator == 0)
		if err != nil {
			return match{}, err
		}
		if !known {
			result.unmatched = append(result.unmatched, expression)
		}
		for _, host := range hosts {
			switch {
			case operator == '!':
				excluded[host] = true
			case operator == '&' && shared[host] == intersections:
				shared[host]++
			case operator == 0 && !chosen[host]:
				chosen[host], result.hosts = true, append(result.hosts, host)
			}
		}
		if operator == '&' {
			intersections++
		}
	}
	result.hosts = slices.Clip(slices.DeleteFunc(result.hosts, func(host *Host) bool { return excluded[host] || shared[host] < intersections }))
	return result, nil
}

var subscriptForm = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([^~].*)\[(?:(-?\d+)|(\d+)[:-](\d*))\]$`) })

// subscript is the [2] or [0:3] after a term. Both ends count.
type subscript struct {
	first, last int
	single      bool
}

func cutSubscript(term string) (string, *subscript) {
	if !strings.HasSuffix(term, "]") {
		return term, nil
	}
	parts := subscriptForm().FindStringSubmatch(term)
	if parts == nil {
		return term, nil
	}
	first, _ := strconv.Atoi(parts[2] + parts[3]) // too large a number gives the largest
	last, _ := strconv.Atoi(cmp.Or(parts[4], strconv.Itoa(MaxHosts)))
	return parts[1], &subscript{first, last, parts[2] != ""}
}

// term returns the hosts of one term, maybe with repeats. With hostFirst, a host hides a group of the same name.
func (g *graph) term(term string, hostFirst bool) (hosts []*Host, known bool, err error) {
	if m := g.hosts[term]; m != nil && hostFirst {
		return []*Host{m.Host}, true, nil
	}
	expression, part := cutSubscript(term)
	if hosts, known, err = g.enumerate(expression); err != nil || part == nil || len(hosts) == 0 {
		return hosts, known, err
	}
	if !part.single {
		end := min(part.last, len(hosts)-1) + 1
		return hosts[min(part.first, end):end], true, nil
	}
	if part.first < -len(hosts) || part.first >= len(hosts) {
		return nil, true, fmt.Errorf("No hosts matched the subscripted pattern '%s'", term)
	}
	return []*Host{hosts[(part.first+len(hosts))%len(hosts)]}, true, nil
}

func isPlainName(expression string) bool {
	return !strings.HasPrefix(expression, "~") && !pyregex.IsGlob(expression)
}

func (g *graph) enumerate(expression string) (hosts []*Host, known bool, err error) {
	if isPlainName(expression) {
		group := g.groups[expression]
		if group != nil {
			hosts = slices.Clip(group.list().hosts)
		}
		if group == nil || strings.Contains(expression, ".") {
			if m := g.find(expression); m != nil {
				hosts = append(hosts, m.Host)
			}
		}
		return hosts, group != nil || len(hosts) > 0, nil
	}
	var compiled *pyregex.Regexp
	if text, isRegexp := strings.CutPrefix(expression, "~"); isRegexp {
		compiled, err = pyregex.Compile(text, 0)
	} else {
		compiled, err = pyregex.Glob(expression)
	}
	matches := func(name string) bool {
		var found *pyregex.Match
		if err == nil {
			found, err = compiled.Match(name)
		}
		known = known || found != nil
		return found != nil
	}
	for _, group := range g.groupOrder {
		if matches(group.Name) {
			hosts = append(hosts, group.list().hosts...)
		}
	}
	for _, m := range g.hostOrder {
		if matches(m.Name) {
			hosts = append(hosts, m.Host)
		}
	}
	if err != nil {
		return nil, false, fmt.Errorf("Invalid host list pattern %s: %w", expression, err)
	}
	return hosts, known, nil
}
