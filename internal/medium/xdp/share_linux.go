package xdp

import (
	"net/netip"
	"slices"
	"time"

	"github.com/srcp/srcp/internal/medium"
	"github.com/srcp/srcp/internal/medium/xdp/frame"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/route/netinfo"
)

// Share is one driver's use of an attachment, and a medium.Medium.
type Share struct {
	interfaces *Interfaces
	attachment *attachment
	// idle belongs to the caller of SetActive.
	idle bool

	// The rest belongs to the driver's lock.
	sender  portswitch.Sender
	polling bool
	// claims has the addresses at which each port is steered to handler.
	claims  map[uint16][]netip.Addr
	handler medium.Handler
	// observed is the Inflow that the attachment has been told of.
	observed packet.Inflow
}

var _ medium.Medium = (*Share)(nil)

func newShare(h *Interfaces, a *attachment, handler medium.Handler) *Share {
	return &Share{interfaces: h, attachment: a, handler: handler, sender: a.Sender(a.users), claims: map[uint16][]netip.Addr{}}
}

// Link is the interface as it was when it was attached.
func (s *Share) Link() netinfo.Link { return s.attachment.Link }

// Detached reports whether the interface has gone.
func (s *Share) Detached() bool { return s.attachment.Detached() }

// String describes the attachment, for people.
func (s *Share) String() string { return s.attachment.String() }

// SetActive with false says that the program may exit at any moment. If no other Share needs
// the card's settings changed, it restores them. It may wait for the kernel.
func (s *Share) SetActive(active bool) {
	switch {
	case active && s.idle:
		s.attachment.suspension.activate(1)
	case !active && !s.idle:
		s.attachment.suspension.activate(-1)
	}
	s.idle = !active
}

// Close implements medium.Medium.
func (s *Share) Close() {
	s.SetActive(false)
	s.Watch(true)
	for port := range s.claims {
		s.Release(port)
	}
	// Detaching must not find a delivery to us still under way.
	s.attachment.drain()
	s.interfaces.leave(s.attachment)
}

// Poll implements medium.Receiver. It delivers the packets of other Shares too.
func (s *Share) Poll(thorough bool) bool {
	return (thorough || s.attachment.pending()) && s.attachment.poll()
}

// Drain implements medium.Receiver.
func (s *Share) Drain() (more bool) { return s.attachment.drainBatch() }

// Bypassed implements medium.Receiver.
func (s *Share) Bypassed() bool { return s.attachment.suspension.inForce.Load() }

// Backlog implements medium.Sender.
func (s *Share) Backlog() int { return s.attachment.Frames }

// ZeroCopy implements medium.Sender.
func (s *Share) ZeroCopy() bool { return s.attachment.ZeroCopy }

// Flush implements medium.Sender.
func (s *Share) Flush() bool { return s.sender.Flush() }

// Watch implements medium.Sender.
func (s *Share) Watch(watch bool) {
	switch {
	case watch && s.polling:
		s.attachment.addPollers(-1)
	case !watch && !s.polling:
		s.attachment.addPollers(1)
	}
	s.polling = !watch
}

// Observe implements medium.Sender. The inflow decides whether the XDP program is worth having.
func (s *Share) Observe(_ packet.Health, total packet.Inflow) {
	if recent := (packet.Inflow{Bytes: total.Bytes - s.observed.Bytes, Bursts: total.Bursts - s.observed.Bursts}); recent.Bytes >= meterStep {
		s.observed = total
		s.attachment.suspension.observe(time.Now(), recent)
	}
}

// Release implements medium.Sender.
func (s *Share) Release(port uint16) {
	for _, addr := range s.claims[port] {
		s.attachment.Disclaim(netip.AddrPortFrom(addr, port), s.handler)
	}
	delete(s.claims, port)
}

// Hop returns the way for a flow's frames, and the largest packet that fits them. The zone,
// which is for link-local peers, names the link that the route leads through.
func (s *Share) Hop(flow frame.Flow, zone string) (h medium.Hop, maxSize int) {
	template := frame.NewTemplate(flow)
	return &hop{share: s, local: flow.Src, zone: zone, template: template}, s.attachment.MaxFrame - template.HeaderLen()
}

type hop struct {
	share    *Share
	local    netip.Addr
	zone     string
	template frame.Template
	reserved []byte
}

func (h *hop) Medium() medium.Medium { return h.share }

func (h *hop) Claim(port medium.Port) bool {
	s := h.share
	// If the program's map is full, the port receives by its socket.
	if claimed := s.claims[port.Number]; !slices.Contains(claimed, h.local) &&
		s.attachment.Claim(netip.AddrPortFrom(h.local, port.Number), h.zone, s.handler) == nil {
		s.claims[port.Number] = append(claimed, h.local)
	}
	return true
}

func (h *hop) Reserve(size int) []byte {
	f := h.share.sender.Reserve()
	if f == nil {
		return nil
	}
	headers := h.template.HeaderLen()
	h.reserved = f[:headers+size]
	return h.reserved[headers:]
}

func (h *hop) Commit(localPort, remotePort uint16) {
	h.template.FinishFrom(h.reserved, localPort, remotePort)
	h.share.sender.Commit(len(h.reserved))
}
