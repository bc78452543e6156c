//go:build linux && !android && !srcp_portable

package mux

import (
	"net/netip"

	"github.com/srcp/srcp/internal/medium/shm"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/route"
)

// sharing is a session's way to shared memory. Unlike other media, that is agreed with
// each peer, inside the session.
type sharing struct {
	binding *shm.Binding
	// info was made from base and status.
	info, base *packet.RouteInfo
	status     shm.Status
}

// describe returns base as the binding changes it.
func (s *sharing) describe(base *packet.RouteInfo) *packet.RouteInfo {
	if status := s.binding.Status(); base != s.base || status != s.status {
		s.info, s.base, s.status = sharedInfo(*base, status.MaxSize > 0, status.Trouble), base, status
		if status.MaxSize > 0 {
			s.info.MaxSize, s.info.MaxInFlight = min(status.MaxSize, base.MaxSize), status.MaxInFlight
		}
	}
	return s.info
}

func sharedInfo(info packet.RouteInfo, ready bool, trouble error) *packet.RouteInfo {
	switch {
	case ready:
		info.Medium = packet.SharedMemory
		info.Reason += ", and shares memory"
	case trouble != nil:
		info.Reason += ", but shares no memory: " + trouble.Error()
	}
	return &info
}

func (r *sessionRoute) Offer() []byte { return r.share().Offer() }

func (r *sessionRoute) TakeOffer(offer []byte) (counter bool) { return r.share().TakeOffer(offer) }

func (r *sessionRoute) share() *shm.Binding {
	if r.sharing == nil {
		r.sharing = &sharing{binding: r.port.mux.openHub().Bind(r.to)}
	}
	return r.sharing.binding
}

// reserveShared returns nil if the packets must go by the socket. A full ring so stalls nobody.
func (r *sessionRoute) reserveShared(size, most int) []byte {
	m := r.port.mux
	if !r.sharing.binding.Ready() {
		return nil
	}
	// This keeps packets in order as they change medium.
	if m.flushSocket(); m.reserving != m.hub {
		m.flushMedium()
		m.reserving = m.hub
	}
	r.medium = packet.SharedMemory
	return r.sharing.binding.Reserve(size, most)
}

func (m *Mux) openHub() *shm.Hub {
	if m.hub == nil {
		m.hub = shm.NewHub(shm.Config{Lock: m.config.Lock, Handler: m.handler, InNamespace: m.table.InNamespace, Linked: m.pollHub, Changed: m.logSharing})
	}
	return m.hub
}

func (m *Mux) pollHub(linked bool) {
	if linked {
		m.addMedium(m.hub)
	} else {
		m.removeMedium(m.hub)
	}
}

func (m *Mux) logSharing(peer netip.Addr, trouble error) {
	m.config.Log(peer, sharedInfo(packet.RouteInfo{Reason: route.OnThisHost}, trouble == nil, trouble))
}
