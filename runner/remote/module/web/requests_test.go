package web

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/remote/sys"
	"nozzle/runner/value"
)

// Before ansible-core 2.19, templated JSON text reaches the module as a dict or a list.
func TestTemplatedJSONTextIsSentAsJSON(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, r.Header.Get("X-Data"), string(content))
	}))
	defer server.Close()
	data := args{"user": "ann"}
	for name, test := range map[string]struct {
		arguments args
		expected  string
	}{
		"raw dict":          {args{"body": data}, `{"user": "ann"}`},
		"raw list":          {args{"body": []any{"a", nil, true}}, `["a", null, true]`},
		"header":            {args{"headers": args{"X-Data": data}}, `{"user": "ann"}`},
		"form field":        {args{"body_format": "form-urlencoded", "body": args{"f": data}}, "f=%7B%22user%22%3A+%22ann%22%7D"},
		"multipart content": {args{"body_format": "form-multipart", "body": args{"f": args{"content": data}}}, `{"user": "ann"}`},
		"multipart field":   {args{"body_format": "form-multipart", "body": args{"f": []string{"a"}}}, `["a"]`},
	} {
		t.Run(name, func(t *testing.T) {
			test.arguments["url"], test.arguments["method"], test.arguments["return_content"] = server.URL, "POST", true
			actual := value.Str(moduletest.Run(t, module.Call{Env: sys.Env{}}, "uri", test.arguments).Value("content"))
			if !strings.Contains(actual, test.expected) {
				t.Errorf("expected %s, actual %s", test.expected, actual)
			}
		})
	}
}

func TestRedirectLimitIsNamed(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if remaining, _ := strconv.Atoi(r.URL.Path[1:]); remaining > 0 {
			http.Redirect(w, r, "/"+strconv.Itoa(remaining-1), http.StatusFound)
		}
	}))
	defer server.Close()
	call := module.Call{Env: sys.Env{}, Dir: t.TempDir()}
	for _, name := range []string{"uri", "get_url"} {
		t.Run(name, func(t *testing.T) {
			moduletest.Run(t, call, name, args{"url": server.URL + "/10", "dest": name + "-10"})
			actual := value.Str(moduletest.Try(t, call, name, args{"url": server.URL + "/11", "dest": name + "-11"}).Value("msg"))
			if expected := "limit of 10 redirects"; !strings.Contains(actual, expected) {
				t.Errorf("expected %q, actual %q", expected, actual)
			}
		})
	}
}
