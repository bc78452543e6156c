package stat

import (
	"maps"
	"net/netip"

	"github.com/srcp/srcp/internal/protocol/printable"
	"github.com/srcp/srcp/srcp"
)

// makePrintable cleans all text. Some is from peers, and root also reads the answers of other users' programs.
func (p *program) makePrintable() {
	p.Name, p.User = clean(p.Name), clean(p.User)
	for i := range p.Sessions {
		s := &p.Sessions[i]
		s.Key, s.Identity, s.Reason, s.Path, s.Limit = clean(s.Key), clean(s.Identity), clean(s.Reason), clean(s.Path), clean(s.Limit)
		s.Local = netip.AddrPortFrom(cleanZone(s.Local.Addr()), s.Local.Port())
		s.Peer = netip.AddrPortFrom(cleanZone(s.Peer.Addr()), s.Peer.Port())
	}
	for i := range p.Refused {
		r := &p.Refused[i]
		r.Host, r.Cause, r.Detail = cleanZone(r.Host), clean(r.Cause), clean(r.Detail)
	}
	maps.DeleteFunc(p.Refusals, func(cause srcp.RefusalCause, _ uint64) bool { return cause != clean(cause) })
	maps.DeleteFunc(p.Failures, func(cause srcp.FailureCause, _ uint64) bool { return cause != clean(cause) })
}

func clean[T ~string](text T) T { return T(printable.Line(string(text))) }

func cleanZone(a netip.Addr) netip.Addr { return a.WithZone(clean(a.Zone())) }
