//go:build linux && !android && !srcp_portable

package path

import (
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
)

// route implements packet.Route.
type route struct {
	set *Set
	hop *hop
	to  packet.Addr
	// What is reserved is on medium. Unless that is the socket, it is one packet, at the end of frame.
	medium packet.Medium
	frame  []byte
}

// Route implements packet.Network.
func (s *Set) Route(to packet.Addr) (packet.Route, error) {
	key := hopKey{to.Local, to.Remote.Addr()}
	h := s.hops[key]
	if h == nil {
		h = &hop{hopKey: key}
		if err := s.refresh(h); err != nil && s.config.Mode != Auto {
			s.withdrawPetition(h)
			return nil, noPath(err)
		}
		s.hops[key] = h
	}
	h.users++
	return &route{set: s, hop: h, to: to}, nil
}

func (r *route) Info() *packet.RouteInfo {
	h := r.hop
	h.uses++
	due, changed := h.overruled(r.set.relay), h.generation != r.set.host.generation.Load()
	if changed || h.uses%refreshUses == 0 {
		age := time.Since(h.refreshedAt)
		due = due || changed && age >= refreshGap || age >= refreshAge
	}
	if h.lonely && h.uses%callUses == 0 {
		r.set.relay.call()
	}
	if due {
		// A session that has begun carries on by the socket; Reason says why.
		_ = r.set.refresh(h)
	}
	return h.info
}

func (r *route) Reserve(lane packet.Lane, size, most int) []byte {
	s, h := r.set, r.hop
	r.medium = packet.Socket
	// A port that has been replaced is for the receiver to release, at any moment.
	usable := h.port != nil && h.port == s.fast.Load() || h.daemon != nil && h.daemon == s.daemon.Load()
	if !usable || lane == packet.Kernel || size > h.fastSize {
		return s.reserveOnSocket(&r.to, size, most)
	}
	if lane == packet.Bulk && s.bulkBySocket(h.zeroCopy) {
		s.bulkQueued = true
		return s.reserveOnSocket(&r.to, size, most)
	}
	// This keeps packets in order as they change medium. A ping that overtook
	// trains in a slow qdisc would have them all declared lost, again and again.
	s.socket.flush()
	if s.bulkQueued = s.bulkQueued && s.socket.backlogged(); s.bulkQueued {
		return s.reserveOnSocket(&r.to, size, most)
	}
	if h.daemon != nil {
		r.medium, r.frame = packet.Daemon, h.daemon.reserve(size)
		return r.frame
	}
	f := h.port.Reserve()
	if f == nil {
		return nil
	}
	headers := h.template.HeaderLen()
	r.medium, r.frame = packet.XDP, f[:headers+size]
	return r.frame[headers:]
}

func (r *route) Commit() packet.Medium {
	switch h := r.hop; r.medium {
	case packet.XDP:
		h.template.Finish(r.frame, r.to.Remote.Port())
		h.port.Commit(len(r.frame))
	case packet.Daemon:
		h.descriptor.Port = r.to.Remote.Port()
		h.daemon.commit(h.descriptor, r.frame)
	}
	return r.medium
}

func (r *route) Close() {
	if c := r.set.connected.Load(); c != nil {
		c.release(r.to)
	}
	if r.hop.users--; r.hop.users == 0 {
		r.set.withdrawPetition(r.hop)
		delete(r.set.hops, r.hop.hopKey)
	}
}
