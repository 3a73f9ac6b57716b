package main

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"nozzle/inventory"
	"nozzle/runner/vars"
)

func inventoryCommand(c *console) *cli.App {
	return &cli.App{
		Usage:     "show the inventory as a run would see it",
		ArgsUsage: "--list | --host HOST | --graph [GROUP]",
		Flags: slices.Concat([]cli.Flag{
			toggle("list", "show every group and host, with variables"),
			text("host", "show the variables of `HOST`"),
			toggle("graph", "show a group as a tree"),
			toggle("vars", "with --graph, show variables too"),
			toggle("yaml", "write YAML instead of JSON", "y"),
			toggle("export", "show variables where they are defined, not as each host sees them"),
			text("output", "write to `FILE` instead of standard output"),
			playbookDirFlag(),
		}, inventoryFlags(), vaultFlags(), generalFlags()),
		Action: withSettings(c, showInventory),
	}
}

func showInventory(in *invocation) error {
	switch chosen := slices.DeleteFunc([]string{"list", "host", "graph"}, func(name string) bool { return !in.flags.IsSet(name) }); {
	case len(chosen) == 0:
		return &exit{statusBadOptions, errors.New("No action selected, at least one of --host, --graph or --list needs to be specified.")}
	case len(chosen) > 1:
		return &exit{statusBadOptions, errors.New("give only one of --host, --graph and --list")}
	case in.flags.NArg() > 1:
		return usageError(in.flags.App.Name, errors.New("unrecognized arguments: "+strings.Join(in.flags.Args().Tail(), " ")))
	}
	store, err := in.openStore(nil)
	if err != nil {
		return err
	}
	if !in.flags.IsSet("output") {
		in.Flush()
		return in.writeInventory(os.Stdout, store)
	}
	file := &lateFile{path: in.flags.String("output")}
	return cmp.Or(in.writeInventory(file, store), file.Close())
}

// lateFile is replaced only once there is something to write.
type lateFile struct {
	path string
	file *os.File
}

func (f *lateFile) Write(data []byte) (n int, err error) { return f.WriteString(string(data)) }

func (f *lateFile) WriteString(text string) (n int, err error) {
	if f.file == nil {
		// It may hold what vaults held.
		if f.file, err = os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
			return 0, err
		}
	}
	return f.file.WriteString(text)
}

func (f *lateFile) Close() error {
	if f.file == nil {
		return nil
	}
	return f.file.Close()
}

func (in *invocation) writeInventory(w io.Writer, store *vars.Store) error {
	hosts := store.Inventory
	output := inventory.Output{
		Export: in.flags.Bool("export") || in.settings.InventoryExport, YAML: in.flags.Bool("yaml"), Vars: in.flags.Bool("vars"),
		ExtraVars: store.Extra,
	}
	limit, err := in.limit(hosts)
	if limit != nil {
		output.Limit, err = hosts.Limit(*limit)
	}
	if err == nil && in.settings.PlaybookDir != "" {
		err = hosts.SetPlaybookDirs(in.settings.PlaybookDir)
	}
	if err != nil {
		return err
	}
	switch {
	case in.flags.IsSet("list"):
		err = hosts.WriteList(w, output)
	case in.flags.IsSet("graph"):
		err = hosts.WriteGraph(w, in.flags.Args().First(), output)
	default:
		err = hosts.WriteHost(w, in.flags.String("host"), output)
	}
	if _, unwritable := errors.AsType[*fs.PathError](err); err != nil && !unwritable {
		return &exit{statusBadOptions, err}
	}
	return err
}
