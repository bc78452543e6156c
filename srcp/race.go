package srcp

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/srcp/srcp/internal/driver"
	"github.com/srcp/srcp/internal/protocol/engine"
)

// attemptDelay is how long one of a host's addresses may stay silent before the next
// is tried as well. It is what RFC 8305 recommends.
const attemptDelay = 250 * time.Millisecond

// race is the attempts of one Dial or Connect, one for each address. It needs its node's lock.
type race struct {
	node *node
	// progress is raised by the running sessions.
	progress *driver.Signal
	untried  []netip.AddrPort
	running  []*engine.Session
	// nextAt is when another attempt may begin.
	nextAt engine.Time
	// failure is the most telling so far.
	failure    error
	failedPeer netip.AddrPort
}

// run returns the first session that a peer accepts, or nil once all have failed, or ctx or g stops it.
// begin starts an attempt. outcome returns false and nil for one that is undecided.
func (r *race) run(ctx context.Context, g *gate,
	begin func(netip.AddrPort) (*engine.Session, error), outcome func(*engine.Session) (accepted bool, err error),
) (winner *engine.Session) {
	for first := r.untried[0]; ; {
		r.running = slices.DeleteFunc(r.running, func(s *engine.Session) bool {
			accepted, err := outcome(s)
			if err != nil {
				r.fail(s.Remote(), err)
			} else if accepted && winner == nil {
				winner = s
			}
			return err != nil
		})
		if winner != nil || len(r.untried)+len(r.running) == 0 {
			return winner
		}
		if err := g.check(ctx); err != nil {
			r.failure, r.failedPeer = err, first
			return nil
		}
		if len(r.untried) > 0 && clock() >= r.nextAt {
			r.tryNext(begin)
			continue
		}
		var limit driver.Gate
		if len(r.untried) > 0 {
			limit.SetDeadline(r.nextAt)
		}
		r.node.Await(ctx, r.progress, &limit)
	}
}

func (r *race) tryNext(begin func(netip.AddrPort) (*engine.Session, error)) {
	peer := r.untried[0]
	r.untried = r.untried[1:]
	if s, err := begin(peer); err != nil {
		r.fail(peer, err)
	} else {
		r.running, r.nextAt = append(r.running, s), clock().Add(attemptDelay)
	}
}

// fail lets the next attempt begin at once.
func (r *race) fail(peer netip.AddrPort, err error) {
	r.nextAt = 0
	if r.failure == nil || failureRank(err) > failureRank(r.failure) {
		r.failure, r.failedPeer = err, peer
	}
}

// failureRank puts an answer from a listener above one from its host, and that above the rest.
func failureRank(err error) int {
	return slices.IndexFunc([]error{ErrPeerTimeout, ErrRefused, ErrKey, ErrTLS}, func(cause error) bool { return errors.Is(err, cause) })
}
