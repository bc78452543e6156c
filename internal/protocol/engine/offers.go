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
	// freeOffers is how many openings are answered on trust. Beyond it an opener
	// must first show, with a cookie, that its address is real.
	freeOffers = 128
	// offersPerPair covers a peer that restarts before it confirms. It holds for each pair
	// of addresses, since a peer may open to many of ours at once.
	offersPerPair = 4
	// offerSweeps is how many sweeps, spread over PeerTimeout, an offer lasts. Counting them
	// rather than the time spares the offers of a process that is stopped for a while.
	offerSweeps = 30
)

// offer is an opening that we have accepted and the opener has not confirmed.
// It is not yet a session: nothing is delivered from it or replaced by it.
type offer struct {
	addr       packet.Addr
	id, peerID wire.SessionID
	maxMessage uint32
	// accept is the body of our answer.
	accept []byte
	cipher *seal.Cipher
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

type offerTable struct {
	byID map[wire.SessionID]*offer
	// byAddress and byAge hold the oldest first.
	byAddress map[netip.AddrPort][]*offer
	byAge     *list.List
	// sweeps counts them. The next is at sweepAt, if there are offers.
	sweeps      int
	sweepAt     Time
	sweepPeriod time.Duration
}

func newOfferTable(lifetime time.Duration) offerTable {
	return offerTable{
		byID: map[wire.SessionID]*offer{}, byAddress: map[netip.AddrPort][]*offer{}, byAge: list.New(),
		sweepPeriod: lifetime / offerSweeps,
	}
}

// add makes room for o if there are limit offers already.
func (t *offerTable) add(now Time, o *offer, limit int) {
	if o.lastSweep = t.sweeps + offerSweeps + 1; len(t.byID) == 0 {
		t.sweepAt = now.Add(t.sweepPeriod)
	}
	rivals := slices.DeleteFunc(slices.Clone(t.byAddress[o.addr.Remote]), func(other *offer) bool { return other.addr != o.addr })
	if len(rivals) >= offersPerPair {
		t.remove(rivals[0])
	} else if len(t.byID) >= limit {
		t.remove(t.oldest())
	}
	t.byID[o.id] = o
	t.byAddress[o.addr.Remote] = append(t.byAddress[o.addr.Remote], o)
	o.element = t.byAge.PushBack(o)
}

func (t *offerTable) remove(o *offer) {
	delete(t.byID, o.id)
	t.byAge.Remove(o.element)
	rest := slices.DeleteFunc(t.byAddress[o.addr.Remote], func(other *offer) bool { return other == o })
	if len(rest) == 0 {
		delete(t.byAddress, o.addr.Remote)
	} else {
		t.byAddress[o.addr.Remote] = rest
	}
}

// removeThrough removes o and the older offers between the same two addresses,
// so that a late packet from the peer's predecessor cannot confirm one.
func (t *offerTable) removeThrough(o *offer) {
	for _, other := range slices.Clone(t.byAddress[o.addr.Remote]) {
		if other.addr == o.addr {
			t.remove(other)
		}
		if other == o {
			return
		}
	}
}

func (t *offerTable) find(remote netip.AddrPort, peerID wire.SessionID) *offer {
	for _, o := range t.byAddress[remote] {
		if o.peerID == peerID {
			return o
		}
	}
	return nil
}

// oldest needs the table not to be empty.
func (t *offerTable) oldest() *offer {
	o, _ := t.byAge.Front().Value.(*offer)
	return o
}

func (t *offerTable) deadline() Time {
	if t.byAge.Len() == 0 {
		return Never
	}
	return t.sweepAt
}

func (t *offerTable) expire(now Time) {
	if t.deadline() > now {
		return
	}
	t.sweeps, t.sweepAt = t.sweeps+1, now.Add(t.sweepPeriod+1)
	for len(t.byID) > 0 && t.oldest().lastSweep <= t.sweeps {
		t.remove(t.oldest())
	}
}
