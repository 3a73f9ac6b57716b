package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
)

type pamLimitsArgs struct {
	Domain  string `arg:"domain,required"`
	Type    string `arg:"limit_type,required" choices:"soft,hard,-"`
	Item    string `arg:"limit_item,required" choices:"core,data,fsize,memlock,nofile,rss,stack,cpu,nproc,as,maxlogins,maxsyslogins,priority,locks,sigpending,msgqueue,nice,rtprio,chroot"`
	Value   string `arg:"value,required"`
	UseMax  bool   `arg:"use_max"`
	UseMin  bool   `arg:"use_min"`
	Backup  bool   `arg:"backup"`
	Dest    string `arg:"dest,path" default:"/etc/security/limits.conf"`
	Comment string `arg:"comment"`
}

func init() {
	module.Register(spec.Module{Name: "community.general.pam_limits", Summary: "Set a resource limit in limits.conf.", CheckMode: true}, pamLimits)
}

func pamLimits(ctx context.Context, c *module.Call, args *pamLimitsArgs) (module.Result, error) {
	if args.UseMax && args.UseMin {
		return nil, errors.New("give use_min or use_max, not both")
	}
	if err := oneLine("a limit", args.Domain, args.Value, args.Comment); err != nil {
		return nil, err
	}
	wanted, err := limitSize(args.Item, args.Value)
	if err != nil {
		return nil, err
	}
	key := []string{args.Domain, args.Type, args.Item}
	entry := func(comment string) string {
		return strings.Join(slices.Concat(key, []string{args.Value}, flagIf(comment != "", "#"+comment)), "\t")
	}
	var inForce string
	edited, err := c.Edit(ctx, module.Target{Path: args.Dest, Backup: args.Backup}, func(old string, _ bool) (string, error) {
		lines := splitLines(old)
		for i, line := range lines {
			setting, comment, _ := strings.Cut(line, "#")
			fields := strings.Fields(setting)
			if len(fields) != 4 || !slices.Equal(fields[:3], key) {
				continue
			}
			held, err := limitSize(args.Item, fields[3])
			if err != nil && (args.UseMax || args.UseMin) {
				return "", fmt.Errorf("%s:%d: %w", args.Dest, i+1, err)
			}
			if stays := fields[3] == args.Value || args.UseMax && held >= wanted || args.UseMin && held <= wanted; !stays {
				lines[i] = entry(cmp.Or(args.Comment, strings.TrimSpace(comment)))
			}
			inForce = lines[i]
		}
		if inForce == "" {
			inForce = entry(args.Comment)
			lines = append(lines, inForce)
		}
		if slices.Equal(lines, splitLines(old)) {
			return old, nil
		}
		return joinLines(lines), nil
	})
	if err != nil {
		return nil, err
	}
	result := module.Result{"changed": edited.Content, "msg": inForce + "\n"}
	if edited.Backup != "" {
		result["backup_file"] = edited.Backup
	}
	return withDiff(c, result, edited), nil
}

// limitSize orders an item's values, as limits.conf(5) describes them.
func limitSize(item, text string) (float64, error) {
	size, err := strconv.Atoi(text)
	switch {
	case item == "nice" || item == "priority":
		if err != nil || size < -20 || size > 19 {
			return 0, fmt.Errorf("the value of %s must be a number from -20 to 19, got: %q", item, text)
		}
	case item == "chroot" && strings.HasPrefix(text, "/"):
	case text == "unlimited" || text == "infinity" || text == "-1":
		return math.Inf(1), nil
	case err != nil || size < 0:
		return 0, fmt.Errorf("the value of %s must be unlimited, infinity, -1 or a number from 0 up, got: %q", item, text)
	}
	return float64(size), nil
}
