package web

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"nozzle/runner/remote/sys"
)

// Where distributions keep their CA certificates. Ansible also trusts those in /etc/ansible.
var (
	systemBundles     = []string{"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}
	systemDirectories = []string{"/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/ansible"}
)

var subjectAltNameOID = asn1.ObjectIdentifier{2, 5, 29, 17}

var systemRootsCache sys.FileCache[*x509.CertPool]

// loadSystemRoots returns the CA certificates that the host trusts now; crypto/x509 reads them only once a process.
// On macOS it returns nil, which selects the system's verifier.
func loadSystemRoots(env sys.Env) *x509.CertPool {
	if runtime.GOOS == "darwin" {
		return nil
	}
	paths, customDirectories := slices.Clone(systemBundles), filepath.SplitList(env.Get("SSL_CERT_DIR"))
	for _, directory := range slices.Concat(systemDirectories, customDirectories) {
		entries, _ := os.ReadDir(directory)
		for _, entry := range entries {
			// In a system directory, a file that is named by a hash only repeats one of the others.
			isCertificate := slices.Contains([]string{".pem", ".crt", ".cer"}, filepath.Ext(entry.Name()))
			if isCertificate || slices.Contains(customDirectories, directory) {
				paths = append(paths, filepath.Join(directory, entry.Name()))
			}
		}
	}
	roots, _ := systemRootsCache.Get(paths, func() (*x509.CertPool, error) {
		roots := x509.NewCertPool()
		for _, path := range paths {
			content, _ := os.ReadFile(path)
			roots.AppendCertsFromPEM(content)
		}
		return roots, nil
	})
	return roots
}

// verifyingTransport checks servers' certificates itself, against the roots that loadRoots returns. Its template must
// have keep-alives disabled.
type verifyingTransport struct {
	template  *http.Transport
	loadRoots func() *x509.CertPool
}

func (t verifyingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	// tls.ConnectionState names no host that is an IP address, so the hosts are listed in the order of their handshakes.
	hosts := []string{request.URL.Hostname()}
	if t.template.Proxy != nil {
		if proxy, _ := t.template.Proxy(request); proxy != nil && proxy.Scheme == "https" {
			hosts = slices.Insert(hosts, 0, proxy.Hostname())
		}
	}
	transport := t.template.Clone()
	transport.TLSClientConfig.InsecureSkipVerify = true
	transport.TLSClientConfig.VerifyConnection = func(state tls.ConnectionState) error {
		host := cmp.Or(state.ServerName, hosts[0])
		if len(hosts) > 1 {
			hosts = hosts[1:]
		}
		if err := verifyCertificate(state.PeerCertificates, host, t.loadRoots()); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
	return transport.RoundTrip(request)
}

// verifyCertificate checks a server's chain for host. As in Python, the common name stands for the DNS name of a
// certificate that lists none.
func verifyCertificate(chain []*x509.Certificate, host string, roots *x509.CertPool) error {
	options := x509.VerifyOptions{DNSName: host, Roots: roots, Intermediates: x509.NewCertPool()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	leaf := *chain[0]
	if len(leaf.DNSNames) == 0 && net.ParseIP(host) == nil && leaf.Subject.CommonName != "" {
		leaf.DNSNames = []string{leaf.Subject.CommonName}
		// Verify applies a CA's name constraints only to a certificate that has this extension.
		leaf.Extensions = append(slices.Clip(leaf.Extensions), pkix.Extension{Id: subjectAltNameOID})
	}
	_, err := leaf.Verify(options)
	return err
}
