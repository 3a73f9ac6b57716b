package system

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/shellwords"
	"nozzle/runner/spec"
)

type modprobeArgs struct {
	Name       string `arg:"name,required"`
	State      string `arg:"state" choices:"absent,present" default:"present"`
	Params     string `arg:"params"`
	Persistent string `arg:"persistent" choices:"disabled,absent,present" default:"disabled"`
}

func init() {
	module.Register(spec.Module{Name: "community.general.modprobe", Summary: "Load or unload a kernel module, now and at boot.", CheckMode: true}, modprobe)
}

func modprobe(ctx context.Context, c *module.Call, args *modprobeArgs) (module.Result, error) {
	if err := plainName("name", args.Name); err != nil {
		return nil, err
	}
	params, err := shellwords.Split(args.Params)
	if err != nil {
		return nil, fmt.Errorf("params: %w", err)
	}
	result := module.Result{"name": args.Name, "params": args.Params, "state": args.State}
	wanted := args.State == "present"
	changed := kernelHasModule(args.Name) != wanted
	if changed {
		argv := slices.Concat([]string{"modprobe"}, flagIf(c.Check, "-n"), flagIf(!wanted, "-r"), []string{"--", args.Name}, flagIf(wanted, params...))
		if err := c.Tool(argv...).Do(ctx); err != nil {
			return result, err
		}
		// The name can be an alias of something that was there all along.
		changed = c.Check || kernelHasModule(args.Name) == wanted
	}
	if args.Persistent != "disabled" {
		saved, err := args.persist(ctx, c, "/etc")
		if err != nil {
			return result, err
		}
		changed = changed || saved
	}
	result["changed"] = changed
	return result, nil
}

func sameModule(a, b string) bool {
	return strings.ReplaceAll(a, "-", "_") == strings.ReplaceAll(b, "-", "_")
}

func kernelHasModule(name string) bool {
	loaded := slices.ContainsFunc(fileLines("/proc/modules"), func(line string) bool {
		listed, _, _ := strings.Cut(line, " ")
		return sameModule(listed, name)
	})
	release := strings.Join(fileLines("/proc/sys/kernel/osrelease"), "")
	return loaded || slices.ContainsFunc(fileLines("/lib/modules/"+release+"/modules.builtin"), func(path string) bool {
		return sameModule(filepath.Base(path), name+".ko")
	})
}

// persist brings modules-load.d and modprobe.d in line. Lines that are no longer wanted become comments.
func (args *modprobeArgs) persist(ctx context.Context, c *module.Call, etc string) (bool, error) {
	present := args.Persistent == "present"
	loads, err := args.persistLines(ctx, c, etc+"/modules-load.d", flagIf(present, args.Name), func(words []string) []string {
		return flagIf(len(words) > 0 && sameModule(words[0], args.Name), args.Name)
	})
	if err != nil {
		return false, err
	}
	optionLines := func(params []string) (lines []string) {
		for _, param := range params {
			lines = append(lines, "options "+args.Name+" "+param)
		}
		return lines
	}
	options, err := args.persistLines(ctx, c, etc+"/modprobe.d", flagIf(present, optionLines(strings.Fields(args.Params))...), func(words []string) []string {
		if len(words) < 3 || words[0] != "options" || !sameModule(words[1], args.Name) {
			return nil
		}
		return optionLines(words[2:])
	})
	return loads || options, err
}

// persistLines makes a folder say the wanted lines about the module. meaning gives what a line says about it, in that form.
func (args *modprobeArgs) persistLines(ctx context.Context, c *module.Call, dir string, wanted []string, meaning func([]string) []string) (bool, error) {
	paths, _ := filepath.Glob(dir + "/*.conf")
	var said []string
	for _, path := range paths {
		for _, line := range fileLines(path) {
			said = append(said, meaning(strings.Fields(line))...)
		}
	}
	set := func(lines []string) []string { return slices.Compact(slices.Sorted(slices.Values(lines))) }
	if slices.Equal(set(said), set(wanted)) {
		return false, nil
	}
	own := filepath.Join(dir, args.Name+".conf")
	for _, path := range set(append(paths, own)) {
		_, err := c.Edit(ctx, module.Target{Path: path, MakeParents: true}, func(old string, _ bool) (string, error) {
			lines, touched := splitLines(old), path == own
			for i, line := range lines {
				if meaning(strings.Fields(line)) != nil {
					lines[i], touched = "#"+line, true
				}
			}
			return choose(touched, joinLines(append(lines, flagIf(path == own, wanted...)...)), old), nil
		})
		if err != nil {
			return false, err
		}
	}
	return true, nil
}
