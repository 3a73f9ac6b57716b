package web

import (
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"time"
)

// noStatus is the status of a request that got no answer.
const noStatus = -1

// gzipBody starts to decompress at the first read, since some answers have no body.
type gzipBody struct {
	io.ReadCloser
	plain *gzip.Reader
}

func (b *gzipBody) Read(p []byte) (n int, err error) {
	if b.plain == nil {
		if b.plain, err = gzip.NewReader(b.ReadCloser); err != nil {
			return 0, err
		}
	}
	return b.plain.Read(p)
}

// openFile answers a file: URL. Only a task's own URL can be one, never a redirect.
func openFile(request *http.Request) (*http.Response, error) {
	file, err := os.Open(request.URL.Path)
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: file, Request: request}, nil
}

// summary is the "msg" of an answer.
func summary(response *http.Response) string {
	if response.StatusCode >= http.StatusMultipleChoices {
		_, reason, _ := strings.Cut(response.Status, " ")
		if exceedsRedirectLimit(response) {
			reason += fmt.Sprintf(" (not followed: the limit of %d redirects was reached)", maxRedirects)
		}
		return fmt.Sprintf("HTTP Error %d: %s", response.StatusCode, reason)
	}
	return fmt.Sprintf("OK (%s bytes)", cmp.Or(response.Header.Get("Content-Length"), "unknown"))
}

// exceedsRedirectLimit reports whether response is a redirect that follows maxRedirects others.
func exceedsRedirectLimit(response *http.Response) bool {
	redirectCount := 0
	for earlier := response.Request.Response; earlier != nil; earlier = earlier.Request.Response {
		redirectCount++
	}
	return redirectCount >= maxRedirects && response.Header.Get("Location") != ""
}

func requestFailed(err error) error { return fmt.Errorf("Request failed: <urlopen error %w>", err) }

// suggestedName is the server's name for a download, without any directory.
func suggestedName(response *http.Response) string {
	_, parameters, _ := mime.ParseMediaType(response.Header.Get("Content-Disposition"))
	for _, name := range []string{parameters["filename"], response.Request.URL.Path} {
		if _, name = path.Split(name); name != "" && name != "." && name != ".." {
			return name
		}
	}
	return "index.html"
}

// shown hides the password in a URL.
func shown(address string) string {
	if parsed, err := url.Parse(address); err == nil && parsed.User != nil {
		return parsed.Redacted()
	}
	return address
}

func secondsSince(start time.Time) int { return int(time.Since(start).Seconds()) }
