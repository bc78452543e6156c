//go:build linux && !android && !srcp_portable

package path

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/route/netinfo"
)

const (
	// demandPatience is how long Open waits for a daemon that the user demanded.
	demandPatience = 5 * time.Second
	// answerPatience is how long a new session waits for the daemon, as do all of
	// the Set's others. An answer that comes later still counts.
	answerPatience = 50 * time.Millisecond
)

// briefStreams limits how many dialled streams in the process attach as they
// open. Rings take milliseconds to set up, which a client that dials in a loop
// should not pay every time. The others attach if they last.
var briefStreams = rate.NewLimiter(10, 64)

var errPostponed = errors.New("this process dials often, so a stream uses srcpd only once it has lasted")

// greetDaemon begins to attach, and waits for that if the user demanded it.
func (s *Set) greetDaemon() error {
	if s.config.Mode != Auto && s.config.Mode != Daemon {
		return nil
	}
	s.relay = newRelay(s.config.Daemon, s.socket.fd)
	switch {
	case s.config.Mode == Daemon:
		return s.demandDaemon()
	case s.config.Dialled:
		if !briefStreams.Allow() {
			s.relay.postpone(errPostponed)
		}
	case !s.local.Addr().IsLoopback():
		s.relay.call()
	}
	return nil
}

func (s *Set) demandDaemon() error {
	s.relay.call()
	p, err := s.relay.attachment(demandPatience)
	if err != nil || s.config.Interface == "" {
		return err
	}
	link, _ := s.host.namespace.LinkByName(s.config.Interface) // It may be yet to come.
	if link.Name = s.config.Interface; !s.among(p.Interfaces, link) {
		return fmt.Errorf("srcpd serves %s, not %s: start it with --iface %[2]s", strings.Join(p.Interfaces, " and "), link.Name)
	}
	return nil
}

// leavesAlone reports whether link is srcpd's. Attaching to it while the daemon
// restarts would keep the daemon, and so every other program, off it.
func (s *Set) leavesAlone(link netinfo.Link) bool {
	if s.config.Mode != Auto {
		return s.config.Mode == Daemon
	}
	if p := s.fast.Load(); p != nil && !p.attachment.Detached() && portswitch.Related(s.host.namespace, link, p.attachment.Link) {
		return false
	}
	return s.among(s.relay.daemonInterfaces(), link)
}

// among reports whether a daemon that serves the named interfaces covers link.
func (s *Set) among(names []string, link netinfo.Link) bool {
	return slices.Contains(names, link.Name) || slices.ContainsFunc(names, func(name string) bool {
		served, err := s.host.namespace.LinkByName(name)
		return err == nil && portswitch.Related(s.host.namespace, link, served)
	})
}

// throughDaemon gives h the daemon's port if it can have it, and says why or why
// not. The error is set if the daemon is there, but does not serve the interface.
func (s *Set) throughDaemon(h *hop, link netinfo.Link, p *daemonPort) (reason string, err error) {
	if err := s.host.watchRoutes(); err != nil {
		return err.Error(), err
	}
	asked := s.relay.ask(p, ipc.Hop{Local: h.local.WithZone(""), Remote: h.remote.WithZone(""), Link: uint32(link.Index)}, h.patience())
	if h.petition != asked {
		s.withdrawPetition(h)
	}
	h.petition, h.verdict = asked, asked.verdict.Load()
	switch v := h.verdict; {
	case v == nil:
		return ipc.Unanswered(s.relay.socket).Error(), nil
	case v.Unserved && !s.relayed:
		return v.Reason, errors.New(v.Reason)
	case v.MaxSize == 0:
		return v.Reason, nil
	}
	h.daemon, h.descriptor, s.relayed = p, ipc.Describe(asked.hop, 0), true
	h.fastSize, p.zeroCopy = min(h.verdict.MaxSize, p.SlotSize()), h.verdict.ZeroCopy
	h.zeroCopy = p.zeroCopy
	return h.verdict.Reason, nil
}

// patience is how long to wait for the daemon. Only a new hop is worth a wait.
func (h *hop) patience() time.Duration {
	if h.info == nil {
		return answerPatience
	}
	return 0
}

func (s *Set) withdrawPetition(h *hop) {
	if h.petition != nil {
		s.relay.forget(h.petition)
		h.petition, h.verdict = nil, nil
	}
}

// daemonPort returns the rings to a live daemon, or why there are none. It takes
// up a new attachment in place of the last.
func (s *Set) daemonPort(patience time.Duration) (*daemonPort, error) {
	s.relay.call()
	p, err := s.relay.attachment(patience)
	if old := s.daemon.Load(); p == old {
		return p, err
	} else if old != nil {
		s.daemon.Store(nil)
		s.poller.remove(old.Bell)
		old.older = s.retired.Swap(nil)
		s.retired.Store(old)
	}
	if err != nil {
		return nil, err
	}
	if !p.hold() {
		return nil, ipc.Unanswered(s.relay.socket)
	}
	if err := s.poller.addBell(p.Bell); err != nil {
		p.release()
		return nil, err
	}
	s.daemon.Store(p)
	s.watchDaemon(!s.attending)
	return p, nil
}

// releaseRetired is the receiver's job, because until then it may be polling them.
func (s *Set) releaseRetired() {
	for p := s.retired.Swap(nil); p != nil; p = p.older {
		p.release()
	}
}

// watchDaemon says whether the daemon must wake us for a packet.
func (s *Set) watchDaemon(watch bool) {
	p := s.daemon.Load()
	if p == nil {
		return
	}
	if p.In.SetNeedsWakeup(watch); watch && p.In.Pending() && !p.dead.Load() {
		s.poller.ring(p.Bell)
	}
}

// Publish shows srcpd, if it is attached, how the engine fares.
func (s *Set) Publish(h packet.Health) {
	if p := s.daemon.Load(); p != nil && ipc.Health(h) != p.published {
		p.published = ipc.Health(h)
		p.Publish(p.published)
	}
}

func (s *Set) leaveDaemon() {
	if s.relay == nil {
		return
	}
	s.relay.close()
	if p := s.daemon.Swap(nil); p != nil {
		p.release()
	}
	s.releaseRetired()
}
