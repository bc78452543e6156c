package mpi

import (
	"encoding/json"
	"time"
)

// While rank 0 waits, it surveys the tree. The counts in a tally only grow, so if two in a row are
// equal, no rank did anything between them. If as much was received as sent, nothing is in
// flight either. Neither rests on a clock, so a slow or suspended job cannot mislead it.

const (
	surveyInterval = 500 * time.Millisecond
	// After these numbers of equal tallies, rank 0 looks for collectives that can never end, and
	// warns of any other deadlock.
	endAfter, warnAfter = 3, 9
)

// question is what a survey asks beyond the tally.
type question int32

const (
	askTally question = iota
	// askWaits has each rank say what it waits for.
	askWaits
)

// traffic counts a rank's frames and pieces, apart from those of surveys, and its waits.
type traffic struct{ Sent, Received, Waits uint64 }

// tally sums up a branch of the tree.
type tally struct {
	traffic
	// Busy is set if a rank is not waiting, or is opening a link. The rest then means nothing.
	Busy bool
}

// survey is the one under way.
type survey struct {
	question question
	// missing counts the children that have yet to answer.
	missing int
	sum     tally

	// The rest is rank 0's. repeats counts the tallies that have equalled last.
	last    tally
	repeats int
	waits   []wait
}

// watchForDeadlock takes the lock.
func (j *job) watchForDeadlock() {
	var before traffic
	for j.sleep(surveyInterval) {
		j.mu.Lock()
		if s := &j.survey; j.traffic == before && s.missing == 0 && j.stage == stageStarted && j.err == nil {
			if s.repeats+1 == endAfter || s.repeats+1 == warnAfter {
				j.startSurvey(askWaits)
			} else {
				j.startSurvey(askTally)
			}
		}
		before = j.traffic
		j.mu.Unlock()
	}
}

func (j *job) startSurvey(q question) {
	s := &j.survey
	s.question, s.waits, s.sum = q, nil, tally{traffic: j.traffic, Busy: j.blocked == 0 || j.opening > 0}
	if !s.sum.Busy {
		if q == askWaits {
			j.passWaits(j.describeWaits())
		}
		s.missing = len(j.children)
		for _, child := range j.children {
			child.sendFrame(header{kind: frameSurvey, envelope: envelope{pattern: pattern{tag: int32(q)}}}, nil)
		}
	}
	j.finishSurvey()
}

func (j *job) onTally(payload []byte) error {
	var t tally
	s := &j.survey
	if json.Unmarshal(payload, &t) != nil || s.missing == 0 {
		return errBadFrame
	}
	s.sum = tally{traffic{s.sum.Sent + t.Sent, s.sum.Received + t.Received, s.sum.Waits + t.Waits}, s.sum.Busy || t.Busy}
	s.missing--
	j.finishSurvey()
	return nil
}

func (j *job) onWaits(payload []byte) error {
	var waits []wait
	if json.Unmarshal(payload, &waits) != nil {
		return errBadFrame
	}
	j.passWaits(waits)
	return nil
}

func (j *job) passWaits(waits []wait) {
	if j.parent == nil {
		j.survey.waits = append(j.survey.waits, waits...)
		return
	}
	text, _ := json.Marshal(waits) // The type cannot fail.
	j.parent.sendFrame(header{kind: frameWaits}, text)
}

// finishSurvey does nothing until all children have answered.
func (j *job) finishSurvey() {
	switch s := &j.survey; {
	case s.missing > 0:
	case j.parent != nil:
		text, _ := json.Marshal(s.sum) // The type cannot fail.
		j.parent.sendFrame(header{kind: frameTally}, text)
	case s.sum.Busy || s.sum.Sent != s.sum.Received || s.sum != s.last:
		s.last, s.repeats = s.sum, 0
	default:
		if s.repeats++; s.question == askWaits {
			j.onDeadlock(s.waits, s.repeats >= warnAfter)
		}
	}
}
