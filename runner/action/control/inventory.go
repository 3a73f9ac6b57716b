package control

import (
	"context"
	"slices"
	"strings"

	"nozzle/inventory"
	"nozzle/runner/action"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type groupByArgs struct {
	Key     string   `arg:"key,required"`
	Parents []string `arg:"parents" default:"all"`
}

type addHostArgs struct {
	Name      string      `arg:"name,required" alias:"host,hostname"`
	Groups    []string    `arg:"groups" alias:"group,groupname"`
	Variables *value.Dict `arg:",rest"`
}

func init() {
	action.Register(spec.Module{Name: "ansible.builtin.group_by", Summary: "Put the host into a group", ReadOnly: true},
		action.Traits{Instant: true}, groupBy)
	action.Register(spec.Module{Name: "ansible.builtin.add_host", Summary: "Add a host to the inventory, for this run", ReadOnly: true},
		action.Traits{Instant: true, Once: true}, addHost)
}

func groupBy(_ context.Context, t *action.Task, args *groupByArgs) (*value.Dict, error) {
	membership := action.Membership{Group: strings.ReplaceAll(args.Key, " ", "-")}
	for _, parent := range args.Parents {
		membership.Parents = append(membership.Parents, strings.ReplaceAll(parent, " ", "-"))
	}
	t.Effects.Groups = []action.Membership{membership}
	joined := slices.Concat(t.Vars.Host().GroupNames(), t.JoinedGroups, []string{"all"})
	changed := !slices.Contains(joined, membership.Group) ||
		slices.ContainsFunc(membership.Parents, func(parent string) bool { return !slices.Contains(joined, parent) })
	return value.DictOf("changed", changed, "add_group", membership.Group, "parent_groups", membership.Parents), nil
}

// addHost changes the inventory at once: it runs on one host only, and a loop's later items must see the earlier ones.
func addHost(_ context.Context, t *action.Task, args *addHostArgs) (*value.Dict, error) {
	name, port := inventory.SplitPort(args.Name)
	if port != 0 {
		args.Variables.Set("ansible_ssh_port", port)
	}
	var groups []string
	for _, group := range args.Groups {
		if group = strings.TrimSpace(group); group != "" {
			groups = append(groups, group)
		}
	}
	changed, err := t.Vars.Store().AddHost(name, groups, args.Variables, t.Foreign)
	return value.DictOf("changed", changed, "add_host", value.DictOf("host_name", name, "groups", groups, "host_vars", args.Variables)), err
}
