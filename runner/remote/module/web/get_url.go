package web

import (
	"context"
	"crypto/md5"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/files"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
)

// maxChecksumList bounds a downloaded list of checksums.
const maxChecksumList = 16 << 20

type getURLArguments struct {
	clientArguments
	Dest     string `arg:"dest,required,path"`
	Checksum string `arg:"checksum"`
	Backup   bool   `arg:"backup"`
	Timeout  int    `arg:"timeout" default:"10"`
	// TmpDest has no effect on the outcome: a download is always staged beside its destination.
	TmpDest string `arg:"tmp_dest,path"`
	sys.Attributes
}

func init() {
	module.Register(spec.Module{Name: "ansible.builtin.get_url", Summary: "Download a file to the host.", CheckMode: true}, runGetURL)
}

// download is one run of get_url.
type download struct {
	*getURLArguments
	call              *module.Call
	client            *client
	algorithm, digest string
	result            module.Result
}

func runGetURL(ctx context.Context, c *module.Call, a *getURLArguments) (module.Result, error) {
	client, err := a.newClient(c.Env, route{timeout: a.Timeout})
	if err != nil {
		return nil, err
	}
	defer client.http.CloseIdleConnections()
	d := &download{getURLArguments: a, call: c, client: client}
	d.result = module.Result{"url": shown(a.URL), "checksum_dest": nil, "checksum_src": nil, "elapsed": 0}
	if err = d.readChecksum(ctx); err == nil {
		err = d.run(ctx)
	}
	d.result["dest"] = a.Dest
	return c.Describe(ctx, d.result, a.Dest), err
}

func (d *download) readChecksum(ctx context.Context) (err error) {
	if d.Checksum == "" {
		return nil
	}
	var found bool
	if d.algorithm, d.digest, found = strings.Cut(strings.TrimSpace(d.Checksum), ":"); !found {
		return errors.New("checksum must be written ALGORITHM:VALUE, such as sha256:9f86...")
	}
	if files.NewHash(d.algorithm) == nil {
		return fmt.Errorf("Could not hash with algorithm '%s'. Available algorithms: md5, sha1, sha224, sha256, sha384, sha512", d.algorithm)
	}
	if strings.Contains(d.digest, "://") {
		if d.digest, err = d.listedChecksum(ctx, d.digest); err != nil {
			return err
		}
	}
	d.digest = strings.ToLower(strings.Join(strings.Fields(d.digest), ""))
	if _, err := hex.DecodeString(d.digest); err != nil || d.digest == "" {
		return errors.New("The checksum format is invalid")
	}
	return nil
}

// parseChecksumLine parses the GNU format "DIGEST  NAME" and the BSD format "ALGORITHM (NAME) = DIGEST".
func parseChecksumLine(line string) (digest, name string) {
	first, rest, _ := strings.Cut(line, " ")
	if tagged, digest, found := strings.CutLast(rest, ") = "); found && strings.HasPrefix(tagged, "(") {
		return digest, tagged[1:]
	}
	return first, strings.TrimLeft(rest, " *")
}

// listedChecksum finds the download in the output of sha256sum or its like.
func (d *download) listedChecksum(ctx context.Context, address string) (string, error) {
	response, err := d.client.do(ctx, http.MethodGet, address, body{}, time.Time{})
	if err != nil {
		return "", requestFailed(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("Request failed: %s: %s", shown(address), summary(response))
	}
	list, err := io.ReadAll(io.LimitReader(response.Body, maxChecksumList))
	if err != nil {
		return "", err
	}
	if words := strings.Fields(string(list)); len(words) == 1 {
		return words[0], nil
	}
	downloadURL, err := url.Parse(d.URL)
	if err != nil {
		return "", withoutURL(err)
	}
	for line := range strings.Lines(string(list)) {
		if digest, name := parseChecksumLine(strings.TrimSpace(line)); strings.TrimPrefix(name, "./") == path.Base(downloadURL.Path) {
			return digest, nil
		}
	}
	return "", fmt.Errorf("no checksum for '%s' is listed in '%s'", path.Base(downloadURL.Path), shown(address))
}

func (d *download) run(ctx context.Context) error {
	info, err := os.Stat(d.Dest)
	intoDirectory := err == nil && info.IsDir()
	var since time.Time
	if err == nil && !intoDirectory && !d.Force {
		if d.digest == "" {
			since = info.ModTime()
		} else if sum, _ := files.Checksum(d.Dest, d.algorithm); sum == d.digest {
			d.result["msg"] = "file already exists"
			err := d.adjust(ctx)
			if d.result["changed"] == true {
				d.result["msg"] = "file already exists but file attributes changed"
			}
			return err
		}
	}
	method, start := http.MethodGet, time.Now()
	if d.call.Check {
		method = http.MethodHead
	}
	response, err := d.client.do(ctx, method, d.URL, body{}, since)
	if d.result["elapsed"] = secondsSince(start); err != nil {
		return requestFailed(err)
	}
	defer response.Body.Close()
	d.result["status_code"], d.result["msg"] = response.StatusCode, summary(response)
	if response.StatusCode == http.StatusNotModified {
		return d.adjust(ctx)
	} else if response.StatusCode != http.StatusOK {
		d.result["response"] = summary(response)
		if exceedsRedirectLimit(response) {
			return errors.New("Request failed: " + summary(response))
		}
		return errors.New("Request failed")
	}
	if intoDirectory {
		d.Dest = strings.TrimSuffix(d.Dest, "/") + "/" + suggestedName(response)
	}
	if d.call.Check {
		d.result["changed"] = true
		return nil
	}
	err = d.save(ctx, response.Body)
	d.result["elapsed"] = secondsSince(start)
	return err
}

func (d *download) adjust(ctx context.Context) error {
	change, err := d.Apply(ctx, d.call.Env, sys.Resolve(d.Dest), d.call.Check)
	d.result["changed"] = change.Any()
	return err
}

var errSameContent = errors.New("the file already has this content")

// save verifies the download before it takes the destination's place.
func (d *download) save(ctx context.Context, content io.Reader) error {
	defer module.Lock(sys.Resolve(d.Dest))()
	backup, err := d.call.Write(ctx, module.Target{Path: d.Dest, Attributes: d.Attributes, Backup: d.Backup}, func(file io.Writer) error {
		sum, legacySum, asked := sha1.New(), md5.New(), files.NewHash(d.algorithm)
		sinks := []io.Writer{file, sum, legacySum}
		if asked != nil {
			sinks = append(sinks, asked)
		}
		if _, err := io.Copy(io.MultiWriter(sinks...), content); err != nil {
			return fmt.Errorf("failed to download %s: %w", shown(d.URL), err)
		}
		if asked != nil && hex.EncodeToString(asked.Sum(nil)) != d.digest {
			return fmt.Errorf("wrong checksum for %s: expected %s, got %x", d.Dest, d.digest, asked.Sum(nil))
		}
		d.result["checksum_src"], d.result["md5sum"] = hex.EncodeToString(sum.Sum(nil)), hex.EncodeToString(legacySum.Sum(nil))
		if old, err := files.Checksum(d.Dest, "sha1"); err == nil {
			if d.result["checksum_dest"] = old; old == d.result["checksum_src"] {
				return errSameContent
			}
		}
		return nil
	})
	if errors.Is(err, errSameContent) {
		return d.adjust(ctx)
	}
	if d.result["changed"] = err == nil; backup != "" {
		d.result["backup_file"] = backup
	}
	return err
}
