package srcp

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/srcp/srcp/internal/engine"
	"github.com/srcp/srcp/internal/wire"
)

// fallbackTime is how long a host's address may stay silent before Dial moves on
// to its next.
const fallbackTime = 2 * time.Second

// Dial opens a stream to a listener at "host:port". It tries each of the host's
// addresses in turn, until ctx ends. Once it has returned, ctx has no effect.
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
	n, err := newNode(cmp.Or(config.LocalAddr, ":0"), config, wire.Stream, false)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	var failure error
	for i, peer := range peers {
		s, err := n.open(ctx, peer, probe, i < len(peers)-1)
		if err == nil {
			defer n.mu.Unlock()
			return newConn(n, s), nil
		}
		// An answer from a listener says more than another address's silence.
		if failure == nil || errors.Is(err, ErrKey) || ctx.Err() != nil {
			failure = err
		}
		if ctx.Err() != nil {
			break
		}
	}
	n.release()
	n.mu.Unlock()
	<-n.done
	return nil, failure
}

func resolve(ctx context.Context, address string, config *Config) ([]netip.AddrPort, error) {
	network, err := config.network("ip")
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
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, network, cmp.Or(host, "localhost"))
	peers := make([]netip.AddrPort, len(addrs))
	for i, addr := range addrs {
		peers[i] = netip.AddrPortFrom(addr, uint16(port))
	}
	return peers, err
}

// open waits until the peer has accepted a session; if hurried, not for long.
func (n *node) open(ctx context.Context, peer netip.AddrPort, probe, hurried bool) (*engine.Session, error) {
	peer, err := n.paths.Canonical(peer)
	if err != nil {
		return nil, opError("dial", peer, err)
	}
	var s *engine.Session
	if probe {
		s, err = n.engine.Probe(clock(), peer)
	} else {
		s, err = n.engine.Open(clock(), peer, 0)
	}
	if err != nil {
		return nil, opError("dial", peer, err)
	}
	limit := gate{op: "dial", addr: peer}
	if hurried {
		limit.set(int64(clock().Add(fallbackTime)))
	}
	for !s.Opened() && !s.Ended() {
		if err := limit.check(ctx); err != nil {
			s.Abort(clock(), "the dial was given up")
			if ctx.Err() != nil {
				return nil, opError("dial", peer, ctx.Err())
			}
			return nil, err
		}
		n.await(ctx, &n.writers, &limit)
	}
	if s.Opened() {
		return s, nil
	}
	return s, peerError(s.Failure())
}
