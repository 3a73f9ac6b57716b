package system

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
)

type userArgs struct {
	Name       string    `arg:"name,required" alias:"user"`
	State      string    `arg:"state" choices:"absent,present" default:"present"`
	UID        *int      `arg:"uid"`
	UIDMin     *int      `arg:"uid_min"`
	UIDMax     *int      `arg:"uid_max"`
	NonUnique  bool      `arg:"non_unique"`
	Group      string    `arg:"group"`
	Groups     *[]string `arg:"groups"`
	Append     bool      `arg:"append"`
	Comment    *string   `arg:"comment"`
	Shell      *string   `arg:"shell"`
	SEUser     string    `arg:"seuser"`
	System     bool      `arg:"system"`
	Local      bool      `arg:"local"`
	Force      bool      `arg:"force"`
	Remove     bool      `arg:"remove"`
	Home       string    `arg:"home,path"`
	CreateHome bool      `arg:"create_home" alias:"createhome" default:"true"`
	MoveHome   bool      `arg:"move_home"`
	Skeleton   string    `arg:"skeleton"`
	Umask      string    `arg:"umask"`
	passwordArgs
	sshKeyArgs
	// These apply to other systems than Linux, where Ansible passes over them too.
	Hidden        bool   `arg:"hidden"`
	LoginClass    string `arg:"login_class"`
	Profile       string `arg:"profile"`
	Authorization string `arg:"authorization"`
	Role          string `arg:"role"`
}

func init() {
	module.Register(spec.Module{Name: "ansible.builtin.user", Summary: "Add, change or remove a user account.", CheckMode: true}, user)
}

// userTask is one call's work on one account.
type userTask struct {
	*userArgs
	call     *module.Call
	accounts *sys.Accounts
	result   module.Result
}

func user(ctx context.Context, c *module.Call, args *userArgs) (module.Result, error) {
	if err := errors.Join(plainName("name", args.Name), args.checkPassword(c)); err != nil {
		return nil, err
	}
	if args.Umask != "" && args.Local {
		return nil, errors.New("umask does not go with local")
	}
	if args.Local && (args.UIDMin != nil || args.UIDMax != nil) {
		return nil, errors.New("'uid_min' and 'uid_max' can not be used with 'local'")
	}
	if args.SEUser != "" && c.Behaviour.Has(compat.RevisedModuleChecks) && sys.SELinuxLabel("/") == "" {
		c.Warnf("'seuser' is set to '%s' but SELinux is not enabled on this system. The 'seuser' parameter will be ignored.", args.SEUser)
		args.SEUser = ""
	}
	if args.Append && args.Groups == nil {
		if c.Behaviour.Has(compat.RevisedModuleChecks) {
			return nil, errors.New("append is True but all of the following are missing: groups")
		}
		c.Warnf("'append' is set, but no 'groups' are specified. Use 'groups' to say which to add.")
	}
	if args.Shell != nil { // not flagged as a path, which would anchor a bare name at the working directory
		*args.Shell = c.Env.ExpandPath(*args.Shell)
	}
	defer lockAccounts()()
	t := &userTask{args, c, sys.NewAccounts(ctx, c.Env), module.Result{"name": args.Name, "state": args.State, "changed": false}}
	if err := t.converge(ctx); err != nil {
		return module.Result{"name": args.Name}, err
	}
	return t.result, nil
}

func (t *userTask) converge(ctx context.Context) (err error) {
	account, found := t.accounts.User(t.Name)
	found = found && (!t.Local || localEntry("/etc/passwd", t.Name) != nil)
	switch {
	case t.State == "absent" && !found:
		return nil
	case t.State == "absent":
		t.result["force"], t.result["remove"] = t.Force, t.Remove
		return t.delete(ctx, account)
	case found:
		t.result["append"], t.result["move_home"] = t.Append, t.MoveHome
		err = t.modify(ctx, account)
	case t.call.Check: // its groups may be ones that an earlier task would have made
		t.result["changed"] = true
		return nil
	default:
		t.result["system"], t.result["create_home"] = t.System, t.CreateHome
		err = t.create(ctx)
	}
	if err != nil {
		return err
	}
	if err := t.setPassword(ctx, !found); err != nil {
		return err
	}
	if err := t.setAging(ctx); err != nil {
		return err
	}
	if account, found = sys.NewAccounts(ctx, t.call.Env).User(t.Name); !found {
		return fmt.Errorf("failed to look up user name: %s", t.Name)
	}
	t.result["uid"], t.result["group"], t.result["comment"] = account.UID, account.GID, account.Comment
	t.result["home"], t.result["shell"] = account.Home, account.Shell
	if t.call.Behaviour.Has(compat.ExtendedResultKeys) {
		primary, _ := t.accounts.GroupByID(account.GID)
		supplementary := slices.DeleteFunc(listLocalMemberships(t.Name), func(name string) bool { return name == primary.Name })
		t.result["groups"] = strings.Join(supplementary, ",")
	} else if t.Groups != nil {
		t.result["groups"] = strings.Join(*t.Groups, ",")
	}
	if err := t.ensureHome(ctx, account); err != nil {
		return err
	}
	return t.ensureSSHKey(ctx, account)
}

// change runs one of the account tools, except in check mode, and keeps what it said.
func (t *userTask) change(ctx context.Context, command sys.Command) error {
	t.result["changed"] = true
	if t.call.Check {
		return nil
	}
	command.Env = command.Env.With("TZ=UTC") // some releases read a date as local time
	outcome, err := command.Run(ctx)
	if err == nil && outcome.Status != 0 {
		return &sys.ExitError{Argv: command.Argv, Outcome: outcome}
	}
	for key, said := range map[string]string{"stdout": outcome.Stdout, "stderr": outcome.Stderr} {
		if said != "" {
			t.result[key] = said
		}
	}
	return err
}

// tool prepares useradd or one of its kin for this account.
func (t *userTask) tool(name string, options ...string) sys.Command {
	return t.call.Tool(slices.Concat([]string{accountTool(name, t.Local)}, options, []string{t.Name})...)
}

func (t *userTask) delete(ctx context.Context, account sys.User) error {
	// userdel -r deletes through mounts, and with -f even a home such as / or /bin, which system accounts have.
	if t.Remove && exists(account.Home) {
		if err := sys.ForeseeRemoveTree(account.Home); err != nil && (t.Force || ownedBy(account.Home, account.UID)) {
			return fmt.Errorf("the home of %s cannot be removed safely: %w", t.Name, err)
		}
	}
	return t.change(ctx, t.tool("userdel", slices.Concat(flagIf(t.Force && !t.Local, "-f"), flagIf(t.Remove, "-r"))...))
}

func (t *userTask) findGroup(nameOrID string) (sys.Group, error) {
	found, ok := t.accounts.Group(nameOrID)
	if gid, err := strconv.Atoi(nameOrID); err == nil && !ok {
		found, ok = t.accounts.GroupByID(gid)
	}
	if !ok {
		return found, fmt.Errorf("Group %s does not exist", nameOrID)
	}
	return found, nil
}

// differences are the options of useradd and usermod that turn an account into the one asked for. nil is a new account.
func (t *userTask) differences(current *sys.User) (options []string, err error) {
	if t.UID != nil && (current == nil || current.UID != *t.UID) {
		options = append([]string{"-u", strconv.Itoa(*t.UID)}, flagIf(t.NonUnique, "-o")...)
	}
	if t.Group != "" {
		primary, err := t.findGroup(t.Group)
		if err != nil {
			return nil, err
		}
		options = append(options, flagIf(current == nil || current.GID != primary.GID, "-g", strconv.Itoa(primary.GID))...)
	}
	if t.Comment != nil && (current == nil || current.Comment != *t.Comment) {
		options = append(options, "-c", *t.Comment)
	}
	if t.Home != "" && (current == nil || current.Home != t.Home) {
		options = slices.Concat(options, []string{"-d", t.Home}, flagIf(current != nil && t.MoveHome, "-m"))
	}
	if t.Shell != nil && (current == nil || current.Shell != *t.Shell) {
		options = append(options, "-s", *t.Shell)
	}
	return options, nil
}

func (t *userTask) create(ctx context.Context) error {
	options, err := t.differences(nil)
	if err != nil {
		return err
	}
	groups, err := t.wantedGroups()
	if err != nil {
		return err
	}
	_, nameTaken := t.accounts.Group(t.Name)
	options = slices.Concat(options,
		flagIf(t.Group == "" && nameTaken, choose(t.Local, "-n", "-N")),
		flagIf(len(groups) > 0 && !t.Local, "-G", strings.Join(groups, ",")),
		flagIf(t.SEUser != "", "-Z", t.SEUser),
		flagIf(t.System, "-r"),
		buildIDRangeOptions("UID", t.UIDMin, t.UIDMax),
		flagIf(!t.CreateHome, "-M"),
		flagIf(t.CreateHome && !t.Local, "-m"),
		flagIf(t.CreateHome && t.Skeleton != "", "-k", t.Skeleton),
		flagIf(t.CreateHome && t.Umask != "", "-K", "UMASK="+t.Umask))
	if err := t.makeHomeParents(); err != nil {
		return err
	}
	if err := t.change(ctx, t.tool("useradd", options...)); err != nil || !t.Local {
		return err
	}
	return t.setGroups(ctx, groups)
}

func (t *userTask) modify(ctx context.Context, current sys.User) error {
	options, err := t.differences(&current)
	if err != nil {
		return err
	}
	groups, err := t.wantedGroups()
	if err != nil {
		return err
	}
	if len(options) > 0 {
		if err := t.change(ctx, t.tool("usermod", options...)); err != nil {
			return err
		}
	}
	return t.setGroups(ctx, groups)
}

// wantedGroups gives the names of the supplementary groups asked for, all of which must exist.
func (t *userTask) wantedGroups() (names []string, err error) {
	if t.Groups == nil {
		return nil, nil
	}
	for given := range strings.SplitSeq(strings.Join(*t.Groups, ","), ",") {
		if given = strings.TrimSpace(given); given != "" {
			found, err := t.findGroup(given)
			if err != nil {
				return nil, err
			}
			names = append(names, found.Name)
		}
	}
	return names, nil
}

// listLocalMemberships returns the groups in /etc/group that list userName as a member.
func listLocalMemberships(userName string) (groupNames []string) {
	for _, line := range fileLines("/etc/group") {
		if fields := strings.Split(line, ":"); len(fields) == 4 && slices.Contains(strings.Split(fields[3], ","), userName) {
			groupNames = append(groupNames, fields[0])
		}
	}
	return groupNames
}

func (t *userTask) setGroups(ctx context.Context, requestedGroups []string) error {
	if t.Groups == nil {
		return nil
	}
	// The tools edit only /etc/group, so only there can a membership be taken away.
	leave := slices.DeleteFunc(listLocalMemberships(t.Name), func(name string) bool { return t.Append || slices.Contains(requestedGroups, name) })
	join := slices.DeleteFunc(slices.Clone(requestedGroups), func(name string) bool {
		found, _ := t.accounts.Group(name)
		return slices.Contains(found.Members, t.Name)
	})
	switch {
	case len(join)+len(leave) == 0:
		return nil
	case !t.Local && len(leave) == 0:
		return t.change(ctx, t.tool("usermod", "-a", "-G", strings.Join(join, ",")))
	case !t.Local:
		return t.change(ctx, t.tool("usermod", "-G", strings.Join(requestedGroups, ",")))
	}
	for i, name := range slices.Concat(join, leave) {
		if err := t.change(ctx, t.call.Tool("lgroupmod", choose(i < len(join), "-M", "-m"), t.Name, name)); err != nil {
			return err
		}
	}
	return nil
}
