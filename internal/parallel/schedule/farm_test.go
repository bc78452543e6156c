package schedule_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

// Workers come, go, pause, hang and fail at random, and one machine fails everything.
func TestEveryItemCountsOnceWhateverWorkersDo(t *testing.T) {
	for seed := range uint64(900) {
		s, random := schedule.All[seed%uint64(len(schedule.All))], rand.New(rand.NewPCG(seed, 0))
		items := random.IntN(400)
		bad := []int{random.IntN(items + 1), random.IntN(items + 1)}[:random.IntN(3)]
		counted, attempts := make([]int, items), map[int]int{}
		f := schedule.New(schedule.Config{Rule: s.Rule, Unit: 1 + random.IntN(5), Attempts: 3, Copies: 1 + random.IntN(3)}, []schedule.Range{{To: items}}[:min(items, 1)])
		// The first never leaves, hangs or pauses, so there is always a sound machine.
		workers, chunks, hung := []*schedule.Worker{f.Join("sound", 1)}, map[*schedule.Worker]schedule.Range{}, map[*schedule.Worker]bool{}
		for step, now := 0, time.Duration(0); !f.Done(); step, now = step+1, now+time.Duration(random.IntN(200))*time.Millisecond {
			if step > 1e6 {
				t.Fatalf("seed %d: the job never ends", seed)
			}
			i := random.IntN(len(workers))
			w, chunk := workers[i], chunks[workers[i]]
			switch event := random.IntN(100); {
			case event < 3 && len(workers) < 8:
				workers = append(workers, f.Join([]string{"broken", "b", "c"}[event], 1+random.Float64()))
			case event < 5 && i > 0:
				f.Leave(w)
				workers = slices.Delete(workers, i, i+1)
			case event < 8 && i > 0:
				w.Paused = !w.Paused
			case event < 9 && i > 0:
				hung[w] = w.Busy()
			case !w.Busy():
				chunks[w], _ = f.Assign(now, w)
			case w.Unwanted() && event < 80:
				hung[w] = f.Fail(now, w, "dropped") != schedule.Ignored
			case hung[w]:
			case w.Machine == "broken":
				f.Fail(now, w, "broken")
			case slices.ContainsFunc(bad, func(item int) bool { return chunk.From <= item && item < chunk.To }):
				if f.Fail(now, w, "bad") != schedule.Ignored && chunk.Len() == 1 {
					attempts[chunk.From]++
				}
			case f.Complete(now, w):
				for item := chunk.From; item < chunk.To; item++ {
					counted[item]++
				}
			}
		}
		end := slices.Min(append(bad, items))
		if failure := f.Failure(); (failure != nil) != (end < items) || failure != nil && (failure.Item != end || attempts[end] > 3) {
			t.Fatalf("seed %d: the failure is %+v after %v, with %v bad of %d", seed, failure, attempts, bad, items)
		}
		for item, times := range counted {
			if times > 1 || times == 0 && item < end {
				t.Fatalf("seed %d: item %d counted %d times", seed, item, times)
			}
		}
	}
}

func TestALateChunkIsRacedAndTheLoserStopped(t *testing.T) {
	f := schedule.New(schedule.Config{Rule: rule(t, "static"), Unit: 1, Attempts: 1, Quorum: 2}, []schedule.Range{{To: 20}})
	assign := func(second int, w *schedule.Worker, want string) {
		t.Helper()
		if got := fmt.Sprint(f.Assign(time.Duration(second)*time.Second, w)); got != want {
			t.Fatalf("at %d s: got %s, want %s", second, got, want)
		}
	}
	slow := f.Join("slow", 1)
	assign(0, slow, "{0 0} false")
	fast := f.Join("fast", 1)
	assign(0, slow, "{0 10} true")
	assign(0, fast, "{10 20} true")
	f.Complete(10*time.Second, fast)
	assign(31, fast, "{0 0} false")
	assign(32, fast, "{0 10} true")
	if slow.Unwanted() || !f.Complete(42*time.Second, fast) || !slow.Unwanted() || !f.Done() || f.Complete(43*time.Second, slow) {
		t.Error("only the first result should count")
	}
}
