package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"nozzle/runner/engine"
	"nozzle/runner/inspect"
	"nozzle/runner/playbook"
	"nozzle/runner/report"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

func adhocCommand(c *console) *cli.App {
	return &cli.App{
		Usage:     "run one module on some hosts",
		ArgsUsage: "PATTERN",
		Flags: slices.Concat([]cli.Flag{
			text("module-name", "run `MODULE`, by default command", "m"),
			text("args", "the module's `ARGUMENTS`, as name=value or JSON", "a"),
			toggle("one-line", "show each result on one line", "o"),
			text("tree", "also write each host's result to a file in `FOLDER`", "t"),
			number("background", "run in the background, for at most `SECONDS`", "B"),
			number("poll", "with -B, wait for the end unless `SECONDS` is 0", "P"),
			number("task-timeout", "fail the task after `SECONDS`"),
			playbookDirFlag(),
		}, inventoryFlags(), runFlags(), vaultFlags(), generalFlags()),
		Action: withSettings(c, runAdhoc),
	}
}

func runAdhoc(in *invocation) error {
	if in.flags.NArg() != 1 {
		return usageError(in.flags.App.Name, fmt.Errorf("one host pattern is required, and %d were given", in.flags.NArg()))
	}
	in.announceSettings()
	store, err := in.openStore(in.buildRunVariables())
	if err != nil {
		return err
	}
	callbacks := report.NewAdhocCallbacks(in.Display, in.settings, in.flags.Bool("one-line"), in.flags.String("tree"))
	e, err := in.newEngine(store, callbacks)
	if err != nil {
		return err
	}
	defer e.Pool.Close()
	if err := store.Inventory.CheckNames(in.flags.Args().First()); err != nil {
		return err
	}
	play, err := in.adhocPlay(e.Loader)
	if err != nil {
		return err
	}
	book, inspector := &playbook.Playbook{Path: "__adhoc_playbook__", Plays: []*playbook.Play{play}}, inspect.New(e)
	if inspector.CheckTasks(book); inspector.Faults() != nil {
		return &exit{statusBadPlaybook, errors.Join(inspector.Faults()...)}
	}
	target, err := e.Target(play)
	if err != nil {
		return err
	}
	if len(target.Hosts) == 0 {
		if e.Limit != nil {
			return errors.New("no host of the inventory matches both the pattern and --limit")
		}
		in.Warn("No hosts matched, nothing to do")
	}
	if in.flags.Bool("list-hosts") {
		in.Println(fmt.Sprintf("  hosts (%d):", len(target.Hosts)))
		for _, host := range target.Hosts {
			in.Println("    " + host.Name)
		}
		return nil
	}
	if e.Password, err = in.passwords(); err != nil {
		return err
	}
	verdict, err := e.Run(in.flags.Context, book)
	if err = errors.Join(err, callbacks.Close()); err == nil && verdict != engine.Succeeded {
		return &exit{int(verdict), nil}
	}
	return err
}

func (in *invocation) adhocPlay(loader *playbook.Loader) (*playbook.Play, error) {
	task, err := in.adhocTask()
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(in.settings.PlaybookDir)
	if err != nil {
		return nil, err
	}
	play, err := loader.LoadPlay(value.DictOf(
		"name", "Ansible Ad-Hoc", "hosts", in.flags.Args().First(), "gather_facts", false, "tasks", value.NewList(task),
	), dir)
	if err != nil {
		return nil, &exit{statusBadPlaybook, err}
	}
	return play, nil
}

func (in *invocation) adhocTask() (*value.Dict, error) {
	if in.flags.Bool("list-hosts") {
		return value.DictOf("meta", "noop"), nil
	}
	at := source.Position{File: "--args"}
	name := cmp.Or(in.flags.String("module-name"), in.settings.ModuleName)
	args := strings.TrimSpace(cmp.Or(in.flags.String("args"), in.settings.ModuleArgs))
	switch name[strings.LastIndexByte(name, '.')+1:] {
	case "import_playbook":
		return nil, &exit{statusBadOptions, fmt.Errorf("'%s' works only in a playbook, not as an ad-hoc command", name)}
	case "command", "shell", "raw", "script":
		if args != "" {
			break
		}
		fault := source.Errorf(source.Position{}, "No argument passed to %s module", name)
		if strings.HasSuffix(in.flags.Args().First(), ".yml") {
			fault.Hint = "to run a playbook, write nozzle " + in.flags.Args().First()
		}
		return nil, &exit{statusBadOptions, fault}
	}
	task := value.DictOf("action", value.Trust(name+" "+args, at))
	if parsed, err := value.ParseJSON([]byte(args)); err == nil && strings.HasPrefix(args, "{") {
		task = value.DictOf("action", name, "args", in.yaml.Trust(parsed, at))
	}
	if in.flags.IsSet("task-timeout") {
		task.Set("timeout", in.flags.Int("task-timeout"))
	}
	if in.flags.IsSet("background") {
		task.Set("async", in.flags.Int("background"))
		if in.flags.IsSet("poll") {
			task.Set("poll", in.flags.Int("poll"))
		}
	}
	return task, nil
}
