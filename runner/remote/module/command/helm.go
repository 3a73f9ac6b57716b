package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/shellwords"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

// helmClient says which helm to run, against which cluster.
type helmClient struct {
	BinaryPath string `arg:"binary_path"`
	Context    string `arg:"context" alias:"kube_context"`
	Kubeconfig string `arg:"kubeconfig,path" alias:"kubeconfig_path"`
}

type helmArgs struct {
	helmClient
	Name             string      `arg:"release_name,required" alias:"name"`
	Namespace        string      `arg:"release_namespace,required" alias:"namespace"`
	State            string      `arg:"release_state" alias:"state" choices:"present,absent" default:"present"`
	Values           *value.Dict `arg:"release_values" alias:"values"`
	ValuesFiles      []string    `arg:"values_files"`
	ChartRef         string      `arg:"chart_ref"`
	ChartVersion     string      `arg:"chart_version"`
	ChartRepoURL     string      `arg:"chart_repo_url"`
	UpdateRepoCache  bool        `arg:"update_repo_cache"`
	DependencyUpdate bool        `arg:"dependency_update" alias:"dep_up"`
	Atomic           bool        `arg:"atomic"`
	CreateNamespace  bool        `arg:"create_namespace"`
	DisableHook      bool        `arg:"disable_hook"`
	Force            bool        `arg:"force"`
	HistoryMax       *int        `arg:"history_max"`
	Purge            bool        `arg:"purge" default:"true"`
	Replace          bool        `arg:"replace"`
	SkipCRDs         bool        `arg:"skip_crds"`
	Wait             bool        `arg:"wait"`
	Timeout          string      `arg:"timeout" alias:"wait_timeout"`
	SetValues        []struct {
		Value string `arg:"value,required"`
		Type  string `arg:"value_type" choices:"raw,string,json,file" default:"raw"`
	} `arg:"set_values"`
	ResetValues          bool   `arg:"reset_values" default:"true"`
	ReuseValues          bool   `arg:"reuse_values"`
	ResetThenReuseValues bool   `arg:"reset_then_reuse_values"`
	PostRenderer         string `arg:"post_renderer"`
	SkipTLSVerify        bool   `arg:"insecure_skip_tls_verify" alias:"skip_tls_certs_check"`
	PlainHTTP            bool   `arg:"plain_http"`
	TakeOwnership        bool   `arg:"take_ownership"`
}

func init() {
	module.Register(spec.Module{
		Name: "kubernetes.core.helm", Summary: "Install, upgrade or remove a Helm release.", CheckMode: true,
		Exclusive: [][]string{{"replace", "history_max"}},
	}, helm)
}

func (h *helmClient) command(c *module.Call, words ...string) sys.Command {
	return c.Tool(slices.Concat([]string{c.Env.ExpandPath(cmp.Or(h.BinaryPath, "helm"))},
		option("kube-context", h.Context), option("kubeconfig", h.Kubeconfig), words)...)
}

// helmChange runs a command that changes something, except in check mode, and describes it.
func helmChange(ctx context.Context, c *module.Call, command sys.Command) (module.Result, error) {
	var outcome sys.Outcome
	var err error
	if !c.Check {
		outcome, err = command.Run(ctx)
	}
	if err == nil && outcome.Status != 0 {
		err = fmt.Errorf("Failure when executing Helm command. Exited %d.\nstdout: %s\nstderr: %s", outcome.Status, outcome.Stdout, outcome.Stderr)
	}
	return module.Result{"changed": err == nil, "command": shellwords.Join(command.Argv), "stdout": outcome.Stdout, "stderr": outcome.Stderr}, err
}

func helmJSON(ctx context.Context, command sys.Command) (any, error) {
	command.Argv = append(command.Argv, "--output=json")
	output, err := command.Output(ctx)
	if err != nil {
		return nil, err
	}
	return value.ParseJSON([]byte(output))
}

// entryNamed finds an entry of one of helm's listings, or returns nil.
func entryNamed(listing any, name string) *value.Dict {
	for _, item := range value.Items(listing) {
		if entry, _ := item.(*value.Dict); entry.Value("name") == name {
			return entry
		}
	}
	return nil
}

func helm(ctx context.Context, c *module.Call, args *helmArgs) (module.Result, error) {
	if args.State == "present" && args.ChartRef == "" {
		return nil, errors.New("release_state=present needs chart_ref")
	}
	if args.Namespace == "" || args.Name == "" || args.Name[0] == '-' {
		return nil, errors.New("release_name and release_namespace must be names")
	}
	if args.UpdateRepoCache {
		if result, err := helmChange(ctx, c, args.command(c, "repo", "update")); err != nil {
			return result, err
		}
	}
	release, err := args.release(ctx, c)
	if err != nil {
		return nil, err
	}
	needed := release != nil
	if args.State == "present" {
		if needed, err = args.differs(ctx, c, release); err != nil {
			return nil, err
		}
	}
	if !needed {
		return module.Result{"status": release, "stdout": "", "stderr": ""}, nil
	}
	command, err := args.change(c, release)
	if err != nil {
		return nil, err
	}
	result, err := helmChange(ctx, c, command)
	if err == nil {
		result["status"], err = args.release(ctx, c)
	}
	return result, err
}

// release is helm's entry for the release with its values added, or nil.
func (args *helmArgs) release(ctx context.Context, c *module.Call) (*value.Dict, error) {
	namespace := "--namespace=" + args.Namespace
	listing, err := helmJSON(ctx, args.command(c, "list", namespace, "--deployed", "--failed", "--pending", "--filter=^"+args.Name+"$"))
	release := entryNamed(listing, args.Name)
	if release == nil {
		return nil, err
	}
	values, err := helmJSON(ctx, args.command(c, "get", "values", args.Name, namespace))
	release.Set("values", cmp.Or(values, any(&value.Dict{})))
	return release, err
}

// differs cannot see into values_files or set_values, which only helm parses, so with them it always upgrades.
func (args *helmArgs) differs(ctx context.Context, c *module.Call, release *value.Dict) (bool, error) {
	if release == nil || args.Force || len(args.ValuesFiles)+len(args.SetValues) > 0 || release.Value("status") != "deployed" ||
		!value.Equal(release.Value("values"), args.predictValues(release)) {
		return true, nil
	}
	chart, err := args.command(c, slices.Concat([]string{"show", "chart"}, args.chartOptions(), []string{"--", args.ChartRef})...).Output(ctx)
	fields := map[string]string{}
	for line := range strings.Lines(chart) {
		key, text, _ := strings.Cut(line, ": ")
		fields[key] = strings.Trim(text, "\"'\n")
	}
	return release.Value("chart") != fields["name"]+"-"+fields["version"], err
}

// predictValues returns the values that an upgrade would give release. For helm, reset_values overrides both kinds of reuse.
func (args *helmArgs) predictValues(release *value.Dict) *value.Dict {
	current, given := value.Field[*value.Dict](release, "values"), cmp.Or(args.Values, &value.Dict{})
	if args.ResetValues || !args.ReuseValues && !args.ResetThenReuseValues && given.Len() > 0 {
		return given
	}
	return value.Merge(current, given)
}

func (args *helmArgs) chartOptions() []string {
	return slices.Concat(option("version", args.ChartVersion), option("repo", args.ChartRepoURL),
		flagIf(args.SkipTLSVerify, "--insecure-skip-tls-verify"), flagIf(args.PlainHTTP, "--plain-http"))
}

func (args *helmArgs) change(c *module.Call, release *value.Dict) (sys.Command, error) {
	common := slices.Concat(option("namespace", args.Namespace), flagIf(args.Wait, "--wait"), option("timeout", args.Timeout), flagIf(args.DisableHook, "--no-hooks"))
	if args.State == "absent" {
		return args.command(c, slices.Concat([]string{"uninstall", args.Name}, common, flagIf(!args.Purge, "--keep-history"))...), nil
	}
	words := slices.Concat([]string{"upgrade", "--install"}, flagIf(args.ResetValues, "--reset-values"),
		flagIf(args.ReuseValues, "--reuse-values"), flagIf(args.ResetThenReuseValues, "--reset-then-reuse-values"),
		flagIf(args.Force, "--force"))
	if args.Replace && release == nil {
		words = []string{"install", "--replace"}
	}
	if args.HistoryMax != nil {
		words = append(words, "--history-max="+strconv.Itoa(*args.HistoryMax))
	}
	for _, path := range args.ValuesFiles {
		words = append(words, "--values="+c.ExpandPath(path))
	}
	for _, setting := range args.SetValues {
		words = append(words, strings.TrimSuffix("--set-"+setting.Type, "-raw")+"="+setting.Value)
	}
	words = slices.Concat(words, option("post-renderer", args.PostRenderer), flagIf(args.TakeOwnership, "--take-ownership"))
	command := args.command(c, slices.Concat(words, common, args.chartOptions(), flagIf(args.Atomic, "--atomic"),
		flagIf(args.CreateNamespace, "--create-namespace"), flagIf(args.SkipCRDs, "--skip-crds"),
		flagIf(args.DependencyUpdate, "--dependency-update"), []string{"--values=-", "--", args.Name, args.ChartRef})...)
	// Values often hold secrets, so they go through no file.
	values, err := value.JSON(cmp.Or(args.Values, &value.Dict{}), value.JSONStyle{})
	command.Stdin = strings.NewReader(values)
	return command, err
}
