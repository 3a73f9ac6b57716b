// Package web holds the modules that make HTTP requests from a host.
//
// Each run has a client of its own, set up from the task's arguments and environment. Credentials go only to the host
// that the task names, never to one that it redirects to.
package web

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"nozzle/runner/remote/sys"
	"nozzle/runner/value"
)

const maxRedirects = 10

// clientArguments are shared by get_url and uri.
type clientArguments struct {
	URL            string      `arg:"url,required"`
	Headers        *value.Dict `arg:"headers"`
	Force          bool        `arg:"force"`
	Agent          string      `arg:"http_agent" default:"ansible-httpget"`
	UseProxy       bool        `arg:"use_proxy" default:"true"`
	ValidateCerts  bool        `arg:"validate_certs" default:"true"`
	Username       string      `arg:"url_username" alias:"user,username"`
	Password       string      `arg:"url_password,secret" alias:"password"`
	ForceBasicAuth bool        `arg:"force_basic_auth"`
	UseNetrc       bool        `arg:"use_netrc" default:"true"`
	ClientCert     string      `arg:"client_cert,path"`
	ClientKey      string      `arg:"client_key,path"`
	Unredirected   []string    `arg:"unredirected_headers"`
	Decompress     bool        `arg:"decompress" default:"true"`
	UseGSSAPI      bool        `arg:"use_gssapi"`
	Ciphers        []string    `arg:"ciphers"`
}

// route is what a module decides about its requests, beside clientArguments.
type route struct {
	timeout            int
	caPath, unixSocket string
	// follow says whether to follow a redirect of a request with that method; nil follows all.
	follow func(method string) bool
}

type client struct {
	*clientArguments
	env  sys.Env
	http *http.Client
}

func (a *clientArguments) newClient(env sys.Env, r route) (*client, error) {
	switch {
	case a.UseGSSAPI:
		return nil, errors.New("use_gssapi is not supported")
	case len(a.Ciphers) > 0:
		return nil, errors.New("ciphers is not supported: TLS uses Go's choice of secure ciphers")
	}
	config, err := a.tlsConfig(cmp.Or(r.caPath, env.Get("SSL_CERT_FILE")))
	if err != nil {
		return nil, err
	}
	timeout := time.Duration(r.timeout) * time.Second
	transport := &http.Transport{TLSClientConfig: config, DisableKeepAlives: true, DisableCompression: true}
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if r.unixSocket != "" {
			network, address = "unix", r.unixSocket
		}
		conn, err := sys.Resolver{Env: env}.Dial(ctx, network, address, timeout)
		if err != nil || timeout <= 0 {
			return conn, err
		}
		return patientConn{conn, timeout}, nil
	}
	if a.UseProxy && r.unixSocket == "" {
		transport.Proxy = func(request *http.Request) (*url.URL, error) { return proxyFor(env, request.URL) }
	}
	var roundTripper http.RoundTripper = transport
	if a.ValidateCerts {
		roundTripper = verifyingTransport{transport, func() *x509.CertPool {
			if config.RootCAs != nil {
				return config.RootCAs
			}
			return loadSystemRoots(env)
		}}
	}
	return &client{a, env, &http.Client{Transport: roundTripper, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if r.follow != nil && !r.follow(via[len(via)-1].Method) || len(via) > maxRedirects {
			return http.ErrUseLastResponse
		}
		if first := via[0].URL; next.URL.Hostname() != first.Hostname() || first.Scheme == "https" && next.URL.Scheme != "https" {
			next.Header.Del("Authorization")
		}
		next.Header.Del("Referer")
		for _, name := range a.Unredirected {
			next.Header.Del(name)
		}
		return nil
	}}}, nil
}

func (a *clientArguments) tlsConfig(caPath string) (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: !a.ValidateCerts}
	if caPath != "" && a.ValidateCerts {
		authorities, err := os.ReadFile(caPath)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("%s holds no PEM certificate", caPath)
		}
	}
	if a.ClientCert != "" {
		pair, err := tls.LoadX509KeyPair(a.ClientCert, cmp.Or(a.ClientKey, a.ClientCert))
		if err != nil {
			return nil, fmt.Errorf("client_cert: %w", err)
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return config, nil
}

// patientConn gives up after a silence, so that the timeout does not cut a long transfer short.
type patientConn struct {
	net.Conn
	timeout time.Duration
}

func (c patientConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.timeout)) // fails only when closed, as Read will
	return c.Conn.Read(p)
}

func (c patientConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.timeout))
	return c.Conn.Write(p)
}

// proxyFor reads the task's environment, where net/http would read the process's.
func proxyFor(env sys.Env, address *url.URL) (*url.URL, error) {
	setting := func(name string) string {
		if v, set := env.Lookup(name); set {
			return v
		}
		return env.Get(strings.ToUpper(name))
	}
	proxy := setting(address.Scheme + "_proxy")
	if proxy == "" {
		return nil, nil
	}
	for exempt := range strings.SplitSeq(strings.ToLower(setting("no_proxy")), ",") {
		exempt = strings.TrimLeft(strings.TrimSpace(exempt), ".")
		if _, network, err := net.ParseCIDR(exempt); exempt == "*" || err == nil && network.Contains(net.ParseIP(address.Hostname())) {
			return nil, nil
		}
		for _, host := range []string{address.Hostname(), address.Host} {
			if exempt != "" && strings.HasSuffix("."+strings.ToLower(host), "."+exempt) {
				return nil, nil
			}
		}
	}
	if !strings.Contains(proxy, "://") {
		proxy = "http://" + proxy
	}
	parsed, err := url.Parse(proxy)
	if err != nil {
		return nil, fmt.Errorf("%s_proxy is not a URL", address.Scheme)
	}
	return parsed, nil
}

// body is a request's content, which can be sent again after a redirect or a challenge.
type body struct {
	size      int64
	open      func() (io.ReadCloser, error)
	mediaType string
}

// do makes a request. If since is not zero, the server may answer that nothing has changed since then.
func (c *client) do(ctx context.Context, method, address string, content body, since time.Time) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return nil, withoutURL(err)
	}
	if request.URL.Scheme == "file" {
		return openFile(request)
	}
	request.Header.Set("User-Agent", c.Agent)
	if content.mediaType != "" {
		request.Header.Set("Content-Type", content.mediaType)
	}
	if c.Force {
		request.Header.Set("Cache-Control", "no-cache")
	} else if !since.IsZero() {
		request.Header.Set("If-Modified-Since", since.UTC().Format(http.TimeFormat))
	}
	name, password, eager := c.credentials(request.URL)
	if request.URL.User = nil; name != "" && eager {
		request.SetBasicAuth(name, password)
	}
	for header, v := range c.Headers.Named() {
		request.Header.Set(header, formatText(v))
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	response, err := c.send(request, content)
	if err != nil || response.StatusCode != http.StatusUnauthorized || name == "" || eager || response.Request.URL.Hostname() != request.URL.Hostname() {
		return response, err
	}
	challenge := strings.ToLower(strings.Join(response.Header.Values("WWW-Authenticate"), ","))
	switch {
	case strings.Contains(challenge, "basic"):
		response.Body.Close()
		request.SetBasicAuth(name, password)
		return c.send(request, content)
	case strings.Contains(challenge, "digest"):
		response.Body.Close()
		return nil, errors.New("the server asks for digest authentication, which is not supported")
	}
	return response, nil
}

func (c *client) send(request *http.Request, content body) (response *http.Response, err error) {
	request = request.Clone(request.Context())
	if content.size > 0 {
		request.ContentLength, request.GetBody = content.size, content.open
		if request.Body, err = content.open(); err != nil {
			return nil, err
		}
	}
	if response, err = c.http.Do(request); err != nil {
		return nil, withoutURL(err)
	}
	if c.Decompress && strings.EqualFold(response.Header.Get("Content-Encoding"), "gzip") {
		response.Body = &gzipBody{ReadCloser: response.Body}
	}
	return response, nil
}

// withoutURL drops the address from an error, as it may hold a password.
func withoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}

// credentials finds a name and password. Eager ones are sent without waiting to be asked.
func (c *client) credentials(address *url.URL) (name, password string, eager bool) {
	switch {
	case c.Username != "":
		return c.Username, c.Password, c.ForceBasicAuth
	case address.User != nil:
		password, _ = address.User.Password()
		return address.User.Username(), password, c.ForceBasicAuth
	case c.UseNetrc:
		netrc, _ := os.ReadFile(cmp.Or(c.env.Get("NETRC"), c.env.ExpandPath("~/.netrc")))
		name, password = netrcLogin(string(netrc), address.Hostname())
	}
	return name, password, true
}

// netrcLogin finds a host's entry, or else the default one, which comes last.
func netrcLogin(netrc, host string) (name, password string) {
	words, inside := strings.Fields(netrc), false
	for i := 0; i < len(words); i++ {
		if keyword := words[i]; inside && (keyword == "machine" || keyword == "default") {
			break
		} else if keyword == "default" || i+1 == len(words) {
			inside = true
			continue
		}
		switch argument := strings.Trim(words[i+1], `"`); {
		case words[i] == "machine":
			inside = argument == host
		case words[i] == "login" && inside:
			name = argument
		case words[i] == "password" && inside:
			password = argument
		case words[i] != "login" && words[i] != "password" && words[i] != "account":
			continue
		}
		i++
	}
	return name, password
}
