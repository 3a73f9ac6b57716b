package inventory

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"unicode/utf8"

	"nozzle/runner/source"
	"nozzle/runner/value"
)

// readScript runs an inventory script. Its strings are templates, as under Ansible: the script is the user's own.
func (g *graph) readScript(ctx context.Context, path string) error {
	listing, err := g.runScript(ctx, path, "--list")
	if err != nil {
		return err
	}
	var hosts []*member
	seen := map[*member]bool{}
	for name, definition := range listing.Named() {
		if name == "_meta" {
			continue
		}
		members, err := g.scriptGroup(name, definition)
		if err != nil {
			return fmt.Errorf("group '%s': %w", name, err)
		}
		for _, m := range members {
			if !seen[m] {
				seen[m], hosts = true, append(hosts, m)
			}
		}
	}
	hostvars, complete := value.Field[*value.Dict](listing, "_meta").Value("hostvars").(*value.Dict)
	for _, m := range hosts {
		vars, isDict := hostvars.Value(m.Name).(*value.Dict)
		if !isDict && value.Truth(hostvars.Value(m.Name)) {
			return fmt.Errorf("the variables of host %s must be a dictionary", m.Name)
		}
		if !complete {
			if vars, err = g.runScript(ctx, path, "--host", m.Name); err != nil {
				return err
			}
		}
		g.inventory.options.overlay(m.vars, vars)
	}
	return nil
}

func (g *graph) scriptGroup(name string, raw any) ([]*member, error) {
	definition, isDict := raw.(*value.Dict)
	if !isDict {
		definition = value.DictOf("hosts", raw)
	} else if definition.Len() > 0 && !definition.Has("hosts") && !definition.Has("vars") && !definition.Has("children") {
		definition = value.DictOf("hosts", []string{name}, "vars", definition) // the oldest form: one host and its variables
	}
	for key, want := range map[string]string{"hosts": "list", "children": "list", "vars": "dict"} {
		if v, set := definition.Get(key); set && value.TypeName(v) != want {
			return nil, fmt.Errorf("its %s must be a %s", key, want)
		}
	}
	group := g.group(name)
	var members []*member
	for _, name := range value.Strings(definition.Value("hosts")) {
		m, err := g.host(name)
		if err != nil {
			return nil, err
		}
		g.join(m, group)
		members = append(members, m)
	}
	for _, child := range value.Strings(definition.Value("children")) {
		if _, err := g.adopt(group, g.group(child)); err != nil {
			return nil, err
		}
	}
	return members, g.setGroupVars(group, value.Field[*value.Dict](definition, "vars"))
}

func (g *graph) runScript(ctx context.Context, path string, args ...string) (*value.Dict, error) {
	options := &g.inventory.options
	var complaints bytes.Buffer
	script := exec.CommandContext(ctx, path, args...)
	script.Stderr = &complaints
	pipe, err := script.StdoutPipe()
	if err == nil {
		err = script.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start the inventory script or its interpreter: %w", err)
	}
	output, readErr := io.ReadAll(io.LimitReader(pipe, source.MaxFileSize+1))
	if len(output) > source.MaxFileSize {
		readErr = fmt.Errorf("its output is larger than %d MiB", source.MaxFileSize>>20)
		pipe.Close()
	}
	if err := errors.Join(readErr, script.Wait()); err != nil {
		return nil, fmt.Errorf("the inventory script failed for %s: %w\n%s", strings.Join(args, " "), err, bytes.TrimSpace(complaints.Bytes()))
	}
	if options.Stderr != nil {
		_, _ = complaints.WriteTo(options.Stderr)
	}
	if args[0] == "--host" && len(bytes.TrimSpace(output)) == 0 {
		return nil, nil
	}
	if !utf8.Valid(output) {
		return nil, fmt.Errorf("the inventory script's output for %s is not UTF-8 text", args[0])
	}
	parsed, err := value.ParseJSON(output)
	if err != nil {
		return nil, fmt.Errorf("the inventory script's output for %s is not JSON: %w", args[0], err)
	}
	dict, isDict := options.Loader.Trust(parsed, source.Position{File: path}).(*value.Dict)
	if !isDict {
		return nil, fmt.Errorf("the inventory script's output for %s must be a JSON object", args[0])
	}
	return dict, nil
}
