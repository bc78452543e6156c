package engine

import "container/heap"

// timers orders sessions by the time at which each is next looked at. That may
// be before its real deadline: a deadline that moves later, as one does with
// every packet, is left where it is and corrected when it fires.
type timers []*Session

func (t timers) Len() int           { return len(t) }
func (t timers) Less(i, j int) bool { return t[i].wakeAt < t[j].wakeAt }

func (t timers) Swap(i, j int) {
	t[i], t[j] = t[j], t[i]
	t[i].timerIndex, t[j].timerIndex = i, j
}

func (t *timers) Push(x any) {
	s, _ := x.(*Session)
	s.timerIndex = len(*t)
	*t = append(*t, s)
}

func (t *timers) Pop() any {
	last := len(*t) - 1
	s := (*t)[last]
	(*t)[last], *t = nil, (*t)[:last]
	return s
}

func (t *timers) add(s *Session) {
	s.wakeAt = Never
	heap.Push(t, s)
}

func (t *timers) remove(s *Session) { heap.Remove(t, s.timerIndex) }

func (t *timers) set(s *Session, at Time) {
	s.wakeAt = at
	heap.Fix(t, s.timerIndex)
}

// next returns the earliest real deadline.
func (t *timers) next() Time {
	for len(*t) > 0 {
		s := (*t)[0]
		if s.deadline <= s.wakeAt {
			return s.wakeAt
		}
		t.set(s, s.deadline)
	}
	return Never
}
