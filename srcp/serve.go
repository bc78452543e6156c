package srcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"
)

// Serve calls handle for each message or event, one at a time, and sends what it returns to
// the message's Session, unless that is nil. The message's Data is valid until the reply
// has been copied, so it can be the reply. Serve returns only the error that ends its
// receiving: the context's, a read deadline's, or net.ErrClosed.
//
// No client can stop it or hold it up. Messages may be of any size up to Config.MaxMessage.
// If a reply finds no room, it waits in the background, and that client's next requests wait
// behind it. Once such replies exceed Config.MaxMemory, Serve waits while they leave at a good
// rate, and otherwise aborts the slowest client. It also aborts a client whose reply cannot be sent,
// or is still waiting when Serve returns.
//
// To learn of clients that fail, set Config.Events.
func (e *Endpoint) Serve(ctx context.Context, handle func(Message) (reply []byte)) error {
	ctx, cancel := context.WithCancel(context.WithValue(ctx, replying{}, true))
	atOnce := context.WithoutCancel(ctx)
	late := lateReplies{limit: e.node.Engine.MaxMemory(), left: make(chan struct{}, 1)}
	defer late.senders.Wait()
	defer cancel()
	for {
		m, err := e.Borrow(ctx)
		if errors.Is(err, ErrNoPath) {
			continue // One client was turned away, and has been told why.
		} else if err != nil {
			return err
		}
		if reply := handle(m.Message); reply != nil {
			if err := m.Session.send(atOnce, reply, false); errors.Is(err, ErrWouldBlock) {
				late.send(ctx, m.Session, reply)
			} else {
				m.Session.settleReply(err)
			}
		}
		m.Release()
	}
}

// replying marks the context of Serve's sends. The program does not see their errors, so
// they leave a session's failure for Flush or Close to report.
type replying struct{}

// settleReply tells a client that would otherwise wait for ever why it gets no reply.
func (s Session) settleReply(err error) {
	if err != nil && !errors.Is(err, net.ErrClosed) {
		s.locked(func() { s.session.AbortAndReport(clock(), "a reply could not be sent: "+err.Error()) })
	}
}

const (
	// With no room left, late replies are watched for lateCheck at a time. If one part in lateShare of
	// the limit leaves meanwhile, by default 10 MB/s, the link is the bottleneck and no client is to blame.
	lateCheck = 100 * time.Millisecond
	lateShare = 256
)

var errRepliesUnread = errors.New("replies were not being read, and filled the server's Config.MaxMemory")

// lateReplies holds the replies that wait for room, at most one for each client.
type lateReplies struct {
	limit   int
	senders sync.WaitGroup
	// left is signalled when a reply stops waiting.
	left chan struct{}

	mu sync.Mutex
	// waiting is the oldest first, and size their sum.
	waiting []*lateReply
	size    int
}

type lateReply struct {
	to   Session
	size int
	// acknowledged is the session's count at the last sample, and moved its growth since the
	// one before. They belong to Serve's goroutine.
	acknowledged, moved int64
}

func (r *lateReply) sample() {
	r.to.locked(func() {
		before := r.acknowledged
		r.acknowledged = r.to.session.Acknowledged()
		r.moved = r.acknowledged - before
	})
}

func (l *lateReplies) send(ctx context.Context, to Session, reply []byte) {
	to.Pause()
	l.makeRoom(ctx, len(reply))
	r := &lateReply{to: to, size: len(reply)}
	l.mu.Lock()
	l.waiting, l.size = append(l.waiting, r), l.size+r.size
	l.mu.Unlock()
	reply = bytes.Clone(reply)
	l.senders.Go(func() {
		to.settleReply(to.Send(ctx, reply))
		l.remove(r)
		to.Resume()
	})
}

// inTheWay returns the replies that wait, if they leave no room for size bytes.
func (l *lateReplies) inTheWay(size int) []*lateReply {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.size+size <= l.limit {
		return nil
	}
	return slices.Clone(l.waiting)
}

func (l *lateReplies) makeRoom(ctx context.Context, size int) {
	for replies := l.inTheWay(size); len(replies) > 0 && ctx.Err() == nil; replies = l.inTheWay(size) {
		// A client that has long been stuck is not worth watching.
		victim := longStalled(replies)
		if victim == nil {
			victim = l.watch(ctx, replies)
		}
		if victim != nil {
			victim.to.settleReply(errRepliesUnread)
			l.remove(victim)
		}
	}
}

func longStalled(replies []*lateReply) *lateReply {
	const long = 10 * lateCheck
	var stalled time.Duration
	oldest := replies[0]
	if oldest.to.locked(func() { stalled = oldest.to.session.Stalled(clock()) }); stalled < long {
		return nil
	}
	return oldest
}

// watch returns the slowest of replies, unless one leaves or they move at a good rate.
func (l *lateReplies) watch(ctx context.Context, replies []*lateReply) (slowest *lateReply) {
	for _, r := range replies {
		r.sample()
	}
	select {
	case <-ctx.Done():
		return nil
	case <-l.left:
		return nil
	case <-time.After(lateCheck):
	}
	var moved int64
	for _, r := range replies {
		r.sample()
		moved += r.moved
	}
	if moved > int64(l.limit/lateShare) {
		return nil
	}
	return slices.MinFunc(replies, func(a, b *lateReply) int { return cmp.Compare(a.moved, b.moved) })
}

func (l *lateReplies) remove(r *lateReply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.waiting, r); i >= 0 {
		l.waiting, l.size = slices.Delete(l.waiting, i, i+1), l.size-r.size
		select {
		case l.left <- struct{}{}:
		default:
		}
	}
}
