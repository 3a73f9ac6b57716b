package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"nozzle/runner/remote/sys"
	"nozzle/runner/shellwords"
	"nozzle/runner/source"
)

// standardStream, in place of a file's name, is standard input or output.
const standardStream = "-"

func readInput(path string) ([]byte, error) {
	if path != standardStream {
		return source.ReadFile(path)
	}
	data, err := io.ReadAll(io.LimitReader(os.Stdin, source.MaxFileSize+1))
	if len(data) > source.MaxFileSize {
		return nil, fmt.Errorf("standard input is larger than %d MiB", source.MaxFileSize>>20)
	}
	return data, err
}

func readConverted(path string, convert func([]byte) ([]byte, error)) ([]byte, error) {
	data, err := readInput(path)
	if err != nil {
		return nil, err
	}
	if data, err = convert(data); err != nil {
		return nil, source.Locate(source.Position{File: path}, err)
	}
	return data, nil
}

// convertFiles converts every file before it writes the first, so that a wrong password for one changes none.
func (in *invocation) convertFiles(success string, convert func([]byte) ([]byte, error)) (err error) {
	paths, output := in.flags.Args().Slice(), in.flags.String("output")
	if len(paths) > 1 && output != "" {
		return &exit{statusBadOptions, errors.New("--output takes the result of one file, and several were given")}
	}
	if len(paths) == 0 {
		in.Aside("Reading input from stdin")
		paths = []string{standardStream}
	}
	converted := make([][]byte, len(paths))
	for i, path := range paths {
		if converted[i], err = readConverted(path, convert); err != nil {
			return err
		}
	}
	if err := in.flags.Err(); err != nil {
		return err
	}
	for i, path := range paths {
		if err := in.save(cmp.Or(output, path), converted[i]); err != nil {
			return err
		}
	}
	in.Aside(success)
	return nil
}

// save writes through symbolic links. A regular file is replaced in one step and keeps its owner and mode; a new one
// is private.
func (in *invocation) save(path string, data []byte) error {
	if path == standardStream {
		return in.Data(data)
	}
	var attributes sys.Attributes
	switch old, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Lstat(path); err == nil {
			return os.WriteFile(path, data, 0o600) // a link to a file that is yet to be made
		}
		attributes.Mode = 0o600
	case err != nil:
		return err
	case !old.Mode().IsRegular():
		return os.WriteFile(path, data, 0o600)
	default:
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	}
	return sys.WriteFile(context.WithoutCancel(in.flags.Context), os.Environ(), path, bytes.NewReader(data), attributes)
}

// edit lets the user change plain, the content of the vault file at path, which holds sealed or is yet to be made.
func (in *invocation) edit(path string, sealed, plain []byte, seal func([]byte) ([]byte, error)) error {
	edited, err := in.runEditor(filepath.Base(path), plain)
	if err != nil {
		return fmt.Errorf("%s is unchanged: %w", path, err)
	}
	if sealed != nil && bytes.Equal(edited, plain) && !in.flags.IsSet("encrypt-vault-id") {
		return nil
	}
	resealed, err := seal(edited)
	if err != nil {
		return err
	}
	if now, _ := source.ReadFile(path); !bytes.Equal(now, sealed) {
		err = fmt.Errorf("%s was changed by something else while you edited it", path)
	} else if err = in.save(path, resealed); err == nil {
		return nil
	}
	rescue, rescueErr := os.CreateTemp("", filepath.Base(path)+".*.vault")
	if rescueErr == nil {
		_, rescueErr = rescue.Write(resealed)
		rescueErr = errors.Join(rescueErr, rescue.Close())
	}
	if rescueErr != nil {
		return errors.Join(fmt.Errorf("%w; your version follows, encrypted", err), in.Data(resealed))
	}
	return (&source.Error{Cause: err}).Hintf("your version is kept, encrypted, in %s", rescue.Name())
}

// runEditor keeps the text in a private folder, which also takes the editor's swap and backup files away with it.
func (in *invocation) runEditor(name string, text []byte) ([]byte, error) {
	words, err := shellwords.Split(in.settings.Editor)
	if err != nil || len(words) == 0 {
		return nil, fmt.Errorf("EDITOR is no command: %q", in.settings.Editor)
	}
	dir, err := os.MkdirTemp("", "nozzle-vault-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, text, 0o600); err != nil {
		return nil, err
	}
	editor := exec.Command(words[0], append(words[1:], path)...)
	editor.Stdin, editor.Stdout, editor.Stderr = os.Stdin, os.Stdout, os.Stderr
	in.Flush()
	if err := in.interrupts.leaveTo(editor); err != nil {
		return nil, fmt.Errorf("the editor %s: %w", words[0], err)
	}
	return source.ReadFile(path)
}
