package web

import (
	"compress/gzip"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/remote/sys"
	"nozzle/runner/value"
)

type args = moduletest.Args

var digest = fmt.Sprintf("%x", sha256.Sum256([]byte("tool")))

func site(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/tool":
		w.Header().Set("Content-Disposition", `attachment; filename="../named"`)
		http.ServeContent(w, r, "", time.Unix(1e9, 0), strings.NewReader("tool"))
	case "/sums":
		fmt.Fprintf(w, "00  other\n%s *tool\r\n", digest)
	case "/short":
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, "half")
	case "/moved":
		http.Redirect(w, r, "/echo", http.StatusTemporaryRedirect)
	case "/packed":
		w.Header().Set("Content-Encoding", "gzip")
		packer := gzip.NewWriter(w)
		fmt.Fprint(packer, "plain")
		packer.Close()
	case "/private":
		if _, password, _ := r.BasicAuth(); password != "secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="x"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fallthrough
	case "/echo":
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Failed", "true")
		fmt.Fprintf(w, "%q", r.Method+" "+string(body))
	default:
		http.NotFound(w, r)
	}
}

func serve(t *testing.T) (module.Call, string) {
	server := httptest.NewServer(http.HandlerFunc(site))
	t.Cleanup(server.Close)
	dir := t.TempDir()
	return module.Call{Dir: dir, Env: sys.Env{"HOME=" + dir}}, server.URL
}

func TestGetURL(t *testing.T) {
	c, root := serve(t)
	moduletest.Converge(t, c, "get_url", args{"url": root + "/tool", "dest": "dated", "mode": "0700"})
	moduletest.Converge(t, c, "get_url", args{"url": root + "/tool", "dest": "summed", "checksum": "sha256:" + root + "/sums"})
	moduletest.Converge(t, c, "get_url", args{"url": root + "/tool", "dest": c.Dir})
	for _, a := range []args{{"url": root + "/short"}, {"url": root + "/none"}, {"url": root + "/sums", "checksum": "sha256:" + digest}} {
		a["dest"], a["force"] = "named", true
		if result := moduletest.Try(t, c, "get_url", a); result.Value("failed") != true {
			t.Errorf("%v: got %s", a, value.Repr(result))
		}
	}
	entries, _ := os.ReadDir(c.Dir)
	for _, name := range []string{"dated", "summed", "named"} {
		if got, _ := os.ReadFile(c.Dir + "/" + name); string(got) != "tool" || len(entries) != 3 {
			t.Errorf("%s holds %q, among %v", name, got, entries)
		}
	}
}

func TestURI(t *testing.T) {
	c, root := serve(t)
	for _, test := range []struct {
		path string
		args args
		key  string
		want any
	}{
		{"/echo", args{"method": "post", "body_format": "json", "body": args{"a": 1}}, "json", `POST {"a": 1}`},
		{"/echo", args{"method": "PUT", "body_format": "form-urlencoded", "body": args{"a": []string{"x y", "&"}}}, "json", "PUT a=x+y&a=%26"},
		{"/echo", args{}, "failed", nil},
		{"/private", args{"method": "POST", "body": "twice", "user": "u", "password": "secret"}, "json", "POST twice"},
		{"/private", args{}, "msg", "Status code was 401 and not [200]: HTTP Error 401: Unauthorized"},
		{"/moved", args{}, "redirected", true},
		{"/moved", args{"method": "POST", "status_code": 307}, "location", root + "/echo"},
		{"/moved", args{"method": "POST", "body": "again", "follow_redirects": "all"}, "json", "POST again"},
		{"/packed", args{"return_content": true}, "content", "plain"},
		{"/tool", args{"dest": "saved"}, "size", 4},
		{"/tool", args{"dest": "saved", "status_code": "200,304"}, "status", 304},
	} {
		test.args["url"] = root + test.path
		if result := moduletest.Try(t, c, "uri", test.args); result.Value(test.key) != test.want {
			t.Errorf("%v: want %s=%v, got %s", test.args, test.key, test.want, value.Repr(result))
		}
	}
}

func TestCertificatesAreChecked(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(site))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	authority := t.TempDir() + "/ca.pem"
	if err := os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, a := range []args{{"status_code": -1}, {"validate_certs": false}, {"ca_path": authority}} {
		a["url"] = server.URL + "/echo"
		moduletest.Run(t, module.Call{Env: sys.Env{}}, "uri", a)
	}
}

func TestProxyChoice(t *testing.T) {
	env := sys.Env{"HTTP_PROXY=proxy.invalid:3128", "no_proxy=.inner.invalid, 192.0.2.0/24,one.invalid:81"}
	for host, proxied := range map[string]bool{"a.inner.invalid": false, "inner.invalid": false, "winner.invalid": true, "192.0.2.7": false, "one.invalid:81": false, "one.invalid": true} {
		if proxy, err := proxyFor(env, &url.URL{Scheme: "http", Host: host}); err != nil || (proxy != nil) != proxied {
			t.Errorf("%s: got %v, %v", host, proxy, err)
		}
	}
}

func TestNetrc(t *testing.T) {
	const netrc = "machine a login u password default\nmachine b\n\tlogin v\n\tpassword q\ndefault login w password r\n"
	for host, want := range map[string]string{"a": "u default", "b": "v q", "c": "w r"} {
		if name, password := netrcLogin(netrc, host); name+" "+password != want {
			t.Errorf("%s: got %s %s", host, name, password)
		}
	}
}

func FuzzNetrc(f *testing.F) {
	f.Add("machine a login u password p default", "a")
	f.Fuzz(func(t *testing.T, netrc, host string) {
		if name, password := netrcLogin(netrc, host); !strings.Contains(netrc, name) || !strings.Contains(netrc, password) {
			t.Errorf("%q gave %q and %q", netrc, name, password)
		}
	})
}
