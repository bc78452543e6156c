package engine

import (
	"container/list"
	"net/netip"
	"slices"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/protocol/wire"
)

const (
	// cookieThreshold is the number of half-open sessions from which an opener
	// must first show, with a cookie, that its address is real.
	cookieThreshold = 128
	// halfOpenPerPair covers a peer that restarts before it confirms. It holds for each pair
	// of addresses, since a peer may open to many of ours at once.
	halfOpenPerPair = 4
	// halfOpenSweeps is how many sweeps, spread over PeerTimeout, a half-open session lasts.
	// Counting them rather than the time spares the half-open sessions of a process that is
	// stopped for a while.
	halfOpenSweeps = 30
)

// halfOpenSession is an opening that we have accepted and the opener has not confirmed, like
// a TCP connection in SYN-RECEIVED. Nothing is delivered from it or replaced by it.
type halfOpenSession struct {
	addr       packet.Addr
	id, peerID wire.SessionID
	maxMessage uint32
	// accept is the body of our answer.
	accept []byte
	cipher *seal.Cipher
	// key is the one that the opener used. With TLS, handshake is set by the opener's first
	// piece, and tls and cipher once that has succeeded.
	key       *seal.Key
	handshake *Handshake
	tls       *HandshakeResult
	// lastSweep is the one that removes it.
	lastSweep int
	element   *list.Element
	// refusal is final once refused is set. The opener may be told that nothing was delivered,
	// so a late packet of its own must not open the session after all.
	refusal wire.Refusal
	refused bool
	// early is the packets that came while the route was being looked up.
	early []earlyPacket
}

type halfOpenTable struct {
	byID map[wire.SessionID]*halfOpenSession
	// byAddress and byAge hold the oldest first.
	byAddress map[netip.AddrPort][]*halfOpenSession
	byAge     *list.List
	// sweeps counts the sweeps so far. The next is at sweepAt, if there are half-open sessions.
	sweeps      int
	sweepAt     Time
	sweepPeriod time.Duration
}

func newHalfOpenTable(lifetime time.Duration) halfOpenTable {
	return halfOpenTable{
		byID: map[wire.SessionID]*halfOpenSession{}, byAddress: map[netip.AddrPort][]*halfOpenSession{}, byAge: list.New(),
		sweepPeriod: lifetime / halfOpenSweeps,
	}
}

// add inserts o. If there are limit half-open sessions already, the oldest is dropped.
func (t *halfOpenTable) add(now Time, o *halfOpenSession, limit int) {
	if o.lastSweep = t.sweeps + halfOpenSweeps + 1; len(t.byID) == 0 {
		t.sweepAt = now.Add(t.sweepPeriod)
	}
	rivals := slices.DeleteFunc(slices.Clone(t.byAddress[o.addr.Remote]), func(other *halfOpenSession) bool { return other.addr != o.addr })
	if len(rivals) >= halfOpenPerPair {
		t.remove(rivals[0])
	} else if len(t.byID) >= limit {
		t.remove(t.oldest())
	}
	t.byID[o.id] = o
	t.byAddress[o.addr.Remote] = append(t.byAddress[o.addr.Remote], o)
	o.element = t.byAge.PushBack(o)
}

func (t *halfOpenTable) remove(o *halfOpenSession) {
	o.handshake.stop()
	delete(t.byID, o.id)
	t.byAge.Remove(o.element)
	rest := slices.DeleteFunc(t.byAddress[o.addr.Remote], func(other *halfOpenSession) bool { return other == o })
	if len(rest) == 0 {
		delete(t.byAddress, o.addr.Remote)
	} else {
		t.byAddress[o.addr.Remote] = rest
	}
}

// removeThrough removes o and the older half-open sessions between the same two addresses,
// so that a late packet from the peer's predecessor cannot confirm one.
func (t *halfOpenTable) removeThrough(o *halfOpenSession) {
	for _, other := range slices.Clone(t.byAddress[o.addr.Remote]) {
		if other.addr == o.addr {
			t.remove(other)
		}
		if other == o {
			return
		}
	}
}

func (t *halfOpenTable) find(remote netip.AddrPort, peerID wire.SessionID) *halfOpenSession {
	for _, o := range t.byAddress[remote] {
		if o.peerID == peerID {
			return o
		}
	}
	return nil
}

// oldest needs the table not to be empty.
func (t *halfOpenTable) oldest() *halfOpenSession {
	o, _ := t.byAge.Front().Value.(*halfOpenSession)
	return o
}

func (t *halfOpenTable) deadline() Time {
	if t.byAge.Len() == 0 {
		return Never
	}
	return t.sweepAt
}

func (t *halfOpenTable) expire(now Time) {
	if t.deadline() > now {
		return
	}
	t.sweeps, t.sweepAt = t.sweeps+1, now.Add(t.sweepPeriod+1)
	for len(t.byID) > 0 && t.oldest().lastSweep <= t.sweeps {
		t.remove(t.oldest())
	}
}
