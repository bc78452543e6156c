package engine_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
)

// eachPendingSide runs test with two new nodes, for each choice of those that lack a route.
func eachPendingSide(t *testing.T, test func(t *testing.T, setUp func() (r *rig, a, b *node, pending []*node))) {
	for _, sides := range []string{"opener", "acceptor", "opener and acceptor"} {
		t.Run(sides, func(t *testing.T) {
			withAndWithoutKey(t, func(t *testing.T, options ...option) {
				test(t, func() (r *rig, a, b *node, pending []*node) {
					r = newRig(t, 1)
					a, b = r.add(options...), r.add(options...)
					if strings.Contains(sides, "opener") {
						pending = append(pending, a)
					}
					if strings.Contains(sides, "acceptor") {
						pending = append(pending, b)
					}
					return r, a, b, pending
				})
			})
		})
	}
}

func TestWaitingForARouteLosesNothing(t *testing.T) {
	eachPendingSide(t, func(t *testing.T, setUp func() (*rig, *node, *node, []*node)) {
		// The messages are several times the first congestion window.
		const count, size = 100, 1000
		for _, wait := range []time.Duration{500 * us, 30 * ms, 5 * time.Second} {
			r, a, b, pending := setUp()
			for _, n := range pending {
				n.Device.RouteError = packet.ErrPending
			}
			a.pour(b, count, size)
			for _, n := range pending {
				if r.pass(wait); b.messages > 0 {
					t.Fatal("a message was delivered without a route")
				}
				n.AnswerRoutes(nil)
			}
			// No timeout is needed to get going again.
			r.until(ms, fmt.Sprint("messages after a wait of ", wait), func() bool { return b.messages == count })
			if rtt := a.only().RoundTrip; rtt > 100*us {
				t.Errorf("a wait of %v left a round trip of %v", wait, rtt)
			}
			r.pass(time.Second)
			if again := a.only().Retransmissions; again > 0 || b.messages != count || a.Routes() != 1 || b.Routes() != 1 {
				t.Errorf("after %v: %d retransmissions, %d messages, and %d and %d routes", wait, again, b.messages, a.Routes(), b.Routes())
			}
		}
	})
}

func TestNoPathIsReportedTheSameAfterAWait(t *testing.T) {
	eachPendingSide(t, func(t *testing.T, setUp func() (*rig, *node, *node, []*node)) {
		outcome := func(wait time.Duration) string {
			r, a, b, pending := setUp()
			for _, n := range pending {
				if n.Device.RouteError = packet.ErrNoPath; wait > 0 {
					n.Device.RouteError = packet.ErrPending
				}
			}
			a.post(b, 64)
			s := a.session(b)
			r.pass(wait)
			for _, n := range pending {
				n.AnswerRoutes(packet.ErrNoPath)
			}
			r.until(time.Second, "failure", s.Ended)
			r.pass(ms)
			f, pathError := s.Failure(), b.Engine.PathError()
			if b.messages > 0 || !errors.Is(f.Cause, packet.ErrNoPath) && !errors.Is(pathError, packet.ErrNoPath) {
				t.Errorf("after %v: %d messages, the failure %+v and the path error %v", wait, b.messages, f, pathError)
			}
			return fmt.Sprintf("%+v; the acceptor has %d sessions and the path error %v", f, b.Engine.Held(), pathError)
		}
		want := outcome(0)
		for _, wait := range []time.Duration{500 * us, 30 * ms, 5 * time.Second} {
			if got := outcome(wait); got != want {
				t.Errorf("after %v: %s\nwant %s", wait, got, want)
			}
		}
	})
}
