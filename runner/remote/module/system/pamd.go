package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type pamdArgs struct {
	Name       string   `arg:"name,required"`
	Type       string   `arg:"type,required" choices:"account,-account,auth,-auth,password,-password,session,-session"`
	Control    string   `arg:"control,required"`
	Module     string   `arg:"module_path,required"`
	NewType    string   `arg:"new_type" choices:"account,-account,auth,-auth,password,-password,session,-session"`
	NewControl string   `arg:"new_control"`
	NewModule  string   `arg:"new_module_path"`
	Arguments  []string `arg:"module_arguments"`
	State      string   `arg:"state" choices:"absent,after,args_absent,args_present,before,updated" default:"updated"`
	Path       string   `arg:"path,path" default:"/etc/pam.d"`
	Backup     bool     `arg:"backup"`
}

func init() {
	module.Register(spec.Module{Name: "community.general.pamd", Summary: "Change, add or remove rules of a PAM service.", CheckMode: true}, pamd)
}

func pamd(ctx context.Context, c *module.Call, args *pamdArgs) (module.Result, error) {
	if err := args.check(); err != nil {
		return nil, err
	}
	path, changes := filepath.Join(args.Path, args.Name), 0
	edited, err := c.Edit(ctx, module.Target{Path: path, Backup: args.Backup}, func(old string, exists bool) (string, error) {
		if !exists {
			return "", fmt.Errorf("there is no PAM service file %s", path)
		}
		var lines []pamLine
		if lines, changes = args.edit(parsePAM(old)); changes == 0 {
			return old, nil
		}
		return formatPAM(lines, time.Now()), nil
	})
	if err != nil {
		return nil, err
	}
	return withDiff(c, module.Result{"changed": changes > 0, "change_count": changes, "backupdest": edited.Backup}, edited), nil
}

// check matters more than usual: a rule that PAM cannot read locks everybody out of the service.
func (a *pamdArgs) check() error {
	switch {
	case (a.State == "before" || a.State == "after") && (a.NewType == "" || a.NewControl == "" || a.NewModule == ""):
		return fmt.Errorf("state is %s, which needs new_type, new_control and new_module_path", a.State)
	case strings.HasPrefix(a.State, "args_") && a.Arguments == nil:
		return fmt.Errorf("state is %s, which needs module_arguments", a.State)
	case strings.ContainsAny(a.NewModule, " \t#"):
		return errors.New("new_module_path must be one word: its arguments go in module_arguments")
	case a.NewControl != "" && !validPAMControl(pamControl(a.NewControl)):
		return fmt.Errorf("new_control must be a control word of pam.d(5) or [value=action ...], got: %q", a.NewControl)
	}
	return oneLine("a PAM rule", append([]string{a.NewControl, a.NewModule}, a.Arguments...)...)
}

// edit returns the lines as the task wants them, and the number of rules that it changed.
func (a *pamdArgs) edit(lines []pamLine) (edited []pamLine, changes int) {
	target := pamLine{kind: a.Type, control: pamControl(a.Control), module: a.Module}
	given := pamLine{kind: a.NewType, control: pamControl(a.NewControl), module: a.NewModule, arguments: pamWords(strings.Join(a.Arguments, " "))}
	for i, line := range lines {
		becomes := []pamLine{line}
		if line.sameRule(target) {
			switch a.State {
			case "absent":
				becomes = nil
			case "before":
				if !nearestRule(edited, len(edited)-1, -1).sameRule(given) {
					becomes = []pamLine{given, line}
				}
			case "after":
				if !nearestRule(lines, i+1, 1).sameRule(given) {
					becomes = []pamLine{line, given}
				}
			default:
				becomes[0] = a.update(line, given)
			}
			if len(becomes) != 1 || becomes[0].String() != line.String() {
				changes++
			}
		}
		edited = append(edited, becomes...)
	}
	return edited, changes
}

func (a *pamdArgs) update(rule, given pamLine) pamLine {
	rule.arguments = slices.Clone(rule.arguments)
	switch a.State {
	case "args_absent":
		rule.arguments = slices.DeleteFunc(rule.arguments, func(word string) bool { return slices.Contains(given.arguments, word) })
	case "args_present":
		for _, word := range given.arguments {
			name, _, valued := strings.Cut(word, "=")
			same := func(held string) bool { return held == word || valued && strings.HasPrefix(held, name+"=") }
			if i := slices.IndexFunc(rule.arguments, same); i >= 0 {
				rule.arguments[i] = word
			} else {
				rule.arguments = append(rule.arguments, word)
			}
		}
	default:
		rule.kind, rule.control, rule.module = cmp.Or(given.kind, rule.kind), cmp.Or(given.control, rule.control), cmp.Or(given.module, rule.module)
		if a.Arguments != nil {
			rule.arguments = given.arguments
		}
	}
	return rule
}

// nearestRule looks past comments and empty lines, from one index on in one direction.
func nearestRule(lines []pamLine, from, step int) pamLine {
	for i := from; i >= 0 && i < len(lines); i += step {
		if text := strings.TrimSpace(lines[i].String()); text != "" && text[0] != '#' {
			return lines[i]
		}
	}
	return pamLine{}
}
