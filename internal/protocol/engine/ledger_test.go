package engine_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/testkit"
)

// noise is what every message is cut from, so that making one costs nothing.
var noise = testkit.Noise(0, 6*engine.MaxWindow)

// ledger is what really happened in a schedule, for the checks to go by.
type ledger struct {
	processes []*process
	outages   []outage
	// serial numbers the messages of all senders.
	serial int
	// numbers holds the last packet number sent to each session.
	numbers map[wire.SessionID]wire.Low
	buf     []byte
}

func newLedger() ledger { return ledger{numbers: map[wire.SessionID]wire.Low{}} }

func (l *ledger) scratch(size int) []byte {
	l.buf = slices.Grow(l.buf[:0], size)
	return l.buf[:size]
}

// outage is a partition, in either direction.
type outage struct {
	a, b       *site
	start, end engine.Time
}

// history is a site's part of the ledger.
type history struct {
	// restartedAt is when its port last reopened, and fullAt when it last had no room for a peer.
	restartedAt, fullAt engine.Time
}

// account is a process's part of the ledger.
type account struct {
	reported map[*engine.Failure]bool
	summed   bool
	// lastRead is the serial of the last message from each address.
	lastRead map[netip.AddrPort]int
}

func newAccount() account {
	return account{reported: map[*engine.Failure]bool{}, lastRead: map[netip.AddrPort]int{}}
}

type message struct {
	serial int
	bytes  []byte
}

// talk is one side of a session, as its program has used it.
type talk struct {
	// lingering is set while a stream's Close waits for it.
	lingering        *engine.Mark
	owner            *process
	session          *engine.Session
	remote           *site
	readers, writers signal
	startedAt        engine.Time
	other            *talk

	sent []message
	// offset is where in noise the talk's bytes start.
	offset, sentBytes int
	read, readBytes   int

	// closed is set by any call that gives up reading, aborted or not.
	closed, aborted bool
	// These are a stream's.
	accepted, ended, sawEnd, receipted bool
	// These are the events delivered.
	announced, dismissed bool
	// begun is the longest message sent in pieces, and gaveUp is set if one was cut short.
	begun  int
	gaveUp bool
	// tooLong is the last message that did not fit, and the room that there was.
	tooLong [2]int
	// judged is set once the session's end has been checked.
	judged bool
}

func (t *talk) String() string {
	return fmt.Sprintf("%v>%v %016x", t.owner.site.Addr.Addr(), t.remote.Addr.Addr(), t.session.ID())
}

func (p *process) talkOf(s *engine.Session) *talk {
	if i := slices.Index(p.sessions, s); i >= 0 {
		return p.talks[i]
	}
	remote := slices.IndexFunc(p.sites, func(site *site) bool { return site.Addr.Addr() == s.Addr().Remote.Addr() })
	t := &talk{owner: p, session: s, remote: p.sites[remote], startedAt: p.world.Now(), offset: p.random.IntN(1 << 20)}
	t.readers.owner, t.writers.owner = p, p
	s.Readers, s.Writers = &t.readers, &t.writers
	t.readers.Raise()
	p.talks, p.sessions = append(p.talks, t), append(p.sessions, s)
	return t
}

// peer returns the other side of the session, or nil if it never had one.
func (t *talk) peer() *talk {
	if t.other != nil || !t.session.Opened() {
		return t.other
	}
	for _, p := range t.owner.processes {
		for _, other := range p.talks {
			if other.session.ID() == t.session.PeerID() && other.session.PeerID() == t.session.ID() {
				t.other = other
			}
		}
	}
	return t.other
}

// held is how many of the talk's messages have reached the peer's endpoint.
func (t *talk) held() int {
	if t.peer() == nil {
		return 0
	}
	return t.peer().session.Arrived()
}

func (t *talk) compose(size int) message {
	return message{t.owner.serial + 1, noise[t.offset+t.sentBytes:][:size]}
}

func (t *talk) record(m message) {
	t.sent, t.sentBytes, t.owner.serial = append(t.sent, m), t.sentBytes+len(m.bytes), m.serial
}

// unread reports whether something has arrived that the program has not read.
func (t *talk) unread() bool {
	arrived := t.session.Arrived()
	if t.owner.kind == wire.Messages || arrived == 0 {
		return t.read < arrived && !t.session.Evicted()
	}
	size := 0
	for _, m := range t.peer().sent[:arrived] {
		size += len(m.bytes)
	}
	return t.readBytes < size
}

// busy reports whether the talk has something still to happen.
func (t *talk) busy() bool {
	s, peer := t.session, t.peer()
	switch {
	case s.Unacknowledged() > 0, t.closed && !s.Ended():
		return true
	case t.closed:
		return false
	case t.unread():
		return true
	case s.Ended():
		return t.owner.site.config.Events && !t.dismissed
	}
	// A session whose other side has gone must find out.
	return peer == nil || peer.owner.gone || peer.session.Ended() || peer.ended && !t.sawEnd || peer.receipted && !s.Receipt()
}

func (s *schedule) describeSessions() string {
	var b strings.Builder
	for _, p := range s.processes {
		for _, t := range p.talks {
			if !p.gone && (t.busy() || !t.session.Ended() && p.closing) {
				fmt.Fprintf(&b, "\n%v: %v", t, t.session)
			}
		}
	}
	return b.String()
}
