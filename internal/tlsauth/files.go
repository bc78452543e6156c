package tlsauth

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
)

var errNotPEM = errors.New(`it holds no PEM, which starts with "-----BEGIN": if it is DER or PKCS #12, convert it with openssl`)

// blocks returns the blocks of a PEM file. Text around them is ignored, but a block that is cut short is not.
func blocks(text []byte) (all []*pem.Block, err error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		all = append(all, block)
	}
	switch begun := bytes.Count(text, []byte("-----BEGIN")); {
	case len(bytes.TrimSpace(text)) == 0:
		return nil, errors.New("it is empty")
	case begun == 0:
		return nil, errNotPEM
	case begun > len(all):
		return nil, errors.New("a PEM block in it is damaged or cut short")
	}
	return all, nil
}

// ParseCertificates returns the certificates in a PEM file, of which there must be one at least.
func ParseCertificates(text []byte) (certificates []*x509.Certificate, err error) {
	all, err := blocks(text)
	if err != nil {
		return nil, err
	}
	for _, block := range all {
		switch block.Type {
		case "CERTIFICATE":
			certificate, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				return nil, fmt.Errorf("certificate %d: %w", len(certificates)+1, err)
			}
			certificates = append(certificates, certificate)
		case "TRUSTED CERTIFICATE":
			return nil, errors.New(`it has OpenSSL's own trust settings, which would be ignored: remove them with "openssl x509 -in FILE"`)
		}
	}
	if certificates == nil {
		return nil, fmt.Errorf("it holds no certificate, but a %q", all[0].Type)
	}
	return certificates, nil
}

// CheckPrivateKey reports why a PEM file has no private key that can be used, if so.
func CheckPrivateKey(text []byte) error {
	all, err := blocks(text)
	if err != nil {
		return err
	}
	for _, block := range all {
		if block.Type == "ENCRYPTED PRIVATE KEY" || strings.Contains(block.Headers["Proc-Type"], "ENCRYPTED") {
			return errors.New(`the private key has a passphrase: remove it with "openssl pkey -in FILE"`)
		} else if strings.HasSuffix(block.Type, "PRIVATE KEY") {
			return nil
		}
	}
	return errors.New("it holds no private key")
}

// FileConfig returns the settings for certificate files. With authorities, each side must show a certificate
// from one of them. Without, a server's is checked against the system's, and a client needs none. own may be nil.
func FileConfig(own *tls.Certificate, authorities *x509.CertPool) *tls.Config {
	config := &tls.Config{RootCAs: authorities, ClientCAs: authorities}
	if authorities != nil {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	if own != nil {
		config.Certificates = []tls.Certificate{*own}
		// crypto/tls would hold back one from another authority, and the server would only say that there was none.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own, nil }
	}
	return config
}
