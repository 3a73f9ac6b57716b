package lookup

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"nozzle/runner/value"
)

func init() { register("url", impure, fetchURLs) }

// maxRedirects is urllib's limit.
const maxRedirects = 10

// download is the url lookup's options.
type download struct {
	validateCerts, splitLines, useProxy, force, forceBasicAuth bool
	username, password, agent, redirects, unixSocket, caPath   string
	timeout                                                    float64
	headers                                                    *value.Dict
	unredirected                                               []string
}

func fetchURLs(c *call) ([]any, error) {
	d := download{validateCerts: true, splitLines: true, useProxy: true, timeout: 10, agent: "ansible-httpget", redirects: "urllib2"}
	c = c.withURLDefaults()
	if err := c.read("validate_certs", &d.validateCerts, "split_lines", &d.splitLines, "use_proxy", &d.useProxy, "force", &d.force,
		"force_basic_auth", &d.forceBasicAuth, "username", &d.username, "password", &d.password, "http_agent", &d.agent,
		"follow_redirects", &d.redirects, "unix_socket", &d.unixSocket, "ca_path", &d.caPath, "timeout", &d.timeout,
		"headers", &d.headers); err != nil {
		return nil, err
	}
	d.unredirected = value.Strings(c.options.Value("unredirected_headers"))
	for _, option := range []string{"use_gssapi", "use_netrc", "ciphers"} {
		if value.Truth(c.options.Value(option)) {
			return nil, fmt.Errorf("the url lookup's option %s is not supported", option)
		}
	}
	client, err := d.client()
	if err != nil {
		return nil, err
	}
	defer client.CloseIdleConnections()
	return c.eachTerm(func(address string) ([]any, error) {
		body, err := d.get(c.ctx, client, address)
		if failed, ok := errors.AsType[*url.Error](err); ok {
			err = failed.Err // it quotes the whole address, whose query may hold a token
		}
		if err != nil {
			return nil, fmt.Errorf("Failed lookup url for %s : %w", withoutSecrets(address), err)
		}
		if d.splitLines {
			return lines(body), nil
		}
		return []any{body}, nil
	})
}

// withURLDefaults adds the options that ansible_lookup_url_NAME variables set.
func (c *call) withURLDefaults() *call {
	c = c.withOptions(nil)
	for option, suffix := range map[string]string{"force": "force", "timeout": "timeout", "http_agent": "agent",
		"force_basic_auth": "force_basic_auth", "follow_redirects": "follow_redirects", "unix_socket": "unix_socket",
		"ca_path": "ca_path", "unredirected_headers": "unredir_headers"} {
		if v, found, _ := c.Var("ansible_lookup_url_" + suffix); found && !c.options.Has(option) {
			c.options.Set(option, v)
		}
	}
	return c
}

func withoutSecrets(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return "a malformed address"
	}
	return parsed.Scheme + "://" + parsed.Host + parsed.EscapedPath()
}

func (d download) client() (*http.Client, error) {
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: !d.validateCerts}}
	if d.caPath != "" {
		bundle, err := os.ReadFile(d.caPath)
		if err != nil {
			return nil, err
		}
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(bundle) {
			return nil, fmt.Errorf("%s holds no PEM certificate", d.caPath)
		}
	}
	if d.unixSocket != "" {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", d.unixSocket)
		}
	} else if d.useProxy {
		transport.Proxy = http.ProxyFromEnvironment
	}
	return &http.Client{Transport: transport, Timeout: time.Duration(d.timeout * float64(time.Second)), CheckRedirect: d.redirect}, nil
}

func (d download) redirect(next *http.Request, earlier []*http.Request) error {
	if d.redirects == "none" || d.redirects == "no" || d.redirects == "False" {
		return http.ErrUseLastResponse
	}
	if len(earlier) > maxRedirects {
		return fmt.Errorf("the server redirects more than the limit of %d times", maxRedirects)
	}
	for _, name := range d.unredirected {
		next.Header.Del(name)
	}
	return nil
}

// get sends the password only once the server has asked for it, unless forced.
func (d download) get(ctx context.Context, client *http.Client, address string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("User-Agent", d.agent)
	if d.force {
		request.Header.Set("Cache-Control", "no-cache")
	}
	if d.username != "" && d.forceBasicAuth {
		request.SetBasicAuth(d.username, d.password)
	}
	for name, v := range d.headers.Named() {
		request.Header.Set(name, value.Str(v))
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusUnauthorized && d.username != "" && !d.forceBasicAuth {
		d.forceBasicAuth = true
		return d.get(ctx, client, address)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return "", fmt.Errorf("Received HTTP error %s", response.Status)
	}
	return readAll(response.Body)
}
