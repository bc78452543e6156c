package srcp

import (
	"context"
	"net"
	"net/netip"
	"slices"

	"github.com/srcp/srcp/internal/driver"
	"github.com/srcp/srcp/internal/mux"
	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
)

// Dial opens a stream to a listener at "host:port". It races the host's addresses as in
// RFC 8305, until ctx ends. Once it has returned, ctx has no effect. Its errors are
// *net.OpErrors.
func Dial(ctx context.Context, address string, config Config) (*Conn, error) {
	return dial(ctx, address, &config, false)
}

// Probe reports, by a nil error, that Dial would succeed. The listener's program
// sees nothing of it.
func Probe(ctx context.Context, address string, config Config) error {
	c, err := dial(ctx, address, &config, true)
	if err != nil {
		return err
	}
	return c.Close()
}

func dial(ctx context.Context, address string, config *Config, probe bool) (*Conn, error) {
	peers, err := Resolve(ctx, address, *config)
	if err != nil {
		return nil, err
	}
	return dialPeers(ctx, hostName(address), peers, config, probe)
}

// dialPeers checks a certificate for name, or for the peer's address if that is empty.
func dialPeers(ctx context.Context, name string, peers []netip.AddrPort, config *Config, probe bool) (*Conn, error) {
	ipv4 := !slices.ContainsFunc(peers, func(peer netip.AddrPort) bool { return !peer.Addr().Unmap().Is4() })
	d, port, err := joinDialler(config, ipv4)
	if err != nil {
		return nil, opError("dial", peers[0], withoutOp(err))
	}
	c, err := d.dial(ctx, port, name, peers, probe)
	if err != nil {
		d.leave()
	}
	return c, err
}

func (d *dialler) dial(ctx context.Context, port *mux.Port, name string, peers []netip.AddrPort, probe bool) (*Conn, error) {
	if err := d.prepare(ctx); err != nil {
		port.Discard()
		return nil, opError("dial", peers[0], err)
	}
	d.Lock()
	defer d.Unlock()
	if err := d.mux.AddPort(port); err != nil {
		return nil, opError("dial", peers[0], err)
	}
	progress := new(driver.Signal)
	progress.Init(d.Driver)
	begin := func(peer netip.AddrPort) (*engine.Session, error) {
		peer, err := port.Canonical(peer)
		if err != nil {
			return nil, err
		}
		s, err := d.Engine.Dial(clock(), packet.Addr{Remote: peer, Port: port.Addr().Port()}, probe)
		if err == nil {
			s.Writers = progress
			s.SetServerName(name)
		}
		return s, err
	}
	r := race{node: d.node, progress: progress, untried: peers}
	s := r.run(ctx, new(gate), begin, dialOutcome)
	for _, loser := range r.running {
		if loser != s {
			loser.Abort(clock(), "the dial was given up")
		}
	}
	if s != nil {
		defer d.Advance()
		return newConn(d.node, port, s, d), nil
	}
	d.Advance()
	port.Close()
	failure := &net.OpError{Op: "dial", Net: network, Addr: net.UDPAddrFromAddrPort(r.failedPeer), Err: r.failure}
	if d.key.localAddr != "" {
		failure.Source = net.UDPAddrFromAddrPort(port.Addr())
	}
	return nil, failure
}

// dialOutcome counts as accepted a probe, which ends without opening.
func dialOutcome(s *engine.Session) (accepted bool, err error) {
	if s.Opened() {
		return true, nil
	} else if !s.Ended() {
		return false, nil
	}
	return s.Failure() == nil, peerError(s.Failure())
}
