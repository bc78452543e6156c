package engine

import (
	"container/list"
	"net/netip"
	"time"
)

const (
	// maxHandshakes bounds those in which we are the server. Each takes a goroutine and some 40 KiB.
	maxHandshakes = 512
	// stalledHandshake is how long one may make no progress before it gives way to another.
	stalledHandshake = 5 * time.Second
	// evictionScan is how many of the oldest are looked at for a newcomer's sake.
	evictionScan = 16
)

// handshakeTable bounds the handshakes that peers can make us run, and shares them among hosts.
type handshakeTable struct {
	byAge  list.List // of *Handshake
	byHost map[netip.Addr]int
}

func (t *handshakeTable) add(h *Handshake) {
	if t.byHost == nil {
		t.byHost = map[netip.Addr]int{}
	}
	t.byHost[h.Addr.Remote.Addr()]++
	h.place = t.byAge.PushBack(h)
}

func (t *handshakeTable) remove(h *Handshake) {
	if h.place == nil {
		return
	}
	host := h.Addr.Remote.Addr()
	t.byAge.Remove(h.place)
	if h.place, t.byHost[host] = nil, t.byHost[host]-1; t.byHost[host] == 0 {
		delete(t.byHost, host)
	}
}

// makeRoomForHandshake reports whether host may start one. If not, it will ask again.
func (e *Engine) makeRoomForHandshake(now Time, host netip.Addr) bool {
	t := &e.serving
	if t.byAge.Len() < maxHandshakes {
		return true
	}
	for place, left := t.byAge.Front(), evictionScan; left > 0; place, left = place.Next(), left-1 {
		h, _ := place.Value.(*Handshake)
		if now.Sub(h.movedAt) < stalledHandshake && t.byHost[h.Addr.Remote.Addr()] <= t.byHost[host]+1 {
			continue
		}
		// Either way its client starts again.
		if h.stop(); h.halfOpen != nil {
			e.halfOpen.remove(h.halfOpen)
		} else {
			h.session.trust.checks[server].handshake = nil
		}
		return true
	}
	return false
}
