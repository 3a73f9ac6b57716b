package engine

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"nozzle/inventory"
	"nozzle/runner/playbook"
	"nozzle/runner/source"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// Target is whom a play is for.
type Target struct {
	Name     string
	Patterns []string
	Hosts    []*inventory.Host
}

// Target works out a play's hosts from the inventory as it stands, without running anything.
func (e *Engine) Target(play *playbook.Play) (Target, error) {
	p, err := e.newPlayRun(play)
	if err != nil {
		return Target{}, err
	}
	return p.target()
}

func (p *playRun) target() (Target, error) {
	at := p.Written.PositionOf("hosts")
	written, err := p.scope().Resolve(p.Written.Value("hosts"))
	if err != nil {
		return Target{}, &PlaybookError{source.Locate(at, fmt.Errorf("The field 'hosts' has an invalid value: %w", err))}
	}
	target := Target{Patterns: value.Strings(written)}
	pattern := strings.Join(target.Patterns, ",")
	if target.Name = pattern; value.Truth(p.Written.Value("name")) {
		target.Name = displayName(p.scope(), p.Written.Value("name"))
	}
	hosts, unmatched, err := p.Store.Inventory.Match(pattern)
	if err == nil {
		err = p.checkUnmatched(unmatched)
	}
	if err == nil {
		hosts, err = p.limit(hosts)
	}
	if err == nil {
		target.Hosts, err = p.order(hosts)
	}
	return target, source.Locate(at, err)
}

// checkUnmatched lets a playbook's own patterns match nothing, but not a name that was typed on the command line.
func (p *playRun) checkUnmatched(terms []string) error {
	_, fromVariables := p.Written.Value("hosts").(*value.Template)
	for _, term := range terms {
		if fromVariables && p.typedOnCommandLine(term) {
			if err := p.Store.Inventory.CheckNames(term); err != nil {
				return err
			}
		}
		message := "Could not match supplied host pattern, ignoring: " + term
		switch p.config.HostPatternMismatch {
		case "error":
			return source.Errorf(source.Position{}, "%s", message)
		case "warning":
			p.warn(message)
		}
	}
	return nil
}

func (p *playRun) typedOnCommandLine(term string) bool {
	separator := func(r rune) bool { return strings.ContainsRune(",:!& \t\r\n", r) }
	for name, v := range p.Store.Extra.Named() {
		if strings.Contains(value.Str(p.Written.Value("hosts")), name) {
			v, _, _ = p.scope().Var(name) // it may be a template, such as an env lookup
		}
		for _, item := range value.Items(v) {
			if text, ok := item.(string); ok && slices.Contains(strings.FieldsFunc(text, separator), strings.TrimLeft(term, "!&")) {
				return true
			}
		}
	}
	return false
}

func (e *Engine) limit(hosts []*inventory.Host) ([]*inventory.Host, error) {
	if e.Limit == nil {
		return slices.Clone(hosts), nil
	}
	allowed, err := e.Store.Inventory.Limit(*e.Limit)
	names := make(map[string]bool, len(allowed))
	for _, h := range allowed {
		names[h.Name] = true
	}
	return slices.DeleteFunc(slices.Clone(hosts), func(h *inventory.Host) bool { return !names[h.Name] }), err
}

func (p *playRun) order(hosts []*inventory.Host) ([]*inventory.Host, error) {
	order, err := playSetting(p, "order", "inventory")
	switch order {
	case "inventory", "reverse_inventory":
	case "sorted", "reverse_sorted":
		slices.SortFunc(hosts, func(a, b *inventory.Host) int { return cmp.Compare(a.Name, b.Name) })
	case "shuffle":
		rand.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	default:
		err = cmp.Or(err, error(source.Errorf(p.Written.PositionOf("order"), "Invalid 'order' specified for inventory hosts: %s", order)))
	}
	if strings.HasPrefix(order, "reverse_") {
		slices.Reverse(hosts)
	}
	return hosts, err
}

// batchSizes splits a number of hosts as `serial` says. Its last entry repeats.
func batchSizes(scope *vars.Scope, written any, hosts int) ([]int, error) {
	serial, err := scope.Resolve(written)
	if err != nil {
		return nil, err
	}
	entries := value.Strings(vars.DropOmitted(serial))
	if len(entries) == 0 || serial == vars.Omit {
		entries = []string{"0"}
	}
	var sizes []int
	for left := hosts; left > 0; left -= sizes[len(sizes)-1] {
		entry := entries[min(len(sizes), len(entries)-1)]
		number, isPercentage := strings.CutSuffix(strings.TrimSpace(entry), "%")
		size, err := strconv.Atoi(number)
		if err != nil {
			return nil, fmt.Errorf("serial takes numbers and percentages, not %q", entry)
		}
		if isPercentage {
			size = max(1, size*hosts/100)
		}
		if size <= 0 || size > left {
			size = left
		}
		sizes = append(sizes, size)
	}
	return sizes, nil
}
