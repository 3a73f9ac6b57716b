package transfer

import (
	"context"

	"nozzle/runner/action"
	"nozzle/runner/remote/module/files"
	"nozzle/runner/spec"
)

type unarchiveArguments struct {
	files.Extraction
	// Copy is the old opposite of remote_src.
	Copy    *bool `arg:"copy"`
	Decrypt bool  `arg:"decrypt" default:"true"`
}

func init() {
	action.RegisterRemote(spec.Module{
		Name: "ansible.builtin.unarchive", Summary: "Unpack a tar or zip archive on the host.", CheckMode: true,
		Exclusive: [][]string{{"copy", "remote_src"}, {"include", "exclude"}},
	}, prepareUnarchive)
}

func prepareUnarchive(_ context.Context, t *action.Task, a *unarchiveArguments) (action.Remote, error) {
	const half = "nozzle.internal.unarchive"
	if a.Remote || a.Copy != nil && !*a.Copy {
		return only(forward(t, half, nil, "remote_src", true)), nil
	}
	source, err := find(t, "files", a.Source)
	if err != nil {
		return action.Remote{}, err
	}
	file, err := openLocal(t, source, a.Decrypt)
	return only(forward(t, half, file.payload, "src", source)), err
}
