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

// absenceTracker notices an absence: a time in which the driver should have run and did not,
// because the process was stopped or starved, or its program computed on every processor.
// A peer is never blamed for being silent then.
type absenceTracker struct {
	// promised is the last Deadline, and seenAt the time of the last call.
	promised, seenAt Time
	// backAt is when the last absence ended, and postponedAt the last long one.
	backAt, postponedAt Time
}

// noteAbsence comes first in every call that can draw a conclusion from the time.
func (e *Engine) noteAbsence(now Time) {
	p := &e.absence
	if dueAt := max(p.promised, p.seenAt); dueAt < now.Add(-briefAbsence) {
		p.backAt = now
		if absence := now.Sub(dueAt) - longAbsence; absence > 0 {
			p.postponedAt = now
			e.postponeTimeouts(absence)
		}
	}
	p.seenAt = max(p.seenAt, now)
}

// postponeTimeouts gives every peer more time to answer, since we sent nothing during the absence.
func (e *Engine) postponeTimeouts(absence time.Duration) {
	for _, s := range e.timers {
		s.life.postpone(absence)
		s.path.losses.postpone(absence)
		s.ending.postpone(absence)
	}
}
