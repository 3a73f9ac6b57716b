package transfer

import (
	"context"
	"encoding/base64"

	"nozzle/runner/action"
	_ "nozzle/runner/remote/module/web" // declares uri
	"nozzle/runner/value"
)

func init() { action.Precede("ansible.builtin.uri", prepareURI) }

// prepareURI sends along the controller's files that the request is to carry.
func prepareURI(_ context.Context, t *action.Task) (action.Remote, error) {
	call := t.Call(t.Module.Name, t.Args)
	if remote, _ := value.ParseBool(t.Args.Value("remote_src")); remote {
		return only(call), nil
	}
	if name := value.Field[string](t.Args, "src"); name != "" {
		source, err := find(t, "files", name)
		if err != nil {
			return action.Remote{}, err
		}
		file, err := openLocal(t, source, true)
		call.Payload = file.payload
		return only(call), err
	}
	if t.Args.Value("body_format") != "form-multipart" {
		return only(call), nil
	}
	call.Args = value.Clone(t.Args).(*value.Dict)
	for _, field := range value.Field[*value.Dict](call.Args, "body").All() {
		part, _ := field.(*value.Dict)
		if name := value.Field[string](part, "filename"); name != "" && part.Value("content") == nil {
			source, err := find(t, "files", name)
			if err != nil {
				return action.Remote{}, err
			}
			data, err := t.Vars.ReadFile(source)
			if err != nil {
				return action.Remote{}, err
			}
			part.Set("content_base64", base64.StdEncoding.EncodeToString(data))
		}
	}
	return only(call), nil
}
