package xdp

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/route/netinfo"
)

const (
	// minGap is the least time between two suspensions, each of which takes the lock of the
	// host's network configuration twice. One shorter than worthwhile doubles the gap: either
	// bulk comes only in fits, or the socket is the worse way, as under a firewall's rate limit.
	minGap, maxGap = time.Second, time.Minute
	worthwhile     = 5 * bulkTime
	// maxResumeWait is the longest wait to try again, if another program has taken our place.
	maxResumeWait = 5 * time.Second
)

var errIdle = errors.New("nobody needs the program")

// suspension takes a program that runs in generic mode off its interface while bulk arrives.
// For as long as one is there, the kernel coalesces nothing that a card receives, and copies
// every batch that veth delivers whole. Without it, peers' packets reach the socket.
type suspension struct {
	owner     *portswitch.Switch
	namespace *netinfo.Namespace
	logger    *slog.Logger
	// after is like time.After, but allocates nothing. Tests replace it.
	after func(time.Duration) <-chan time.Time
	// stopping is closed by stop, which waits for runs.
	stopping chan struct{}
	runs     sync.WaitGroup

	// switching is held while the program comes or goes, which takes milliseconds. inForce
	// is written under it. To Poll it is only a hint to read the socket more often.
	switching sync.Mutex
	inForce   atomic.Bool
	forbidden bool
	// active counts the program's users that are not draining.
	active int

	mu    sync.Mutex
	meter meter
	// running is set until run returns. The next may start after gap, at notBefore.
	running   bool
	gap       time.Duration
	notBefore time.Time
}

func newSuspension(owner *portswitch.Switch, namespace *netinfo.Namespace, logger *slog.Logger) *suspension {
	timer := time.NewTimer(0)
	after := func(d time.Duration) <-chan time.Time {
		timer.Reset(d)
		return timer.C
	}
	return &suspension{
		owner: owner, namespace: namespace, logger: logger.With("interface", owner.Link.Name),
		after: after, stopping: make(chan struct{}), forbidden: owner.Mode != bpf.Generic,
	}
}

// observe takes what a Share has lately received. It never waits for the kernel.
func (s *suspension) observe(now time.Time, in packet.Inflow) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.meter.add(in)
	if s.running || !s.meter.due(now) {
		return
	}
	if bulk := s.meter.judge(now, 1); bulk && !now.Before(s.notBefore) {
		s.running = true
		s.runs.Go(func() { s.run(now) })
	}
}

func (s *suspension) run(start time.Time) {
	end := start
	if s.suspend() {
		end = s.outlastBulk()
		s.keepResuming()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gap = min(max(2*s.gap, minGap), maxGap); end.Sub(start) >= worthwhile {
		s.gap = minGap
	}
	s.running, s.notBefore = false, end.Add(s.gap)
}

// suspend reports whether it did.
func (s *suspension) suspend() bool {
	s.switching.Lock()
	defer s.switching.Unlock()
	if s.forbidden || s.inForce.Load() {
		return false
	}
	if err := s.change(s.owner.Suspend, true); !s.inForce.Load() {
		s.logger.Warn("srcp cannot suspend its XDP program, which slows bulk", "reason", err)
		return false
	}
	s.logger.Info("srcp suspends its XDP program while bulk arrives")
	return true
}

// change keeps inForce true to the kernel even if leaving the namespace fails.
func (s *suspension) change(act func() error, inForce bool) error {
	return s.namespace.Do(func() error {
		err := act()
		if err == nil {
			s.inForce.Store(inForce)
		}
		return err
	})
}

// sleep returns the time, and false on stop.
func (s *suspension) sleep(d time.Duration) (now time.Time, ok bool) {
	select {
	case <-s.stopping:
		return now, false
	case now = <-s.after(d):
		return now, true
	}
}

// outlastBulk returns the time at which bulk was seen to be over, unless stop came first.
func (s *suspension) outlastBulk() (now time.Time) {
	for bulk := true; bulk; {
		if now, bulk = s.sleep(bulkTime); bulk {
			s.mu.Lock()
			bulk = s.meter.judge(now, hysteresis)
			s.mu.Unlock()
		}
	}
	return now
}

// keepResuming returns once the program is back or its interface gone, or on stop.
func (s *suspension) keepResuming() {
	for failures := 0; !s.stopped(); failures++ {
		err := s.resume()
		if err == nil || errors.Is(err, portswitch.ErrGone) {
			return
		}
		if failures == 0 && !errors.Is(err, errIdle) {
			s.logger.Warn("srcp cannot resume its XDP program yet, and receives by the socket", "reason", err)
		}
		s.sleep(min(time.Duration(failures+1)*bulkTime, maxResumeWait))
	}
}

func (s *suspension) resume() error {
	s.switching.Lock()
	defer s.switching.Unlock()
	return s.resumeLocked()
}

func (s *suspension) resumeLocked() error {
	if !s.inForce.Load() {
		return nil
	}
	if s.active == 0 && !s.owner.Detached() {
		return errIdle
	}
	err := s.change(s.owner.Resume, false)
	if err == nil {
		s.logger.Info("srcp resumes its XDP program")
	}
	return err
}

// forbid has the program attached for good, or fails and changes nothing.
func (s *suspension) forbid() error {
	s.switching.Lock()
	defer s.switching.Unlock()
	err := s.resumeLocked()
	s.forbidden = s.forbidden || err == nil
	return err
}

// activate adds delta to the active users. With none, the process may exit without waiting for
// Close. So the card's settings are restored, and the program does not resume, which would change them.
func (s *suspension) activate(delta int) {
	s.switching.Lock()
	defer s.switching.Unlock()
	if s.active += delta; s.active == 0 {
		s.warnOfSettings(s.owner.RestoreOffloads())
	}
}

func (s *suspension) idle() bool {
	s.switching.Lock()
	defer s.switching.Unlock()
	return s.active == 0
}

func (s *suspension) warnOfSettings(err error) {
	if err != nil {
		s.logger.Warn("srcp leaves a setting changed", "reason", err)
	}
}

// stop leaves the program where it is. No call may be in progress or follow.
func (s *suspension) stop() {
	close(s.stopping)
	s.runs.Wait()
}

func (s *suspension) stopped() bool {
	select {
	case <-s.stopping:
		return true
	default:
		return false
	}
}
