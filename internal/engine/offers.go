package engine

import (
	"container/list"
	"net/netip"
	"slices"

	"github.com/srcp/srcp/internal/packet"
	"github.com/srcp/srcp/internal/seal"
	"github.com/srcp/srcp/internal/wire"
)

const (
	// freeOffers is how many openings are answered on trust. Beyond it an opener
	// must first show, with a cookie, that its address is real.
	freeOffers = 128
	// offersPerAddress covers a peer that restarts, or opens to several of our
	// addresses, before it confirms.
	offersPerAddress = 4
)

// offer is an opening that we have accepted and the opener has not confirmed.
// It is not yet a session: nothing is delivered from it or replaced by it.
type offer struct {
	addr       packet.Addr
	id, peerID wire.SessionID
	maxMessage uint32
	// accept is the body of our answer.
	accept    []byte
	cipher    *seal.Cipher
	expiresAt Time
	element   *list.Element
	// pathless is set once the opener has been refused for want of a route.
	pathless bool
}

type offerTable struct {
	byID map[wire.SessionID]*offer
	// byAddress and byAge hold the oldest first.
	byAddress map[netip.AddrPort][]*offer
	byAge     *list.List
}

func newOfferTable() offerTable {
	return offerTable{map[wire.SessionID]*offer{}, map[netip.AddrPort][]*offer{}, list.New()}
}

// add makes room for o if there are limit offers already.
func (t *offerTable) add(o *offer, limit int) {
	if rivals := t.byAddress[o.addr.Remote]; len(rivals) >= offersPerAddress {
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
	return t.oldest().expiresAt
}

func (t *offerTable) expire(now Time) {
	for t.deadline() <= now {
		t.remove(t.oldest())
	}
}
