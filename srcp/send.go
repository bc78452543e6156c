package srcp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/srcp/srcp/internal/engine"
)

// SendTo queues a copy of msg for a peer, all or nothing, and sends as much of
// it as the network allows. It blocks only for want of room.
//
// A nil error does not mean that the message has arrived. If the session fails,
// the next SendTo to that peer sends nothing and returns a *PeerError, unless
// Flush has reported it first.
func (e *Endpoint) SendTo(msg []byte, to netip.AddrPort) error {
	return e.sendOne(context.Background(), msg, to, true)
}

// Send is SendTo, but stops waiting for room when ctx ends.
func (e *Endpoint) Send(ctx context.Context, msg []byte, to netip.AddrPort) error {
	return e.sendOne(ctx, msg, to, true)
}

// TrySendTo is SendTo, but returns ErrWouldBlock instead of waiting for room. So
// one goroutine can serve many peers, of which some may have stopped reading.
func (e *Endpoint) TrySendTo(msg []byte, to netip.AddrPort) error {
	return e.sendOne(context.Background(), msg, to, false)
}

// SendBatch is Send for several messages to one peer, at less cost for each. It
// returns how many it queued, which is all of them unless there is an error.
func (e *Endpoint) SendBatch(ctx context.Context, msgs [][]byte, to netip.AddrPort) (int, error) {
	e.node.mu.Lock()
	defer e.node.mu.Unlock()
	return e.send(ctx, msgs, to, true)
}

// WriteTo is SendTo for net.PacketConn. The address must be a *net.UDPAddr.
func (e *Endpoint) WriteTo(msg []byte, to net.Addr) (int, error) {
	addr, ok := to.(*net.UDPAddr)
	if !ok || addr == nil {
		return 0, opError("write", e.AddrPort(), fmt.Errorf("the address must be a *net.UDPAddr, not %T", to))
	}
	if err := e.SendTo(msg, addr.AddrPort()); err != nil {
		return 0, err
	}
	return len(msg), nil
}

func (e *Endpoint) sendOne(ctx context.Context, msg []byte, to netip.AddrPort, block bool) error {
	n := e.node
	n.mu.Lock()
	if e.writing.deadline.Load() == 0 && ctx.Err() == nil && n.engine.Join(to, msg) {
		n.mu.Unlock()
		return nil
	}
	defer n.mu.Unlock()
	_, err := e.send(ctx, [][]byte{msg}, to, block)
	return err
}

func (e *Endpoint) send(ctx context.Context, msgs [][]byte, to netip.AddrPort, block bool) (int, error) {
	n := e.node
	if err := e.writing.check(ctx); err != nil || len(msgs) == 0 {
		return 0, err
	}
	s, err := e.lookup(to)
	if err != nil {
		return 0, err
	}
	if s == nil {
		if s, err = n.engine.Open(clock(), e.canonical, len(msgs[0])); err != nil {
			return 0, opError("write", to, err)
		}
	}
	return n.send(ctx, s, msgs, &e.writing, block)
}

// send queues msgs on a session, once the gate has let the call through.
func (n *node) send(ctx context.Context, s *engine.Session, msgs [][]byte, g *gate, block bool) (sent int, err error) {
	if len(msgs) == 1 && n.sendLone(s, msgs[0]) {
		return 1, nil
	}
	for !s.Stopped() {
		before := sent
		for err = nil; sent < len(msgs) && err == nil; {
			if sent += s.QueueShort(msgs[sent:]...); sent == len(msgs) {
				break
			}
			if msg := msgs[sent]; len(msg) <= engine.LargeMessage {
				err = s.Queue(msg)
			} else {
				err = n.queueLarge(s, msg)
			}
			if err == nil {
				sent++
			}
			if s.Stopped() {
				break
			}
		}
		if sent > before {
			n.submit(s)
		}
		if sent == len(msgs) {
			return sent, nil
		} else if err == nil {
			break
		}
		if err = n.awaitRoom(ctx, s, g, err, block, sent > before); err != nil {
			return sent, err
		}
	}
	return sent, stoppedError(s)
}

func (n *node) sendLone(s *engine.Session, msg []byte) bool {
	if !s.Lone(len(msg)) {
		return false
	}
	now := clock()
	if !s.SendLone(now, msg) {
		return false
	}
	s.Submit(now)
	n.engine.Resume(n.advanceAt(now))
	return true
}

// queueLarge sends what it can of a message and copies the rest. It may release the
// lock between steps.
func (n *node) queueLarge(s *engine.Session, msg []byte) error {
	if err := s.Begin(len(msg)); err != nil {
		return err
	}
	for rest := s.Fill(clock(), msg); len(rest) > 0; rest = s.Fill(clock(), rest) {
		n.engine.Resume(n.work(clock(), s.Active))
	}
	return nil
}

// submit has queued messages sent or held. It may release the lock for a moment.
func (n *node) submit(s *engine.Session) {
	if s.SubmitBlind() {
		return
	}
	now := clock()
	if s.Submit(now); n.engine.Active() && !n.stopped {
		n.engine.Resume(n.work(now, s.Active))
	}
}

// awaitRoom follows a Queue that failed with cause, and returns nil if it is
// worth trying again. If the lock was released since, cause may be out of date.
func (n *node) awaitRoom(ctx context.Context, s *engine.Session, g *gate, cause error, block, stale bool) error {
	full := errors.Is(cause, engine.ErrFull)
	switch {
	case !full && !errors.Is(cause, engine.ErrNoMemory):
		return opError("write", s.Remote(), cause)
	case stale:
	case !block:
		// The caller may never block, and acknowledgements may be waiting.
		n.advanceAt(clock())
		return ErrWouldBlock
	case full:
		n.await(ctx, n.writersOf(s), g)
	default:
		n.await(ctx, &n.writers, g)
	}
	return g.check(ctx)
}

// flush waits until the session's queue, as it is now, is acknowledged.
func (n *node) flush(ctx context.Context, s *engine.Session, g *gate) error {
	return n.flushUntil(ctx, s, g, engine.Mark.Passed)
}

func (n *node) flushUntil(ctx context.Context, s *engine.Session, g *gate, reached func(engine.Mark) bool) error {
	mark := s.Mark()
	defer n.advance()
	for !reached(mark) {
		if err := g.check(ctx); err != nil {
			return err
		}
		// Sending raises no signal, so look again first.
		if n.advance(); !reached(mark) {
			n.await(ctx, n.writersOf(s), g)
		}
	}
	if mark.Lost() {
		return peerError(s.Report())
	}
	return nil
}
