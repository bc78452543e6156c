package route

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/medium/xdp"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/route/netinfo"
)

const (
	// demandTimeout is how long Prepare waits for a daemon that the user demanded.
	demandTimeout = 5 * time.Second
	// replyTimeout is how long a first look-up waits for the daemon. A reply that comes later still counts.
	replyTimeout = 50 * time.Millisecond
)

func (t *Table) demandDaemon() error {
	t.link.CallNow()
	rings, err := t.link.Rings(demandTimeout)
	if err != nil || t.config.Interface == "" {
		return err
	}
	link, _ := t.host.namespace.LinkByName(t.config.Interface) // It may be yet to come.
	if link.Name = t.config.Interface; !t.among(rings.Interfaces(), link) {
		return fmt.Errorf("srcpd serves %s, not %s: start it with --iface %[2]s", strings.Join(rings.Interfaces(), " and "), link.Name)
	}
	return nil
}

// leavesAlone reports whether link is srcpd's. Attaching to it while the daemon
// restarts would keep the daemon, and so every other program, off it.
func (t *Table) leavesAlone(link netinfo.Link) bool {
	if t.config.Mode != Auto {
		return t.config.Mode == Daemon
	}
	ours := func(s *xdp.Share) bool { return !s.Detached() && portswitch.Related(t.host.namespace, link, s.Link()) }
	return !slices.ContainsFunc(t.shares, ours) && t.among(t.link.Interfaces(), link)
}

// among reports whether a daemon that serves the named interfaces covers link.
func (t *Table) among(names []string, link netinfo.Link) bool {
	return slices.Contains(names, link.Name) || slices.ContainsFunc(names, func(name string) bool {
		served, err := t.host.namespace.LinkByName(name)
		return err == nil && portswitch.Related(t.host.namespace, link, served)
	})
}

// throughDaemon is choose for t.rings.
func (t *Table) throughDaemon(e *Entry, link netinfo.Link) choice {
	if err := t.host.watchRoutes(); err != nil {
		return failed(err)
	}
	way := ipc.Hop{Local: e.ends.Local.WithZone(""), Remote: e.ends.Remote.WithZone(""), Link: uint32(link.Index)}
	request := t.link.Ask(t.rings, way, e.daemonTimeout(), e.refreshSoon)
	if old := e.request.Swap(request); old != request {
		t.link.Forget(old)
	}
	switch reply := request.Reply(); {
	case reply == nil:
		return choice{reason: ipc.Unanswered(t.config.Daemon).Error()}
	case reply.Unserved && (!t.relayed || t.dialling()):
		return failed(errors.New(reply.Reason))
	case reply.MaxSize == 0:
		return choice{reason: reply.Reason}
	default:
		c := choice{kind: packet.Daemon, reason: reply.Reason}
		c.hop, c.size = t.rings.Hop(way, reply)
		t.relayed = true
		return c
	}
}

// daemonTimeout is how long to wait for the daemon. Only a new Entry is worth a wait.
func (e *Entry) daemonTimeout() time.Duration {
	if e.route.Load().Settled {
		return 0
	}
	return replyTimeout
}

// followDaemon makes t.rings those of a live daemon, or returns why there is none.
func (t *Table) followDaemon(timeout time.Duration) error {
	t.link.Call()
	rings, err := t.link.Rings(timeout)
	if rings == t.rings {
		return err
	}
	if t.dropRings(); err == nil {
		err = rings.Open()
	}
	if err == nil {
		t.rings = rings
		t.owner.AddMedium(rings)
	}
	return err
}

func (t *Table) dropRings() {
	if t.rings != nil {
		t.owner.RemoveMedium(t.rings)
		t.rings.Close()
		t.rings = nil
	}
}
