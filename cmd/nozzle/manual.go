package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"nozzle/playbooks"
	"nozzle/runner/playbook"
)

const exitStatuses = `0   success
1   an error
2   a host failed, or the command line is wrong
4   a host was unreachable, or a playbook is faulty
5   bad settings, or options that conflict
99  interrupted`

// option is a flag as the help, the manual and the completions show it.
type option struct {
	// spellings have their dashes. value is "" for a switch.
	spellings    []string
	value, usage string
}

func optionsOf(flags []cli.Flag) (options []option) {
	for _, flag := range append(slices.Clip(flags), cli.HelpFlag) {
		o := option{usage: flag.(cli.DocGenerationFlag).GetUsage()}
		if parts := strings.Split(o.usage, "`"); len(parts) == 3 {
			o.value, o.usage = parts[1], strings.Join(parts, "")
		}
		for _, name := range flag.Names() {
			if len(name) == 1 {
				o.spellings = slices.Insert(o.spellings, 0, "-"+name)
			} else {
				o.spellings = append(o.spellings, "--"+name)
			}
		}
		if !slices.ContainsFunc(options, func(other option) bool { return other.spellings[0] == o.spellings[0] }) {
			options = append(options, o)
		}
	}
	return options
}

// page is one command, or one action of a command, as the user types it.
type page struct {
	words       []string
	args, usage string
	options     []option
}

func (p page) synopsis(program string) string {
	return strings.TrimSpace(strings.Join(slices.Concat([]string{program}, p.words, []string{"[options]", p.args}), " "))
}

// pages lists every command. The first is the default, which needs no word.
func pages() (all []page) {
	for i, command := range commands() {
		app, words := command.build(nil), []string{command.word}
		if i == 0 {
			words = nil
		}
		all = append(all, page{words, app.ArgsUsage, app.Usage, optionsOf(app.Flags)})
		for _, sub := range app.Commands {
			all = append(all, page{[]string{command.word, sub.Name}, sub.ArgsUsage, sub.Usage, optionsOf(sub.Flags)})
		}
	}
	return all
}

// below lists the pages that one more word leads to.
func (p page) below(all []page) []page {
	return slices.DeleteFunc(slices.Clone(all), func(other page) bool {
		return len(other.words) != len(p.words)+1 || !slices.Equal(other.words[:len(p.words)], p.words)
	})
}

func builtinPlaybooks() []string {
	return (&playbook.Loader{BuiltinPlaybooks: playbooks.FS}).BuiltinNames()
}

// helpText is what --help shows for the command that some words name.
func helpText(words []string) string {
	all := pages()
	p := all[max(0, slices.IndexFunc(all, func(p page) bool { return slices.Equal(p.words, words) }))]
	var help strings.Builder
	fmt.Fprintf(&help, "usage: %s\n\n%s.\n", p.synopsis("nozzle"), strings.ToUpper(p.usage[:1])+p.usage[1:])
	if below := p.below(all); len(below) > 0 {
		help.WriteString("\nCommands, each with its own --help:\n")
		for _, other := range below {
			fmt.Fprintf(&help, "  %-16s%s\n", other.words[len(p.words)], other.usage)
		}
	}
	if p.words == nil {
		help.WriteString("\nBuilt-in playbooks:\n  " + strings.Join(builtinPlaybooks(), "\n  ") + "\n")
	}
	help.WriteString("\nOptions:\n")
	for _, o := range p.options {
		usual := o.spellings[:1+slices.IndexFunc(o.spellings, func(s string) bool { return len(s) > 2 })]
		fmt.Fprintf(&help, "  %-33s %s\n", strings.Join(usual, ", ")+" "+o.value, o.usage)
	}
	if p.words == nil {
		help.WriteString("\nExit status:\n  " + strings.ReplaceAll(exitStatuses, "\n", "\n  ") + "\n")
	}
	return help.String()
}

func manCommand(c *console) *cli.App {
	return &cli.App{
		Usage: "write the manual page, for `nozzle man | man -l -`",
		Action: func(flags *cli.Context) error {
			if flags.NArg() > 0 {
				return usageError(flags.App.Name, errors.New("no arguments are taken"))
			}
			return c.Data([]byte(manPage()))
		},
	}
}

func manPage() string {
	all, escape := pages(), strings.NewReplacer(`\`, `\e`, "-", `\-`).Replace
	var man strings.Builder
	fmt.Fprintf(&man, ".TH NOZZLE 1\n.SH NAME\nnozzle \\- %s\n.SH DESCRIPTION\n", all[0].usage)
	man.WriteString("Nozzle takes the options of Ansible's programs, and reads ansible.cfg and the ANSIBLE_* variables.\n")
	for _, command := range commands() {
		if command.link != "" {
			fmt.Fprintf(&man, "Through a link named \\fB%s\\fR it is \\fBnozzle %s\\fR.\n", escape(command.link), command.word)
		}
	}
	man.WriteString(".SH COMMANDS\n")
	for _, p := range all {
		fmt.Fprintf(&man, ".SS \"%s\"\n%s\n", escape(p.synopsis("nozzle")), escape(p.usage))
		for _, o := range p.options {
			fmt.Fprintf(&man, ".TP\n\\fB%s\\fR \\fI%s\\fR\n%s\n", escape(strings.Join(o.spellings, ", ")), o.value, escape(o.usage))
		}
	}
	fmt.Fprintf(&man, ".SH BUILT\\-IN PLAYBOOKS\n.nf\n%s\n.fi\n.SH EXIT STATUS\n.nf\n%s\n.fi\n", strings.Join(builtinPlaybooks(), "\n"), exitStatuses)
	return man.String()
}
