package srcp

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/srcp/srcp/internal/driver"
	"github.com/srcp/srcp/internal/mux"
	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
)

// attemptDelay is how long one of a host's addresses may stay silent before Dial tries
// the next as well. It is what RFC 8305 recommends.
const attemptDelay = 250 * time.Millisecond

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
	peers, err := resolve(ctx, address, config)
	if err != nil {
		return nil, opError("dial", netip.AddrPort{}, err)
	}
	return dialPeers(ctx, hostName(address), interleave(peers), config, probe)
}

// hostName returns the host of "host:port", unless that is an IP address.
func hostName(address string) string {
	host, _, _ := net.SplitHostPort(address)
	if _, err := netip.ParseAddr(host); err == nil {
		return ""
	}
	return cmp.Or(host, "localhost")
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
	r := &race{node: d.node, port: port, name: name, probe: probe, untried: peers}
	r.progress.Init(d.Driver)
	s := r.run(ctx)
	r.abortAllBut(s)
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

func resolve(ctx context.Context, address string, config *Config) ([]netip.AddrPort, error) {
	family, err := config.network("ip")
	if err != nil {
		return nil, err
	}
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := net.DefaultResolver.LookupPort(ctx, "udp", service)
	if err != nil {
		return nil, err
	}
	// A lookup would drop the zone of a literal address.
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.AddrPort{netip.AddrPortFrom(addr, uint16(port))}, nil
	}
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, family, cmp.Or(host, "localhost"))
	if err == nil && len(addrs) == 0 {
		err = &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	peers := make([]netip.AddrPort, len(addrs))
	for i, addr := range addrs {
		peers[i] = netip.AddrPortFrom(addr.Unmap(), uint16(port))
	}
	return peers, err
}

// interleave drops repeats and makes the IP versions alternate, starting with the first
// peer's, so that a broken version costs one attemptDelay.
func interleave(peers []netip.AddrPort) (mixed []netip.AddrPort) {
	var first, other []netip.AddrPort
	for i, peer := range peers {
		switch {
		case slices.Contains(peers[:i], peer):
		case peer.Addr().Is4() == peers[0].Addr().Is4():
			first = append(first, peer)
		default:
			other = append(other, peer)
		}
	}
	for i := range max(len(first), len(other)) {
		if i < len(first) {
			mixed = append(mixed, first[i])
		}
		if i < len(other) {
			mixed = append(mixed, other[i])
		}
	}
	return mixed
}

// race is one Dial's attempts. It needs its node's lock.
type race struct {
	node  *node
	port  *mux.Port
	name  string
	probe bool
	// progress is raised by the running sessions.
	progress driver.Signal
	untried  []netip.AddrPort
	running  []*engine.Session
	// nextAt is when another attempt may begin.
	nextAt engine.Time
	// failure is the most telling so far.
	failure    error
	failedPeer netip.AddrPort
}

// run returns the first session that a peer accepts, or nil.
func (r *race) run(ctx context.Context) *engine.Session {
	first := r.untried[0]
	for {
		if s := r.winner(); s != nil {
			return s
		}
		var limit driver.Gate
		switch {
		case len(r.untried)+len(r.running) == 0:
			return nil
		case ctx.Err() != nil:
			r.failure, r.failedPeer = ctx.Err(), first
			return nil
		case len(r.untried) == 0:
		case clock() >= r.nextAt:
			r.begin()
			continue
		default:
			limit.SetDeadline(r.nextAt)
		}
		r.node.Await(ctx, &r.progress, &limit)
	}
}

func (r *race) begin() {
	now := clock()
	var s *engine.Session
	peer, err := r.port.Canonical(r.untried[0])
	if r.untried = r.untried[1:]; err == nil {
		s, err = r.node.Engine.Dial(now, packet.Addr{Remote: peer, Port: r.port.Addr().Port()}, r.probe)
	}
	if err != nil {
		r.fail(peer, err)
		return
	}
	s.Writers = &r.progress
	s.SetServerName(r.name)
	r.running, r.nextAt = append(r.running, s), now.Add(attemptDelay)
}

// winner also takes note of the attempts that have failed.
func (r *race) winner() (won *engine.Session) {
	r.running = slices.DeleteFunc(r.running, func(s *engine.Session) bool {
		switch {
		case s.Opened(), s.Ended() && s.Failure() == nil:
			won = cmp.Or(won, s)
		case s.Ended():
			r.fail(s.Remote(), peerError(s.Failure()))
			return true
		}
		return false
	})
	return won
}

func (r *race) fail(peer netip.AddrPort, err error) {
	r.nextAt = 0
	if r.failure == nil || weight(err) > weight(r.failure) {
		r.failure, r.failedPeer = err, peer
	}
}

// weight ranks an answer from a listener above one from its host, and that above the rest.
func weight(err error) int {
	return slices.IndexFunc([]error{ErrPeerTimeout, ErrRefused, ErrKey, ErrTLS}, func(cause error) bool { return errors.Is(err, cause) })
}

func (r *race) abortAllBut(winner *engine.Session) {
	for _, s := range r.running {
		if s != winner {
			s.Abort(clock(), "the dial was given up")
		}
	}
}
