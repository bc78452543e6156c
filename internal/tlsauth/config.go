package tlsauth

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/netip"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
)

// adapt returns a copy of the program's config, for one handshake.
func adapt(original *tls.Config, request *engine.HandshakeRequest) *tls.Config {
	c := original.Clone()
	c.MinVersion, c.Renegotiation = tls.VersionTLS13, tls.RenegotiateNever
	// A resumed session skips VerifyPeerCertificate, which is where go-spiffe authorises.
	c.SessionTicketsDisabled, c.ClientSessionCache = true, nil
	// The QUIC interface fails if only one side lists protocols, which TLS over TCP allows.
	c.NextProtos = nil
	if c.Time == nil {
		c.Time = time.Now
	}
	if request.Client {
		c.ServerName = cmp.Or(c.ServerName, request.ServerName, request.Addr.Remote.Addr().WithZone("").String())
		return c
	}
	// Over TCP, callbacks can ask the hello's Conn for the addresses.
	conn := addresses{local: netip.AddrPortFrom(request.Addr.Local, request.Addr.Port), remote: request.Addr.Remote}
	if get := c.GetCertificate; get != nil {
		c.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			hello.Conn = conn
			return get(hello)
		}
	}
	if get := c.GetConfigForClient; get != nil {
		c.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			hello.Conn = conn
			chosen, err := get(hello)
			if chosen == nil || err != nil {
				return nil, err
			}
			return adapt(chosen, request), nil
		}
	}
	return c
}

// addresses is a net.Conn that can do nothing but name its ends.
type addresses struct{ local, remote netip.AddrPort }

func (a addresses) LocalAddr() net.Addr            { return net.UDPAddrFromAddrPort(a.local) }
func (a addresses) RemoteAddr() net.Addr           { return net.UDPAddrFromAddrPort(a.remote) }
func (addresses) Read([]byte) (int, error)         { return 0, net.ErrClosed }
func (addresses) Write([]byte) (int, error)        { return 0, net.ErrClosed }
func (addresses) Close() error                     { return net.ErrClosed }
func (addresses) SetDeadline(time.Time) error      { return net.ErrClosed }
func (addresses) SetReadDeadline(time.Time) error  { return net.ErrClosed }
func (addresses) SetWriteDeadline(time.Time) error { return net.ErrClosed }
