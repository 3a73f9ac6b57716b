package transport

import (
	"compress/gzip"
	_ "embed"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"nozzle/runner/wire"
)

//go:embed start.sh
var startSource string

// startLine is start.sh on one line, since csh takes no more within quotes.
var startLine = sync.OnceValue(func() string {
	var lines []string
	for line := range strings.Lines(startSource) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, " ")
})

// startScript runs the agent in a mode of agent.Main.
func startScript(mode, id string, lease time.Duration) (string, error) {
	build, err := buildID()
	return fmt.Sprintf(`m=%s; build=%s; args="%s %s %s %dms"; %s`,
		shellMarker, build, wire.AgentFlag, mode, id, lease.Milliseconds(), startLine()), err
}

// embeddedAgent is the gzipped agent for a platform, or "".
func embeddedAgent(goos, arch string) string {
	return map[string]string{"linux/amd64": agentAMD64, "linux/arm64": agentARM64}[goos+"/"+arch]
}

// ownProgram is this program's file, for platforms that have no embedded agent.
var ownProgram = sync.OnceValues(func() (*io.SectionReader, error) {
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekEnd)
	return io.NewSectionReader(file, 0, size), err
})

// gzipTrailer is the length of the checksum and the size that end a gzip file.
const gzipTrailer = 8

// buildID tells this build's agents from another's in a host's cache. It need not resist forgery: only the user who
// runs them can write there.
var buildID = sync.OnceValues(func() (string, error) {
	var id []byte
	for _, arch := range []string{"amd64", "arm64"} {
		if packed := embeddedAgent("linux", arch); packed != "" {
			id = append(id, packed[len(packed)-gzipTrailer:]...)
		}
	}
	if id != nil {
		return fmt.Sprintf("%x", id), nil
	}
	own, err := ownProgram()
	if err != nil {
		return "", err
	}
	sum := crc32.NewIEEE()
	_, err = io.Copy(sum, io.NewSectionReader(own, 0, own.Size()))
	return fmt.Sprintf("%08x%08x", sum.Sum32(), own.Size()), err
})

// upload is the agent as it goes to one host. All hosts read the same bytes.
type upload struct {
	content io.Reader
	// unpack is the program that restores it to its size.
	unpack       string
	unsent, size int64
	// own says that it is this very program, which may need libraries that the host lacks.
	own bool
}

// uploadFor takes what the host said: `uname -sm`, and the best it has to unpack with.
func uploadFor(system, machine, unpack string) (*upload, error) {
	goos, arch := strings.ToLower(system), machine
	switch machine {
	case "x86_64":
		arch = "amd64"
	case "aarch64":
		arch = "arm64"
	}
	if packed := embeddedAgent(goos, arch); packed != "" {
		size := int64(binary.LittleEndian.Uint32([]byte(packed[len(packed)-4:])))
		if unpack == "gzip" {
			return &upload{content: strings.NewReader(packed), unpack: "gzip", unsent: int64(len(packed)), size: size}, nil
		}
		content, err := gzip.NewReader(strings.NewReader(packed))
		return &upload{content: content, unpack: "cat", unsent: size, size: size}, err
	}
	if goos == runtime.GOOS && arch == runtime.GOARCH {
		own, err := ownProgram()
		if err != nil {
			return nil, err
		}
		return &upload{content: io.NewSectionReader(own, 0, own.Size()), unpack: "cat", unsent: own.Size(), size: own.Size(), own: true}, nil
	}
	if goos == "linux" && (arch == "amd64" || arch == "arm64") {
		return nil, fmt.Errorf("this build of nozzle holds no agent for %s %s; build it with `make install`", system, machine)
	}
	return nil, fmt.Errorf("the host is %s %s, and modules run only on Linux, on x86_64 and aarch64; raw works anywhere", system, machine)
}

const (
	// minPiece is little enough for sshd, which copies all that it holds for a slow reader each time that more arrives.
	// Left to fill its whole window, it takes three times as long as gunzip.
	minPiece = 512 << 10
	// pieceRate, in bytes a second of round trip, makes pieces so large that on a long link there is only one.
	pieceRate = 200 << 20
)

// sendPiece writes the next piece. If the host stops reading, what it says next tells why.
func (u *upload) sendPiece(w io.Writer, roundTrip time.Duration) {
	piece, more := min(u.unsent, max(minPiece, int64(roundTrip.Seconds()*pieceRate))), wire.More
	if u.unsent -= piece; u.unsent == 0 {
		more = ""
	}
	fmt.Fprintln(w, piece, more)
	_, _ = io.CopyN(w, u.content, piece)
}
