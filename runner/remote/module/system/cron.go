package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
)

type cronArgs struct {
	Name  string  `arg:"name,required"`
	User  string  `arg:"user"`
	Job   *string `arg:"job" alias:"value"`
	State string  `arg:"state" choices:"absent,present" default:"present"`
	// CronFile is not flagged as a path, since it starts from /etc/cron.d.
	CronFile     string `arg:"cron_file"`
	Backup       bool   `arg:"backup"`
	Minute       string `arg:"minute" default:"*"`
	Hour         string `arg:"hour" default:"*"`
	Day          string `arg:"day" alias:"dom" default:"*"`
	Month        string `arg:"month" default:"*"`
	Weekday      string `arg:"weekday" alias:"dow" default:"*"`
	SpecialTime  string `arg:"special_time" choices:"annually,daily,hourly,monthly,reboot,weekly,yearly"`
	Disabled     bool   `arg:"disabled"`
	Env          bool   `arg:"env"`
	InsertAfter  string `arg:"insertafter"`
	InsertBefore string `arg:"insertbefore"`
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.cron", Summary: "Keep a job or a variable in a crontab.", CheckMode: true,
		Exclusive: [][]string{{"insertafter", "insertbefore"}},
	}, cron)
}

// jobMarker is the comment above each job. It is Ansible's, so that either program finds the other's jobs.
const jobMarker = "#Ansible: "

func cron(ctx context.Context, c *module.Call, args *cronArgs) (module.Result, error) {
	path := c.Env.ExpandPath(args.CronFile)
	if path != "" && !filepath.IsAbs(path) {
		path = filepath.Join("/etc/cron.d", path)
	}
	entry, err := args.entry(path)
	if err != nil {
		return nil, err
	}
	if name := filepath.Base(path); path != "" && strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
		c.Warnf("cron may ignore the file '%s': use only letters, digits, _ and - in its name", name)
	}
	defer module.Lock("crontab:" + cmp.Or(path, args.User))()
	old, err := args.read(ctx, c, path)
	if err != nil {
		return nil, err
	}
	lines := splitLines(old)
	if args.Env {
		lines, err = args.setVariable(lines, entry)
	} else {
		lines = args.setJob(lines, entry)
	}
	if err != nil {
		return nil, err
	}
	// cron ignores a last line that has no line break, so mending that is a change too.
	text := joinLines(lines)
	result := module.Result{"changed": text != old}
	result["jobs"], result["envs"] = crontabNames(lines)
	if path != "" {
		result["cron_file"] = args.CronFile
	}
	if text == old {
		return result, nil
	}
	if c.Diff {
		header := cmp.Or(path, "crontab"+choose(args.User != "", ` for user "`+args.User+`"`, ""))
		result["diff"] = map[string]string{"before": old, "after": text, "before_header": header, "after_header": header}
	}
	if c.Check {
		return result, nil
	}
	if args.Backup {
		if result["backup_file"], err = saveCrontab(old); err != nil {
			return nil, err
		}
	}
	if err := args.write(ctx, c, path, text); err != nil {
		return nil, err
	}
	return result, nil
}

// entry checks the arguments, and returns the line that they describe, or "" if it is to go.
func (args *cronArgs) entry(path string) (string, error) {
	schedule := strings.Join([]string{args.Minute, args.Hour, args.Day, args.Month, args.Weekday}, " ")
	switch {
	case filepath.Clean(path) == "/etc/crontab":
		return "", errors.New("Will not manage /etc/crontab via cron_file, see documentation.")
	case args.SpecialTime != "" && schedule != "* * * * *":
		return "", errors.New("give special_time or the time and date fields, not both")
	case (args.InsertAfter != "" || args.InsertBefore != "") && !args.Env:
		return "", errors.New("insertafter and insertbefore need env=true")
	case args.Env && strings.Contains(args.Name, " "):
		return "", errors.New("Invalid name for environment variable")
	case args.State == "absent":
		return "", nil
	case args.Job == nil:
		return "", errors.New("state=present needs job")
	case path != "" && args.User == "" && !args.Env:
		return "", errors.New("cron_file needs user")
	case len(strings.Fields(schedule)) != 5:
		return "", fmt.Errorf("each of minute, hour, day, month and weekday must be one word, got: %q", schedule)
	}
	job := strings.Trim(*args.Job, "\r\n")
	line := choose(args.Disabled, "#", "") + choose(args.SpecialTime != "", "@"+args.SpecialTime, schedule) + " " + choose(path != "", args.User+" ", "") + job
	if args.Env {
		line = args.Name + `="` + job + `"`
	}
	return line, oneLine("a crontab's entry", args.Name, line)
}

func (args *cronArgs) setJob(lines []string, entry string) []string {
	marker := jobMarker + args.Name
	var kept []string
	found := false
	for i := 0; i < len(lines); i++ {
		if strings.TrimRight(lines[i], "\r") != marker {
			kept = append(kept, lines[i])
			continue
		}
		kept, found = append(kept, flagIf(entry != "", marker, entry)...), true
		if i+1 < len(lines) && !strings.HasPrefix(lines[i+1], jobMarker) {
			i++
		}
	}
	if found || entry == "" {
		return kept
	}
	// The same job, written by hand, is adopted and not doubled.
	if i := slices.Index(kept, entry); i == 0 || i > 0 && !strings.HasPrefix(kept[i-1], jobMarker) {
		return slices.Insert(kept, i, marker)
	}
	return append(kept, marker, entry)
}

func (args *cronArgs) setVariable(lines []string, entry string) ([]string, error) {
	sets := func(name string) func(string) bool {
		return func(line string) bool { return strings.HasPrefix(line, name+"=") }
	}
	if entry == "" {
		return slices.DeleteFunc(lines, sets(args.Name)), nil
	}
	if slices.ContainsFunc(lines, sets(args.Name)) {
		for i, line := range lines {
			lines[i] = choose(sets(args.Name)(line), entry, line)
		}
		return lines, nil
	}
	at := 0
	if neighbour := cmp.Or(args.InsertAfter, args.InsertBefore); neighbour != "" {
		if at = slices.IndexFunc(lines, sets(neighbour)); at < 0 {
			return nil, fmt.Errorf("Variable named '%s' not found.", neighbour)
		}
		if args.InsertAfter != "" {
			at++
		}
	}
	return slices.Insert(lines, at, entry), nil
}

func crontabNames(lines []string) (jobs, variables []string) {
	for _, line := range lines {
		if name, isJob := strings.CutPrefix(line, jobMarker); isJob {
			jobs = append(jobs, name)
		} else if name, _, assigns := strings.Cut(line, "="); assigns && name != "" && !strings.ContainsAny(name, " \t") {
			variables = append(variables, name)
		}
	}
	return jobs, variables
}

// crontab names the user only if that is someone else, since -u is for root alone.
func (args *cronArgs) crontab(ctx context.Context, c *module.Call, operand string) sys.Command {
	self, _ := sys.NewAccounts(ctx, c.Env).UserByID(os.Getuid())
	return c.Tool(slices.Concat([]string{"crontab"}, flagIf(args.User != "" && args.User != self.Name, "-u", args.User), []string{operand})...)
}

// read fails unless the crontab is read or known not to exist: taking it for empty would wipe it.
func (args *cronArgs) read(ctx context.Context, c *module.Call, path string) (string, error) {
	if path != "" {
		content, err := os.ReadFile(path)
		if errors.Is(err, os.ErrNotExist) {
			err = nil
		}
		return string(content), err
	}
	text, err := args.crontab(ctx, c, "-l").Output(ctx)
	if exit, ok := errors.AsType[*sys.ExitError](err); ok {
		absent := strings.Contains(exit.Stderr, "no crontab") || strings.Contains(exit.Stderr, "No such file")
		if absent || strings.Contains(exit.Stderr, "unknown") && (c.Check || args.State == "absent") { // no such user
			return "", nil
		}
	}
	// SUSE's crontab lists three lines of its own, and would add three more each time.
	if parts := strings.SplitAfterN(text, "\n", 4); len(parts) == 4 && strings.HasPrefix(text, "# DO NOT EDIT THIS FILE - edit the master") {
		text = parts[3]
	}
	return text, err
}

func (args *cronArgs) write(ctx context.Context, c *module.Call, path, text string) error {
	switch {
	case path == "":
		command := args.crontab(ctx, c, "-")
		command.Stdin = strings.NewReader(text)
		return command.Do(ctx)
	case strings.TrimSpace(text) == "":
		return os.Remove(path)
	}
	target := module.Target{Path: path}
	if !exists(path) {
		target.Attributes.Mode = 0o644 // cron passes over a file that others can write
	}
	_, err := c.Edit(ctx, target, func(string, bool) (string, error) { return text, nil })
	return err
}

func saveCrontab(text string) (string, error) {
	file, err := os.CreateTemp("", "crontab")
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(text)
	return file.Name(), errors.Join(err, file.Close())
}
