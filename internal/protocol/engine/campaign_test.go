package engine_test

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

var (
	schedules = flag.Uint64("schedules", 300, "how many random schedules TestSchedules runs")
	firstSeed = flag.Uint64("first", 1, "the seed of the first of them")
	replay    = flag.Uint64("replay", 0, "run only this seed, and print its trace")
)

// TestSchedules checks the promises under random workloads and faults. To run
// many schedules on all cores, and to replay one with a trace:
//
//	go test ./internal/protocol/engine -run TestSchedules -timeout 0 -schedules 100000
//	go test ./internal/protocol/engine -run TestSchedules -v -replay SEED
func TestSchedules(t *testing.T) {
	if *replay != 0 {
		if err := newSchedule(*replay, os.Stdout).run(); err != nil {
			t.Fatal(err)
		}
		return
	}
	// More failures than this are mostly repeats.
	const enough = 10
	var started, failed atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := started.Add(1); n <= *schedules && failed.Load() < enough; n = started.Add(1) {
				seed := *firstSeed + n - 1
				if err := newSchedule(seed, nil).run(); err != nil {
					failed.Add(1)
					t.Errorf("seed %d: %v", seed, err)
				}
			}
		})
	}
	workers.Wait()
}

// In each, the process stops after its driver has read the clock, and before it runs the timers.
func TestAStopInMidPollIsNotThePeersSilence(t *testing.T) {
	for _, seed := range []uint64{10743, 15945, 19135} {
		if err := newSchedule(seed, nil).run(); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}

func TestSchedulesRepeat(t *testing.T) {
	digest := func(seed uint64) (sum []byte, keyed bool) {
		hash := sha256.New()
		s := newSchedule(seed, hash)
		if err := s.run(); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		return hash.Sum(nil), s.keyed
	}
	var previous []byte
	keys := map[bool]bool{}
	for seed := uint64(1); seed <= 12; seed++ {
		first, keyed := digest(seed)
		if second, _ := digest(seed); !bytes.Equal(first, second) {
			t.Errorf("seed %d gave two different traces", seed)
		}
		if bytes.Equal(first, previous) {
			t.Errorf("seed %d gave the same trace as the one before", seed)
		}
		previous, keys[keyed] = first, true
	}
	if len(keys) != 2 {
		t.Error("these seeds must run both with and without a key")
	}
}

func (s *schedule) logf(format string, args ...any) {
	if s.trace != nil && s.world.Err() == nil {
		fmt.Fprintf(s.trace, "%14v %s\n", s.world.Elapsed(), fmt.Sprintf(format, args...))
	}
}

func (s *schedule) failf(format string, args ...any) {
	s.world.Fail(fmt.Errorf("at %v: %s", s.world.Elapsed(), fmt.Sprintf(format, args...)))
}
