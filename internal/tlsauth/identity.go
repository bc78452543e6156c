package tlsauth

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/srcp/srcp/internal/protocol/printable"
)

// Identity names a peer to people, on one line: by its certificate's URI, such as a SPIFFE ID, or else
// its common name, or else another of its names. It is empty if the peer has shown no certificate.
func Identity(state *tls.ConnectionState) string {
	if state == nil || len(state.PeerCertificates) == 0 {
		return ""
	}
	leaf := state.PeerCertificates[0]
	if len(leaf.URIs) == 0 && leaf.Subject.CommonName != "" {
		return printable.Line(leaf.Subject.CommonName)
	}
	return printable.Line(append(names(leaf), leaf.Subject.String())[0])
}

func names(leaf *x509.Certificate) (all []string) {
	for _, uri := range leaf.URIs {
		all = append(all, uri.String())
	}
	all = append(all, leaf.DNSNames...)
	for _, ip := range leaf.IPAddresses {
		all = append(all, ip.String())
	}
	return append(all, leaf.EmailAddresses...)
}

// samePeer checks that a renewal keeps all that the program may have relied on. previous may be nil.
func samePeer(previous, next *tls.ConnectionState) error {
	if previous == nil || len(previous.PeerCertificates) == 0 {
		return nil
	}
	if len(next.PeerCertificates) == 0 {
		return fmt.Errorf("the peer, who was %s, now shows no certificate", Identity(previous))
	}
	was, is := previous.PeerCertificates[0], next.PeerCertificates[0]
	if was.Subject.String() != is.Subject.String() {
		return fmt.Errorf("the subject of the peer's certificate has changed from %q to %q", was.Subject, is.Subject)
	}
	kept := names(is)
	for _, name := range names(was) {
		if !slices.Contains(kept, name) {
			return fmt.Errorf("the peer's new certificate lacks the name %q", name)
		}
	}
	return nil
}

// lifetime is for how long from now the peer's certificates are valid. It is zero if there are none,
// or if they had expired before the handshake began, which shows that the config does not care.
func lifetime(state *tls.ConnectionState, startedAt, now time.Time) time.Duration {
	chains := state.VerifiedChains
	if len(chains) == 0 && len(state.PeerCertificates) > 0 {
		// A callback has verified them, and need not have used more than the first.
		chains = append(chains, slices.DeleteFunc(slices.Clone(state.PeerCertificates), func(c *x509.Certificate) bool { return c.NotAfter.Before(startedAt) }))
	}
	var end time.Time
	for _, chain := range chains {
		if len(chain) == 0 {
			continue
		}
		if first := slices.MinFunc(chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }); first.NotAfter.After(end) {
			end = first.NotAfter
		}
	}
	if end.Before(startedAt) {
		return 0
	}
	// A certificate is still valid at NotAfter itself.
	return max(end.Add(time.Millisecond).Sub(now), time.Millisecond)
}
