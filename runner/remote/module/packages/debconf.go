package packages

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type debconfArgs struct {
	Name     string `arg:"name,required" alias:"pkg"`
	Question string `arg:"question" alias:"selection,setting"`
	Type     string `arg:"vtype" choices:"boolean,error,multiselect,note,password,seen,select,string,text,title"`
	Value    any    `arg:"value" alias:"answer"`
	Unseen   bool   `arg:"unseen"`
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.debconf", Summary: "Answer a Debian package's configuration question", CheckMode: true,
		Together: [][]string{{"question", "vtype", "value"}},
	}, debconf)
}

func debconf(ctx context.Context, c *module.Call, args *debconfArgs) (module.Result, error) {
	if strings.HasPrefix(args.Name, "-") || strings.ContainsAny(args.Name+args.Question, " \t\r\n") {
		return nil, errors.New("name and question must be single words")
	}
	shown, err := c.Tool("debconf-show", args.Name).Output(ctx)
	if err != nil {
		return nil, err
	}
	previous := map[string]string{}
	for line := range strings.Lines(shown) {
		if question, answer, found := strings.Cut(strings.TrimLeft(line, "* "), ":"); found {
			previous[question] = strings.TrimSpace(answer)
		}
	}
	unchanged := module.Result{"msg": "", "current": previous}
	if args.Question == "" {
		return unchanged, nil
	}
	existing, known := previous[args.Question]
	answer, public := value.Str(args.Value), ""
	switch args.Type {
	case "boolean":
		answer, existing = strings.ToLower(answer), strings.ToLower(existing)
	case "multiselect":
		choices := func(list string) string { return strings.Join(slices.Sorted(strings.SplitSeq(list, ", ")), ", ") }
		answer, existing = choices(strings.Join(value.Strings(args.Value), ", ")), choices(existing)
	case "password":
		command := c.Tool("debconf-communicate", args.Name)
		command.Stdin = strings.NewReader("GET " + args.Question + "\n")
		reply, _ := command.Run(ctx) // a question without an answer is an error to it
		existing, known = strings.CutPrefix(strings.TrimSuffix(reply.Stdout, "\n"), "0 ")
		public = "(password omitted)"
	}
	if err := singleLine("value", answer); err != nil {
		return nil, err
	}
	if known && existing == strings.TrimSpace(answer) {
		return unchanged, nil
	}
	if !c.Check {
		argv := options{"debconf-set-selections"}
		argv.addIf(args.Unseen, "-u")
		command := c.Tool(argv...)
		command.Stdin = strings.NewReader(fmt.Sprintln(args.Name, args.Question, args.Type, answer))
		if err := command.Do(ctx); err != nil {
			return nil, err
		}
	}
	if public == "" {
		public = answer
	}
	result := module.Result{
		"changed": true, "msg": "",
		"current": map[string]string{args.Question: public}, "previous": map[string]string{args.Question: previous[args.Question]},
	}
	if c.Diff {
		before, after := maps.Clone(previous), maps.Clone(previous)
		before[args.Question], after[args.Question] = previous[args.Question], public
		result["diff"] = map[string]any{"before": before, "after": after}
	}
	return result, nil
}
