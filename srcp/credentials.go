package srcp

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/srcp/srcp/internal/follow"
	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/tlsauth"
)

// credentials are where a node gets its keys or certificates. They can be compared, and are zero for plain text.
type credentials struct {
	// At most one of these three is set.
	fixedKey string
	ring     *KeyRing
	keyFile  *follow.Files[[]Key]

	tls *tls.Config
	// Either of these may be nil.
	own         *follow.Files[*tls.Certificate]
	authorities *follow.Files[authorities]
}

// authorities are the certificates in a CA file.
type authorities struct {
	all  []*x509.Certificate
	pool *x509.CertPool
}

var (
	keyFiles         = follow.Format[[]Key]{Parse: parseKeyFile}
	certificateFiles = follow.Format[*tls.Certificate]{Parse: parseCertificateFiles}
	authorityFiles   = follow.Format[authorities]{Parse: parseAuthorityFile}
)

var errNoCertificate = errors.New("a server with TLS needs a certificate of its own")

// CheckServer reports why an Endpoint with this Config could admit no peer, if so. Listen
// does not, since an Endpoint may be only a client.
func (c Config) CheckServer() error {
	found, err := c.credentials()
	if err == nil && !found.canServe() {
		err = errNoCertificate
	}
	if err != nil {
		return fmt.Errorf("srcp: %w", err)
	}
	return nil
}

// Encrypted reports whether the Config, or else the environment, gives keys or certificates. It reads
// their files, and so finds before anything is opened the faults for which Listen or Dial would fail.
func (c Config) Encrypted() (bool, error) {
	found, err := c.credentials()
	if err != nil {
		return false, fmt.Errorf("srcp: %w", err)
	}
	return found != credentials{}, nil
}

// WithSecurityDefaults returns the Config with KeyFile, the certificate files and ServerName filled in from
// the environment, as Listen and Dial fill them in. It shows which files they would use, and reads none.
func (c Config) WithSecurityDefaults() Config {
	c.ServerName = c.serverName()
	switch {
	case c.credentialKinds() == 0:
		c.KeyFile = os.Getenv("SRCP_KEY_FILE")
	case !c.hasCertificateFiles():
		return c
	}
	// The environment's private key belongs to the environment's certificate.
	if c.CertFile == "" {
		c.CertFile, c.CertKeyFile = os.Getenv("SRCP_CERT_FILE"), cmp.Or(c.CertKeyFile, os.Getenv("SRCP_CERT_KEY_FILE"))
	}
	c.CAFile = cmp.Or(c.CAFile, os.Getenv("SRCP_CA_FILE"))
	return c
}

func (c *Config) hasCertificateFiles() bool {
	return c.CertFile != "" || c.CertKeyFile != "" || c.CAFile != ""
}

// credentialKinds counts the settings that exclude each other.
func (c *Config) credentialKinds() (n int) {
	for _, set := range []bool{c.Key != nil, c.Keys != nil, c.KeyFile != "", c.TLS != nil, c.hasCertificateFiles()} {
		if set {
			n++
		}
	}
	return n
}

// credentials names the variables in its errors, if only the environment gave any.
func (c *Config) credentials() (credentials, error) {
	filled, given := c.WithSecurityDefaults(), c.credentialKinds()
	switch {
	case given > 1:
		return credentials{}, errors.New("a Config may have only one of Key, Keys, KeyFile, TLS and certificate files, since a session uses either a key or TLS")
	case filled.credentialKinds() > 1:
		return credentials{}, errors.New("SRCP_KEY_FILE is set beside SRCP_CERT_FILE, SRCP_CERT_KEY_FILE or SRCP_CA_FILE: a session uses either a key or TLS, so unset one")
	}
	found, err := filled.openCredentials()
	switch {
	case err == nil || given > 0:
		return found, err
	case filled.KeyFile != "":
		return found, fmt.Errorf("SRCP_KEY_FILE: %w", err)
	}
	return found, fmt.Errorf("SRCP_CERT_FILE, SRCP_CERT_KEY_FILE and SRCP_CA_FILE: %w", err)
}

func (c *Config) openCredentials() (credentials, error) {
	switch {
	case c.Key != nil:
		return credentials{fixedKey: string(c.Key)}, seal.CheckKey(c.Key)
	case c.Keys != nil:
		if keys, _ := c.Keys.keys.Get(); keys == nil {
			return credentials{}, errors.New("Config.Keys is empty: make it with NewKeyRing")
		}
		return credentials{ring: c.Keys}, nil
	case c.KeyFile != "":
		file, err := keyFiles.Open(c.KeyFile)
		return credentials{keyFile: file}, withPurpose("key file", err)
	case c.hasCertificateFiles():
		return c.openCertificateFiles()
	case c.TLS != nil && c.TLS.MaxVersion != 0 && c.TLS.MaxVersion < tls.VersionTLS13:
		return credentials{}, errors.New("Config.TLS has a MaxVersion below TLS 1.3, the only one that SRCP uses")
	}
	return credentials{tls: c.TLS}, nil
}

// withPurpose says what a file that could not be read was for. Other errors say so already.
func withPurpose(purpose string, err error) error {
	if _, unread := errors.AsType[*os.PathError](err); unread {
		return fmt.Errorf("%s: %w", purpose, err)
	}
	return err
}

func (c *Config) openCertificateFiles() (found credentials, err error) {
	if c.CertFile != "" {
		if found.own, err = certificateFiles.Open(c.CertFile, cmp.Or(c.CertKeyFile, c.CertFile)); err != nil {
			return found, withPurpose("certificate or its key", err)
		}
	} else if c.CertKeyFile != "" {
		return found, errors.New("there is a certificate's key file, but no certificate file")
	}
	if c.CAFile != "" {
		found.authorities, err = authorityFiles.Open(c.CAFile)
	}
	return found, withPurpose("CA file", err)
}

func parseCertificateFiles(names []string, texts [][]byte) (*tls.Certificate, error) {
	if _, err := tlsauth.ParseCertificates(texts[0]); err != nil {
		return nil, fmt.Errorf("certificate file %q: %w", names[0], err)
	}
	if err := tlsauth.CheckPrivateKey(texts[1]); err != nil && names[0] == names[1] {
		return nil, fmt.Errorf("certificate file %q, for which no separate key file is named: %w", names[0], err)
	} else if err != nil {
		return nil, fmt.Errorf("certificate's key file %q: %w", names[1], err)
	}
	pair, err := tls.X509KeyPair(texts[0], texts[1])
	if err != nil {
		return nil, fmt.Errorf("the first certificate in %q, and the key in %q: %w", names[0], names[1], err)
	}
	return &pair, nil
}

func parseAuthorityFile(names []string, texts [][]byte) (authorities, error) {
	all, err := tlsauth.ParseCertificates(texts[0])
	if err != nil {
		return authorities{}, fmt.Errorf("CA file %q: %w", names[0], err)
	}
	pool := x509.NewCertPool()
	for _, certificate := range all {
		pool.AddCert(certificate)
	}
	return authorities{all, pool}, nil
}

func (c *credentials) usesTLS() bool { return c.tls != nil || c.own != nil || c.authorities != nil }

// canServe reports whether there is something to show to a peer that opens a session.
func (c *credentials) canServe() bool {
	if t := c.tls; t != nil {
		return len(t.Certificates) > 0 || t.GetCertificate != nil || t.GetConfigForClient != nil
	}
	return !c.usesTLS() || c.own != nil
}

// keys returns the present ones, or nil.
func (c *credentials) keys() (keys []Key) {
	switch {
	case c.ring != nil:
		keys, _ = c.ring.keys.Get()
	case c.keyFile != nil:
		keys, _ = c.keyFile.Get()
	case c.fixedKey != "":
		keys = []Key{Key(c.fixedKey)}
	}
	return keys
}

// tlsConfig returns the present settings.
func (c *credentials) tlsConfig() *tls.Config {
	if c.tls != nil {
		return c.tls
	}
	var own *tls.Certificate
	var trusted authorities
	if c.own != nil {
		own, _ = c.own.Get()
	}
	if c.authorities != nil {
		trusted, _ = c.authorities.Get()
	}
	return tlsauth.FileConfig(own, trusted.pool)
}

// trouble says why a file's last good contents are still in use, or is nil.
func (c *credentials) trouble() error {
	return errors.Join(troubleOf(c.keyFile), troubleOf(c.own), troubleOf(c.authorities))
}

func troubleOf[T any](files *follow.Files[T]) (err error) {
	if files != nil {
		_, err = files.Get()
	}
	return err
}
