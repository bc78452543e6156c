package schedule_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

func TestAnItemThatHangsEverywhereIsNamedAndTakesFewWorkers(t *testing.T) {
	for _, copies := range []int{1, 2, 3} {
		f := schedule.New(schedule.Config{Rule: rule(t, "fcfs"), Unit: 1, Attempts: 1, Copies: copies}, []schedule.Range{{From: 7, To: 8}})
		var workers []*schedule.Worker
		for i := range 8 {
			workers = append(workers, f.Join(fmt.Sprint(i), 1))
		}
		taken, notices := 0, ""
		for now := time.Duration(0); now < 24*time.Hour; now += time.Minute {
			for _, w := range workers {
				if _, ok := f.Assign(now, w); ok {
					taken++
				}
				if items, _, late := f.Overdue(now, w); late {
					notices += fmt.Sprint(items)
				}
			}
		}
		if taken != copies || notices != "{7 8}" {
			t.Errorf("with %d copies allowed, it took %d workers, and the notices were %q", copies, taken, notices)
		}
	}
}

func TestUnstartedItemsAreGivenBackRatherThanRaced(t *testing.T) {
	f := schedule.New(schedule.Config{Rule: rule(t, "fcfs"), Unit: 10, Attempts: 1}, []schedule.Range{{To: 10}})
	slow, idle := f.Join("slow", 1), f.Join("idle", 1)
	slow.Itemwise = true
	f.Assign(0, slow)
	f.Advance(time.Second, slow, 3)
	if _, raced := f.Assign(time.Hour, idle); raced || !f.ShouldTrim(time.Hour, slow, true) || f.ShouldTrim(time.Hour, slow, true) {
		t.Fatal("the worker should be asked once, and not raced")
	}
	f.Trim(slow, 4)
	if rest, _ := f.Assign(time.Hour, idle); rest != (schedule.Range{From: 4, To: 10}) {
		t.Errorf("the idle worker got %v", rest)
	}
	if !f.Complete(time.Hour, idle) || !f.Complete(time.Hour, slow) || !f.Done() {
		t.Error("both results should count")
	}
}

func TestTheFirstResultEndsARace(t *testing.T) {
	f := schedule.New(schedule.Config{Rule: rule(t, "fcfs"), Unit: 10, Attempts: 1}, []schedule.Range{{To: 10}})
	whole, itemwise := f.Join("whole", 1), f.Join("itemwise", 1)
	itemwise.Itemwise = true
	f.Assign(0, whole)
	f.Assign(time.Hour, itemwise)
	if !f.Advance(time.Hour, itemwise, 1) || !whole.Unwanted() || f.Complete(time.Hour, whole) || !f.Complete(time.Hour, itemwise) || !f.Done() {
		t.Error("each item should count once")
	}
}

func TestItemsPastTheHorizonWait(t *testing.T) {
	f := schedule.New(schedule.Config{Rule: rule(t, "fcfs"), Unit: 1, Attempts: 1}, nil)
	f.Add(schedule.Range{To: 2})
	a, b := f.Join("a", 1), f.Join("b", 1)
	f.HoldBack(1)
	_, first := f.Assign(0, a)
	_, early := f.Assign(0, b)
	f.HoldBack(0)
	if _, later := f.Assign(0, b); !first || early || !later {
		t.Errorf("the chunks given were %v, %v and %v", first, early, later)
	}
}
