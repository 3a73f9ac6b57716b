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
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type kubeArgs struct {
	State      string   `arg:"state" choices:"present,absent,latest,reloaded,stopped,exists" default:"present"`
	Filenames  []string `arg:"filename" alias:"files,file,filenames"`
	Recursive  bool     `arg:"recursive"`
	Resource   string   `arg:"resource"`
	Name       string   `arg:"name"`
	Label      string   `arg:"label"`
	All        bool     `arg:"all"`
	Namespace  string   `arg:"namespace"`
	Force      bool     `arg:"force"`
	Wait       bool     `arg:"wait"`
	Kubectl    string   `arg:"kubectl"`
	Server     string   `arg:"server"`
	Kubeconfig string   `arg:"kubeconfig"`
	LogLevel   int      `arg:"log_level"`
}

func init() {
	module.Register(spec.Module{Name: "kubernetes_sigs.kubespray.kube", Summary: "Apply, find or delete Kubernetes objects with kubectl."}, kube)
}

// kube never reports a change, like kubespray's own: its roles' handlers and recaps count on that.
func kube(ctx context.Context, c *module.Call, args *kubeArgs) (module.Result, error) {
	for i, name := range args.Filenames {
		args.Filenames[i] = c.Env.ExpandPath(strings.TrimSpace(name))
	}
	var words []string
	switch args.State {
	case "present", "latest", "reloaded":
		if len(args.Filenames) == 0 {
			return nil, errors.New("filename required to " + map[bool]string{true: "create", false: "reload"}[args.State == "present"])
		}
		words = slices.Concat([]string{"apply", "--force"}, flagIf(args.Wait, "--wait"), args.objects())
	default:
		if len(args.Filenames) == 0 && args.Resource == "" {
			return nil, errors.New("resource required without filename")
		}
		if args.State == "exists" || !args.Force {
			found, err := args.exists(ctx, c)
			if err != nil || args.State == "exists" {
				return module.Result{"msg": value.Str(found)}, err
			}
			if !found {
				return module.Result{"msg": "success: "}, nil
			}
		}
		verb := map[string]string{"absent": "delete", "stopped": "stop"}[args.State]
		words = slices.Concat([]string{verb}, args.objects(slices.Concat(flagIf(args.All, "--all"), flagIf(args.Force, "--ignore-not-found"))...))
	}
	command := args.kubectl(c, words)
	outcome, err := command.Run(ctx)
	switch line := strings.Join(command.Argv, " "); {
	case err != nil:
		return nil, fmt.Errorf("error running kubectl (%s) command: %w", line, err)
	case outcome.Status != 0:
		return nil, fmt.Errorf("error running kubectl (%s) command (rc=%d), out='%s', err='%s'", line, outcome.Status, outcome.Stdout, outcome.Stderr)
	}
	return module.Result{"msg": "success: " + strings.ReplaceAll(strings.TrimSuffix(outcome.Stdout, "\n"), "\n", " ")}, nil
}

// objects are the words that select objects: by file if any is given, else by kind, with the extra words.
func (args *kubeArgs) objects(extra ...string) []string {
	if len(args.Filenames) > 0 {
		return append([]string{"--filename=" + strings.Join(args.Filenames, ",")}, flagIf(args.Recursive, "--recursive=true")...)
	}
	return slices.Concat([]string{args.Resource}, flagIf(args.Name != "", args.Name), option("selector", args.Label), extra)
}

func (args *kubeArgs) exists(ctx context.Context, c *module.Call) (bool, error) {
	words := slices.Concat([]string{"get"}, args.objects(flagIf(args.All, "--all-namespaces")...), []string{"--no-headers"})
	outcome, err := args.kubectl(c, words).Run(ctx)
	return outcome.Status == 0 && outcome.Stdout != "", err
}

func (args *kubeArgs) kubectl(c *module.Call, words []string) sys.Command {
	return c.Tool(slices.Concat([]string{c.Env.ExpandPath(cmp.Or(args.Kubectl, "kubectl"))},
		option("server", args.Server), option("kubeconfig", c.Env.ExpandPath(args.Kubeconfig)),
		flagIf(args.LogLevel != 0, "--v="+strconv.Itoa(args.LogLevel)), option("namespace", args.Namespace), words)...)
}
