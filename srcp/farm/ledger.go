package farm

import (
	"errors"
	"maps"
	"slices"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

// outcome is the results of a chunk: a part for each item, or one for all.
type outcome struct {
	schedule.Range
	parts [][]byte
}

func (o *outcome) wellFormed() bool {
	return o.Len() > 0 && (len(o.parts) == 1 || len(o.parts) == o.Len())
}

// ledger puts outcomes in order.
type ledger struct {
	// next is the first item not yet delivered, and early holds the outcomes past it, by their first item.
	next  int
	early map[int]outcome
	done  int
}

func (l *ledger) add(o outcome) {
	l.early[o.From] = o
	l.done += o.Len()
}

// deliver passes on all that is in order.
func (l *ledger) deliver(receive func(Result) error) error {
	for o, ok := l.early[l.next]; ok; o, ok = l.early[l.next] {
		delete(l.early, l.next)
		for _, part := range o.parts {
			r := Result{l.next, l.next + o.Len()/len(o.parts), part}
			if err := receive(r); err != nil {
				return err
			}
			l.next = r.To
		}
	}
	return nil
}

var errOverlap = errors.New("it holds results that overlap, or lie outside the job")

// gaps returns the items that have no outcome.
func (l *ledger) gaps(items int) (gaps []schedule.Range, err error) {
	at := l.next
	for _, from := range slices.Sorted(maps.Keys(l.early)) {
		if from < at {
			return nil, errOverlap
		} else if from > at {
			gaps = append(gaps, schedule.Range{From: at, To: from})
		}
		at = l.early[from].To
	}
	if at < items {
		gaps = append(gaps, schedule.Range{From: at, To: items})
	}
	return gaps, nil
}
