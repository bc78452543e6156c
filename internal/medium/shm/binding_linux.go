package shm

import (
	"cmp"
	"crypto/subtle"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
)

// callGap is the least time between the links that one session's peer can have us open.
const callGap = 100 * time.Millisecond

// Binding is one session's use of a link. It needs the driver's lock.
//
// Of two Hubs, the one with the lower name calls the other. It shows the Call from the other's
// offer, and is shown the Answer. Only then does either use the link for that session.
type Binding struct {
	hub  *Hub
	addr packet.Addr
	// ours is the offer that we make, and theirs the one that we have taken up.
	ours, theirs offer
	calledAt     time.Time

	link *link
	// id is zero until the caller has chosen it.
	id uint32
	// ready is set once both sides know the id.
	ready   bool
	trouble error
	// closed is atomic for the receiver, and orders nothing.
	closed atomic.Bool
}

// Bind prepares for a session whose peer seems to be on this host.
func (h *Hub) Bind(addr packet.Addr) *Binding {
	b := &Binding{hub: h, addr: addr}
	b.restart(nil)
	return b
}

// Ready reports whether Reserve can work.
func (b *Binding) Ready() bool { return b.ready }

// Status describes a Binding.
type Status struct {
	// MaxSize is the largest packet, and MaxInFlight how many bytes of them are sure to fit
	// the ring. Both are zero unless it is Ready.
	MaxSize, MaxInFlight int
	// Trouble is why the last attempt failed, or nil.
	Trouble error
}

// Status is cheap.
func (b *Binding) Status() Status {
	if !b.ready {
		return Status{Trouble: cmp.Or(b.trouble, b.hub.listener.err)}
	}
	w := &b.link.out
	return Status{MaxSize: w.maxFrame(), MaxInFlight: int(w.own.ringSize())*15/16 - w.maxFrame()}
}

// Offer is that of packet.Route.
func (b *Binding) Offer() []byte {
	if !b.hub.listening() {
		return nil
	}
	return encode(b.ours)
}

// TakeOffer is that of packet.Route.
func (b *Binding) TakeOffer(body []byte) (counter bool) {
	h := b.hub
	o, ok := decode[offer](body)
	if !ok || o.From != b.addr.Remote.Port() || o.To != b.addr.Port || o.Name == h.name {
		return false
	}
	if o.Name.before(h.name) {
		return true
	}
	if b.link != nil && o == b.theirs {
		b.ask()
		return false
	}
	l := h.dialled[o.Name]
	if l == nil {
		if time.Since(b.calledAt) < callGap {
			return false
		}
		l, b.calledAt = h.newLink(), time.Now()
		l.peerName, h.dialled[o.Name] = o.Name, l
		h.running.Go(func() { l.run(func() error { return l.call(o) }) })
	}
	b.leave()
	b.join(l)
	l.lastID++
	b.theirs, b.id, l.asked[l.lastID] = o, l.lastID, b
	b.ask()
	return false
}

// ask begins or repeats the caller's proof.
func (b *Binding) ask() {
	if b.link.calling() {
		b.link.send(encode(message{kindBind, b.id, b.theirs.Call}))
	}
}

func (l *link) calling() bool { return l.peerName != token{} }

// take acts on a message about a Binding.
func (l *link) take(m message) {
	h := l.hub
	h.config.Lock.Lock()
	b := l.prove(m)
	first := b != nil && !l.announced
	if b != nil {
		b.ready, b.trouble, l.announced = true, nil, true
	}
	h.config.Lock.Unlock()
	if first {
		h.config.Changed(b.addr.Remote.Addr(), nil)
	}
}

// prove returns a Binding whose proof m completes.
func (l *link) prove(m message) *Binding {
	switch {
	case m.Kind == kindBind && !l.calling():
		b := l.hub.offers[m.Secret]
		if b == nil || m.ID == 0 || l.byID[m.ID] != nil && l.byID[m.ID] != b {
			return nil
		}
		if b.link != l || b.id != m.ID {
			b.leave()
			b.join(l)
			b.id = m.ID
			l.admit(b)
		}
		l.send(encode(message{kindConfirm, m.ID, b.ours.Answer}))
	case m.Kind == kindConfirm && l.calling():
		b := l.asked[m.ID]
		if b == nil || subtle.ConstantTimeCompare(m.Secret[:], b.theirs.Answer[:]) != 1 {
			return nil
		}
		l.admit(b)
		l.send(encode(message{Kind: kindReady, ID: m.ID}))
		return b
	case m.Kind == kindReady && !l.calling():
		return l.byID[m.ID]
	}
	return nil
}

// admit has the link deliver b's frames.
func (l *link) admit(b *Binding) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byID[b.id] = b
}

func (b *Binding) join(l *link) {
	b.link, l.bindings[b] = l, struct{}{}
	if len(l.bindings) == 1 {
		l.setLinger()
	}
}

func (b *Binding) leave() {
	l := b.link
	if l == nil {
		return
	}
	l.mu.Lock()
	delete(l.byID, b.id)
	l.mu.Unlock()
	delete(l.asked, b.id)
	if delete(l.bindings, b); len(l.bindings) == 0 {
		l.setLinger()
	}
	b.link, b.id, b.ready = nil, 0, false
}

// restart leaves any link, and makes new secrets.
func (b *Binding) restart(trouble error) {
	h := b.hub
	b.leave()
	delete(h.offers, b.ours.Call)
	b.ours = offer{Name: h.name, Call: newToken(), Answer: newToken(), From: b.addr.Port, To: b.addr.Remote.Port()}
	b.trouble, h.offers[b.ours.Call] = trouble, b
}

// Close ends the Binding. Frames that it has committed are still read.
func (b *Binding) Close() {
	b.leave()
	b.closed.Store(true)
	delete(b.hub.offers, b.ours.Call)
}

// Reserve is that of packet.Route. It returns nil unless the Binding is Ready and the ring has room.
func (b *Binding) Reserve(size, most int) []byte {
	if !b.ready || size > b.link.out.maxFrame() {
		return nil
	}
	if most > 1 {
		size *= min(most, b.link.out.maxFrame()/size)
	}
	return b.link.out.reserve(size)
}

// Commit publishes the reserved packets. The Hub's Flush must follow.
func (b *Binding) Commit() {
	l := b.link
	if l.out.commit(b.id); !l.written {
		l.written, b.hub.written = true, append(b.hub.written, l)
		l.noteUse()
	}
}
