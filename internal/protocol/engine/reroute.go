package engine

import "github.com/srcp/srcp/internal/protocol/packet"

// maxEarlyBytes bounds what one unconfirmed opening keeps. A first congestion window fits with room to spare.
const maxEarlyBytes = 2 * initialWindow

// pendingRoute is an opening, ours or a peer's, that lacks only its route.
type pendingRoute struct {
	session  *Session
	halfOpen *halfOpenSession
}

// earlyPacket is one that came before its session's route was known.
type earlyPacket struct {
	packet.In
	arrivedAt Time
}

func (s *Session) awaitRoute(t parameters) {
	s.opening.parameters = &t
	s.engine.unrouted = append(s.engine.unrouted, pendingRoute{session: s})
	s.touch()
}

// keepForRoute takes an authentic packet, which would otherwise have to be sent again.
func (e *Engine) keepForRoute(o *halfOpenSession, in earlyPacket) {
	if len(o.early) == 0 {
		e.unrouted = append(e.unrouted, pendingRoute{halfOpen: o})
	}
	kept := len(in.Data)
	for i := range o.early {
		kept += len(o.early[i].Data)
	}
	if kept <= maxEarlyBytes || len(o.early) == 0 {
		o.early = append(o.early, in)
	}
}

// Reroute carries on with the openings for which the Network answered ErrPending.
func (e *Engine) Reroute(now Time) {
	e.applyDeferredAck()
	pending := e.unrouted
	e.unrouted = nil
	for _, p := range pending {
		if o := p.halfOpen; o != nil {
			early := o.early
			o.early = nil
			for i := range early {
				e.Receive(now, &early[i].In)
				if s := e.sessions[o.id]; s != nil {
					s.in.acks.backdate(now, early[i].arrivedAt)
				}
			}
		} else if s := p.session; s.state == stateOpening && s.opening.parameters != nil {
			s.accepted(now, *s.opening.parameters)
		}
	}
}
