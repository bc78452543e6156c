package srcp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/srcp/srcp/internal/protocol/engine"
)

// SendTo queues a copy of msg for a peer, all or nothing, and sends as much of
// it as the network allows. It blocks only for want of room.
//
// A nil error does not mean that the message has arrived. If the session fails,
// the next SendTo to that peer sends nothing and returns a *PeerError, unless
// Flush has reported it first, or the program has since received from a new session
// with the peer. Flush and Close then still report it.
//
// If Config.MaxMemory has no room for a copy, a large message goes from msg as the
// peer takes it. Should the deadline then pass in mid-message, with no room for the
// rest, the session is aborted, and the error is a *PeerError too.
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
	e.node.Lock()
	defer e.node.Unlock()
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
	n.Lock()
	if !e.writing.Limited() && ctx.Err() == nil && n.Engine.Join(to, msg) {
		n.Unlock()
		return nil
	}
	defer n.Unlock()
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
		if s, err = n.Engine.Open(clock(), e.canonical, len(msgs[0])); err != nil {
			return 0, opError("write", to, err)
		}
	}
	return n.send(ctx, s, msgs, &e.writing, block)
}

// send queues msgs on a session, once the gate has let the call through.
func (n *node) send(ctx context.Context, s *engine.Session, msgs [][]byte, g *gate, block bool) (sent int, err error) {
	for sent < len(msgs) && err == nil && !s.Stopped() {
		var queued int
		queued, err = n.queue(s, msgs[sent:])
		if sent += queued; err == nil {
			continue
		}
		switch {
		case !wantsRoom(err):
			err = opError("write", s.Remote(), err)
		case queued > 0:
			// The lock may have been released since.
			err = g.check(ctx)
		case !block:
			// The caller may never block, and acknowledgements may be waiting.
			n.AdvanceAt(clock())
			err = ErrWouldBlock
		default:
			if err = n.sendInTurn(ctx, s, msgs[sent], g); err == nil {
				if sent++; sent < len(msgs) {
					err = g.check(ctx)
				}
			}
		}
	}
	if sent < len(msgs) && err == nil {
		err = refusedSend(ctx, s)
	}
	return sent, err
}

func wantsRoom(err error) bool {
	return errors.Is(err, engine.ErrFull) || errors.Is(err, engine.ErrNoMemory)
}

// queue sends some of msgs, or all while there is room, and returns how many. It may release
// the lock for a moment.
func (n *node) queue(s *engine.Session, msgs [][]byte) (count int, err error) {
	count, err = s.Send(clock, msgs...)
	if err == engine.ErrLarge { //nolint:errorlint // It is never wrapped, and this is every send's path.
		if err = n.queueLarge(s, msgs[count]); err == nil {
			count++
		}
	}
	if count > 0 && n.Engine.Active() && !n.Stopped() {
		n.Engine.ContinueBurst(n.Work(clock(), s.Active))
	}
	return count, err
}

// sendInTurn sends a message for which there was no room. The session's blocked calls
// go in order, or a busy goroutine could take every opening.
func (n *node) sendInTurn(ctx context.Context, s *engine.Session, msg []byte, g *gate) error {
	writers := n.writersOf(s)
	ticket := writers.Join()
	defer writers.Leave(ticket)
	for !s.Stopped() {
		if writers.First(ticket) {
			switch _, err := n.queue(s, [][]byte{msg}); {
			case err == nil:
				return nil
			case !wantsRoom(err):
				return opError("write", s.Remote(), err)
			case errors.Is(err, engine.ErrNoMemory) && s.BeginPieces(len(msg)):
				return n.sendPieces(ctx, s, msg, g)
			}
		}
		n.Await(ctx, writers, &g.Gate)
		if err := g.check(ctx); err != nil {
			return err
		}
	}
	return refusedSend(ctx, s)
}

// sendPieces waits with a message for whose copy there is no memory, and queues it as the peer takes it.
func (n *node) sendPieces(ctx context.Context, s *engine.Session, rest []byte, g *gate) error {
	defer n.Advance()
	for len(rest) > 0 {
		err := g.check(ctx)
		switch {
		case err != nil && g.Closed():
			// The session is closing, and the peer drops the part that it has.
			return err
		case s.Stopped():
			return refusedSend(ctx, s)
		case err != nil && s.AbandonPieces(clock(), rest):
			return nil
		case err != nil:
			return errors.Join(err, refusedSend(ctx, s))
		}
		if size := s.QueuePiece(rest); size > 0 {
			rest = rest[size:]
			n.Work(clock(), s.Active)
		} else {
			n.Await(ctx, n.writersOf(s), &g.Gate)
		}
	}
	return nil
}

// queueLarge sends what it can of a message and copies the rest. It may release the
// lock between steps.
func (n *node) queueLarge(s *engine.Session, msg []byte) error {
	if err := s.Begin(len(msg)); err != nil {
		return err
	}
	for rest := s.Fill(clock(), msg); len(rest) > 0; rest = s.Fill(clock(), rest) {
		n.Engine.ContinueBurst(n.Work(clock(), s.Active))
	}
	s.Submit(clock())
	return nil
}

// flush waits until reached holds for the end of the session's queue, as it is now.
func (n *node) flush(ctx context.Context, s *engine.Session, g *gate, reached func(engine.Mark) bool) error {
	mark := s.Mark()
	defer n.Advance()
	for !reached(mark) {
		if err := g.check(ctx); err != nil {
			return err
		}
		// Sending raises no signal, so look again first.
		if n.Advance(); !reached(mark) {
			n.Await(ctx, n.writersOf(s), &g.Gate)
		}
	}
	if mark.Lost() {
		return peerError(s.Report())
	}
	return nil
}

// refusedSend is stoppedError, but does not count as the failure's report if the send is Serve's.
func refusedSend(ctx context.Context, s *engine.Session) error {
	if f := s.Failure(); f != nil && ctx.Value(replying{}) != nil {
		return peerError(f)
	}
	return stoppedError(s)
}
