package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"nozzle/runner/engine"
	"nozzle/runner/event"
	"nozzle/runner/inspect"
	"nozzle/runner/kubernetes/kubespray"
	"nozzle/runner/playbook"
	"nozzle/runner/report"
	"nozzle/runner/source"
	"nozzle/runner/vault"
)

func playbookCommand(c *console) *cli.App {
	return &cli.App{
		Usage:     "run Ansible playbooks, with no Python on either side",
		ArgsUsage: "PLAYBOOK...",
		Flags: slices.Concat(inventoryFlags(), runFlags(), []cli.Flag{
			repeated("tags", "run only tasks with one of these `TAGS`", "t"),
			repeated("skip-tags", "skip tasks with one of these `TAGS`"),
			text("start-at-task", "skip the tasks before the one with this `NAME`"),
			toggle("step", "ask before each task"),
			toggle("force-handlers", "run notified handlers even on hosts that have failed"),
			toggle("list-tasks", "list the tasks and run nothing"),
			toggle("list-tags", "list the tags and run nothing"),
			toggle("syntax-check", "list everything that is wrong or unsupported, and run nothing"),
		}, vaultFlags(), generalFlags()),
		Action: withVersionSearch(c, getPlaybookDirectory, runPlaybooks),
	}
}

func runPlaybooks(in *invocation) error {
	names := in.flags.Args().Slice()
	if len(names) == 0 {
		return usageError(in.flags.App.Name, errors.New("the following arguments are required: playbook"))
	}
	in.announceSettings()
	store, err := in.openStore(in.buildRunVariables())
	if err != nil {
		return err
	}
	callbacks := report.NewCallbacks(in.Display, in.settings)
	e, err := in.newEngine(store, callbacks)
	if err != nil {
		return err
	}
	defer e.Pool.Close()

	books, err := in.load(e, names)
	if err != nil {
		return err
	}
	listing := report.Listing{Hosts: in.flags.Bool("list-hosts"), Tasks: in.flags.Bool("list-tasks"), Tags: in.flags.Bool("list-tags"), Selection: e.Tags}
	if listing.Hosts || listing.Tasks || listing.Tags || in.flags.Bool("syntax-check") {
		return in.list(e, books, listing)
	}
	err = in.play(e, books)
	if in.settings.Verbosity > 2 {
		callbacks.Emit(event.Trace{Host: "nozzle", Text: fmt.Sprintf("%d round trips", e.Pool.RoundTrips())})
	}
	if unwritten := callbacks.Close(); unwritten != nil && err != nil {
		in.Error(unwritten)
	} else if unwritten != nil {
		return unwritten
	}
	return err
}

// load reads every playbook before the first runs, so that a fault in the last touches no host.
func (in *invocation) load(e *engine.Engine, names []string) (books []*playbook.Playbook, err error) {
	inspector, status := inspect.New(e), statusBadPlaybook
	for _, name := range names {
		book, err := e.Loader.Load(name)
		if book == nil {
			return nil, err
		}
		books = append(books, book)
		inspector.Report(source.Position{}, err)
		inspector.CheckTasks(book)
		if err != nil && isUnreadableInput(inspector.Faults()[0]) { // the first error decides, as Ansible stops at it
			status = statusError
		}
		if in.flags.Bool("syntax-check") {
			inspector.Playbook(book)
		}
	}
	if faults := inspector.Faults(); faults != nil {
		return nil, &exit{status, errors.Join(faults...)}
	}
	return books, nil
}

// isUnreadableInput reports whether a file or role is missing or cannot be decrypted, which is no syntax error.
func isUnreadableInput(err error) bool {
	causes := []error{playbook.ErrNoRole, playbook.ErrNoTaskFile, vault.ErrNoPassword, vault.ErrWrongPassword}
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}

func (in *invocation) list(e *engine.Engine, books []*playbook.Playbook, listing report.Listing) error {
	for _, book := range books {
		in.Println("\nplaybook: " + book.Path)
		for i, play := range book.Plays {
			target, err := e.Target(play)
			if err != nil {
				return &exit{statusBadPlaybook, err}
			}
			if listing.Hosts || listing.Tasks || listing.Tags {
				listing.Play(in.Display, i+1, play, target)
			}
		}
	}
	return nil
}

func (in *invocation) play(e *engine.Engine, books []*playbook.Playbook) (err error) {
	for _, book := range books {
		if err := kubespray.Check(e, book, in.terminal.Interactive()); err != nil {
			return err
		}
	}
	if e.Password, err = in.passwords(); err != nil {
		return err
	}
	for _, book := range books {
		verdict, err := e.Run(in.flags.Context, book)
		if invalid, ok := errors.AsType[*engine.PlaybookError](err); ok {
			return &exit{statusBadPlaybook, invalid.Cause}
		}
		if err != nil {
			return err
		}
		if verdict != engine.Succeeded {
			return &exit{int(verdict), in.writeRetryFile(book, e.FailedHosts())}
		}
	}
	return nil
}

func (in *invocation) writeRetryFile(book *playbook.Playbook, hosts []string) error {
	if !in.settings.RetryFilesEnabled {
		return nil
	}
	dir := cmp.Or(in.settings.RetryFilesSavePath, filepath.Dir(book.Path))
	path := filepath.Join(dir, strings.TrimSuffix(filepath.Base(book.Path), filepath.Ext(book.Path))+".retry")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(path, []byte(strings.Join(hosts, "\n")+"\n"), 0o644); err != nil {
		return err
	}
	in.Println("\tto retry, use: --limit @" + path)
	return nil
}
