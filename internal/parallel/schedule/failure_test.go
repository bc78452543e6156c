package schedule_test

import (
	"testing"
	"time"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

// failFor has a worker fail all that it is given, and returns how much that was.
func failFor(f *schedule.Farm, w *schedule.Worker, from, to time.Duration) (chunks int) {
	for now := from; now < to; now += 10 * time.Millisecond {
		if _, ok := f.Assign(now, w); ok {
			f.Fail(now, w, "broken")
			chunks++
		}
	}
	return chunks
}

func TestAHungChunkIsRacedAgainAfterACopyFails(t *testing.T) {
	for _, items := range []int{1, 10} {
		f := schedule.New(schedule.Config{Rule: rule(t, "fcfs"), Unit: items, Attempts: 3}, []schedule.Range{{To: items}})
		hung, other := f.Join("hung", 1), f.Join("other", 1)
		f.Assign(0, hung)
		if copies := failFor(f, other, 0, 10*time.Minute); copies < 3 || copies > 10 || hung.Unwanted() {
			t.Fatalf("of %d items: %d copies failed, and the first is unwanted: %v", items, copies, hung.Unwanted())
		}
		if _, ok := f.Assign(time.Hour, other); !ok || !f.Complete(time.Hour, other) || !f.Done() || f.Failure() != nil {
			t.Errorf("of %d items: the job did not succeed", items)
		}
	}
}

func TestABrokenWorkerCondemnsNoItemWhileAnotherRests(t *testing.T) {
	f := schedule.New(schedule.Config{Rule: rule(t, "tatsa"), Unit: 1, Attempts: 3}, []schedule.Range{{To: 10_000}})
	broken, resting := f.Join("broken", 1), f.Join("resting", 1)
	resting.Paused = true
	if chunks := failFor(f, broken, 0, 30*time.Second); chunks > 20 || f.Failure() != nil {
		t.Fatalf("%d chunks failed, and the job's failure is %+v", chunks, f.Failure())
	}
	if failFor(f, broken, 30*time.Second, time.Hour); !f.Done() || f.Failure() == nil {
		t.Error("a pause that never ends should not hold up the job")
	}
}

func TestABrokenWorkerSitsOutThoughAnotherHasJustFailedOnce(t *testing.T) {
	f := schedule.New(schedule.Config{Rule: rule(t, "gss"), Unit: 1, Attempts: 3}, []schedule.Range{{To: 10_000}})
	broken, sound := f.Join("broken", 1), f.Join("sound", 1)
	f.Assign(0, sound)
	f.Fail(0, sound, "bad luck")
	f.Assign(0, sound)
	if chunks := failFor(f, broken, 0, 30*time.Second); chunks > 20 {
		t.Errorf("%d chunks failed", chunks)
	}
}
