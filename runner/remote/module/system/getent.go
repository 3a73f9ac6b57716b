package system

import (
	"context"
	"errors"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type getentArgs struct {
	Database string  `arg:"database,required"`
	Key      *string `arg:"key"`
	Service  string  `arg:"service"`
	Split    string  `arg:"split"`
	FailKey  bool    `arg:"fail_key" default:"true"`
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.getent", Summary: "Read one of the system's databases, such as passwd, into facts.",
		ReadOnly: true, ReturnsFacts: true,
	}, getent)
}

func getent(ctx context.Context, c *module.Call, args *getentArgs) (module.Result, error) {
	argv := slices.Concat([]string{"getent"}, flagIf(args.Service != "", "-s", args.Service), []string{"--", args.Database})
	if args.Key != nil {
		argv = append(argv, *args.Key)
	}
	outcome, err := c.Tool(argv...).Run(ctx)
	if err != nil {
		return nil, err
	}
	facts := func(records *value.Dict) map[string]any { return map[string]any{"getent_" + args.Database: records} }
	switch outcome.Status {
	case 0:
		return module.Result{"ansible_facts": facts(args.records(outcome.Stdout))}, nil
	case 1:
		return nil, errors.New("Missing arguments, or database unknown.")
	case 2:
		const missing = "One or more supplied key could not be found in the database."
		if args.FailKey || args.Key == nil {
			return nil, errors.New(missing)
		}
		return module.Result{"ansible_facts": facts(value.DictOf(*args.Key, nil)), "msg": missing}, nil
	case 3:
		return nil, errors.New("Enumeration not supported on this database.")
	}
	return nil, &sys.ExitError{Argv: argv, Outcome: outcome}
}

// records maps each first field to the other fields, or to a list of such lists if it comes more than once.
func (args *getentArgs) records(table string) *value.Dict {
	separator := args.Split
	if separator == "" && slices.Contains([]string{"passwd", "shadow", "group", "gshadow"}, args.Database) {
		separator = ":"
	}
	records, repeats := &value.Dict{}, map[string][]any{}
	for _, line := range splitLines(table) {
		fields := strings.Fields(line)
		if separator != "" {
			fields = strings.Split(line, separator)
		}
		if len(fields) == 0 {
			continue
		}
		key, record := fields[0], value.ListOf(fields[1:])
		if repeats[key] = append(repeats[key], record); len(repeats[key]) > 1 {
			record = value.NewList(repeats[key]...)
		}
		records.Set(key, record)
	}
	return records
}
