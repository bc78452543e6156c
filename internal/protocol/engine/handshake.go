package engine

import (
	"container/list"
	"crypto/tls"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// This file carries a TLS handshake's bytes, in order and despite loss. What they mean is the Handshaker's business.

const (
	// MaxHandshakeBytes bounds each direction. A chain of three post-quantum certificates needs a third of it.
	MaxHandshakeBytes = 64 << 10
	// handshakeBurst is the packets that may be unacknowledged, which is about a first congestion window.
	handshakeBurst = 14
	// leastHandshakeWait allows for the peer's arithmetic: an RSA signature takes a few milliseconds.
	leastHandshakeWait = 10 * time.Millisecond
)

// Handshaker runs TLS handshakes, outside the engine. Neither it nor a Conversation may
// call back before it has returned.
type Handshaker interface {
	// Start begins one. Its progress goes to h.Advance.
	Start(h *Handshake) Conversation
}

// Conversation is the Handshaker's side of one handshake.
type Conversation interface {
	// Feed takes the peer's next bytes, which it must not keep.
	Feed(b []byte)
	// Stop releases it.
	Stop()
}

// HandshakeRequest says what a handshake is to prove.
type HandshakeRequest struct {
	Client bool
	Addr   packet.Addr
	// ServerName is the one from SetServerName.
	ServerName string
	Binding    seal.Binding
	// Previous is the outcome of the handshake that this one renews, or nil.
	Previous *tls.ConnectionState
}

// HandshakeStep is a handshake's progress. It is the last if it has a Result or an Err.
type HandshakeStep struct {
	// Output is for the peer. All of it together must be within MaxHandshakeBytes.
	Output []byte
	Result *HandshakeResult
	Err    error
}

// HandshakeResult is what a handshake has proved.
type HandshakeResult struct {
	State   *tls.ConnectionState
	Secrets seal.Secrets
	// Lifetime is how long the peer's certificates remain valid, or zero if that does not apply.
	Lifetime time.Duration

	// These are the time of the result, and Engine.trustChanges when the handshake began.
	at           Time
	trustChanges int
}

// Handshake is one side of a TLS handshake, for an opening or within a session. Only the client has
// a timer. The server repeats its bytes when the client asks.
type Handshake struct {
	// HandshakeRequest never changes, and needs no lock.
	HandshakeRequest

	engine *Engine
	// One of these owns it.
	session  *Session
	halfOpen *halfOpenSession
	// serial is zero for an opening.
	serial       uint32
	trustChanges int
	// conversation is nil once the handshake is over.
	conversation Conversation
	// place is its entry in Engine.serving, or nil.
	place *list.Element

	// out is our bytes from acked on, of which those below sent have left.
	out                   []byte
	acked, sent, received uint32
	// heardAt is the time of the peer's last piece, and movedAt that of the last progress.
	heardAt, movedAt Time
	// firstWait doubles with each of the repeats since that progress.
	firstWait       time.Duration
	repeats         int
	sentAt, retryAt Time
}

func (e *Engine) start(now Time, h *Handshake) *Handshake {
	h.engine, h.trustChanges = e, e.trustChanges
	h.heardAt, h.movedAt, h.sentAt, h.retryAt = now, now, now, Never
	if h.Client {
		h.firstWait = min(max(h.firstWait, leastHandshakeWait), maxRetry)
		h.retryAt = now.Add(h.firstWait)
	} else {
		e.serving.add(h)
	}
	h.conversation = e.config.TLS.Start(h)
	return h
}

// running accepts a nil receiver, as stop does.
func (h *Handshake) running() bool { return h != nil && h.conversation != nil }

func (h *Handshake) stop() {
	if h.running() {
		h.conversation.Stop()
		h.conversation, h.retryAt = nil, Never
		h.engine.serving.remove(h)
	}
}

// Advance takes the Handshaker's progress. Transmit must follow.
func (h *Handshake) Advance(now Time, step HandshakeStep) {
	if !h.running() {
		return
	}
	h.engine.applyDeferredAck()
	if len(step.Output) > 0 {
		h.out = append(h.out, step.Output...)
		h.moved(now)
		h.send(now, false)
	}
	if step.Result == nil && step.Err == nil || !h.running() {
		return
	}
	if h.stop(); step.Result != nil {
		step.Result.at, step.Result.trustChanges = now, h.trustChanges
	}
	switch {
	case h.halfOpen != nil:
		h.engine.finishAccepting(h.halfOpen, step)
	case h.serial == 0:
		h.session.finishOpening(now, step)
	default:
		h.session.finishRenewal(now, h, step)
	}
}

func (h *Handshake) moved(now Time) {
	if h.movedAt, h.repeats = now, 0; h.Client && h.running() {
		s := h.session
		s.life.retries.settle(now, &s.path.rtt, h.engine.shared)
		h.retryAt = now.Add(h.firstWait)
		s.touch()
	}
}

// receive takes the next bytes in order, and drops any others.
func (h *Handshake) receive(now Time, p *wire.Piece) error {
	end := uint64(p.Offset) + uint64(len(p.Bytes))
	if p.Received > h.acked+uint32(len(h.out)) || end > MaxHandshakeBytes {
		return ErrProtocol
	}
	h.heardAt = now
	acknowledged := p.Received > h.acked
	if acknowledged {
		h.out, h.acked, h.sent = append([]byte(nil), h.out[p.Received-h.acked:]...), p.Received, max(h.sent, p.Received)
		h.moved(now)
	}
	if p.Offset <= h.received && uint64(h.received) < end && h.running() {
		h.conversation.Feed(p.Bytes[h.received-p.Offset:])
		h.received = uint32(end)
		h.moved(now)
	}
	if repeat := p.Flags&wire.Repeat != 0 && !h.Client; repeat || p.Flags&wire.Continue != 0 || acknowledged && h.sent == h.acked && len(h.out) > 0 {
		h.send(now, repeat)
	}
	return nil
}

// repeat is a client's timeout, if that is due. It reports whether it was.
func (h *Handshake) repeat(now Time) bool {
	s := h.session
	if now < h.retryAt {
		return false
	}
	if h.retryAt = s.retryTime(now, h.sentAt); h.retryAt > now {
		return false
	}
	const equalWaits, maxDoublings = 1, 8
	h.repeats++
	h.retryAt = now.Add(min(h.firstWait<<min(h.repeats-equalWaits, maxDoublings), maxRetry))
	h.send(now, true)
	return true
}

// send sends what the burst allows of the bytes not yet sent, or else a bare acknowledgement.
// again starts from the first that is not acknowledged. Those packets are as small as any path
// needs, and leave one by one, in case their size or their batch is what lost them.
func (h *Handshake) send(now Time, again bool) {
	size := basePacket
	if again {
		h.sent = h.acked
	}
	if again || h.serial > 0 {
		size = minPacket
	}
	room := uint32(size - wire.HeaderSize - wire.PieceSize - wire.TagSize)
	end := h.acked + uint32(len(h.out))
	limit := max(h.sent, min(end, h.acked+handshakeBurst*room))
	for last := false; !last; {
		p := wire.Piece{Serial: h.serial, Received: h.received, Offset: h.sent, Bytes: h.out[h.sent-h.acked:][:min(room, limit-h.sent)]}
		h.sent += uint32(len(p.Bytes))
		last = h.sent == limit
		if h.Client {
			p.Flags = wire.FromClient
		}
		if last && again && h.Client {
			p.Flags |= wire.Repeat
		} else if last && limit < end && len(p.Bytes) > 0 {
			p.Flags |= wire.Continue
		}
		if h.sendPiece(now, &p); again {
			h.engine.network.Hasten()
		}
	}
	h.sentAt = now
}

func (h *Handshake) sendPiece(now Time, p *wire.Piece) {
	switch s := h.session; {
	case s == nil:
		h.engine.sendControl(h.Addr, wire.TypeHandshake, h.halfOpen.peerID, nil, p.Append(nil))
	case h.serial == 0:
		h.engine.sendControl(h.Addr, wire.TypeHandshake, s.opening.accepted.peerID, nil, p.Append(nil))
	default:
		s.sendOnKernelLane(now, wire.TypeRenewal, p.Append(nil))
		s.touch()
	}
}
