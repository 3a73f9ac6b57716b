package system

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
)

type groupArgs struct {
	Name      string `arg:"name,required"`
	GID       *int   `arg:"gid"`
	State     string `arg:"state" choices:"absent,present" default:"present"`
	Force     bool   `arg:"force"`
	System    bool   `arg:"system"`
	Local     bool   `arg:"local"`
	NonUnique bool   `arg:"non_unique"`
	GIDMin    *int   `arg:"gid_min"`
	GIDMax    *int   `arg:"gid_max"`
}

func init() {
	module.Register(spec.Module{Name: "ansible.builtin.group", Summary: "Add, change or remove a group.", CheckMode: true}, group)
}

func group(ctx context.Context, c *module.Call, args *groupArgs) (module.Result, error) {
	switch err := plainName("name", args.Name); {
	case err != nil:
		return nil, err
	case args.NonUnique && args.GID == nil:
		return nil, errors.New("non_unique needs gid")
	case args.Force && args.Local:
		return nil, errors.New("force and local are mutually exclusive")
	case args.Local && (args.GIDMin != nil || args.GIDMax != nil):
		return nil, errors.New("'gid_min' and 'gid_max' can not be used with 'local'")
	}
	defer lockAccounts()()
	result := module.Result{"name": args.Name, "state": args.State}
	argv, err := args.plan(sys.NewAccounts(ctx, c.Env))
	if argv != nil && err == nil {
		err = apply(ctx, c, append(argv, args.Name)...)
	}
	if err != nil {
		return module.Result{"name": args.Name}, err
	}
	result["changed"] = argv != nil
	if now, found := sys.NewAccounts(ctx, c.Env).Group(args.Name); found {
		result["gid"], result["system"] = now.GID, args.System
	}
	return result, nil
}

// plan is the command that is needed, without the group's name, or nil.
func (args *groupArgs) plan(accounts *sys.Accounts) ([]string, error) {
	current, found := accounts.Group(args.Name)
	found = found && (!args.Local || localEntry("/etc/group", args.Name) != nil)
	if args.State == "absent" {
		return flagIf(found, append([]string{accountTool("groupdel", args.Local)}, flagIf(args.Force, "-f")...)...), nil
	}
	var renumber []string
	if args.GID != nil && (!found || current.GID != *args.GID) {
		if other, taken := accounts.GroupByID(*args.GID); taken && args.Local && other.Name != args.Name {
			return nil, fmt.Errorf("GID '%d' already exists with group '%s'", *args.GID, other.Name)
		}
		renumber = append([]string{"-g", strconv.Itoa(*args.GID)}, flagIf(args.NonUnique, "-o")...)
	}
	if !found {
		idRange := buildIDRangeOptions("GID", args.GIDMin, args.GIDMax)
		return slices.Concat([]string{accountTool("groupadd", args.Local)}, renumber, flagIf(args.System, "-r"), idRange), nil
	}
	return flagIf(renumber != nil, append([]string{accountTool("groupmod", args.Local)}, renumber...)...), nil
}

// buildIDRangeOptions overrides the range in login.defs(5) from which a new UID or GID is allocated.
func buildIDRangeOptions(idKind string, minimum, maximum *int) (options []string) {
	if minimum != nil {
		options = append(options, "-K", fmt.Sprintf("%s_MIN=%d", idKind, *minimum))
	}
	if maximum != nil {
		options = append(options, "-K", fmt.Sprintf("%s_MAX=%d", idKind, *maximum))
	}
	return options
}

// lockAccounts keeps tasks that several hosts delegate to this one from racing to add the same account.
func lockAccounts() (unlock func()) { return module.Lock("/etc/.pwd.lock") }

// accountTool is libuser's twin of a tool for local accounts, since it pays no heed to a directory service.
func accountTool(name string, local bool) string { return choose(local, "l", "") + name }

// localEntry gives the fields of a name's line in a file such as /etc/passwd, or nil.
func localEntry(path, name string) []string {
	for _, line := range fileLines(path) {
		if strings.HasPrefix(line, name+":") {
			return strings.Split(line, ":")
		}
	}
	return nil
}
