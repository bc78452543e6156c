//go:build linux && !android && !srcp_portable

package path

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/srcp/srcp/internal/frame"
	"github.com/srcp/srcp/internal/netinfo"
	"github.com/srcp/srcp/internal/packet"
)

const (
	// refreshGap is the least time between two looks at a route. A busy host
	// changes some neighbour entry all the time.
	refreshGap = 20 * time.Millisecond
	// refreshAge is the most, while the route is in use. It catches what the
	// kernel does not announce: a learnt MTU, an interface that another process
	// has let go. The clock is read on every refreshUses-th use.
	refreshAge  = 2 * time.Second
	refreshUses = 64
)

type hopKey struct{ local, remote netip.Addr }

// hop is what the routes between two IP addresses share.
type hop struct {
	hopKey
	users int
	info  *packet.RouteInfo
	// port is nil if packets go by the socket.
	port     *port
	template frame.Template
	// The link is the last that led to the peer. trouble is why nothing can be
	// sent, if that is known.
	linkIndex int
	linkName  string
	trouble   string
	// refused is set from a refusal by the socket until no trouble is found.
	refused bool

	generation  uint64
	refreshedAt time.Time
	uses        uint
}

// route implements packet.Route.
type route struct {
	set *Set
	hop *hop
	to  packet.Addr
	// frame is the reserved AF_XDP frame, or nil if the packet is on the socket.
	frame []byte
}

// Route implements packet.Network.
func (s *Set) Route(to packet.Addr) (packet.Route, error) {
	key := hopKey{to.Local, to.Remote.Addr()}
	h := s.hops[key]
	if h == nil {
		h = &hop{hopKey: key}
		if err := s.refresh(h); err != nil && s.config.Mode == XDP {
			return nil, noPath(err)
		}
		s.hops[key] = h
	}
	h.users++
	return &route{set: s, hop: h, to: to}, nil
}

// refresh asks the kernel about h. It returns an error only if AF_XDP was the
// right medium and could not be set up; h works even then.
func (s *Set) refresh(h *hop) (err error) {
	h.generation, h.refreshedAt, h.port = s.host.generation.Load(), time.Now(), nil
	info := packet.RouteInfo{MaxSize: payloadSize(h.remote, assumedMTU)}
	if h.info != nil {
		info.MaxSize = h.info.MaxSize
	}
	r, failed := s.host.namespace.Route(h.local, h.remote)
	// IPv6 finds a route even from an address that has gone.
	if h.trouble = ""; failed != nil || h.refused {
		h.trouble = s.diagnose(h)
	}
	h.refused = h.trouble != ""
	if failed == nil {
		h.linkIndex, h.linkName = r.Link.Index, r.Link.Name
	}
	switch {
	case h.trouble != "":
		info.Reason = h.trouble
	case failed != nil:
		info.Reason = failed.Error()
	default:
		info.MaxSize = payloadSize(h.remote, r.MTU)
		info.Reason, err = s.chooseMedium(h, r)
	}
	if h.port != nil {
		info.Medium = packet.XDP
		if !s.bulkBySocket(h.port) {
			info.MaxSize = min(info.MaxSize, h.port.attachment.MaxFrame-h.template.HeaderLen())
		}
	}
	if h.info == nil || *h.info != info {
		h.info = &info
		logRoute(s.config.Logger, h.remote, h.info)
	}
	return err
}

// chooseMedium gives h a port if it can have one, and says why or why not.
func (s *Set) chooseMedium(h *hop, r netinfo.Route) (reason string, err error) {
	namespace, named := s.host.namespace, s.config.Interface
	switch {
	case s.config.Mode == UDP:
		return udpRequested, nil
	case r.Local:
		return "the peer is on this host", nil
	case named != "" && named != r.Link.Name:
		return fmt.Sprintf("the peer is reached through %s, not %s", r.Link.Name, named), nil
	case !r.Link.Up:
		return r.Link.Name + " is down", nil
	}
	// Without the privilege to ask, attaching fails too, and explains it better.
	if protected, _ := namespace.IPsec(h.local, h.remote); protected {
		return "an IPsec policy applies, which AF_XDP would bypass", nil
	}
	p, err := s.portOn(r.Link)
	if err != nil {
		return err.Error(), err
	}
	if ours := p.attachment.Link; ours.Index != r.Link.Index {
		return fmt.Sprintf("the peer is reached through %s, and AF_XDP is on %s", r.Link.Name, ours.Name), nil
	}
	if err := p.claim(netip.AddrPortFrom(h.local, s.local.Port()), s.handler); err != nil {
		return err.Error(), err
	}
	mac, known, _ := namespace.Neighbour(r.Link.Index, r.NextHop)
	if !known {
		return fmt.Sprintf("the kernel has no Ethernet address for %v yet", r.NextHop), nil
	}
	h.port = p
	h.template = frame.NewTemplate(frame.Flow{SrcMAC: r.Link.MAC, DstMAC: mac, Src: h.local, Dst: h.remote, SrcPort: s.local.Port()})
	if s.bulkBySocket(p) {
		return p.attachment.String() + ", with bulk through the socket", nil
	}
	return p.attachment.String(), nil
}

func (r *route) Info() *packet.RouteInfo {
	h := r.hop
	h.uses++
	changed := h.generation != r.set.host.generation.Load()
	if changed || h.uses%refreshUses == 0 {
		if age := time.Since(h.refreshedAt); changed && age >= refreshGap || age >= refreshAge {
			// A session that has begun carries on by the socket; Reason says why.
			_ = r.set.refresh(h)
		}
	}
	return h.info
}

func (r *route) Reserve(lane packet.Lane, size int) []byte {
	s, p := r.set, r.hop.port
	headers := r.hop.template.HeaderLen()
	r.frame = nil
	if p == nil || lane == packet.Kernel || headers+size > p.attachment.MaxFrame || p != s.fast.Load() {
		return s.reserveOnSocket(r.to, size)
	}
	if lane == packet.Bulk && s.bulkBySocket(p) {
		s.bulkQueued = true
		return s.reserveOnSocket(r.to, size)
	}
	// This keeps packets in order as they change medium. A ping that overtook
	// trains in a slow qdisc would have them all declared lost, again and again.
	s.socket.flush()
	if s.bulkQueued = s.bulkQueued && s.socket.backlogged(); s.bulkQueued {
		return s.reserveOnSocket(r.to, size)
	}
	f := p.Reserve()
	if f == nil {
		return nil
	}
	r.frame = f[:headers+size]
	return r.frame[headers:]
}

func (r *route) Commit() packet.Medium {
	if r.frame == nil {
		return packet.Socket
	}
	r.hop.template.Finish(r.frame, r.to.Remote.Port())
	r.hop.port.Commit(len(r.frame))
	return packet.XDP
}

func (r *route) Close() {
	if r.hop.users--; r.hop.users == 0 {
		delete(r.set.hops, r.hop.hopKey)
	}
}
