package source

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestErrorText(t *testing.T) {
	inner := Errorf(Position{"a.yml", 3, 5}, "bad %w", fs.ErrInvalid)
	for want, err := range map[string]error{
		"a.yml:3:5: bad invalid argument":                Locate(Position{File: "outer.yml"}, inner),
		"b.yml:2: invalid argument":                      Locate(Position{File: "b.yml", Line: 2}, fs.ErrInvalid),
		"invalid argument\nhint: did you mean \"path\"?": Errorf(Position{}, "%w", fs.ErrInvalid).Suggest("pth", []string{"mode", "path"}),
	} {
		if err.Error() != want || !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("got %q, want %q", err, want)
		}
	}
	if err := Locate(Position{File: "a"}, nil); err != nil {
		t.Error(err)
	}
}

func TestNearest(t *testing.T) {
	for name, want := range map[string]string{"wroker1": "worker1", "ETCD": "etcd", "worker12": "worker12", "database": ""} {
		if got := Nearest(name, []string{"worker1", "worker12", "etcd"}); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestLines(t *testing.T) {
	if got := Lines([]byte("\ufeffa\r\nb\rc\n")); !slices.Equal(got, []string{"a", "b", "c", ""}) {
		t.Errorf("%q", got)
	}
	if CheckText("é", Position{}) != nil || CheckText("\xe9", Position{}) == nil || CheckText("a\x00", Position{}) == nil {
		t.Error("CheckText takes exactly UTF-8 text")
	}
}

func TestReadFileHasALimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	if err := os.WriteFile(path, []byte("abc"), 0o600); err != nil {
		t.Fatal(err)
	}
	if data, err := ReadFile(path); string(data) != "abc" {
		t.Fatal(data, err)
	}
	if err := os.Truncate(path, MaxFileSize+1); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadFile(path); err == nil || !strings.Contains(err.Error(), "larger than") {
		t.Error(err)
	}
}
