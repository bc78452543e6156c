package route

import (
	"errors"
	"fmt"
	"time"

	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/medium"
	"github.com/srcp/srcp/internal/medium/udp"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/route/netinfo"
)

const handedOver = "the listener has closed, and its port has gone to a successor"

// choice is a medium for an Entry, or the reason why the socket has to do.
type choice struct {
	hop    medium.Hop
	kind   packet.Medium
	size   int
	reason string
	// err is set if a fast path was the right medium and could not be set up, and pending
	// while that is not known yet.
	err        error
	pending    bool
	daemonless bool
}

func failed(err error) choice { return choice{reason: err.Error(), err: err} }

// provisional is the Route until the first look.
func (t *Table) provisional(ends medium.Ends) *Route {
	info := &packet.RouteInfo{MaxSize: udp.PayloadSize(ends.Remote, udp.AssumedMTU), Reason: LookingUp}
	switch {
	case t.config.Mode == UDP:
		info.Reason = UDPRequested
	case ends.Remote.IsLoopback():
		info.Reason, info.MayShare = OnThisHost, t.config.Mode == Auto
	default:
		// An IPsec policy may turn out to apply.
		info.SocketOnly = true
	}
	t.allowForSocket(ends, info, false)
	return &Route{Info: info}
}

// refresh asks the kernel about e, and publishes the outcome. It needs t.control.
func (t *Table) refresh(e *Entry) {
	old := e.route.Load()
	r := &Route{Info: &packet.RouteInfo{MaxSize: old.Info.MaxSize}, generation: t.host.generation.Load(), madeAt: time.Now()}
	answers, refused := t.host.lookUp(r.madeAt, e.ends), e.refused.Swap(false)
	if refused {
		answers = newLookup(t.host.namespace, e.ends) // The kernel has just shown that it knows better.
	}
	found, err := answers.route()
	// IPv6 finds a route even from an address that has gone.
	if err != nil || refused || old.Trouble != "" {
		r.Trouble = t.diagnose(e)
	}
	if err == nil {
		e.linkIndex, e.linkName = found.Link.Index, found.Link.Name
	}
	var c choice
	switch {
	case r.Trouble != "":
		c.reason = r.Trouble
	case err != nil && t.config.Mode == UDP:
		c.reason = fmt.Sprintf("%s; %v", UDPRequested, err)
	case err != nil:
		c.reason = err.Error()
	default:
		r.Info.MaxSize = udp.PayloadSize(e.ends.Remote, found.MTU)
		c = t.choose(e, found, answers)
	}
	r.Fast, r.FastSize, r.Err, r.Settled, r.daemonless = c.hop, c.size, c.err, old.Settled || !c.pending, c.daemonless
	r.Info.Medium, r.Info.Reason = c.kind, c.reason
	r.Info.MayShare = t.config.Mode == Auto && (found.Local || e.ends.Remote.IsLoopback())
	if c.hop != nil && t.BulkBySocket(c.hop.Medium()) {
		r.Info.Reason += ", with bulk through the socket"
	} else if c.hop != nil {
		r.Info.MaxSize = min(r.Info.MaxSize, c.size)
	}
	t.allowForSocket(e.ends, r.Info, found.Local)
	// The port is steered for all peers, whatever keeps us from sending to this one.
	if c.kind != packet.XDP && !found.Local && (t.config.Mode == Auto || t.config.Mode == XDP) {
		r.Info.SocketOnly = answers.mayNeedIPsec()
	}
	t.publish(e, r)
}

func (t *Table) allowForSocket(ends medium.Ends, info *packet.RouteInfo, local bool) {
	if lack := t.socket.Shortfall(ends.Remote); lack.Reason != "" {
		if info.Reason += "; " + lack.Reason; lack.Fragments && !local {
			info.MaxSize = min(info.MaxSize, udp.UnprobedSize)
		}
	}
}

// BulkBySocket reports whether long batches are cheaper through UDP_SEGMENT than through m,
// and the user allows that. In copy mode AF_XDP pays for every packet.
func (t *Table) BulkBySocket(m medium.Medium) bool {
	return t.config.Mode == Auto && !m.ZeroCopy() && t.socket.Segments()
}

// choose is the one place that knows every medium.
func (t *Table) choose(e *Entry, found netinfo.Route, answers *lookup) choice {
	if t.config.Mode == UDP {
		return choice{reason: UDPRequested}
	}
	if t.handedOver {
		return choice{reason: handedOver}
	}
	if !e.ends.Local.IsValid() && !found.Local {
		return choice{reason: "the kernel does not say to which address packets come"}
	}
	if named := t.config.Interface; !found.Local && named != "" && named != found.Link.Name {
		return choice{reason: fmt.Sprintf("the peer is reached through %s, not %s", found.Link.Name, named)}
	}
	if obstacle := answers.obstacle(); obstacle != "" {
		return choice{reason: obstacle}
	}
	if t.link == nil {
		return t.throughXDP(e, found.Link, answers)
	}
	absence := t.followDaemon(e.daemonTimeout())
	var c choice
	switch {
	case !t.leavesAlone(found.Link):
		c = t.throughXDP(e, found.Link, answers)
		// Where both fail, a daemon that is there is the likelier remedy.
		switch {
		case c.err == nil, errors.Is(absence, ipc.ErrAbsent), portswitch.Suitable(found.Link) != nil:
		case absence == nil:
			c.reason = fmt.Sprintf("srcpd does not serve %s, and %s", found.Link.Name, c.reason)
		default:
			c.reason = fmt.Sprintf("%v; and %s", absence, c.reason)
		}
	case absence == nil:
		c = t.throughDaemon(e, found.Link)
	default:
		c.reason = absence.Error()
	}
	c.daemonless = absence != nil && len(t.shares) == 0
	return c
}

// diagnose says what has happened to e's interface or address, if anything. The
// kernel's own word for all of it is "network is unreachable" or "invalid argument".
func (t *Table) diagnose(e *Entry) string {
	if e.linkIndex != 0 {
		link, err := t.host.namespace.LinkByIndex(e.linkIndex)
		if errors.Is(err, netinfo.ErrNoLink) {
			return e.linkName + " has been removed"
		} else if err == nil && !link.Up {
			return link.Name + " is down"
		}
	}
	if local := e.ends.Local; local.IsValid() && !local.IsLoopback() {
		if _, err := t.host.namespace.LinkHolding(local); errors.Is(err, netinfo.ErrNoLink) {
			return fmt.Sprintf("this host no longer has the address %v", local)
		}
	}
	return ""
}
