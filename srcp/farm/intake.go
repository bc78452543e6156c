package farm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

// readAhead is how many bytes of unfinished items are read from a Source while some wait for a worker.
const readAhead = 16 << 20

// intake is the job's items, as far as they are known.
type intake struct {
	// known counts the items so far, and admitted those that have gone to the schedule or come from the journal.
	known, admitted int
	// ended is set once there are no more, with sourceErr if that is because the Source has failed.
	ended     bool
	sourceErr error
	// stored is the journal's records that have not been admitted, in order.
	stored []storedRecord

	arrivals *queue[arrival]
	inputs   inputStore
}

type arrival struct {
	input []byte
	err   error
}

// next returns the input of the given item from the Source.
func (j *Job) next(ctx context.Context, item int) ([]byte, error) {
	input, err := j.Source(ctx)
	switch {
	case err != nil:
		return nil, err
	case item >= schedule.MaxItems:
		return nil, fmt.Errorf("the job has more than %d items", schedule.MaxItems)
	}
	return input, checkInput(item, input)
}

func (j *Job) feed(ctx context.Context, arrivals *queue[arrival]) {
	for item := 0; ctx.Err() == nil; item++ {
		input, err := j.next(ctx, item)
		if arrivals.put(ctx, arrival{input, err}, len(input)); err != nil {
			return
		}
	}
}

// arrived is nil while no more input is wanted.
func (r *run) arrived() <-chan struct{} {
	if r.ended || r.farm.Failure() != nil || r.inputs.bytes > readAhead && r.farm.Pending() {
		return nil
	}
	return r.arrivals.ready
}

func (r *run) takeArrivals() error {
	for _, a := range r.arrivals.take() {
		if r.ended = a.err != nil; !r.ended {
			r.inputs.add(r.known, a.input)
			r.known++
		} else if !errors.Is(a.err, io.EOF) {
			r.sourceErr = a.err
		}
	}
	return r.admit()
}

// input is nil if the job has none. For a Source, it knows only the unfinished items.
func (r *run) input(item int) []byte {
	if r.job.Input != nil {
		return r.job.Input(item)
	}
	return r.inputs.get(item)
}

func (r *run) forgetInputs(items schedule.Range) {
	for item := items.From; item < items.To && r.job.Source != nil; item++ {
		r.inputs.forget(item)
	}
}

// admit gives the known items to the reorder buffer if the journal has their results, and otherwise to the schedule.
func (r *run) admit() error {
	todo := func(end int) {
		if end > r.admitted {
			r.farm.Add(schedule.Range{From: r.admitted, To: end})
			r.admitted = end
		}
	}
	for ; len(r.stored) > 0 && r.stored[0].To <= r.known; r.stored = r.stored[1:] {
		s := r.stored[0]
		if r.journal.hasDigests() && s.digest != r.digest(s.Range) {
			return r.journal.wrap(otherInput(s.Range))
		}
		todo(s.From)
		r.add(entry{Range: s.Range, stored: s.body})
		r.forgetInputs(s.Range)
		r.admitted, r.done, r.resumed = s.To, r.done+s.Len(), r.resumed+s.Len()
	}
	switch {
	case len(r.stored) == 0:
		todo(r.known)
	case r.ended && r.sourceErr == nil:
		return r.journal.wrap(otherInput(r.stored[0].Range))
	case r.resumed > 0:
		// Until one record has matched, the journal may be another job's, and must not be added to.
		todo(min(r.known, r.stored[0].From))
	}
	return nil
}

func otherInput(items schedule.Range) error {
	return fmt.Errorf("it belongs to another job, or the input has changed in lines %d to %d, which have results: "+
		"change only items that failed, and keep the rest in place; or name a new file", items.From+1, items.To)
}

// inputDigest ties a record to the input from which it was computed.
type inputDigest [16]byte

func (r *run) digest(items schedule.Range) inputDigest {
	d := digester{Hash: sha256.New()}
	for item := items.From; item < items.To && r.job.hasInput(); item++ {
		d.addBytes(r.input(item))
	}
	return inputDigest(d.Sum(nil))
}
