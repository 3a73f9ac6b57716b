package web

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/files"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

// maxContent bounds an answer that goes into a result.
const maxContent = 128 << 20

type uriArguments struct {
	clientArguments
	Method          string `arg:"method" default:"GET"`
	Body            any    `arg:"body"`
	BodyFormat      string `arg:"body_format" choices:"form-urlencoded,json,raw,form-multipart" default:"raw"`
	Source          string `arg:"src,path"`
	Remote          bool   `arg:"remote_src"`
	Dest            string `arg:"dest,path"`
	ReturnContent   bool   `arg:"return_content"`
	StatusCodes     []int  `arg:"status_code" default:"200"`
	FollowRedirects string `arg:"follow_redirects" choices:"all,no,none,safe,urllib2,yes" default:"safe"`
	Creates         string `arg:"creates,path"`
	Removes         string `arg:"removes,path"`
	Timeout         int    `arg:"timeout" default:"30"`
	UnixSocket      string `arg:"unix_socket,path"`
	CAPath          string `arg:"ca_path,path"`
	sys.Attributes
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.uri", Summary: "Make an HTTP request from the host.", Exclusive: [][]string{{"body", "src"}},
	}, runURI)
}

func runURI(ctx context.Context, c *module.Call, a *uriArguments) (module.Result, error) {
	if _, err := os.Stat(a.Creates); err == nil {
		return module.Result{"stdout": fmt.Sprintf("skipped, since '%s' exists", a.Creates)}, nil
	}
	if _, err := os.Stat(a.Removes); err != nil && a.Removes != "" {
		return module.Result{"stdout": fmt.Sprintf("skipped, since '%s' does not exist", a.Removes)}, nil
	}
	client, err := a.newClient(c.Env, route{a.Timeout, a.CAPath, a.UnixSocket, a.follows})
	if err != nil {
		return nil, err
	}
	content, release, err := a.content(c)
	if err != nil {
		return nil, err
	}
	defer release()
	var since time.Time
	if info, err := os.Stat(a.Dest); err == nil && !info.IsDir() {
		since = info.ModTime()
	}
	start := time.Now()
	result := module.Result{"url": shown(a.URL), "status": noStatus, "redirected": false}
	if a.ReturnContent {
		result["content"] = ""
	}
	response, err := client.do(ctx, strings.ToUpper(a.Method), a.URL, content, since)
	if result["elapsed"] = secondsSince(start); err != nil {
		result["msg"] = requestFailed(err).Error()
	} else {
		defer response.Body.Close()
		describeResponse(result, response)
		if err := a.receive(ctx, c, response, result); err != nil {
			return result, err
		}
	}
	if status := result["status"].(int); !slices.Contains(a.StatusCodes, status) {
		return result, fmt.Errorf("Status code was %d and not %s: %s", status, value.Repr(value.ListOf(a.StatusCodes)), result["msg"])
	}
	return result, nil
}

func (a *uriArguments) follows(method string) bool {
	safe := method == http.MethodGet || method == http.MethodHead
	switch a.FollowRedirects {
	case "safe":
		return safe
	case "urllib2":
		return safe || method == http.MethodPost
	}
	return a.FollowRedirects == "all" || a.FollowRedirects == "yes"
}

// describeResponse lets no header stand for a key that steers the run, such as "failed" or "ansible_facts".
func describeResponse(result module.Result, response *http.Response) {
	reserved := []string{"changed", "failed", "skipped", "unreachable", "rc", "diff", "warnings", "deprecations", "results", "json", "content", "elapsed"}
	for name, values := range response.Header {
		key := strings.ToLower(strings.ReplaceAll(name, "-", "_"))
		if !slices.Contains(reserved, key) && !strings.HasPrefix(strings.TrimLeft(key, "_"), "ansible_") {
			result[key] = strings.Join(values, ", ")
		}
	}
	if location, err := response.Location(); err == nil {
		result["location"] = location.String()
	}
	cookies, pairs := &value.Dict{}, []string{}
	for _, cookie := range response.Cookies() {
		cookies.Set(cookie.Name, cookie.Value)
		pairs = append(pairs, cookie.Name+"="+cookie.Value)
	}
	result["cookies"], result["cookies_string"] = cookies, strings.Join(pairs, "; ")
	result["status"], result["msg"] = response.StatusCode, summary(response)
	result["url"], result["redirected"] = response.Request.URL.Redacted(), response.Request.Response != nil
}

// receive reads the answer into the result and into dest, as far as each wants it.
func (a *uriArguments) receive(ctx context.Context, c *module.Call, response *http.Response, result module.Result) error {
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	isJSON := strings.HasSuffix(mediaType, "/json") || strings.HasSuffix(mediaType, "+json") || strings.HasSuffix(mediaType, "/javascript")
	var content io.Reader = response.Body
	if a.ReturnContent || isJSON {
		data, err := io.ReadAll(io.LimitReader(content, maxContent+1))
		switch {
		case err != nil:
			return requestFailed(err)
		case len(data) <= maxContent:
			if parsed, err := value.ParseJSON(data); isJSON && err == nil {
				result["json"] = parsed
			}
			if a.ReturnContent {
				result["content"] = string(data)
			}
		case a.ReturnContent || a.Dest == "":
			return fmt.Errorf("the answer is larger than the %d MiB that a result can hold; use dest", maxContent>>20)
		}
		content = io.MultiReader(bytes.NewReader(data), content)
	}
	if a.Dest == "" || !slices.Contains(a.StatusCodes, response.StatusCode) {
		return nil
	}
	if info, err := os.Stat(a.Dest); err == nil && info.IsDir() {
		a.Dest = strings.TrimSuffix(a.Dest, "/") + "/" + suggestedName(response)
	}
	result["path"] = a.Dest
	defer c.Describe(ctx, result, a.Dest)
	if response.StatusCode == http.StatusNotModified {
		return nil
	}
	old, _ := files.Checksum(a.Dest, "sha1")
	_, err := c.Write(ctx, module.Target{Path: a.Dest, Attributes: a.Attributes}, func(file io.Writer) error {
		sum := files.NewHash("sha1")
		if _, err := io.Copy(io.MultiWriter(file, sum), content); err != nil || fmt.Sprintf("%x", sum.Sum(nil)) != old {
			return err
		}
		return errSameContent
	})
	if errors.Is(err, errSameContent) {
		_, err = a.Apply(ctx, c.Env, a.Dest, false)
	}
	result["changed"] = err == nil
	return err
}
