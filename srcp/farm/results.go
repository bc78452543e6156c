package farm

import (
	"time"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

// handle takes a core's status or departure. Its errors are the coordinator's own.
func (r *run) handle(e *event) error {
	c := e.core
	defer e.payload.close()
	switch {
	case e.fault != nil:
		return e.fault
	case e.gone:
		r.leave(c, e.at)
		return nil
	case c.expelled:
		return nil
	case c.Worker == nil:
		r.join(c)
	}
	if c.Condition = e.Condition; c.HasSensor {
		c.report.Hottest = higher(c.report.Hottest, e.Celsius)
	}
	if !e.Finished && e.End == 0 && e.payload.size == 0 {
		return nil
	}
	body, err := e.payload.bytes()
	if err != nil {
		return scratchError{err}
	}
	o, intact := parseBody(body)
	if !c.accepts(&e.status, &o, intact) {
		c.expel()
		return nil
	}
	if e.End > 0 {
		r.farm.Trim(c.Worker, e.End)
		c.chunk.To = e.End
	}
	if e.Finished {
		c.report.Busy += e.at - c.startedAt
	}
	switch {
	case e.Failure != "":
		r.takeFailure(e, body)
	case !intact:
	case !e.Finished:
		if c.chunk.From = o.To; r.farm.Advance(e.at, c.Worker, o.Len()) {
			return r.takeResults(e, o.Range, body)
		}
	case r.farm.Complete(e.at, c.Worker):
		c.report.Chunks++
		return r.takeResults(e, o.Range, body)
	default:
		c.report.Lost++
	}
	return nil
}

// accepts reports whether a status about a chunk follows the protocol.
func (c *core) accepts(s *status, o *outcome, hasOutcome bool) bool {
	left := c.chunk
	if s.End != 0 {
		left.To = s.End
	}
	switch {
	case !c.Busy() || left.Len() < 1 || left.To > c.chunk.To || s.Failure != "" && !s.Finished:
		return false
	case !hasOutcome:
		return !s.Finished || s.Failure != ""
	case len(s.Times) != 0 && len(s.Times) != o.Len():
		return false
	case s.Finished:
		return o.Range == left
	}
	return o.From == left.From && o.To < left.To
}

func (r *run) takeResults(e *event, items schedule.Range, body []byte) (err error) {
	result := entry{Range: items, body: body}
	if r.journal != nil {
		if result.stored, err = r.journal.append(body, r.digest(items)); err != nil {
			return err
		}
	}
	r.add(result)
	r.noteResultSize(len(body), items.Len())
	e.report.Items += items.Len()
	r.done += items.Len()
	r.logAttempts(e, items, false)
	r.forgetInputs(items)
	return nil
}

// takeFailure gets the body of a record with what the item wrote before it failed, if the worker sent one.
func (r *run) takeFailure(e *event, body []byte) {
	items := e.chunk
	e.Failure = brief(e.Failure)
	verdict := r.farm.Fail(e.at, e.Worker, e.Failure)
	if verdict == schedule.Ignored {
		e.report.Lost++
		return
	}
	if e.report.Failed++; items.Len() == 1 {
		r.logAttempts(e, items, verdict == schedule.Final)
	}
	if verdict != schedule.Final {
		return
	}
	if r.failed++; r.job.KeepGoing {
		if _, intact := parseBody(body); !intact {
			body = encodeBody(outcome{items, [][]byte{nil}})
		}
		failure := &ItemError{Item: items.From, Attempts: r.job.Attempts, Worker: e.report.Name, Reason: e.Failure}
		r.add(entry{Range: items, body: body, failure: failure})
	}
	r.forgetInputs(items)
}

func (r *run) logAttempts(e *event, items schedule.Range, final bool) {
	if r.job.OnAttempt == nil {
		return
	}
	a := Attempt{Worker: e.report.Name, Start: r.began.Add(e.startedAt), Took: e.at - e.startedAt, Failure: e.Failure, ExitCode: e.ExitCode, Final: final}
	for item := items.From; item < items.To; item++ {
		if i := item - items.From; i < len(e.Times) {
			a.Start, a.Took = r.began.Add(e.startedAt+e.Times[i].Start), e.Times[i].Took
		}
		a.Item = Item{Index: item, Input: r.input(item)}
		r.job.OnAttempt(a)
	}
}

func (r *run) tellLate(now time.Duration) {
	for _, c := range r.cores {
		if items, waited, late := r.farm.Overdue(now, c.Worker); late && r.job.OnLate != nil {
			r.job.OnLate(Late{From: items.From, To: items.To, Input: r.input(items.From), Worker: c.report.Name, Waited: waited})
		}
	}
}
