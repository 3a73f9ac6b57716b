package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"nozzle/runner/action"
	"nozzle/runner/remote/module"
	"nozzle/runner/spec"
	"nozzle/runner/value"
	"nozzle/runner/wire"
)

type synchronizeArguments struct {
	Source       string   `arg:"src,required"`
	Dest         string   `arg:"dest,required"`
	Mode         string   `arg:"mode" choices:"pull,push" default:"push"`
	Archive      bool     `arg:"archive" default:"true"`
	Recursive    *bool    `arg:"recursive"`
	Links        *bool    `arg:"links"`
	Perms        *bool    `arg:"perms"`
	Times        *bool    `arg:"times"`
	Owner        *bool    `arg:"owner"`
	Group        *bool    `arg:"group"`
	Dirs         bool     `arg:"dirs"`
	CopyLinks    bool     `arg:"copy_links"`
	Checksum     bool     `arg:"checksum"`
	Delete       bool     `arg:"delete"`
	ExistingOnly bool     `arg:"existing_only"`
	RsyncOptions []string `arg:"rsync_opts"`
	Quiet        bool     `arg:"quiet"`

	// These would change the outcome, and are refused.
	RsyncPath  string   `arg:"rsync_path"`
	LinkDest   []string `arg:"link_dest"`
	DestPort   int      `arg:"dest_port"`
	PrivateKey string   `arg:"private_key"`

	// These tune how rsync and ssh carry the data, which the host's own connection does instead.
	Compress      bool `arg:"compress"`
	Partial       bool `arg:"partial"`
	DelayUpdates  bool `arg:"delay_updates"`
	RsyncTimeout  int  `arg:"rsync_timeout"`
	SetRemoteUser bool `arg:"set_remote_user"`
	UseSSHArgs    bool `arg:"use_ssh_args"`
	Multiplexing  bool `arg:"ssh_connection_multiplexing"`
	VerifyHost    bool `arg:"verify_host"`
}

func init() {
	action.Register(spec.Module{
		Name: "ansible.posix.synchronize", Summary: "Make a file or tree match another, as rsync does.", CheckMode: true,
	}, action.Traits{}, runSynchronize)
}

// options checks the arguments, and gives those that both ends need.
func (a *synchronizeArguments) options() (*value.Dict, error) {
	for name, given := range map[string]bool{
		"rsync_path": a.RsyncPath != "" && a.RsyncPath != "rsync", "link_dest": len(a.LinkDest) > 0, "dest_port": a.DestPort != 0, "private_key": a.PrivateKey != "",
	} {
		if given {
			return nil, fmt.Errorf("synchronize: %s is not supported: files travel over the host's own connection, without rsync", name)
		}
	}
	for _, path := range []string{a.Source, a.Dest} {
		if first, _, _ := strings.Cut(path, "/"); strings.Contains(first, ":") {
			return nil, fmt.Errorf("synchronize: the rsync address %s is not supported; give a path, and name the other host with delegate_to", path)
		}
	}
	var exclude []string
	for _, option := range a.RsyncOptions {
		pattern, found := strings.CutPrefix(option, "--exclude=")
		if !found || strings.Contains(pattern, "**") {
			return nil, fmt.Errorf("synchronize: rsync_opts: %s is not supported; --exclude=PATTERN is, without **", option)
		}
		exclude = append(exclude, strings.Trim(pattern, `"'`))
	}
	options := value.DictOf("dirs", a.Dirs, "copy_links", a.CopyLinks, "checksum", a.Checksum, "delete", a.Delete, "existing_only", a.ExistingOnly, "exclude", exclude)
	for name, given := range map[string]*bool{"recursive": a.Recursive, "links": a.Links, "perms": a.Perms, "times": a.Times, "owner": a.Owner, "group": a.Group} {
		options.Set(name, given == nil && a.Archive || given != nil && *given)
	}
	if a.Delete && options.Value("recursive") != true {
		return nil, errors.New("synchronize: delete needs recursive")
	}
	return options, nil
}

// end is where one side of a transfer is: a host's *transport.Conn, or the controller.
type end interface {
	Run(ctx context.Context, calls []wire.Call, each func(i int, result *value.Dict)) error
}

// controller runs modules in this process, and so as the user, whatever become says.
type controller struct{}

func (controller) Run(ctx context.Context, calls []wire.Call, each func(int, *value.Dict)) error {
	for i, call := range calls {
		here := module.Call{Check: call.Check, Diff: call.Diff, Behaviour: call.Behaviour, Env: os.Environ(), Output: call.Output}
		if call.Payload != nil {
			here.Payload = call.Payload.Open
		}
		each(i, module.Run(ctx, &here, call.Module, call.Args))
	}
	return nil
}

// ask makes a call, and returns a failed result as an error.
func ask(ctx context.Context, at end, call wire.Call) (result *value.Dict, err error) {
	err = at.Run(ctx, []wire.Call{call}, func(_ int, reply *value.Dict) { result = reply })
	if err == nil && failed(result) {
		err = errors.New(value.Str(result.Value("msg")))
	}
	return result, err
}

func runSynchronize(ctx context.Context, t *action.Task, a *synchronizeArguments) (*value.Dict, error) {
	options, err := a.options()
	if err != nil {
		return nil, err
	}
	// One end is the task's host. The other is the delegate, or else the controller.
	var near end = controller{}
	far, err := t.ConnTo(t.Host)
	if err != nil {
		return nil, err
	}
	own, err := t.Conn()
	if err != nil {
		return nil, err
	}
	switch {
	case *own != *far:
		near = own
	case t.Delegate != "":
		near = far
	case a.Mode == "pull":
		a.Dest = localPath(t, a.Dest)
	default:
		found, err := find(t, "files", a.Source)
		if err != nil {
			return nil, err
		}
		if strings.HasSuffix(a.Source, "/") {
			found += "/"
		}
		a.Source = found
	}
	from, to := near, end(far)
	if a.Mode == "pull" {
		from, to = far, near
	}
	return a.transfer(ctx, t, from, to, options)
}

func (a *synchronizeArguments) transfer(ctx context.Context, t *action.Task, from, to end, options *value.Dict) (*value.Dict, error) {
	listing, err := ask(ctx, from, t.Call("nozzle.internal.sync_list", value.DictOf("src", a.Source, "options", options)))
	if err != nil {
		return nil, err
	}
	entries := value.Items(listing.Value("entries"))
	if len(entries) > 0 {
		// The source may not rename the top of the transfer, or delete would reach what lies beside it.
		top, _ := entries[0].(*value.Dict)
		if name := value.Field[string](top, "name"); !isTopOf(a.Source, name) {
			return nil, fmt.Errorf("synchronize: asked for %s, the source offered %q", a.Source, name)
		}
	}
	apply := t.Call("nozzle.internal.sync_apply", value.DictOf("dest", a.Dest, "entries", listing.Value("entries"), "options", options))
	if from == to {
		apply.Args.Set("root", listing.Value("root"))
	} else {
		apply.Check = true
	}
	outcome, err := ask(ctx, to, apply)
	if err == nil && apply.Check && !t.Check && value.Truth(outcome.Value("changed")) {
		apply.Check, apply.Args = false, apply.Args.Copy()
		apply.Args.Set("sent", outcome.Value("needed"))
		if apply.Payload, err = stream(ctx, t, from, listing.Value("root"), entries, value.Items(outcome.Value("needed"))); err == nil {
			outcome, err = ask(ctx, to, apply)
		}
	}
	if err != nil {
		return nil, err
	}
	changes := value.Strings(outcome.Value("changes"))
	report := strings.Join(append(changes, ""), "\n")
	result := value.DictOf("changed", len(changes) > 0, "rc", 0, "msg", report, "stdout_lines", changes)
	if a.Quiet {
		result.Update(value.DictOf("msg", "OUTPUT IS HIDDEN DUE TO 'quiet=true'", "stdout_lines", []string{}))
	} else if t.Diff {
		result.Set("diff", value.DictOf("prepared", report))
	}
	if warnings := listing.Value("warnings"); warnings != nil {
		result.Set("warnings", warnings)
	}
	return result, nil
}

// stream is a payload of the needed entries' content, read from the source as the destination takes it.
func stream(ctx context.Context, t *action.Task, from end, root any, entries, needed []any) (*wire.Payload, error) {
	payload, wanted := &wire.Payload{}, value.NewList()
	for _, number := range needed {
		i, ok := number.(int)
		if !ok || i < 0 || i >= len(entries) {
			return nil, errors.New("synchronize: the destination asked for a file that was not offered")
		}
		entry, _ := entries[i].(*value.Dict)
		payload.Size += int64(max(0, value.Field[int](entry, "size")))
		wanted.Items = append(wanted.Items, entries[i])
	}
	payload.Open = func() (io.ReadCloser, error) {
		reader, writer := io.Pipe()
		send := t.Call("nozzle.internal.sync_send", value.DictOf("root", root, "entries", wanted))
		send.Output = writer
		go func() {
			_, err := ask(ctx, from, send)
			writer.CloseWithError(err)
		}()
		return reader, nil
	}
	return payload, nil
}

// isTopOf reports whether a listing of source can start with name.
func isTopOf(source, name string) bool {
	switch _, last := filepath.Split(source); {
	case last == "" || last == "." || last == "..":
		return name == "."
	case last == source && last[0] == '~' || strings.Contains(last, "$"): // the source expands these
		return name != "."
	default:
		return name == last
	}
}
