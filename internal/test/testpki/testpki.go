// Package testpki issues certificates for tests and benchmarks.
package testpki

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Authority signs certificates. Its keys are Ed25519, so that their sizes never vary.
type Authority struct {
	Certificate *x509.Certificate
	key         ed25519.PrivateKey
}

var (
	longAgo = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	// Later is an expiry that no test reaches.
	Later = time.Date(2049, 1, 1, 0, 0, 0, 0, time.UTC)
)

// NewAuthority returns a root. Its key follows from its name, so that several processes can share it.
func NewAuthority(name string) *Authority { return (*Authority)(nil).Intermediate(name) }

// Intermediate returns an authority that a has signed.
func (a *Authority) Intermediate(name string) *Authority {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: Later, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	certificate, key := a.sign(template)
	return &Authority{certificate, key}
}

func (a *Authority) sign(template *x509.Certificate) (*x509.Certificate, ed25519.PrivateKey) {
	seed := sha256.Sum256([]byte(template.Subject.CommonName))
	if !template.IsCA {
		_, _ = rand.Read(seed[:]) // It never fails.
	}
	private := ed25519.NewKeyFromSeed(seed[:])
	if template.SerialNumber, template.NotBefore = big.NewInt(1), longAgo; a == nil {
		a = &Authority{template, private}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.Certificate, private.Public(), a.key)
	check(err)
	certificate, err := x509.ParseCertificate(der)
	check(err)
	return certificate, private
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// Issue returns a certificate for a client or a server. Each name is an IP address, a URI or a
// DNS name, and the first is also the common name.
func (a *Authority) Issue(notAfter time.Time, names ...string) tls.Certificate {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: names[0]}, NotAfter: notAfter, KeyUsage: x509.KeyUsageDigitalSignature}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if uri, err := url.Parse(name); err == nil && strings.Contains(name, "://") {
			template.URIs = append(template.URIs, uri)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	leaf, key := a.sign(template)
	return tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}
}

// Pool returns one with the authorities' certificates.
func Pool(authorities ...*Authority) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, a := range authorities {
		pool.AddCert(a.Certificate)
	}
	return pool
}

// Mutual returns settings under which both sides must show a certificate from a.
func (a *Authority) Mutual(own ...tls.Certificate) *tls.Config {
	return &tls.Config{Certificates: own, RootCAs: Pool(a), ClientCAs: Pool(a), ClientAuth: tls.RequireAndVerifyClientCert}
}

// Member is Mutual with a new certificate for names.
func (a *Authority) Member(names ...string) *tls.Config { return a.Mutual(a.Issue(Later, names...)) }

// Bundle returns the text of a CA file.
func Bundle(authorities ...*Authority) (text []byte) {
	for _, a := range authorities {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.Certificate.Raw})...)
	}
	return text
}

// PEM returns the text of a certificate's file and of its key's.
func PEM(c tls.Certificate) (chain, key []byte) {
	for _, der := range c.Certificate {
		chain = append(chain, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	der, err := x509.MarshalPKCS8PrivateKey(c.PrivateKey)
	check(err)
	return chain, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}

// Files are the three of one member.
type Files struct{ Cert, Key, CA string }

// Files writes a new member's to a temporary folder.
func (a *Authority) Files(t testing.TB, names ...string) Files {
	dir := t.TempDir()
	f := Files{filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"), filepath.Join(dir, "ca.pem")}
	f.Show(a.Issue(Later, names...))
	f.Trust(a)
	return f
}

// Show rewrites the certificate and its key, in place.
func (f Files) Show(c tls.Certificate) {
	chain, key := PEM(c)
	check(os.WriteFile(f.Cert, chain, 0o600))
	check(os.WriteFile(f.Key, key, 0o600))
}

// Trust rewrites the CA file.
func (f Files) Trust(authorities ...*Authority) {
	check(os.WriteFile(f.CA, Bundle(authorities...), 0o600))
}

// Flags are the commands' for these files.
func (f Files) Flags() []string {
	return []string{"--cert-file", f.Cert, "--cert-key-file", f.Key, "--ca-file", f.CA}
}

// Environment names these files to any program.
func (f Files) Environment() []string {
	return []string{"SRCP_CERT_FILE=" + f.Cert, "SRCP_CERT_KEY_FILE=" + f.Key, "SRCP_CA_FILE=" + f.CA}
}
