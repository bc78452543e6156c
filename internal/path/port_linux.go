//go:build linux && !android && !srcp_portable

package path

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/route/netinfo"
)

// A failed attachment can take two seconds, for which all of the Set's peers wait.
// The next try is put off by retryFactor times as long, up to maxRetryWait.
const (
	retryFactor  = 100
	maxRetryWait = 2 * time.Minute
)

var errDraining = errors.New("the endpoint is closing, and attaches no more")

// setback is a failure to attach.
type setback struct {
	err     error
	retryAt time.Time
}

// port is a Set's share of an attachment.
type port struct {
	attachment *attachment
	// claimed are the Set's addresses that are steered to it.
	claimed []netip.AddrPort
	handler Handler
	// replaced is the Set's last port, whose interface has gone, until it is released.
	replaced atomic.Pointer[port]
	portswitch.Sender
}

// noPath is the error for a user who demanded a fast path and cannot have it.
func noPath(cause error) error {
	remedy := "the path auto falls back to UDP"
	if errors.Is(cause, bpf.ErrOccupied) {
		remedy = "stop its owner, which bpftool net shows, or use the path auto, which shares it if that is srcpd and otherwise falls back to UDP"
	}
	return fmt.Errorf("%w: %w; %s", packet.ErrNoPath, cause, remedy)
}

// attachEarly attaches now if the interface does not depend on the first peer.
func (s *Set) attachEarly() error {
	var link netinfo.Link
	var err error
	switch addr := s.local.Addr(); {
	case s.config.Mode == UDP || s.config.Mode == Daemon:
		return nil
	// Attaching may interrupt the link, and these may never have a peer behind it.
	case s.config.Mode == Auto && (addr.IsLoopback() || s.config.Dialled):
		return nil
	case s.config.Interface != "":
		link, err = s.host.namespace.LinkByName(s.config.Interface)
	case !addr.IsUnspecified() && !addr.IsLoopback():
		link, err = s.host.namespace.LinkHolding(addr)
	case s.config.Mode == XDP:
		return portswitch.CheckPrivileges()
	default:
		return nil
	}
	if err != nil || s.leavesAlone(link) {
		return err
	}
	if link, err = portswitch.Carrier(s.host.namespace, link); err == nil {
		_, err = s.portOn(link)
	}
	return err
}

// portOn returns the Set's port, which it opens on a carrier if there is none yet,
// or if its interface has gone.
func (s *Set) portOn(link netinfo.Link) (*port, error) {
	old := s.fast.Load()
	if old != nil && !old.attachment.Detached() {
		return old, nil
	}
	if s.draining {
		return nil, errDraining
	}
	a, err := s.attach(link)
	if err != nil {
		return nil, err
	}
	p := &port{attachment: a, Sender: a.Sender(int(s.local.Port()))}
	if old != nil {
		old.Flush()
		old.attachment.suspension.activate(-1)
		p.replaced.Store(old)
	}
	if s.attending {
		p.attend(true)
	}
	s.fast.Store(p)
	return p, nil
}

// BeginDraining says that the program has closed all that uses the Set, and may exit at
// any moment. If no other Set needs the card's settings changed, it restores them.
func (s *Set) BeginDraining() {
	if p := s.fast.Load(); p != nil && !s.draining {
		p.attachment.suspension.activate(-1)
	}
	s.draining = true
}

// attach repeats a recent failure without trying again.
func (s *Set) attach(link netinfo.Link) (*attachment, error) {
	start := time.Now()
	if last := s.setbacks[link.Index]; start.Before(last.retryAt) {
		return nil, last.err
	}
	a, err := s.host.attach(link, &s.config)
	if err == nil {
		return a, nil
	}
	err = fmt.Errorf("AF_XDP on %s: %w", link.Name, err)
	// Seeing that a program is still there costs next to nothing.
	if !link.HasXDP {
		maps.DeleteFunc(s.setbacks, func(_ int, old setback) bool { return start.After(old.retryAt) })
		s.setbacks[link.Index] = setback{err, time.Now().Add(min(retryFactor*time.Since(start), maxRetryWait))}
	}
	return nil, err
}

// releaseReplaced lets go of the ports that came before p. It is the receiver's
// job, because until then the receiver may be polling them.
func (s *Set) releaseReplaced(p *port) {
	for old := p.replaced.Swap(nil); old != nil; old = old.replaced.Swap(nil) {
		old.disclaimAll()
		// Detaching must not find a delivery to us still under way.
		old.attachment.drain()
		s.host.detach(old.attachment)
	}
}

func (p *port) claim(local netip.AddrPort, zone string, h Handler) error {
	if slices.Contains(p.claimed, local) {
		return nil
	}
	err := p.attachment.Claim(local, zone, h)
	if err == nil {
		p.claimed, p.handler = append(p.claimed, local), h
	}
	return err
}

func (p *port) disclaimAll() {
	for _, local := range p.claimed {
		p.attachment.Disclaim(local, p.handler)
	}
}

func (p *port) attend(attending bool) {
	if attending {
		p.attachment.attend(1)
	} else {
		p.attachment.attend(-1)
	}
}
