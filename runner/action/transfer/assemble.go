package transfer

import (
	"context"
	"os"

	"nozzle/runner/action"
	"nozzle/runner/remote/module/files"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type assembleArguments struct {
	files.Fragments
	Dest     string `arg:"dest,required"`
	Remote   bool   `arg:"remote_src" default:"true"`
	Decrypt  bool   `arg:"decrypt" default:"true"`
	Follow   bool   `arg:"follow"`
	Backup   bool   `arg:"backup"`
	Validate string `arg:"validate"`
	sys.Attributes
}

func init() {
	action.RegisterRemote(spec.Module{
		Name: "ansible.builtin.assemble", Summary: "Join the files of a directory into one.", CheckMode: true,
	}, prepareAssemble)
}

func prepareAssemble(_ context.Context, t *action.Task, a *assembleArguments) (remote action.Remote, err error) {
	if a.Remote {
		return only(forward(t, "nozzle.internal.assemble", nil)), nil
	}
	if a.Source, err = find(t, "files", a.Source); err != nil {
		return remote, err
	}
	read := os.ReadFile
	if a.Decrypt {
		read = t.Vars.ReadFile
	}
	joined, err := a.Join(read)
	if err != nil {
		return remote, err
	}
	call, err := copyCall(t, inMemory(joined), a.Source, "")
	remote = only(call)
	remote.Finish = func(results []*value.Dict) (*value.Dict, error) {
		if len(results) == 0 {
			return nil, nil
		}
		if diffs := value.Items(results[0].Value("diff")); len(diffs) == 1 {
			results[0].Set("diff", diffs[0])
		}
		return results[0], nil
	}
	return remote, err
}
