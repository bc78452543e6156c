//go:build linux && !android && !srcp_portable

package path

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/netinfo"
	"github.com/srcp/srcp/internal/packet"
)

// port is a Set's share of an attachment.
type port struct {
	attachment *attachment
	// claimed are the Set's addresses that are steered to it.
	claimed []netip.AddrPort
	// zeroCopy is the attachment's.
	zeroCopy bool

	queue *queue
	// locked is set while we hold queue.sending: from a reserve until the flush.
	locked bool
	// unsent counts the frames since the last kick, and stuck is set if that one
	// left some behind.
	unsent int
	stuck  bool
}

// noPath is the error for a user who demanded AF_XDP and cannot have it.
func noPath(cause error) error {
	remedy := "the path auto falls back to UDP"
	if errors.Is(cause, bpf.ErrOccupied) {
		remedy = "stop its owner, which bpftool net shows, or use the path auto, which falls back to UDP"
	}
	return fmt.Errorf("%w: %w; %s", packet.ErrNoPath, cause, remedy)
}

// attachEarly attaches now if the interface does not depend on the first peer.
func (s *Set) attachEarly() error {
	var link netinfo.Link
	var err error
	switch addr := s.local.Addr(); {
	case s.config.Mode == UDP:
		return nil
	case s.config.Interface != "":
		link, err = s.host.namespace.LinkByName(s.config.Interface)
	case !addr.IsUnspecified() && !addr.IsLoopback():
		link, err = s.host.namespace.LinkHolding(addr)
	case s.config.Mode == XDP:
		return checkPrivileges()
	default:
		return nil
	}
	if err == nil {
		_, err = s.portOn(link)
	}
	return err
}

// portOn returns the Set's port, which it opens on link if there is none yet, or
// if its interface has gone.
func (s *Set) portOn(link netinfo.Link) (*port, error) {
	old := s.fast.Load()
	if old != nil {
		if old.attachment.link.Index == link.Index {
			return old, nil
		}
		if _, err := s.host.namespace.LinkByIndex(old.attachment.link.Index); !errors.Is(err, netinfo.ErrNoLink) {
			return old, nil
		}
	}
	if !link.Ethernet {
		return nil, fmt.Errorf("%s is not an Ethernet interface", link.Name)
	}
	a, err := s.host.attach(link, s.config.attachModes(link))
	if err != nil {
		return nil, fmt.Errorf("AF_XDP on %s: %w", link.Name, err)
	}
	p := &port{attachment: a, queue: a.queues[int(s.local.Port())%len(a.queues)], zeroCopy: a.zeroCopy()}
	if old != nil {
		old.flush()
		s.stale = append(s.stale, old)
	}
	if s.attending {
		p.attend(true)
	}
	s.fast.Store(p)
	return p, nil
}

// bulkBySocket reports whether trains are cheaper through UDP_SEGMENT, and the
// user allows that. In copy mode AF_XDP pays for every packet.
func (s *Set) bulkBySocket(p *port) bool {
	return s.config.Mode == Auto && !p.zeroCopy && s.socket.segments
}

func (p *port) claim(local netip.AddrPort, h Handler) error {
	if slices.Contains(p.claimed, local) {
		return nil
	}
	err := p.attachment.claim(local, h)
	if err == nil {
		p.claimed = append(p.claimed, local)
	}
	return err
}

func (p *port) disclaimAll() {
	for _, local := range p.claimed {
		p.attachment.disclaim(local)
	}
}

func (p *port) attend(attending bool) {
	if attending {
		p.attachment.attend(1)
	} else {
		p.attachment.attend(-1)
	}
}

// capacity leaves room in a receive ring for packets that are not full.
func (p *port) capacity() int {
	const payloadPerFrame = 1024
	return p.attachment.frames * payloadPerFrame
}

// reserve returns a frame to build in, or nil if all are in flight.
func (p *port) reserve() []byte {
	if !p.locked {
		p.queue.sending.Lock()
		p.locked = true
	}
	if p.unsent >= frameBatch {
		p.kick()
	}
	f := p.queue.Reserve()
	if f == nil {
		p.kick()
		f = p.queue.Reserve()
	}
	return f
}

func (p *port) commit(size int) {
	p.queue.Commit(size)
	p.unsent++
}

func (p *port) kick() {
	// After an error the link is down or gone. Trying again soon would not help,
	// and the route is about to change.
	pending, err := p.queue.Flush()
	p.unsent, p.stuck = 0, pending && err == nil
}

// flush reports whether everything has left.
func (p *port) flush() bool {
	if !p.locked {
		if !p.stuck {
			return true
		}
		p.queue.sending.Lock()
	}
	p.kick()
	p.locked = false
	p.queue.sending.Unlock()
	return !p.stuck
}
