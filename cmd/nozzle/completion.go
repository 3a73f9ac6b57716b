package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"nozzle/runner/shellwords"
)

func completionCommand(c *console) *cli.App {
	return &cli.App{
		Usage:     "write a shell's completion script, for `source <(nozzle completion bash)`",
		ArgsUsage: "bash|zsh|fish",
		Action: func(flags *cli.Context) error {
			write := map[string]func([]page) string{"bash": bashCompletion, "zsh": zshCompletion, "fish": fishCompletion}[flags.Args().First()]
			if write == nil || flags.NArg() > 1 {
				return usageError(flags.App.Name, errors.New("name one shell: bash, zsh or fish"))
			}
			return c.Data([]byte(write(pages())))
		},
	}
}

// nextWords lists what can follow a command, beside options and files.
func (p page) nextWords(all []page) (words []string) {
	for _, other := range p.below(all) {
		words = append(words, other.words[len(p.words)])
	}
	if p.words == nil {
		words = append(words, builtinPlaybooks()...)
	}
	return words
}

// shellCases is the body of a `case` over the second and third word that sets `offered`. Longer commands come first.
func shellCases(all []page) string {
	var cases strings.Builder
	for _, p := range slices.Backward(all) {
		offered, pattern := p.nextWords(all), "*"
		for _, o := range p.options {
			offered = append(offered, o.spellings...)
		}
		if p.words != nil {
			pattern = "'" + strings.Join(p.words, " ") + " '*"
		}
		fmt.Fprintf(&cases, "    %s) offered='%s' ;;\n", pattern, strings.Join(offered, " "))
	}
	return cases.String()
}

func bashCompletion(all []page) string {
	return `_nozzle() {
  local offered word=${COMP_WORDS[COMP_CWORD]}
  case "${COMP_WORDS[*]:1:COMP_CWORD-1} " in
` + shellCases(all) + `  esac
  COMPREPLY=($(compgen -W "$offered" -- "$word"))
  [[ $word == -* ]] && return
  [[ ${COMP_WORDS[COMP_CWORD-1]} == -* ]] && COMPREPLY=()
  local IFS=$'\n'
  COMPREPLY=($(printf '%s\n' "${COMPREPLY[@]}" | grep -v '^-') $(compgen -f -- "$word"))
}
complete -o filenames -F _nozzle nozzle
`
}

func zshCompletion(all []page) string {
	return `#compdef nozzle
_nozzle() {
  local offered
  case "${words[2,CURRENT-1]} " in
` + shellCases(all) + `  esac
  if [[ $PREFIX == -* ]]; then
    compadd -- ${(M)${=offered}:#-*}
  else
    compadd -- ${${=offered}:#-*}
    _files
  fi
}
if [[ $funcstack[1] == _nozzle ]]; then _nozzle "$@"; else compdef _nozzle nozzle; fi
`
}

func fishCompletion(all []page) string {
	var script strings.Builder
	for _, p := range all {
		var conditions, deeper []string
		for _, word := range p.words {
			conditions = append(conditions, "__fish_seen_subcommand_from "+word)
		}
		for _, other := range p.below(all) {
			deeper = append(deeper, other.words[len(p.words)])
		}
		if deeper != nil {
			conditions = append(conditions, "not __fish_seen_subcommand_from "+strings.Join(deeper, " "))
		}
		start := "complete -c nozzle -n " + shellwords.Quote(strings.Join(conditions, "; and "))
		if words := p.nextWords(all); words != nil {
			fmt.Fprintf(&script, "%s -a '%s'\n", start, strings.Join(words, " "))
		}
		for _, o := range p.options {
			script.WriteString(start)
			for _, spelling := range o.spellings {
				if long, ok := strings.CutPrefix(spelling, "--"); ok {
					script.WriteString(" -l " + long)
				} else {
					script.WriteString(" -s " + spelling[1:])
				}
			}
			if o.value != "" {
				script.WriteString(" -r")
			}
			script.WriteString(" -d " + shellwords.Quote(o.usage) + "\n")
		}
	}
	return script.String()
}
