package engine

import (
	"cmp"
	"slices"
	"sort"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// bytesPerRange is the credit that pays for each range beyond wire.MaxRanges. It allows
// for the loss of every other full packet, and keeps a hostile peer's ranges small
// beside the bytes that it may send anyway.
const bytesPerRange = 2048

// heldRange is a run of bytes beyond a hole.
type heldRange struct {
	span
	// serial is that of the last change to it.
	serial uint64
}

// rangeSet is what a receiver holds beyond its first hole. An acknowledgement has room for
// wire.MaxRanges of them, and lists those that changed last, as TCP's SACK option does.
// The sender needs to hear of each packet only once.
type rangeSet struct {
	// held are in order and apart.
	held []heldRange
	// serial counts the changes, and listedAt is its value at the last acknowledgement.
	serial, listedAt uint64
	// unlisted counts the ranges that have changed since, or a few more.
	unlisted int
	// recent is the choice for an acknowledgement, or empty if that is out of date.
	recent []heldRange
}

func (r *rangeSet) len() int { return len(r.held) }

// listedLen is the number of ranges in an acknowledgement.
func (r *rangeSet) listedLen() int { return min(len(r.held), wire.MaxRanges) }

// add merges s into the set, unless that would make more than limit ranges.
func (r *rangeSet) add(s span, limit int) bool {
	first := sort.Search(len(r.held), func(i int) bool { return r.held[i].end >= s.start })
	last, counted := first, false
	for ; last < len(r.held) && r.held[last].start <= s.end; last++ {
		s = span{min(s.start, r.held[last].start), max(s.end, r.held[last].end)}
		counted = counted || r.held[last].serial > r.listedAt
	}
	if first == last && len(r.held) >= limit {
		return false
	}
	if r.serial++; !counted {
		r.unlisted++
	}
	r.held, r.recent = slices.Replace(r.held, first, last, heldRange{s, r.serial}), r.recent[:0]
	return true
}

// join removes the ranges that the bytes below received reach, and returns their end.
func (r *rangeSet) join(received position) position {
	joined := 0
	for ; joined < len(r.held) && r.held[joined].start <= received; joined++ {
		received = max(received, r.held[joined].end)
	}
	if joined > 0 {
		r.held, r.recent = slices.Delete(r.held, 0, joined), r.recent[:0]
	}
	return received
}

// overdue reports whether one more change could keep a range out of every acknowledgement.
func (r *rangeSet) overdue() bool { return r.unlisted >= wire.MaxRanges }

// list returns the ranges for an acknowledgement that is being sent, in order.
func (r *rangeSet) list() []heldRange {
	r.listedAt, r.unlisted = r.serial, 0
	if len(r.held) <= wire.MaxRanges {
		return r.held
	}
	if len(r.recent) == 0 {
		r.recent = append(r.recent, r.held...)
		slices.SortFunc(r.recent, func(a, b heldRange) int { return cmp.Compare(b.serial, a.serial) })
		r.recent = r.recent[:wire.MaxRanges]
		slices.SortFunc(r.recent, func(a, b heldRange) int { return cmp.Compare(a.start, b.start) })
	}
	return r.recent
}
