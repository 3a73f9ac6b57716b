package files

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/sha1"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"nozzle/runner/pyregex"
	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
)

// Fragments holds the arguments of assemble that say what to join.
type Fragments struct {
	Source       string `arg:"src,required,path"`
	Delimiter    string `arg:"delimiter"`
	Regexp       string `arg:"regexp"`
	IgnoreHidden bool   `arg:"ignore_hidden"`
}

type assembleArguments struct {
	Fragments
	Placement
}

func init() {
	module.Register(spec.Module{Name: "nozzle.internal.assemble", Internal: true, CheckMode: true}, runAssemble)
}

func runAssemble(ctx context.Context, c *module.Call, a *assembleArguments) (module.Result, error) {
	joined, err := a.Join(os.ReadFile)
	if err != nil {
		return nil, err
	}
	var validation map[string]any
	a.onValidated = func(outcome sys.Outcome) {
		validation = map[string]any{"rc": outcome.Status, "stdout": outcome.Stdout, "stderr": outcome.Stderr}
	}
	result, err := a.install(ctx, c, content{
		origin: a.Source, size: int64(len(joined)), checksum: known(fmt.Sprintf("%x", sha1.Sum(joined))),
		open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(joined)), nil },
	})
	if err == nil {
		if result["msg"], result["src"] = "OK", a.Source; result["md5sum"] == nil {
			result["md5sum"] = fmt.Sprintf("%x", md5.Sum(joined))
		}
		if diffs, _ := result["diff"].([]any); len(diffs) == 1 {
			result["diff"] = diffs[0]
		}
		if validation != nil {
			result["validation"] = validation
		}
		result = reshapeRemoteResult(ctx, c, result)
	}
	return result, err
}

// Join concatenates the files of the source directory, in the order of their names.
func (f Fragments) Join(read func(path string) ([]byte, error)) ([]byte, error) {
	entries, err := os.ReadDir(f.Source)
	switch {
	case !exists(f.Source):
		return nil, fmt.Errorf("Source (%s) does not exist", f.Source)
	case !isDirectory(f.Source):
		return nil, fmt.Errorf("Source (%s) is not a directory", f.Source)
	case err != nil:
		return nil, err
	}
	re, err := pyregex.Compile(f.Regexp, 0)
	if err != nil {
		return nil, fmt.Errorf("Invalid Regexp (%w) in %q", err, f.Regexp)
	}
	var pieces [][]byte
	var separator string
	for _, entry := range entries {
		path := join(f.Source, entry.Name())
		match, err := re.Search(entry.Name())
		if err != nil {
			return nil, err
		}
		if info, err := os.Stat(path); match == nil || err != nil || !info.Mode().IsRegular() || f.IgnoreHidden && entry.Name()[0] == '.' {
			continue
		}
		fragment, err := read(path)
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, []byte(separator), fragment)
		if separator = terminated(Unescape(f.Delimiter)); !bytes.HasSuffix(fragment, []byte("\n")) {
			separator = "\n" + separator
		}
	}
	return bytes.Join(pieces, nil), nil
}

// Unescape reads escapes such as \n and \t. Any other backslash stays.
func Unescape(text string) string {
	var plain strings.Builder
	for text != "" {
		if char, _, rest, err := strconv.UnquoteChar(text, 0); text[0] == '\\' && err == nil {
			plain.WriteRune(char)
			text = rest
		} else {
			plain.WriteByte(text[0])
			text = text[1:]
		}
	}
	return plain.String()
}
