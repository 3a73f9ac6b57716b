package system

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

const localeList = "/etc/locale.gen"

type localeGenArgs struct {
	Names []string `arg:"name,required"`
	State string   `arg:"state" choices:"absent,present" default:"present"`
}

func init() {
	module.Register(spec.Module{Name: "community.general.locale_gen", Summary: "Generate or remove locales.", CheckMode: true}, localeGen)
}

func localeGen(ctx context.Context, c *module.Call, args *localeGenArgs) (module.Result, error) {
	if !exists(localeList) {
		return nil, errors.New(`/etc/locale.gen is missing. Is the package "locales" installed?`)
	}
	generated, err := c.Tool("locale", "-a").Output(ctx)
	if err != nil {
		return nil, err
	}
	supported := slices.Concat(fileLines("/usr/share/i18n/SUPPORTED"), fileLines("/usr/local/share/i18n/SUPPORTED"), fileLines(localeList))
	wanted := args.State == "present"
	var entries []string
	for _, name := range args.Names {
		present := slices.ContainsFunc(strings.Fields(generated), func(have string) bool { return sameLocale(have, name) })
		i := slices.IndexFunc(supported, func(line string) bool { return listsLocale(line, name) })
		if i < 0 && !present {
			return nil, fmt.Errorf("the host does not offer these locales: %s", name)
		}
		if present != wanted && i >= 0 {
			entries = append(entries, strings.Join(strings.Fields(strings.TrimLeft(supported[i], "#")), " "))
		}
	}
	result := module.Result{"changed": entries != nil, "name": args.Names, "mechanism": "glibc", "ubuntu_mode": false}
	if entries == nil {
		return result, nil
	}
	edited, err := c.Edit(ctx, module.Target{Path: localeList}, func(old string, _ bool) (string, error) {
		lines := splitLines(old)
		for _, entry := range entries {
			listed := false
			for i, line := range lines {
				if listsLocale(line, strings.Fields(entry)[0]) {
					lines[i], listed = choose(wanted, "", "# ")+entry, true
				}
			}
			lines = append(lines, flagIf(wanted && !listed, entry)...)
		}
		return joinLines(lines), nil
	})
	if err != nil {
		return nil, err
	}
	return withDiff(c, result, edited), apply(ctx, c, "locale-gen")
}

// sameLocale allows for glibc's spelling of a character set: en_US.UTF-8 is listed as en_US.utf8.
func sameLocale(a, b string) bool {
	return strings.EqualFold(strings.ReplaceAll(a, "-", ""), strings.ReplaceAll(b, "-", ""))
}

// listsLocale reports whether a line, commented out or not, is "NAME CHARSET".
func listsLocale(line, name string) bool {
	words := strings.Fields(strings.TrimLeft(line, "#"))
	return len(words) == 2 && sameLocale(words[0], name)
}
