package engine

import (
	"time"

	"github.com/srcp/srcp/internal/wire"
)

const (
	// idlePing is how long a peer may be silent before a ping looks for its port. With
	// the grace that the news then gets, a killed peer is noticed within 2 s.
	idlePing, keyedIdlePing = 1300 * time.Millisecond, 850 * time.Millisecond
	// With more than fewSessions in the process, that time grows with their square, so that
	// even a host on which every process talks to every other sends no more pings.
	fewSessions = 100
	// A process with more than manySessions asks its peers to spare it their idle pings.
	manySessions = 1000
	// keepAlivePerSession holds a process to 2,000 keepalives a second. It stretches their
	// interval at most 2.5 times: by default to 25 s, within conntrack's 30 s.
	keepAlivePerSession = 500 * time.Microsecond
)

// SetKeepAlive replaces Config.KeepAlive and Config.IdlePings for this session. The
// interval is at most a third of Config.PeerTimeout. Zero undoes it.
func (s *Session) SetKeepAlive(interval time.Duration) {
	s.life.keepAlive = min(interval, s.engine.config.PeerTimeout/3)
	if s.state != stateEnded {
		s.touch()
	}
}

// keepAliveTime is when a session with nothing in flight pings its peer.
func (s *Session) keepAliveTime() Time {
	e, l := s.engine, &s.life
	interval := e.config.KeepAlive
	if l.keepAlive > 0 {
		interval = l.keepAlive
	} else if e.config.IdlePings {
		interval = max(interval, min(time.Duration(e.shared.sessions.Load())*keepAlivePerSession, interval*5/2))
	}
	if l.bypassed || s.mayYield() {
		interval = min(interval, busyPing)
	}
	// Rounding down puts the keepalives of many sessions on shared wake-ups.
	at, grid := l.kernelAt.Add(interval), Time(e.keepAliveGrid)
	if e.config.IdlePings && l.keepAlive == 0 && !l.peerCrowded {
		idleAt := max(l.heardAt, l.kernelAt).Add(s.idleInterval())
		if s.id < s.peerID {
			idleAt -= grid // One side's ping serves both, unless the two cross.
		}
		at = min(at, idleAt)
	}
	if len(e.sessions) >= crowd {
		// By asking first, in batches, a hub is not woken by each peer in turn.
		at -= 2 * grid
	}
	return at &^ grid
}

func (s *Session) idleInterval() time.Duration {
	interval := idlePing
	if s.cipher != nil {
		interval = keyedIdlePing
	}
	// The margin is for a listener's streams that are on their way in or out.
	if share := float64(s.engine.shared.sessions.Load()) / (1.1 * fewSessions); share > 1 {
		return time.Duration(min(float64(interval)*share*share, float64(s.engine.config.KeepAlive)))
	}
	return interval
}

// crowdFlag is for a packet without a payload.
func (e *Engine) crowdFlag() wire.Flags {
	if e.shared.sessions.Load() > manySessions {
		return wire.Crowded
	}
	return 0
}
