package differential

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
)

//go:embed testdata/twin.sh
var twinScript string

// twin is a sandbox in which one program runs playbooks on the local connection. It boots on first use.
type twin struct {
	command *exec.Cmd
	input   io.WriteCloser
	output  *bufio.Reader
}

// newTwin prepares a sandbox for program. environment holds NAME=VALUE entries, and mounts the entries of LAB_BIND.
func newTwin(t *testing.T, program string, environment, mounts []string) *twin {
	argv := slices.Concat([]string{"env"}, environment, []string{"bash", "-c", twinScript, "twin.sh", program})
	command := exec.Command(lab.Tool("sandbox"), argv...)
	command.Env = append(os.Environ(), "LAB_BIND="+os.Getenv("LAB_BIND")+" "+strings.Join(mounts, " "))
	command.Stderr = os.Stderr
	host := &twin{command: command}
	t.Cleanup(func() {
		if command.Process != nil {
			lab.Must(t, errors.Join(host.input.Close(), command.Wait()))
		}
	})
	return host
}

// exchangeLine sends one line to twin.sh, and returns the base64-decoded fields of its reply.
func (host *twin) exchangeLine(t *testing.T, request string) (fields [][]byte) {
	t.Helper()
	if host.command.Process == nil {
		output, err := host.command.StdoutPipe()
		lab.Must(t, err)
		host.output = bufio.NewReader(output)
		host.input, err = host.command.StdinPipe()
		lab.Must(t, err)
		lab.Must(t, host.command.Start())
	}
	_, err := fmt.Fprintln(host.input, request)
	lab.Must(t, err)
	reply, err := host.output.ReadString('\n')
	lab.Must(t, err)
	for encoded := range strings.FieldsSeq(reply) {
		field, err := base64.StdEncoding.DecodeString(encoded)
		lab.Must(t, err)
		fields = append(fields, field)
	}
	return fields
}

// records maps a file name to its content: "output", and INDEX.json and INDEX.tar for each task's result and state.
type records map[string][]byte

func readRecords(t *testing.T, archive []byte) records {
	t.Helper()
	stream, err := gzip.NewReader(bytes.NewReader(archive))
	lab.Must(t, err)
	files := records{}
	walkArchive(t, stream, func(header *tar.Header, content []byte) { files[path.Base(header.Name)] = content })
	return files
}

func walkArchive(t *testing.T, stream io.Reader, visit func(header *tar.Header, content []byte)) {
	t.Helper()
	for archive := tar.NewReader(stream); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		lab.Must(t, err)
		content, err := io.ReadAll(archive)
		lab.Must(t, err)
		visit(header, content)
	}
}
