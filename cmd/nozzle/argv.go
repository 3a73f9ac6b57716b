package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"nozzle/runner/source"
)

func usageError(program string, err error) error {
	fault, ok := err.(*source.Error) //nolint:errorlint // a hint deeper inside would not be about usage
	if !ok {
		fault = &source.Error{Cause: err}
	}
	if fault.Hint == "" {
		fault.Hint = program + " --help lists the options"
	}
	return &exit{statusUsage, fault}
}

// normalise rewrites arguments from the forms that Ansible takes (-bvvf10, options after the playbook, a long name cut
// short) to the one that package cli does: each option as --name[=value], then "--", then the rest.
// The name of a subcommand, if the program has any, goes first.
func normalise(app *cli.App, args []string) ([]string, error) {
	flags := slices.Concat(app.Flags, []cli.Flag{cli.HelpFlag})
	for _, sub := range app.Commands {
		flags = append(flags, sub.Flags...)
	}
	var options, positionals []string
	for len(args) > 0 {
		arg := args[0]
		if args = args[1:]; arg == "--" {
			positionals = append(positionals, args...)
			break
		}
		if len(arg) < 2 || arg[0] != '-' {
			positionals = append(positionals, arg)
			continue
		}
		name, text, hasText := strings.Cut(arg[2:], "=")
		long := arg[1] == '-'
		if !long {
			name, text, hasText = arg[1:2], arg[2:], len(arg) > 2
		}
		flag, err := findFlag(flags, name, long)
		if err != nil {
			return nil, usageError(app.Name, err)
		}
		option := "--" + flag.Names()[0]
		switch takesValue := flag.(cli.DocGenerationFlag).TakesValue(); {
		case !takesValue && hasText && !long: // more letters follow
			args = append([]string{"-" + text}, args...)
		case hasText && !long:
			option += "=" + strings.TrimPrefix(text, "=")
		case hasText:
			option += "=" + text
		case !takesValue:
		case len(args) == 0 || len(args[0]) > 1 && args[0][0] == '-' && !strings.Contains(args[0], " "):
			// As with `--limit $NODE -b` when NODE is unset: the next option must not become the value.
			return nil, usageError(app.Name, fmt.Errorf("argument %s: expected one argument", option))
		default:
			option, args = option+"="+args[0], args[1:]
		}
		options = append(options, option)
	}
	if len(app.Commands) > 0 && len(positionals) > 0 {
		options, positionals = append(positionals[:1:1], options...), positionals[1:]
	}
	return slices.Concat(options, []string{"--"}, positionals), nil
}

func findFlag(flags []cli.Flag, name string, long bool) (cli.Flag, error) {
	var starting []cli.Flag
	var known []string
	for _, flag := range flags {
		for _, spelling := range flag.Names() {
			if spelling == name && (len(name) > 1) == long {
				return flag, nil
			}
			known = append(known, "--"+spelling)
			if long && name != "" && strings.HasPrefix(spelling, name) &&
				!slices.ContainsFunc(starting, func(other cli.Flag) bool { return other.Names()[0] == flag.Names()[0] }) {
				starting = append(starting, flag)
			}
		}
	}
	switch {
	case len(starting) == 1:
		return starting[0], nil
	case len(starting) > 1:
		return nil, fmt.Errorf("ambiguous option: --%s could be --%s or --%s", name, starting[0].Names()[0], starting[1].Names()[0])
	case long:
		return nil, source.Errorf(source.Position{}, "unrecognized arguments: --%s", name).Suggest("--"+name, known)
	}
	return nil, fmt.Errorf("unrecognized arguments: -%s", name)
}
