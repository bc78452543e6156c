package srcp

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
)

// Serve calls handle for each message or event, one at a time, and sends what it returns to
// the message's Session, unless that is nil. The message's Data is valid until the reply
// has been copied, so it can be the reply. Serve returns only the error that ends its
// receiving: the context's, a read deadline's, or net.ErrClosed.
//
// No client can stop it or hold it up. Messages may be of any size up to Config.MaxMessage.
// If a reply finds no room, it waits in the background, and that client's next requests wait
// behind it. Once such replies exceed Config.MaxMemory, the client that has waited longest is
// aborted. So is one whose reply cannot be sent, or still waits when Serve returns.
// To learn of clients that fail, set Config.Events.
func (e *Endpoint) Serve(ctx context.Context, handle func(Message) (reply []byte)) error {
	ctx, cancel := context.WithCancel(ctx)
	late := lateReplies{room: e.node.engine.MaxMemory()}
	defer late.senders.Wait()
	defer cancel()
	for {
		m, err := e.Borrow(ctx)
		if err != nil {
			return err
		}
		if reply := handle(m.Message); reply != nil {
			if err := m.Session.TrySend(reply); errors.Is(err, ErrWouldBlock) {
				late.send(ctx, m.Session, reply)
			} else {
				m.Session.settleReply(err)
			}
		}
		m.Release()
	}
}

// settleReply tells a client that would otherwise wait for ever why it gets no reply.
func (s Session) settleReply(err error) {
	if err != nil && !errors.Is(err, net.ErrClosed) {
		s.locked(func() { s.session.AbortAndReport(clock(), "a reply could not be sent: "+err.Error()) })
	}
}

// locked runs f on the engine.
func (s Session) locked(f func()) {
	n := s.endpoint.node
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
	n.advance()
}

var errRepliesUnread = errors.New("replies were not being read, and filled the server's Config.MaxMemory")

// lateReplies is those that wait for room, at most one for each client.
type lateReplies struct {
	senders sync.WaitGroup

	mu sync.Mutex
	// waiting is the oldest first, and room what they leave of the limit.
	waiting []*lateReply
	room    int
}

type lateReply struct {
	to   Session
	size int
}

func (l *lateReplies) send(ctx context.Context, to Session, reply []byte) {
	r := &lateReply{to, len(reply)}
	for _, oldest := range l.add(r) {
		oldest.to.settleReply(errRepliesUnread)
	}
	to.locked(to.session.Pause)
	reply = bytes.Clone(reply)
	l.senders.Go(func() {
		to.settleReply(to.Send(ctx, reply))
		l.remove(r)
		to.locked(to.session.Resume)
	})
}

// add returns the replies that must give way.
func (l *lateReplies) add(r *lateReply) (evicted []*lateReply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.room -= r.size; l.room < 0 && len(l.waiting) > 0; l.waiting = slices.Delete(l.waiting, 0, 1) {
		evicted = append(evicted, l.waiting[0])
		l.room += l.waiting[0].size
	}
	l.waiting = append(l.waiting, r)
	return evicted
}

func (l *lateReplies) remove(r *lateReply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.waiting, r); i >= 0 {
		l.waiting, l.room = slices.Delete(l.waiting, i, i+1), l.room+r.size
	}
}
