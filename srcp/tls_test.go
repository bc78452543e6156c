package srcp_test

import (
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/spiffetls/tlsconfig"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"github.com/srcp/srcp/internal/test/testpki"
	"github.com/srcp/srcp/srcp"
)

var authority = testpki.NewAuthority("test")

func member(names ...string) srcp.Config { return srcp.Config{TLS: authority.Member(names...)} }

func awaitRefusal(t *testing.T, stats func() srcp.Stats, cause srcp.RefusalCause, detail string) {
	t.Helper()
	eventually(t, "a refusal that says "+detail, func() bool {
		s := stats()
		return len(s.Refused) > 0 && s.Refused[0].Cause == cause && strings.Contains(s.Refused[0].Detail, detail) && s.Refusals[cause] > 0
	})
}

// exchange sends a little each way.
func exchange(t *testing.T, client, server *srcp.Conn) {
	t.Helper()
	for from, to := range map[*srcp.Conn]*srcp.Conn{client: server, server: client} {
		write(t, from, "hello")
		_, err := io.ReadFull(to, make([]byte, 5))
		must(t, err)
	}
}

func TestBothSidesKnowWhoThePeerIs(t *testing.T) {
	l := listenStreamAt(t, "127.0.0.1:0", member("server", "localhost"))
	address := fmt.Sprint("localhost:", l.AddrPort().Port())
	must(t, srcp.Probe(patient(t), address, member("client")))
	client, server := dial(t, address, member("client")), accept(t, l)
	exchange(t, client, server)
	wantEqual(t, "the server", srcp.Identity(client.TLS()), "server")
	wantEqual(t, "the client", l.Stats().Peers[0].Identity, "client")
	wantEqual(t, "the chain's length", len(server.TLS().VerifiedChains[0]), 2)

	a, b := listen(t, member("a")), listen(t, member("b", "127.0.0.1"))
	send(t, a, b.AddrPort(), "hello")
	m := expect(t, b, "hello")
	wantEqual(t, "the sender", srcp.Identity(m.Session.TLS()), "a")
	// A reply needs no more of a client than ClientAuth asks, and Connect does.
	send(t, b, m.From, "reply")
	expect(t, a, "reply")
	_, err := b.Connect(patient(t), a.AddrPort())
	wantError(t, err, srcp.ErrTLS)

	plain, _ := streamPair(t, srcp.Config{})
	wantEqual(t, "a plain stream's identity", plain.TLS(), nil)
}

func TestAnEndpointWithTLSCanSendToItself(t *testing.T) {
	ep := listen(t, member("self", "127.0.0.1"))
	send(t, ep, ep.AddrPort(), "hello")
	wantEqual(t, "the sender", srcp.Identity(expect(t, ep, "hello").Session.TLS()), "self")
}

func TestBadCertificatesDeliverNothing(t *testing.T) {
	other, expired := testpki.NewAuthority("other"), time.Now().Add(-time.Hour)
	showing := func(own ...tls.Certificate) *tls.Config {
		config := authority.Mutual(own...)
		if len(own) > 0 {
			config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own[0], nil }
		}
		return config
	}
	good := authority.Member("127.0.0.1")
	stolen := authority.Issue(testpki.Later, "mallory")
	stolen.Certificate, stolen.Leaf = good.Certificates[0].Certificate, nil
	choosy := good.Clone()
	choosy.VerifyConnection = func(tls.ConnectionState) error { return errors.New("not on the list") }
	for name, c := range map[string]struct {
		client, server         *tls.Config
		clientSays, serverSays string
	}{
		"server's CA":       {good, showing(other.Issue(testpki.Later, "127.0.0.1")), "unknown authority", "does not accept this side's"},
		"client's CA":       {showing(other.Issue(testpki.Later, "client")), good, "does not trust the authority", "unknown authority"},
		"another member":    {good, authority.Member("127.0.0.2"), "valid for 127.0.0.2, not 127.0.0.1", "does not accept"},
		"server's expired":  {good, showing(authority.Issue(expired, "127.0.0.1")), "expired", "does not accept"},
		"client's expired":  {showing(authority.Issue(expired, "client")), good, "expired", "expired"},
		"client's missing":  {showing(), good, "requires a certificate", "didn't provide a certificate"},
		"server's missing":  {good, showing(), "no certificate to show", "no certificates configured"},
		"posing as server":  {good, showing(stolen), "invalid signature", "ended the handshake"},
		"posing as client":  {showing(stolen), good, "ended the handshake", "invalid signature"},
		"callback's choice": {good, choosy, "does not accept", "not on the list"},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := listen(t, srcp.Config{TLS: c.client}), listen(t, srcp.Config{TLS: c.server, Events: true})
			send(t, a, b.AddrPort(), "secret")
			err := a.Flush(patient(t))
			wantPeerError(t, err, srcp.ErrTLS, b.AddrPort(), 1)
			wantText(t, err.Error(), c.clientSays)
			awaitRefusal(t, b.Stats, srcp.RefusedTLS, c.serverSays)
			expectNothing(t, b)
		})
	}
}

func TestDialGivesTheVerificationError(t *testing.T) {
	l := listenStreamAt(t, "127.0.0.1:0", member("elsewhere"))
	_, err := srcp.Dial(patient(t), l.Addr().String(), member("client"))
	_, misnamed := errors.AsType[x509.HostnameError](err)
	wantEqual(t, fmt.Sprintf("whether %v is a HostnameError", err), misnamed, true)
	named := member("client")
	named.ServerName = "elsewhere"
	exchange(t, dial(t, l.Addr().String(), named), accept(t, l))
}

func TestABlockedCallbackHoldsUpNobody(t *testing.T) {
	config, entered, release := authority.Member("127.0.0.1", "slow"), make(chan net.Addr, 4), make(chan struct{})
	defer close(release)
	config.NextProtos = []string{"h2"}
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if hello.ServerName == "slow" {
			entered <- hello.Conn.RemoteAddr()
			<-release
		}
		return nil, nil
	}
	l, slow := listenStreamAt(t, "127.0.0.1:0", srcp.Config{TLS: config}), member("client")
	client, server := dial(t, l.Addr().String(), slow), accept(t, l)
	slow.ServerName = "slow"
	ctx, cancel := context.WithCancel(patient(t))
	var dials sync.WaitGroup
	for range cap(entered) {
		dials.Go(func() { _, _ = srcp.Dial(ctx, l.Addr().String(), slow) })
		wantText(t, (<-entered).String(), "127.0.0.1:")
	}
	exchange(t, client, server)
	exchange(t, dial(t, l.Addr().String(), member("client")), accept(t, l))
	cancel()
	dials.Wait()
}

// workload is a SPIFFE source whose certificates last under two seconds.
type workload struct {
	id spiffeid.ID
}

func (w workload) GetX509SVID() (*x509svid.SVID, error) {
	c := authority.Issue(time.Now().Add(2*time.Second), w.id.String())
	key, _ := c.PrivateKey.(crypto.Signer)
	return &x509svid.SVID{ID: w.id, Certificates: []*x509.Certificate{c.Leaf}, PrivateKey: key}, nil
}

func TestSPIFFE(t *testing.T) {
	t.Parallel()
	domain := spiffeid.RequireTrustDomainFromString("example.org")
	bundle := x509bundle.FromX509Authorities(domain, []*x509.Certificate{authority.Certificate})
	web, db, batch := workload{spiffeid.RequireFromPath(domain, "/web")}, workload{spiffeid.RequireFromPath(domain, "/db")}, workload{spiffeid.RequireFromPath(domain, "/batch")}
	calling := func(from, to workload) srcp.Config {
		return srcp.Config{TLS: tlsconfig.MTLSClientConfig(from, bundle, tlsconfig.AuthorizeID(to.id))}
	}
	l := listenStreamAt(t, "127.0.0.1:0", srcp.Config{TLS: tlsconfig.MTLSServerConfig(db, bundle, tlsconfig.AuthorizeID(web.id))})
	client, server := dial(t, l.Addr().String(), calling(web, db)), accept(t, l)
	wantEqual(t, "the client", srcp.Identity(server.TLS()), "spiffe://example.org/web")
	for expiry := server.TLS().PeerCertificates[0].NotAfter; !server.TLS().PeerCertificates[0].NotAfter.After(expiry.Add(time.Second)); time.Sleep(10 * time.Millisecond) {
		exchange(t, client, server)
	}

	_, err := srcp.Dial(patient(t), l.Addr().String(), calling(web, batch))
	wantText(t, fmt.Sprint(err), `unexpected ID "spiffe://example.org/db"`)
	_, err = srcp.Dial(patient(t), l.Addr().String(), calling(batch, db))
	wantError(t, err, srcp.ErrTLS)
	awaitRefusal(t, l.Stats, srcp.RefusedTLS, `unexpected ID "spiffe://example.org/batch"`)
}

func TestFilesFromOpenSSL(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	script := exec.Command("sh", "-ec", `
		issue() { name=$1 by=$2; shift 2; openssl req -x509 -key $name.key -subj /CN=$name -CA $by.pem -CAkey $by.key -out $name.pem "$@"; }
		openssl req -x509 -newkey rsa:2048 -nodes -keyout ca.key -subj /CN=ca -out ca.pem
		openssl genpkey -algorithm ed25519 -out middle.key
		issue middle ca
		openssl genrsa -traditional -out rsa.key 2048
		openssl ecparam -name prime256v1 -genkey -out ec.key
		for name in rsa ec; do issue $name middle -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE; done
		cat rsa.pem middle.pem > rsa-chain.pem
		(openssl x509 -text -in ec.pem; cat middle.pem) > ec-chain.pem
		openssl pkcs12 -export -in ec-chain.pem -inkey ec.key -passout pass: | openssl pkcs12 -nodes -passin pass: > bag.pem
		(printf '\357\273\277'; sed 's/$/\r/' ca.pem) > windows.pem
		openssl pkey -in ec.key -aes256 -passout pass:secret -out locked.key
		openssl x509 -in ca.pem -outform DER -out ca.der
		openssl x509 -in ca.pem -trustout -out trusted.pem
		(cat ca.pem; head -c 300 middle.pem) > cut.pem`)
	script.Dir = dir
	if output, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	files := func(certificate, key, authorities string) srcp.Config {
		config := srcp.Config{CertFile: filepath.Join(dir, certificate), CAFile: filepath.Join(dir, authorities)}
		if key != "" {
			config.CertKeyFile = filepath.Join(dir, key)
		}
		return config
	}
	l := listenStreamAt(t, "127.0.0.1:0", files("rsa-chain.pem", "rsa.key", "ca.pem"))
	for _, config := range []srcp.Config{files("ec-chain.pem", "ec.key", "ca.pem"), files("bag.pem", "", "windows.pem")} {
		client, server := dial(t, l.Addr().String(), config), accept(t, l)
		exchange(t, client, server)
		wantEqual(t, "the identities", srcp.Identity(client.TLS())+" "+srcp.Identity(server.TLS()), "rsa ec")
	}
	must(t, os.WriteFile(filepath.Join(dir, "empty"), nil, 0o600))
	for want, config := range map[string]srcp.Config{
		"has a passphrase":     files("ec.pem", "locked.key", "ca.pem"),
		"does not match":       files("ec.pem", "rsa.key", "ca.pem"),
		"no separate key file": files("ec.pem", "", "ca.pem"),
		"holds no certificate": files("ec.key", "ec.pem", "ca.pem"),
		"DER":                  files("ec.pem", "ec.key", "ca.der"),
		"trust settings":       files("ec.pem", "ec.key", "trusted.pem"),
		"cut short":            files("ec.pem", "ec.key", "cut.pem"),
		"is empty":             files("ec.pem", "ec.key", "empty"),
		"CA file: open":        files("ec.pem", "ec.key", "absent"),
	} {
		_, err := config.Encrypted()
		wantText(t, fmt.Sprint(err), want)
	}
}
