package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type subversionArgs struct {
	Repo          string `arg:"repo,required" alias:"name,repository"`
	Dest          string `arg:"dest,path"`
	Revision      string `arg:"revision" alias:"rev,version" default:"HEAD"`
	Force         bool   `arg:"force"`
	InPlace       bool   `arg:"in_place"`
	Username      string `arg:"username"`
	Password      string `arg:"password,secret"`
	Executable    string `arg:"executable"`
	Checkout      bool   `arg:"checkout" default:"true"`
	Update        bool   `arg:"update" default:"true"`
	Export        bool   `arg:"export"`
	Switch        bool   `arg:"switch" default:"true"`
	ValidateCerts bool   `arg:"validate_certs"`
}

func init() {
	module.Register(spec.Module{Name: "ansible.builtin.subversion", Summary: "Check out, update or export a Subversion repository.", CheckMode: true}, subversion)
}

func subversion(ctx context.Context, c *module.Call, args *subversionArgs) (module.Result, error) {
	if !args.Checkout && !args.Update && !args.Export {
		latest, err := args.info(ctx, c, args.Repo)
		if err != nil {
			return nil, err
		}
		return module.Result{"after": latest[0]}, nil
	}
	if args.Dest == "" {
		return nil, errors.New("dest is required, except when checkout, update and export are all false")
	}
	_, err := os.Stat(args.Dest)
	there := err == nil
	if before, err := args.info(ctx, c, args.Dest); err == nil && !args.Export {
		return args.update(ctx, c, before)
	}
	switch {
	case there && !args.Export && !args.InPlace:
		return nil, fmt.Errorf("%s exists and is not a Subversion working copy", args.Dest)
	case !args.Export && !args.Checkout:
		return nil, nil
	case c.Check:
		return module.Result{"changed": true}, nil
	case args.Export:
		_, err := args.svn(ctx, c, slices.Concat([]string{"export", "-r", args.Revision}, flagIf(args.Force, "--force"), []string{"--", args.Repo, args.Dest})...)
		return module.Result{"changed": err == nil}, err
	}
	if _, err := args.svn(ctx, c, slices.Concat([]string{"checkout", "-r", args.Revision}, flagIf(there, "--force"), []string{"--", args.Repo, args.Dest})...); err != nil {
		return nil, err
	}
	if there && args.Force {
		if _, err := args.svn(ctx, c, "revert", "-R", "--", args.Dest); err != nil {
			return nil, err
		}
	}
	after, err := args.info(ctx, c, args.Dest)
	return module.Result{"changed": true, "before": nil, "after": after}, err
}

func (args *subversionArgs) update(ctx context.Context, c *module.Call, before []string) (module.Result, error) {
	if !args.Update {
		return nil, nil
	}
	status, err := args.svn(ctx, c, "status", "--quiet", "--ignore-externals", "--", args.Dest)
	if err != nil {
		return nil, err
	}
	modified := slices.ContainsFunc(strings.Split(status, "\n"), func(line string) bool { return line != "" && line[0] != 'X' })
	if modified && !args.Force {
		return nil, errors.New("the working copy has local changes: set force=true to discard them")
	}
	if c.Check {
		wanted, err := args.info(ctx, c, args.Repo, "-r", args.Revision)
		if err != nil {
			return nil, err
		}
		return module.Result{"changed": modified || wanted[0] != before[0] || args.Switch && wanted[1] != before[1], "before": before[0], "after": wanted[0]}, nil
	}
	for _, words := range [][]string{
		flagIf(modified, "revert", "-R", "--", args.Dest),
		flagIf(args.Switch, "switch", "-r", args.Revision, "--", args.Repo, args.Dest),
		flagIf(!args.Switch, "update", "-r", args.Revision, "--", args.Dest),
	} {
		if words == nil {
			continue
		}
		if _, err := args.svn(ctx, c, words...); err != nil {
			return nil, err
		}
	}
	after, err := args.info(ctx, c, args.Dest)
	return module.Result{"changed": modified || !slices.Equal(before, after), "before": before, "after": after}, err
}

// info returns the lines "Revision: N" and "URL: U" about a working copy or a repository.
func (args *subversionArgs) info(ctx context.Context, c *module.Call, target string, options ...string) ([]string, error) {
	output, err := args.svn(ctx, c, slices.Concat([]string{"info"}, options, []string{"--", target})...)
	found := make([]string, 2)
	for line := range strings.SplitSeq(output, "\n") {
		for i, label := range []string{"Revision: ", "URL: "} {
			if strings.HasPrefix(line, label) {
				found[i] = line
			}
		}
	}
	return found, err
}

func (args *subversionArgs) svn(ctx context.Context, c *module.Call, words ...string) (string, error) {
	command := c.Tool(slices.Concat([]string{c.Env.ExpandPath(cmp.Or(args.Executable, "svn")), "--non-interactive", "--no-auth-cache"},
		flagIf(!args.ValidateCerts, "--trust-server-cert"), option("username", args.Username),
		flagIf(args.Password != "", "--password-from-stdin"), words)...)
	command.Env = command.Env.With("LC_ALL=C.UTF-8") // in plain C, svn refuses names that are not ASCII
	command.Stdin = strings.NewReader(args.Password + "\n")
	return command.Output(ctx)
}
