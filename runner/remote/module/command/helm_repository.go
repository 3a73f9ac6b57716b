package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
)

type helmRepositoryArgs struct {
	helmClient
	Name            string `arg:"repo_name,required" alias:"name"`
	URL             string `arg:"repo_url" alias:"url"`
	State           string `arg:"repo_state" alias:"state" choices:"present,absent" default:"present"`
	Username        string `arg:"repo_username" alias:"username"`
	Password        string `arg:"repo_password,secret" alias:"password"`
	PassCredentials bool   `arg:"pass_credentials"`
	ForceUpdate     bool   `arg:"force_update" alias:"force"`
	SkipTLSVerify   bool   `arg:"insecure_skip_tls_verify" alias:"skip_tls_certs_check"`
}

func init() {
	module.Register(spec.Module{
		Name: "kubernetes.core.helm_repository", Summary: "Add or remove a repository of Helm charts.", CheckMode: true,
		Together: [][]string{{"repo_username", "repo_password"}},
	}, helmRepository)
}

func helmRepository(ctx context.Context, c *module.Call, args *helmRepositoryArgs) (module.Result, error) {
	if args.State == "present" && args.URL == "" {
		return nil, errors.New("repo_state=present needs repo_url")
	}
	listing, err := helmJSON(ctx, args.command(c, "repo", "list"))
	if exit, ok := errors.AsType[*sys.ExitError](err); err != nil && (!ok || !strings.Contains(exit.Stderr, "no repositories")) {
		return nil, err
	}
	switch known := entryNamed(listing, args.Name); {
	case args.State == "absent" && known == nil:
		return nil, nil
	case args.State == "absent":
		return helmChange(ctx, c, args.command(c, "repo", "remove", "--", args.Name))
	case known != nil && !args.ForceUpdate:
		if url, _ := known.Value("url").(string); strings.TrimRight(url, "/") != strings.TrimRight(args.URL, "/") {
			return nil, fmt.Errorf("Repository already have a repository named %s", args.Name)
		}
		return nil, nil
	}
	command := args.command(c, slices.Concat([]string{"repo", "add"}, option("username", args.Username), flagIf(args.Password != "", "--password-stdin"),
		flagIf(args.PassCredentials, "--pass-credentials"), flagIf(args.ForceUpdate, "--force-update"),
		flagIf(args.SkipTLSVerify, "--insecure-skip-tls-verify"), []string{"--", args.Name, args.URL})...)
	command.Stdin = strings.NewReader(args.Password)
	return helmChange(ctx, c, command)
}
