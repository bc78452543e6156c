package engine

import "container/heap"

// timers orders sessions by the time at which each is next looked at. That may
// be before its real deadline: a deadline that moves later, as one does with
// every packet, is left where it is and corrected when it fires.
type timers []*Session

// timer is a session's entry in timers.
type timer struct {
	// deadline is the earliest of the session's timers, and wakeAt what the heap is ordered by.
	deadline, wakeAt Time
	index            int
}

func (t timers) Len() int           { return len(t) }
func (t timers) Less(i, j int) bool { return t[i].timer.wakeAt < t[j].timer.wakeAt }

func (t timers) Swap(i, j int) {
	t[i], t[j] = t[j], t[i]
	t[i].timer.index, t[j].timer.index = i, j
}

func (t *timers) Push(x any) {
	s, _ := x.(*Session)
	s.timer.index = len(*t)
	*t = append(*t, s)
}

func (t *timers) Pop() any {
	last := len(*t) - 1
	s := (*t)[last]
	(*t)[last], *t = nil, (*t)[:last]
	return s
}

func (t *timers) add(s *Session) {
	s.timer = timer{deadline: Never, wakeAt: Never}
	heap.Push(t, s)
}

func (t *timers) remove(s *Session) { heap.Remove(t, s.timer.index) }

func (t *timers) set(s *Session, at Time) {
	s.timer.wakeAt = at
	heap.Fix(t, s.timer.index)
}

// update takes a session's new deadline.
func (t *timers) update(s *Session, deadline Time) {
	if s.timer.deadline = deadline; deadline < s.timer.wakeAt {
		t.set(s, deadline)
	}
}

// next returns the earliest real deadline.
func (t *timers) next() Time {
	for len(*t) > 0 {
		s := (*t)[0]
		if s.timer.deadline <= s.timer.wakeAt {
			return s.timer.wakeAt
		}
		t.set(s, s.timer.deadline)
	}
	return Never
}
