//go:build linux && !android && !srcp_portable

package path

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/netinfo"
	"github.com/srcp/srcp/internal/packet"
	"github.com/srcp/srcp/internal/portswitch"
)

const (
	// suspensionGap is the least time between two suspensions. Each takes the lock of
	// the host's network configuration twice.
	suspensionGap = time.Second
	// maxResumeWait is the longest wait to try again, if another program has taken our place.
	maxResumeWait = 5 * time.Second
)

// suspension takes a program that runs in generic mode off its interface while bulk arrives.
// For as long as one is there, the kernel coalesces nothing that a card receives, and copies
// every train that veth delivers whole. Peers notice nothing: their packets reach the socket.
type suspension struct {
	owner     *portswitch.Switch
	namespace *netinfo.Namespace
	logger    *slog.Logger
	// stopping is closed by stop, which waits for runs.
	stopping chan struct{}
	runs     sync.WaitGroup

	// switching is held while the program comes or goes, which takes milliseconds. inForce
	// is written under it. To Poll it is only a hint to read the socket more often.
	switching sync.Mutex
	inForce   atomic.Bool
	forbidden bool

	mu     sync.Mutex
	scales scales
	// running is set until run returns, and notBefore then.
	running   bool
	notBefore time.Time
}

func newSuspension(owner *portswitch.Switch, namespace *netinfo.Namespace, logger *slog.Logger) *suspension {
	return &suspension{owner: owner, namespace: namespace, logger: logger.With("interface", owner.Link.Name), stopping: make(chan struct{})}
}

// weigh takes what a Set has lately received. It never waits for the kernel.
func (s *suspension) weigh(now time.Time, in packet.Intake) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scales.add(in)
	if !s.running && s.scales.begun(now) && now.After(s.notBefore) {
		s.running = true
		s.runs.Go(s.run)
	}
}

func (s *suspension) run() {
	if s.suspend() {
		s.outlastBulk()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running, s.notBefore = false, time.Now().Add(suspensionGap)
}

func (s *suspension) suspend() bool {
	s.switching.Lock()
	defer s.switching.Unlock()
	if s.forbidden || s.inForce.Load() || s.owner.Mode != bpf.Generic || s.namespace.Do(s.owner.Suspend) != nil {
		return false
	}
	s.inForce.Store(true)
	s.logger.Info("srcp suspends its XDP program while bulk arrives")
	return true
}

// outlastBulk returns once the program is back or its interface gone, or on stop.
func (s *suspension) outlastBulk() {
	for wait := bulkTime; ; {
		select {
		case <-s.stopping:
			return
		case <-time.After(wait):
		}
		s.mu.Lock()
		goesOn := s.scales.goesOn(time.Now())
		s.mu.Unlock()
		if goesOn {
			continue
		}
		err := s.resume(false)
		if err == nil || errors.Is(err, portswitch.ErrGone) {
			return
		}
		if wait == bulkTime {
			s.logger.Info("srcp cannot resume its XDP program yet, and receives by the socket", "reason", err)
		}
		wait = min(2*wait, maxResumeWait)
	}
}

// resume has the program attached. If it succeeds for good, there is no further suspension.
func (s *suspension) resume(forGood bool) error {
	s.switching.Lock()
	defer s.switching.Unlock()
	if s.inForce.Load() {
		if err := s.namespace.Do(s.owner.Resume); err != nil {
			return err
		}
		s.inForce.Store(false)
		s.logger.Info("srcp resumes its XDP program")
	}
	s.forbidden = s.forbidden || forGood
	return nil
}

// stop leaves the program where it is. No call may be in progress or follow.
func (s *suspension) stop() {
	close(s.stopping)
	s.runs.Wait()
}
