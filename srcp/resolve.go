package srcp

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
)

// Resolve looks up "host:port" as Dial does, and returns the addresses in the order in which to try them.
func Resolve(ctx context.Context, address string, config Config) ([]netip.AddrPort, error) {
	peers, err := resolve(ctx, address, &config)
	if err != nil {
		return nil, opError("dial", netip.AddrPort{}, err)
	}
	return interleave(peers), nil
}

// ForServer returns the Config for an Endpoint that will talk only to the server at "host:port". With
// TLS, the server's certificate is then checked for that host's name, as Dial would check it.
func (c Config) ForServer(address string) (Config, error) {
	_, _, err := net.SplitHostPort(address)
	c.ServerName = cmp.Or(c.serverName(), hostName(address))
	return c, err
}

// hostName returns the host of "host:port", unless that is an IP address.
func hostName(address string) string {
	host, _, _ := net.SplitHostPort(address)
	if _, err := netip.ParseAddr(host); err == nil {
		return ""
	}
	return cmp.Or(host, "localhost")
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
