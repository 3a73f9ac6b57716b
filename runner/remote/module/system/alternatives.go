package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type alternativesArgs struct {
	Name        string `arg:"name,required"`
	Path        string `arg:"path,path"`
	Family      string `arg:"family"`
	Link        string `arg:"link,path"`
	Priority    *int   `arg:"priority"`
	State       string `arg:"state" choices:"present,selected,auto,absent" default:"selected"`
	Subcommands []struct {
		Name string `arg:"name,required"`
		Path string `arg:"path,required,path"`
		Link string `arg:"link,required,path"`
	} `arg:"subcommands" alias:"slaves"`
}

func init() {
	module.Register(spec.Module{
		Name: "community.general.alternatives", Summary: "Register or select an alternative for a command.", CheckMode: true,
		OneOf: [][]string{{"path", "family"}},
	}, alternatives)
}

// linkGroup is what `update-alternatives --display` says of a name, and of one path in it.
type linkGroup struct {
	manual         bool
	link, selected string
	// selectedFamily is the family of the selected path, which only Red Hat's tool has.
	selectedFamily string
	// priority is "" if the path is not registered.
	priority    string
	subcommands map[string]string
}

// parseLinkGroup reads both Debian's and Red Hat's wording.
func parseLinkGroup(display, path string) linkGroup {
	group := linkGroup{subcommands: map[string]string{}}
	inOurs := false
	for i, line := range splitLines(display) {
		line = strings.TrimSpace(line)
		words := strings.Fields(line)
		switch {
		case len(words) < 3:
		case i == 0:
			group.manual = strings.Contains(line, "manual mode") || strings.Contains(line, "status is manual")
		case strings.HasPrefix(line, "link currently points to "):
			group.selected = strings.TrimPrefix(line, "link currently points to ")
		case words[0] == "link" && words[2] == "is":
			_, group.link, _ = strings.Cut(line, " is ")
		case line[0] == '/':
			if family, found := strings.CutPrefix(line, group.selected+" - family "); found {
				group.selectedFamily, _, _ = strings.Cut(family, " ")
			}
			if inOurs = strings.HasPrefix(line, path+" - "); inOurs {
				group.priority = words[len(words)-1]
			}
		case inOurs && (words[0] == "slave" || words[0] == "follower") && words[2] != "(null)":
			_, group.subcommands[strings.TrimSuffix(words[1], ":")], _ = strings.Cut(line, ": ")
		}
	}
	return group
}

func alternatives(ctx context.Context, c *module.Call, args *alternativesArgs) (module.Result, error) {
	if err := plainName("name", args.Name); err != nil {
		return nil, err
	}
	displayed, err := c.Tool("update-alternatives", "--display", args.Name).Run(ctx) // it fails for a new name
	if err != nil {
		return nil, err
	}
	current := parseLinkGroup(displayed.Stdout, args.Path)
	var done []string
	step := func(needed bool, message string, words ...string) {
		if needed && err == nil {
			done, err = append(done, message), apply(ctx, c, append([]string{"update-alternatives"}, words...)...)
		}
	}
	if args.State == "absent" {
		step(current.priority != "", fmt.Sprintf("Remove alternative '%s' from '%s'.", args.Path, args.Name), "--remove", args.Name, args.Path)
	} else {
		target, selected := args.Path, current.selected
		if args.Path == "" {
			target, selected = args.Family, current.selectedFamily
		}
		var install []string
		install, err = args.installation(c, current)
		step(install != nil, fmt.Sprintf("Install alternative '%s' for '%s'.", args.Path, args.Name), install...)
		// Installing in automatic mode can select another path.
		unselected := selected != target || install != nil && !current.manual
		step(args.State == "selected" && unselected,
			fmt.Sprintf("Set alternative '%s' for '%s'.", target, args.Name), "--set", args.Name, target)
		step(args.State == "auto" && current.manual, fmt.Sprintf("Set alternative to auto for '%s'.", args.Name), "--auto", args.Name)
	}
	return module.Result{"changed": done != nil && err == nil, "msg": strings.Join(done, " ")}, err
}

// installation is the words that register the path as asked, or nil if it already is.
func (args *alternativesArgs) installation(c *module.Call, current linkGroup) ([]string, error) {
	priority := cmp.Or(current.priority, "50")
	if args.Priority != nil {
		priority = strconv.Itoa(*args.Priority)
	}
	link := cmp.Or(args.Link, current.link)
	words, subcommands := []string{"--install", link, args.Name, args.Path, priority}, map[string]string{}
	words = append(words, flagIf(args.Family != "", "--family", args.Family)...)
	for _, sub := range args.Subcommands {
		words, subcommands[sub.Name] = append(words, "--slave", sub.Link, sub.Name, sub.Path), sub.Path
	}
	switch {
	case args.Path == "" || priority == current.priority && (args.Subcommands == nil || maps.Equal(subcommands, current.subcommands)):
		return nil, nil
	case !exists(args.Path) && !c.Check:
		return nil, fmt.Errorf("Specified path %s does not exist", args.Path)
	case link == "":
		return nil, errors.New("the alternative is not installed yet, so link is required")
	}
	return words, nil
}
