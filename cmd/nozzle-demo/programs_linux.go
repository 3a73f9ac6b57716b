package main

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// openFiles are files of the machine, by the paths that their copies get in a private root.
type openFiles map[string]*os.File

// openPrograms opens programs, which are keyed by the paths of their copies, and all that they need to run.
func openPrograms(programs map[string]string) (openFiles, error) {
	files := openFiles{}
	// glibc finds libraries outside its standard directories through this.
	if cache, err := os.Open("/etc/ld.so.cache"); err == nil {
		files[cache.Name()] = cache
	}
	for target, source := range programs {
		path, err := exec.LookPath(source)
		if err != nil {
			return nil, err
		}
		if files[target], err = os.Open(path); err != nil {
			return nil, err
		}
		needs, err := libraries(files[target])
		if err != nil {
			return nil, fmt.Errorf("finding the libraries of %s: %w", path, err)
		}
		for _, library := range needs {
			if files[library] != nil {
				continue
			}
			if files[library], err = os.Open(library); err != nil {
				return nil, err
			}
		}
	}
	return files, nil
}

// libraries lists a program's loader and what that would load. Those of glibc and musl both take --list.
func libraries(program *os.File) ([]string, error) {
	parsed, err := elf.NewFile(program)
	if err != nil {
		return nil, err
	}
	for _, segment := range parsed.Progs {
		if segment.Type != elf.PT_INTERP {
			continue
		}
		name, err := io.ReadAll(segment.Open())
		if err != nil {
			return nil, err
		}
		paths := []string{string(bytes.TrimRight(name, "\x00"))}
		list := exec.Command(paths[0], "--list", "/proc/self/fd/3")
		list.ExtraFiles = []*os.File{program}
		listing, err := list.Output()
		for word := range strings.FieldsSeq(string(listing)) {
			if filepath.IsAbs(word) {
				paths = append(paths, word)
			}
		}
		return paths, err
	}
	return nil, nil
}

// install writes the copies, and closes the originals.
func (files openFiles) install() error {
	for path, original := range files {
		if err := errors.Join(write(path, original, 0o755), original.Close()); err != nil {
			return err
		}
	}
	return nil
}

func write(path string, content io.Reader, mode os.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

func writeTexts(texts map[string]string) error {
	for path, text := range texts {
		if err := write(path, strings.NewReader(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}
