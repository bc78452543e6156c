package farm

import (
	"errors"
	"fmt"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

const (
	// reorderMemory is how many bytes of results wait for their turn in memory. The rest wait in a file.
	reorderMemory = 32 << 20
	// maxSpill is the size of that file at which no later items are handed out, unless it is the journal.
	maxSpill = 4 << 30
)

// entry is a record's body that waits for its turn, in memory or in a file.
type entry struct {
	schedule.Range
	body   []byte
	stored extent
	// failure is set for an item that has failed for good.
	failure *ItemError
}

// reorderBuffer puts results in order.
type reorderBuffer struct {
	// next is the first item not yet delivered, and early holds the entries past it, by their first item.
	next  int
	early map[int]entry
	// highest is the first item of the last entry, and held the bytes in memory.
	highest, held int

	// spill has spillSize bytes, and spilled entries that are still needed.
	spill     *scratchFile
	spillSize int64
	spilled   int
}

func (l *reorderBuffer) add(e entry) {
	if e.From != l.next && l.held+len(e.body) > reorderMemory && e.body != nil && (e.stored.file != nil || l.store(&e)) {
		e.body = nil
	}
	l.early[e.From], l.highest, l.held = e, max(l.highest, e.From), l.held+len(e.body)
}

// store writes an entry to the spill file. If it cannot, the entry stays in memory and horizon pushes back.
func (l *reorderBuffer) store(e *entry) (ok bool) {
	var err error
	if l.spill == nil {
		l.spill, err = newScratchFile()
	}
	if err == nil {
		_, err = l.spill.WriteAt(e.body, l.spillSize)
	}
	if err == nil {
		e.stored = extent{l.spill, l.spillSize, len(e.body)}
		l.spillSize, l.spilled = l.spillSize+int64(len(e.body)), l.spilled+1
	}
	return err == nil
}

// horizon returns the item from which none should be handed out for want of room, or zero.
func (l *reorderBuffer) horizon() int {
	if l.held > reorderMemory || l.spillSize > maxSpill {
		return l.highest
	}
	return 0
}

// deliver passes on all that is in order.
func (l *reorderBuffer) deliver(receive func(Result) error) error {
	for e, ok := l.early[l.next]; ok; e, ok = l.early[l.next] {
		o, err := l.remove(e)
		if err != nil {
			return fmt.Errorf("farm: cannot read back the result of item %d: %w", e.From, err)
		}
		for _, part := range o.parts {
			r := Result{From: l.next, To: l.next + o.Len()/len(o.parts), Data: part, Failure: e.failure}
			if err := receive(r); err != nil {
				return err
			}
			l.next = r.To
		}
	}
	return nil
}

func (l *reorderBuffer) remove(e entry) (o outcome, err error) {
	delete(l.early, e.From)
	if l.held -= len(e.body); e.body == nil {
		if e.body, err = e.stored.read(); err != nil {
			return o, err
		}
	}
	if e.stored.file == l.spill {
		if l.spilled--; l.spilled == 0 {
			l.spill.discard()
			l.spill, l.spillSize = nil, 0
		}
	}
	o, ok := parseBody(e.body)
	if !ok || o.Range != e.Range {
		return o, errors.New("its file has been changed")
	}
	return o, nil
}
