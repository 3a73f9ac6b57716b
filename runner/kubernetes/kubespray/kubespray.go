package kubespray

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"nozzle/inventory"
	"nozzle/runner/engine"
	"nozzle/runner/playbook"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// switches are the variables whose truth kubespray takes without `| bool` on the way to deleting something.
var switches = []string{"allow_ungraceful_removal", "ignore_assert_errors", "ipv4_stack", "ipv6_stack", "enable_nodelocaldns"}

// releaseSwitches are switches in some releases only. The others apply `| bool` to them, or do not test them.
var releaseSwitches = []string{"deploy_container_engine", "enable_dual_stack_networks", "reset_restart_network"}

func checkKubespray(e *engine.Engine, book *playbook.Playbook, interactive bool) error {
	for _, play := range book.Plays {
		if play.Builtin || !usesRole(play, "kubespray_defaults", "kubespray-defaults") || !usesRole(play, "reset") {
			continue
		}
		check := checkReset
		if usesRole(play, "pre_remove", "pre-remove") {
			check = checkRemoval
		}
		if err := e.Enter(play); err != nil {
			return err
		}
		hosts, confirmation, err := check(e, play)
		if err != nil || len(hosts) == 0 {
			return err
		}
		if err := cmp.Or(checkSwitches(e, play, hosts), checkConfirmation(e, book, hosts[0], confirmation, interactive)); err != nil {
			return err
		}
	}
	return nil
}

func usesRole(play *playbook.Play, names ...string) bool {
	for task := range playbook.Tasks(play.Sections[1]) {
		if inRole(task, names...) {
			return true
		}
	}
	return false
}

func inRole(task *playbook.Task, names ...string) bool {
	return task.Role != nil && slices.Contains(names, path.Base(task.Role.Path))
}

// checkReset returns the hosts that may be reset, and the variable that confirms it.
func checkReset(e *engine.Engine, _ *playbook.Play) ([]*inventory.Host, string, error) {
	for _, name := range []string{"node", "nodes"} {
		if v, given := e.Store.Extra.Get(name); given && e.Limit == nil {
			return nil, "", refusal("kubespray's reset ignores -e %s=%s, and would wipe the whole cluster", name, value.Str(v)).
				Hintf("to reset only that, write --limit %s; to reset every host, write --limit all", value.Str(v))
		}
	}
	// The play's own pattern names groups that exist only once the playbook has run for a while.
	if e.Limit == nil {
		return e.Store.Inventory.Hosts(), "reset_confirmation", nil
	}
	hosts, err := e.Store.Inventory.Limit(*e.Limit)
	return hosts, "reset_confirmation", err
}

// checkRemoval returns the hosts to be removed, and the variable that confirms it.
func checkRemoval(e *engine.Engine, play *playbook.Play) ([]*inventory.Host, string, error) {
	node, _, err := e.Scope(&play.Around, nil).First("node")
	if err != nil {
		return nil, "", err
	}
	pattern := strings.Join(value.Strings(node), ",")
	if strings.Trim(pattern, ", \t") == "" {
		return nil, "", refusal("kubespray's remove-node was given no node; without one, older releases remove every worker").
			Hintf("write -e node=NAME, or -e node=NAME,NAME (it is `node`, not `nodes`)")
	}
	hosts, _, err := e.Store.Inventory.Match(pattern)
	if err = cmp.Or(e.Store.Inventory.CheckNames(pattern), err); err != nil {
		return nil, "", err
	}
	target, err := e.Target(play)
	if err != nil {
		return nil, "", err
	}
	if len(hosts) == 0 {
		return nil, "", refusal("-e node=%s matches no host", pattern)
	}
	for _, host := range hosts {
		if e.Limit != nil && !slices.Contains(target.Hosts, host) {
			return nil, "", refusal("the node %s is outside --limit %s, so it would not be removed", host.Name, *e.Limit).
				Hintf("add it to --limit, or leave --limit out")
		}
	}
	for _, name := range []string{"kube_control_plane", "kube-master", "etcd"} {
		if group := e.Store.Inventory.Group(name); group != nil && len(group.Hosts()) > 0 && slices.Contains(hosts, group.Hosts()[0]) {
			return nil, "", refusal("%s is the first host of %s: kubespray would wipe it, and then fail in the steps that it delegates to it",
				group.Hosts()[0].Name, name).
				Hintf("run nozzle.kube.remove_node, which works through a survivor, or put another host first in the inventory")
		}
	}
	return hosts, "skip_confirmation", nil
}

func checkSwitches(e *engine.Engine, play *playbook.Play, hosts []*inventory.Host) error {
	for _, host := range hosts {
		scope := e.Scope(&play.Around, host)
		for _, name := range slices.Concat(switches, releaseSwitches) {
			if v, _, _ := scope.Var(name); vars.ReadsAsFalse(v) && (slices.Contains(switches, name) || testsWithoutBoolFilter(play, name)) {
				return refusal("%s is the text %q for %s, and kubespray takes any text for true", name, v, host.Name).
					Hintf(`write -e '{"%s": false}', or in an INI inventory %s=False`, name, name)
			}
		}
	}
	return nil
}

// testsWithoutBoolFilter reports whether a `when` of the play has variable as an operand, with no filter but `default`.
func testsWithoutBoolFilter(play *playbook.Play, variable string) bool {
	operand := regexp.MustCompile(`\b` + variable + `(\s*\|\s*default\([^)]*\))?\s*($|\)|\band\b|\bor\b)`)
	hasOperand := func(condition any) bool { return operand.MatchString(value.Str(condition)) }
	for task := range playbook.Tasks(play.Sections[1]) {
		if slices.ContainsFunc(task.Keywords[playbook.When].All(), hasOperand) {
			return true
		}
	}
	return false
}
