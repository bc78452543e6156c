package srcp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/srcp/srcp/internal/driver"
	"github.com/srcp/srcp/internal/protocol/engine"
)

const (
	// cancelTimeout replaces Config.PeerTimeout for a Close that interrupts a Write, or
	// follows a call that timed out. That is how programs give up on a peer, and net/http's
	// caller waits meanwhile.
	cancelTimeout = 2 * time.Second
	// lingerCheck is how often a lingering Close looks at a peer that takes nothing.
	lingerCheck = 100 * time.Millisecond
	// A peer that is silent for less than leastSilence may only be waiting for a processor.
	leastSilence = 100 * time.Millisecond

	// The lingerBudget holds at most lingerBurst, and earns one part in lingerRefill of the
	// time that passes. So any run of calls to Close waits for under 2 s in all.
	lingerBurst  = 1500 * time.Millisecond
	lingerRefill = 8
	// A wait of up to freeLinger, which is a LAN's round trip, is not charged to the budget if it
	// succeeds. A shorter one is not worth beginning, since Go's timers are no finer.
	freeLinger = time.Millisecond
)

// lingerBudget rations the time that a process waits for peers which may be long dead.
// net/http closes its idle connections one after another, so no fixed wait would do: one
// that outlasts a loss would take minutes for a thousand dead hosts.
type lingerBudget struct {
	mu sync.Mutex
	// spent is as of spentAt.
	spent   time.Duration
	spentAt engine.Time
}

var lingering lingerBudget

// grant returns half of what is left.
func (b *lingerBudget) grant(now engine.Time) time.Duration {
	if half := (lingerBurst - b.charge(now, 0)) / 2; half >= freeLinger {
		return half
	}
	return 0
}

// charge returns how much is spent.
func (b *lingerBudget) charge(now engine.Time, waited time.Duration) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	earned := max(0, now.Sub(b.spentAt)) / lingerRefill
	b.spent, b.spentAt = max(0, min(lingerBurst, b.spent-earned+waited)), max(now, b.spentAt)
	return b.spent
}

// lingerer is what a Conn knows of how to close. It belongs to the node's lock.
type lingerer struct {
	// limit is from SetLinger, and negative by default.
	limit time.Duration
	// blockedReads and blockedWrites count the calls in progress.
	blockedReads, blockedWrites int
	// wrote is what the last Write looked like.
	wrote tlsRecord
	// closing is set while Close waits.
	closing bool
	// timedOut is set if the last Write missed its deadline, or a wait for the peer its context.
	timedOut bool
	// reported is set once a call has returned the stream's failure.
	reported bool
}

// SetLinger sets what Close does about bytes that the peer does not hold yet, as for a
// net.TCPConn. If sec is negative, the default, Close waits while the peer keeps taking
// them. If it is zero, Close discards them and resets the stream. Otherwise Close waits
// for up to sec seconds, whatever the peer does.
func (c *Conn) SetLinger(sec int) error {
	return c.do("set", func() error {
		c.limit = time.Duration(max(-1, min(int64(sec), int64(century/time.Second)))) * time.Second
		return nil
	})
}

// Close ends blocked calls at once, and waits until the peer's endpoint holds all that
// was written and the end of the stream. When it returns nil the peer has every byte, and the
// program may exit. Deadlines do not limit it; SetLinger and Abort do. If received bytes are
// left unread, the peer's writes fail.
//
// Close gives up, with an error, once the peer has taken nothing for Config.PeerTimeout. It
// waits less if it interrupts a Write, follows a call that timed out, or has only the end to
// deliver. Delivery then goes on for as long as the process lives, and Done tells when that is over.
//
// A second Close waits for the first, and then returns net.ErrClosed.
func (c *Conn) Close() error {
	err := c.close(func() error {
		if c.limit == 0 {
			c.session.Abort(clock(), "the stream was closed with SetLinger(0)")
			return nil
		}
		c.closing = true
		defer c.writers.outcome.Raise()
		defer func() { c.closing = false }()
		return c.linger()
	})
	if errors.Is(err, net.ErrClosed) {
		c.awaitOtherClose()
	}
	return err
}

// awaitOtherClose is for http.Server.Shutdown, which takes a connection to be finished
// once it has closed it, though the connection's own goroutine may have been first.
func (c *Conn) awaitOtherClose() {
	c.node.Lock()
	defer c.node.Unlock()
	for unlimited := new(driver.Gate); c.closing; {
		c.node.Await(context.Background(), &c.writers.outcome, unlimited)
	}
}

func (c *Conn) linger() error {
	n, s := c.node, c.session
	// The interrupted calls leave as soon as the lock is released.
	cancelled, interrupted := c.timedOut || c.blockedWrites > 0, c.blockedReads > 0
	mark, start := s.CloseStream(), clock()
	onlyEnd := s.Unconfirmed() == 0 || s.Unconfirmed() == 1 && c.wrote == tlsAlert
	timeout := n.Engine.PeerTimeout()
	grant := lingering.grant(start)
	n.Advance()
	for now := start; !mark.Held(); now = clock() {
		left := grant - now.Sub(start)
		switch {
		case c.limit > 0:
			left = c.limit - now.Sub(start)
		case onlyEnd:
		case cancelled || interrupted && s.Silent():
			left = max(left, min(timeout, cancelTimeout)-s.Stalled(now))
		default:
			left = max(left, timeout-s.Stalled(now))
		}
		if left <= 0 {
			lingering.charge(now, min(now.Sub(start), grant+freeLinger))
			return c.giveUp(onlyEnd, max(grant, c.limit))
		}
		var limit driver.Gate
		limit.SetDeadline(now.Add(min(left, lingerCheck)))
		n.Await(context.Background(), &c.writers.Signal, &limit)
	}
	if now := clock(); onlyEnd && now.Sub(start) > freeLinger {
		lingering.charge(now, now.Sub(start))
	}
	// As with TCP, Close reports a failure only if it lost bytes, and no other call has returned it.
	if onlyEnd || c.reported || !mark.Abandoned() {
		return nil
	}
	return peerError(s.Failure())
}

func (c *Conn) giveUp(onlyEnd bool, allowed time.Duration) error {
	s := c.session
	if onlyEnd && (!s.Silent() || allowed < leastSilence) {
		// There was no time to wait for the answer, and nothing suggests that it will not come.
		s.RepeatClose(clock())
		return nil
	}
	trouble := "has stopped reading"
	if s.Silent() {
		trouble = "does not answer"
	}
	detail := fmt.Sprintf("Close gave up on a peer that %s; delivery goes on while this process lives (SetLinger waits longer)", trouble)
	return &PeerError{Peer: c.addr, Err: ErrPeerTimeout, Detail: detail, Unconfirmed: s.Unconfirmed()}
}
