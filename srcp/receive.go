package srcp

import (
	"context"
	"net"
	"net/netip"
	"sync"

	"github.com/srcp/srcp/internal/protocol/engine"
)

// Event says what a Message is.
type Event uint8

// The events. All but EventData need Config.Events. A session's come in this
// order, before any of its successor's, and end with EventClosed or EventFailed.
// A session that this side aborts reports nothing further.
const (
	// EventData is a message.
	EventData Event = iota
	// EventOpened is a new session, whichever side began it.
	EventOpened
	// EventClosed is a peer that closed after reading everything.
	EventClosed
	// EventFailed is a session that failed, perhaps before it opened.
	EventFailed
)

// String returns "data", "opened", "closed" or "failed".
func (e Event) String() string {
	if names := [...]string{"data", "opened", "closed", "failed"}; int(e) < len(names) {
		return names[e]
	}
	return "unknown"
}

// Message is a received message, or an event.
type Message struct {
	// Event is EventData, unless Config.Events is set.
	Event Event
	// Data is the message, for EventData.
	Data []byte
	// From is the peer's address.
	From netip.AddrPort
	// Session is where to reply, so as never to reach the sender's successor.
	Session Session
	// Err is the *PeerError, for EventFailed. Receiving it does not count as the
	// one report that a send, Flush or Close gets.
	Err error
}

// RecvFrom waits for the next message from any peer and copies it to buf. If buf
// is too small, the error is a *ShortBufferError, and the message is set aside for
// a call with a larger one, or for Discard. That holds up only the same peer's later
// messages, and a buffer of the same size does not get the error again. Peers
// with messages waiting take turns. RecvFrom skips events, and never fails
// because a peer does.
//
// No receive leaves part of another message in buf. But if buf is longer than 128 KiB,
// one that waits may zero bytes beyond the message, or any if it fails.
func (e *Endpoint) RecvFrom(buf []byte) (n int, from netip.AddrPort, err error) {
	node := e.node
	node.Lock()
	if !e.reading.Limited() && !node.Engine.Active() {
		if s, n := node.Engine.TakeShort(buf); s != nil {
			from = s.Remote()
			node.Unlock()
			return n, from, nil
		}
	}
	return e.recvFrom(buf)
}

// recvFrom releases the lock.
func (e *Endpoint) recvFrom(buf []byte) (n int, from netip.AddrPort, err error) {
	node := e.node
	var early engine.EarlyCopy
	defer func() {
		node.Unlock()
		early.Erase(buf, n)
	}()
	for {
		d, taken, err := e.next(context.Background(), len(buf), buf, &early)
		if err != nil {
			return 0, netip.AddrPort{}, err
		} else if taken {
			return d.Size, d.Session.Remote(), nil
		}
		node.take(d, buf)
		if d.Event == engine.EventMessage {
			from = d.Session.Remote()
			node.Received()
			return d.Size, from, nil
		}
	}
}

// ReadFrom is RecvFrom for net.PacketConn. The address is a *net.UDPAddr.
func (e *Endpoint) ReadFrom(buf []byte) (int, net.Addr, error) {
	n, from, err := e.RecvFrom(buf)
	if err != nil {
		return 0, nil, err
	}
	return n, net.UDPAddrFromAddrPort(from), nil
}

// Recv is RecvFrom with a context, sessions and events. The Message's Data is
// the start of buf.
func (e *Endpoint) Recv(ctx context.Context, buf []byte) (Message, error) {
	var one [1]Message
	_, err := e.RecvBatch(ctx, buf, one[:])
	return one[0], err
}

// TryRecv is Recv, but returns ErrWouldBlock instead of waiting for a message.
func (e *Endpoint) TryRecv(buf []byte) (m Message, err error) {
	n := e.node
	n.Lock()
	defer n.Unlock()
	d, ok, err := e.peek(context.Background(), len(buf))
	if !ok && err == nil {
		n.PollOnce(clock())
		d, ok, err = e.peek(context.Background(), len(buf))
	}
	if err != nil {
		return m, err
	}
	defer n.Received()
	if !ok {
		return m, ErrWouldBlock
	}
	e.describe(&m, d, buf[:d.Size:d.Size])
	n.take(d, buf)
	return m, nil
}

// RecvBatch waits as Recv does, and then fills msgs with as many messages as are
// there and fit in buf, which they share. It returns their number. As with
// RecvFrom, the rest of buf may be zeroed.
func (e *Endpoint) RecvBatch(ctx context.Context, buf []byte, msgs []Message) (int, error) {
	if len(msgs) == 0 {
		return 0, nil
	}
	var early engine.EarlyCopy
	count, unused, err := e.recvBatch(ctx, buf, msgs, &early)
	early.Erase(buf, len(buf)-unused)
	return count, err
}

func (e *Endpoint) recvBatch(ctx context.Context, buf []byte, msgs []Message, early *engine.EarlyCopy) (count, unused int, err error) {
	n := e.node
	n.Lock()
	defer n.Unlock()
	d, taken, err := e.next(ctx, len(buf), buf, early)
	if err != nil {
		return 0, len(buf), err
	} else if taken {
		e.describe(&msgs[0], d, buf[:d.Size:d.Size])
		return 1, len(buf) - d.Size, nil
	}
	for more := true; more && d.Size <= len(buf); {
		e.describe(&msgs[count], d, buf[:d.Size:d.Size])
		n.take(d, buf)
		buf = buf[d.Size:]
		if count++; count == len(msgs) || e.reading.Closed() {
			break
		}
		taken, used := e.takeShort(buf, msgs[count:])
		if count, buf = count+taken, buf[used:]; count == len(msgs) {
			break
		}
		d, more = n.Engine.Peek()
	}
	n.Received()
	return count, len(buf), nil
}

// Discard drops the message from a peer that a receive has found too long for its
// buffer, so that the peer's next can be received. To the peer it counts as read.
// Discard reports whether there was such a message.
func (e *Endpoint) Discard(from netip.AddrPort) bool {
	n := e.node
	n.Lock()
	defer n.Unlock()
	defer n.Advance()
	return e.resolve(from) == nil && n.Engine.Discard(e.canonical)
}

// takeShort is a fast path that fills msgs with small messages from one peer. It
// returns how many it took, and the bytes of buf that they use.
func (e *Endpoint) takeShort(buf []byte, msgs []Message) (count, used int) {
	for ; count < len(msgs); count++ {
		s, size := e.node.Engine.TakeShort(buf[used:])
		if s == nil {
			break
		}
		m := &msgs[count]
		m.Event, m.Data, m.Err = EventData, buf[used:used+size:used+size], nil
		m.From, m.Session.endpoint, m.Session.session = s.Remote(), e, s
		used += size
	}
	return count, used
}

var detached = sync.Pool{New: func() any { return new(engine.DetachedMessage) }}

// take completes a Delivery. It copies a large message without the lock, so that
// the next can arrive meanwhile.
func (n *node) take(d engine.Delivery, buf []byte) {
	if d.Size <= engine.LargeMessage {
		n.Engine.Take(d, buf)
		return
	}
	message, _ := detached.Get().(*engine.DetachedMessage)
	n.Engine.Detach(d, message)
	n.Advance()
	n.Unlock()
	message.CopyTo(buf)
	n.Lock()
	n.Engine.Recycle(message)
	detached.Put(message)
}

// next waits for a Delivery that fits in room bytes. Unless it has been taken into buf
// already, the caller must take it and then advance the node. While it waits, next may
// copy part of a large message to buf, so the caller must finish with early.Erase.
func (e *Endpoint) next(ctx context.Context, room int, buf []byte, early *engine.EarlyCopy) (d engine.Delivery, taken bool, err error) {
	n := e.node
	for {
		if d, ok, err := e.peek(ctx, room); ok || err != nil {
			return early.Apply(d), false, err
		}
		n.Engine.CopyEarly(early, buf)
		if d.Session, d.Size = n.AwaitMessage(ctx, &n.Readers, &e.reading.Gate, buf); d.Session != nil {
			return d, true, nil
		}
	}
}

// peek is next without the waiting.
func (e *Endpoint) peek(ctx context.Context, room int) (d engine.Delivery, ok bool, err error) {
	n := e.node
	if err := e.reading.check(ctx); err != nil {
		return d, false, err
	}
	if d, ok = n.Engine.PeekWithin(room); ok && d.Size > room {
		n.Engine.SetAside(clock(), d, room)
		err = &ShortBufferError{Size: d.Size, From: d.Session.Remote()}
	} else if ok {
		return d, true, nil
	} else if err = n.Engine.PathError(); err != nil {
		err = opError("read", e.AddrPort(), err)
	}
	if err != nil {
		n.Push()
	}
	return d, false, err
}

func (e *Endpoint) describe(m *Message, d engine.Delivery, data []byte) {
	m.Event, m.Data, m.From, m.Session, m.Err = EventData, data, d.Session.Remote(), Session{e, d.Session}, nil
	switch d.Event {
	case engine.EventMessage:
	case engine.EventOpened:
		m.Event = EventOpened
	case engine.EventEnded:
		m.Event = EventClosed
		if m.Err = peerError(d.Session.Failure()); m.Err != nil {
			m.Event = EventFailed
		}
	}
}
