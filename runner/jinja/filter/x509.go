package filter

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha3"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"nozzle/runner/jinja"
	"nozzle/runner/value"
)

func init() {
	jinja.RegisterFilter("community.crypto.x509_certificate_info", jinja.Impure, certificateInfo)
}

// The extensions that have entries of their own.
const (
	oidKeyUsage         = "2.5.29.15"
	oidSubjectAltName   = "2.5.29.17"
	oidBasicConstraints = "2.5.29.19"
	oidAuthorityKey     = "2.5.29.35"
	oidExtendedKeyUsage = "2.5.29.37"
	oidMustStaple       = "1.3.6.1.5.5.7.1.24"
)

func certificateInfo(c *jinja.Call) (any, error) {
	encoding := "ignore"
	text, err := inputText(c)
	if err = cmp.Or(err, c.Bind("name_encoding?", &encoding)); err != nil {
		return nil, err
	}
	if encoding != "ignore" {
		return nil, fmt.Errorf("%s: name_encoding=%s is not supported", c.Name, encoding)
	}
	cert, err := firstCertificate([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Name, err)
	}
	const asn1Time = "20060102150405Z"
	info := value.DictOf("signature_algorithm", signatureName(cert.SignatureAlgorithm))
	describeName(info, "subject", cert.Subject)
	describeName(info, "issuer", cert.Issuer)
	info.Set("version", cert.Version)
	info.Update(value.DictOf(
		"not_before", cert.NotBefore.UTC().Format(asn1Time), "not_after", cert.NotAfter.UTC().Format(asn1Time),
		"expired", cert.NotAfter.Before(time.Now()), "serial_number", value.Integer(cert.SerialNumber),
		"public_key", pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: cert.RawSubjectPublicKeyInfo}),
		"public_key_fingerprints", fingerprints(cert.RawSubjectPublicKeyInfo), "fingerprints", fingerprints(cert.Raw),
		"subject_key_identifier", colonHex(cert.SubjectKeyId), "authority_key_identifier", colonHex(cert.AuthorityKeyId),
		"ocsp_uri", firstOrNone(cert.OCSPServer), "issuer_uri", firstOrNone(cert.IssuingCertificateURL)))
	info.Update(describeKey(cert.PublicKey))
	return info, describeExtensions(info, cert)
}

func firstCertificate(data []byte) (*x509.Certificate, error) {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			return x509.ParseCertificate(block.Bytes)
		}
	}
	return nil, errors.New("the text holds no PEM certificate")
}

func firstOrNone(texts []string) any {
	if len(texts) == 0 {
		return nil
	}
	return texts[0]
}

func colonHex(data []byte) any {
	return when(len(data) > 0, strings.ReplaceAll(fmt.Sprintf("% x", data), " ", ":"))
}

func fingerprints(data []byte) *value.Dict {
	all := value.DictOf("shake_128", colonHex(sha3.SumSHAKE128(data, 32)), "shake_256", colonHex(sha3.SumSHAKE256(data, 32)))
	for _, digest := range digests {
		all.Set(digest.name, colonHex(sum(digest.hash, data)))
	}
	return all
}

// signatureName is OpenSSL's name for an algorithm.
func signatureName(algorithm x509.SignatureAlgorithm) string {
	name := algorithm.String()
	if digest, ok := strings.CutPrefix(name, "ECDSA-"); ok {
		return "ecdsa-with-" + digest
	}
	if digest, ok := strings.CutSuffix(name, "-RSA"); ok {
		return strings.ToLower(digest) + "WithRSAEncryption"
	}
	if strings.HasSuffix(name, "-RSAPSS") {
		return "rsassaPss"
	}
	return strings.ToUpper(name)
}

// objectName is OpenSSL's long name for a part of a name or a key's purpose, or else its number.
func objectName(id asn1.ObjectIdentifier) string {
	return cmp.Or(map[string]string{
		"2.5.4.3": "commonName", "2.5.4.4": "surname", "2.5.4.5": "serialNumber", "2.5.4.6": "countryName",
		"2.5.4.7": "localityName", "2.5.4.8": "stateOrProvinceName", "2.5.4.9": "streetAddress", "2.5.4.10": "organizationName",
		"2.5.4.11": "organizationalUnitName", "2.5.4.12": "title", "2.5.4.17": "postalCode", "2.5.4.42": "givenName",
		"1.2.840.113549.1.9.1": "emailAddress", "0.9.2342.19200300.100.1.1": "userId", "0.9.2342.19200300.100.1.25": "domainComponent",
		"1.3.6.1.5.5.7.3.1": "TLS Web Server Authentication", "1.3.6.1.5.5.7.3.2": "TLS Web Client Authentication",
		"1.3.6.1.5.5.7.3.3": "Code Signing", "1.3.6.1.5.5.7.3.4": "E-mail Protection", "1.3.6.1.5.5.7.3.8": "Time Stamping",
		"1.3.6.1.5.5.7.3.9": "OCSP Signing", "2.5.29.37.0": "Any Extended Key Usage",
	}[id.String()], id.String())
}

func describeName(info *value.Dict, role string, name pkix.Name) {
	byType, ordered := &value.Dict{}, value.NewList()
	for _, part := range name.Names {
		kind, text := objectName(part.Type), fmt.Sprint(part.Value)
		byType.Set(kind, text)
		ordered.Items = append(ordered.Items, value.NewList(kind, text))
	}
	info.Set(role, byType)
	info.Set(role+"_ordered", ordered)
}

func describeKey(key any) *value.Dict {
	kind, data := "unknown", &value.Dict{}
	switch key := key.(type) {
	case *rsa.PublicKey:
		kind, data = "RSA", value.DictOf("size", key.N.BitLen(), "modulus", key.N, "exponent", key.E)
	case ed25519.PublicKey:
		kind = "Ed25519"
	case *ecdsa.PublicKey:
		if point, err := key.Bytes(); err == nil {
			size, half := key.Params().BitSize, 1+len(point)/2
			kind, data = "ECC", value.DictOf("curve", fmt.Sprintf("secp%dr1", size),
				"x", new(big.Int).SetBytes(point[1:half]), "y", new(big.Int).SetBytes(point[half:]), "exponent_size", size)
		}
	}
	return value.DictOf("public_key_type", kind, "public_key_data", data)
}

func describeExtensions(info *value.Dict, cert *x509.Certificate) (err error) {
	byID, found := &value.Dict{}, map[string]pkix.Extension{}
	for _, extension := range cert.Extensions {
		found[extension.Id.String()] = extension
		byID.Set(extension.Id.String(), value.DictOf("critical", extension.Critical, "value", base64.StdEncoding.EncodeToString(extension.Value)))
	}
	info.Set("extensions_by_oid", byID)
	decode := func(id string, into any) {
		if extension, ok := found[id]; ok && err == nil {
			_, err = asn1.Unmarshal(extension.Value, into)
		}
	}
	set := func(name, id string, v any) {
		extension, ok := found[id]
		info.Set(name, when(ok, value.Of(v)))
		info.Set(name+"_critical", extension.Critical)
	}
	var alternatives []asn1.RawValue
	var purposes []asn1.ObjectIdentifier
	var authority struct {
		Key    []byte          `asn1:"optional,tag:0"`
		Issuer []asn1.RawValue `asn1:"optional,tag:1"`
		Serial *big.Int        `asn1:"optional,tag:2"`
	}
	decode(oidSubjectAltName, &alternatives)
	decode(oidExtendedKeyUsage, &purposes)
	decode(oidAuthorityKey, &authority)
	var purposeNames []string
	for _, purpose := range purposes {
		purposeNames = append(purposeNames, objectName(purpose))
	}
	slices.Sort(purposeNames)
	constraints := []string{strings.ToUpper(fmt.Sprint("ca:", cert.IsCA))}
	if cert.MaxPathLen >= 0 {
		constraints = append(constraints, fmt.Sprint("pathlen:", cert.MaxPathLen))
	}
	set("key_usage", oidKeyUsage, keyUsageNames(cert.KeyUsage))
	set("extended_key_usage", oidExtendedKeyUsage, purposeNames)
	set("basic_constraints", oidBasicConstraints, constraints)
	set("ocsp_must_staple", oidMustStaple, true)
	set("subject_alt_name", oidSubjectAltName, generalNames(alternatives))
	info.Set("authority_cert_issuer", when(authority.Issuer != nil, generalNames(authority.Issuer)))
	if info.Set("authority_cert_serial_number", nil); authority.Serial != nil {
		info.Set("authority_cert_serial_number", value.Integer(authority.Serial))
	}
	return err
}

func keyUsageNames(usage x509.KeyUsage) (names []string) {
	for bit, name := range []string{"Digital Signature", "Non Repudiation", "Key Encipherment", "Data Encipherment",
		"Key Agreement", "Certificate Sign", "CRL Sign", "Encipher Only", "Decipher Only"} {
		if usage&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// generalNames writes RFC 5280's GeneralName by its tag, and the rare kinds in hexadecimal.
func generalNames(names []asn1.RawValue) *value.List {
	texts := value.NewList()
	for _, name := range names {
		text := fmt.Sprintf("otherName:%x", name.Bytes)
		var directory pkix.RDNSequence
		switch name.Tag {
		case 1:
			text = "email:" + string(name.Bytes)
		case 2:
			text = "DNS:" + string(name.Bytes)
		case 4:
			if _, err := asn1.Unmarshal(name.Bytes, &directory); err == nil {
				text = "dirName:" + directory.String()
			}
		case 6:
			text = "URI:" + string(name.Bytes)
		case 7:
			text = "IP:" + addressOf(new(big.Int).SetBytes(name.Bytes), 8*len(name.Bytes)).String()
		}
		texts.Items = append(texts.Items, text)
	}
	return texts
}
