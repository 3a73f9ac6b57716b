package hosts

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"net"

	"nozzle/runner/remote/nodeapi"
	"nozzle/runner/transport"
	"nozzle/runner/value"
	"nozzle/runner/wire"
)

// Connection is the part of a *transport.Conn that the operations use.
type Connection interface {
	Run(ctx context.Context, calls []wire.Call, onResult func(index int, result *value.Dict)) error
	Dial(ctx context.Context, network, address string) (net.Conn, error)
}

// Client calls the node modules on hosts. It is safe for concurrent use if its functions are.
type Client struct {
	Connect   func(hostName string) (Connection, error)
	GetLayout func(hostName string) (nodeapi.Layout, error)
	// BaseCall holds the settings that every call shares.
	BaseCall wire.Call
}

// Call runs a module with one of nodeapi's argument structs. The result is never nil: a failed module may report changes.
func (c *Client) Call[Result any](ctx context.Context, hostName, module string, arguments any) (*Result, error) {
	result := new(Result)
	connection, err := c.Connect(hostName)
	if err != nil {
		return result, err
	}
	call := c.BaseCall
	call.Module = module
	if call.Args, err = EncodeDict(arguments); err != nil {
		return result, err
	}
	var response *value.Dict
	if err := connection.Run(ctx, []wire.Call{call}, func(_ int, received *value.Dict) { response = received }); err != nil {
		return result, err
	}
	err = DecodeDict(response, result)
	if value.Truth(response.Value("failed")) {
		err = errors.New(value.Str(response.Value("msg")))
	}
	return result, err
}

// Inspect reports the host's identity and the components that it runs.
func (c *Client) Inspect(ctx context.Context, hostName string) (*nodeapi.Inspection, error) {
	return c.query[nodeapi.Inspection](ctx, hostName, nodeapi.ModuleInspect)
}

// query calls a read-only module whose only argument is the layout. The result is nil on failure.
func (c *Client) query[Result any](ctx context.Context, hostName, module string) (*Result, error) {
	layout, err := c.GetLayout(hostName)
	if err != nil {
		return nil, err
	}
	layout.Etcd = layout.Etcd || module == nodeapi.ModuleEtcdStatus
	result, err := c.Call[Result](ctx, hostName, module, nodeapi.LayoutArguments{Layout: layout})
	if err != nil {
		return nil, err
	}
	return result, nil
}

// IsUnreachable reports whether err means that a host could not be connected to.
func IsUnreachable(err error) bool {
	_, unreachable := errors.AsType[*transport.UnreachableError](err)
	return unreachable
}

// EncodeDict converts a struct with json tags to a module's arguments or a task's result. A nil slice becomes an empty list.
func EncodeDict(source any) (*value.Dict, error) {
	encoded, err := json.Marshal(source, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, err
	}
	decoded, err := value.ParseJSON(encoded)
	dict, _ := decoded.(*value.Dict) // nil for a nil source
	return dict, err
}

// DecodeDict is the inverse of EncodeDict.
func DecodeDict(dict *value.Dict, destination any) error {
	encoded, err := json.Marshal(value.Native(dict), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, destination)
}
