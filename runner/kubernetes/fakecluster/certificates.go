package fakecluster

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"
)

// keyPair is a PEM certificate and its private key.
type keyPair struct{ certificate, key []byte }

// certificateAuthority is the CA of one cluster. Keys are Ed25519, the fastest to generate.
type certificateAuthority struct {
	t           testing.TB
	certificate *x509.Certificate
	key         ed25519.PrivateKey
	root, admin keyPair
}

func newCertificateAuthority(t testing.TB) *certificateAuthority {
	authority := &certificateAuthority{t: t}
	authority.root = authority.issueCertificate(&x509.Certificate{
		Subject: pkix.Name{CommonName: "kubernetes"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	authority.admin = authority.issueCertificate(&x509.Certificate{Subject: pkix.Name{CommonName: "kubernetes-admin"}})
	return authority
}

// issueCertificate signs template with a new key. The first certificate is self-signed, and signs the later ones.
func (a *certificateAuthority) issueCertificate(template *x509.Certificate) keyPair {
	publicKey, privateKey, err := ed25519.GenerateKey(nil)
	if err != nil {
		a.t.Fatal(err)
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	if a.certificate == nil {
		a.certificate, a.key = template, privateKey
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, a.certificate, publicKey, a.key)
	if err != nil {
		a.t.Fatal(err)
	}
	key, err := x509.MarshalPKCS8PrivateKey(privateKey)
	if err != nil {
		a.t.Fatal(err)
	}
	return keyPair{
		certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		key:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	}
}

func (a *certificateAuthority) issueServerCertificate(hosts []string) keyPair {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "kube-apiserver"}}
	for _, host := range hosts {
		if address := net.ParseIP(host); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return a.issueCertificate(template)
}

// CACertificate returns the cluster's CA certificate in PEM. Each cluster has its own.
func (c *Cluster) CACertificate() []byte { return c.authority.root.certificate }
