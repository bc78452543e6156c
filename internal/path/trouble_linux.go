//go:build linux && !android && !srcp_portable

package path

import (
	"errors"
	"fmt"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/route/netinfo"
)

// explainRefusals turns the socket's refusals into Faults. A refusal is also the
// only news of a change that a Set without AF_XDP gets, so it looks at the route.
func (s *Set) explainRefusals() []packet.Fault {
	s.faults = s.faults[:0]
	for _, r := range s.socket.refusals {
		// A packet above the MTU is plain loss, and the route will give the new size.
		tooLarge := errors.Is(r.Err, errTooLarge)
		if h := s.hops[hopKey{r.local, r.Remote.Addr()}]; h != nil {
			h.refused = true
			if time.Since(h.refreshedAt) >= refreshGap {
				_ = s.refresh(h) // As in Info.
			}
			if h.trouble != "" {
				r.Err = fmt.Errorf("%s: %w", h.trouble, r.Err)
			}
		}
		if r.Port = s.local.Port(); !tooLarge {
			s.faults = append(s.faults, r.Fault)
		}
	}
	s.socket.refusals = s.socket.refusals[:0]
	return s.faults
}

// diagnose says what has happened to h's interface or address, if anything. The
// kernel's own word for all of it is "network is unreachable" or "invalid argument".
func (s *Set) diagnose(h *hop) string {
	if h.linkIndex != 0 {
		link, err := s.host.namespace.LinkByIndex(h.linkIndex)
		if errors.Is(err, netinfo.ErrNoLink) {
			return h.linkName + " has been removed"
		} else if err == nil && !link.Up {
			return link.Name + " is down"
		}
	}
	if h.local.IsValid() && !h.local.IsLoopback() {
		if _, err := s.host.namespace.LinkHolding(h.local); errors.Is(err, netinfo.ErrNoLink) {
			return fmt.Sprintf("this host no longer has the address %v", h.local)
		}
	}
	return ""
}
