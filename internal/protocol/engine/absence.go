package engine

import "time"

const (
	// briefAbsence is how far behind its Deadline a driver must be before the round trips
	// that it measures say more about itself than about the path.
	briefAbsence = 2 * time.Millisecond
	// longAbsence is how much of an absence still counts as the peers' silence, so that
	// even a process that seldom runs gives up on a dead peer in the end.
	longAbsence = 100 * time.Millisecond
)

// presence is when the driver ran. It does not while its program computes on every
// processor, or while the process is stopped or starved.
type presence struct {
	// promised is the last Deadline, and seenAt the time of the last call.
	promised, seenAt Time
	// backAt is when the last absence ended.
	backAt Time
}

// noteAbsence comes first in every call that can draw a conclusion from the time.
func (e *Engine) noteAbsence(now Time) {
	p := &e.presence
	if dueAt := max(p.promised, p.seenAt); dueAt < now.Add(-briefAbsence) {
		p.backAt = now
		if absence := now.Sub(dueAt) - longAbsence; absence > 0 {
			e.excuse(absence)
		}
	}
	p.seenAt = max(p.seenAt, now)
}

// excuse gives every peer more time to answer, for a time in which we asked nothing.
func (e *Engine) excuse(absence time.Duration) {
	for _, s := range e.timers {
		s.life.postpone(absence)
		s.path.losses.postpone(absence)
		s.ending.postpone(absence)
	}
}
