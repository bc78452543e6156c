package engine

import (
	"fmt"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// receiver is the receiving side of a session: the ordered bytes as they are reassembled,
// the credit for more, and the acknowledgements that are owed.
//
//	taken │ whole records │ part of one │ holes and ranges │
//	    read           parsed       received
type receiver struct {
	buffer                 buffer
	read, parsed, received position
	// origin is where those began.
	origin position
	// needed is how far received must get before another record can be whole.
	needed position
	// copiedEarly is the end of the last step that any EarlyCopy took.
	copiedEarly position
	// ranges are the bytes held beyond received.
	ranges rangeSet
	// newest is the highest packet number seen, and newestData the highest of a
	// data packet, which a probe in another medium may always overtake.
	newest, newestData number

	// complete counts the messages below parsed, and taken those that the
	// application has read to their end.
	complete, taken int64
	// rest is what a stream has left of the message that it is reading.
	rest int
	// ended and receipt are set once those records have arrived.
	ended, receipt bool
	// discarding is set once the application will read no more.
	discarding bool
	// openedEvent and endedEvent are the events still to deliver.
	openedEvent, endedEvent bool

	acks   acknowledger
	credit credit
}

func newReceiver(empty buffer, memory *receiveMemory) receiver {
	start, first := empty.base, number(empty.base)
	return receiver{
		buffer: empty, origin: start, read: start, parsed: start, received: start, needed: start + 1,
		newest: first, newestData: first,
		acks:   acknowledger{largest: first, reported: first, dueAt: Never, gapAt: Never},
		credit: credit{memory: memory, limit: start + initialCredit, advertised: start + initialCredit, reviewAt: start + creditStep},
	}
}

func (r *receiver) highest() position {
	if n := r.ranges.len(); n > 0 {
		return r.ranges.held[n-1].end
	}
	return r.received
}

func (r *receiver) queued() int { return int(r.highest() - r.read) }

func (r *receiver) hasHoles() bool { return r.ranges.len() > 0 }

func (r *receiver) hasDelivery() bool { return r.read < r.parsed || r.openedEvent || r.endedEvent }

// stale reports whether packet n is a duplicate of the newest, or too late to be placed.
func (r *receiver) stale(n number) bool { return n == r.newest || n <= r.newest-maxLateness }

// noteNewest takes the highest packet number yet.
func (r *receiver) noteNewest(now Time, n number) {
	if n != r.newest+1 {
		r.acks.noteGap(now)
	}
	r.newest = n
}

// store takes a payload that lies within the credit, and counts it in c if it is dropped.
// It reports whether a record may have become whole.
func (r *receiver) store(start position, payload []byte, placed bool, c *Counters) bool {
	end := start + position(len(payload))
	switch {
	case end <= r.received:
		c.Drops[DropDuplicate]++
	case start <= r.received:
		if !placed {
			r.buffer.write(r.received, payload[r.received-start:])
		}
		r.received = r.ranges.join(end)
		return r.received >= r.needed
	case r.ranges.add(span{start, end}, wire.MaxRanges+int(r.credit.advertised-r.received)/bytesPerRange):
		r.buffer.write(start, payload)
	default:
		c.Drops[DropOverflow]++
	}
	return false
}

// badRecord is a record for which the session must be closed.
type badRecord struct {
	status wire.Status
	cause  error
	detail string
}

// passRecords moves parsed past the whole records, up to the first bad one. sentEnd says
// whether our own direction has ended.
func (r *receiver) passRecords(c *Config, sentEnd bool) *badRecord {
	for {
		r.passSmall(c.MaxMessage)
		r.needed = r.received + 1
		if r.parsed == r.received {
			return nil
		}
		record, prefix, err := r.buffer.record(span{r.parsed, r.received})
		if err == nil && prefix == 0 {
			return nil
		}
		size, isMessage := record.MessageSize()
		if err != nil || !r.mayFollow(record, c.Kind == wire.Stream, sentEnd) {
			return &badRecord{wire.StatusViolation, ErrProtocol, "a malformed record"}
		}
		if !isMessage {
			r.ended, r.receipt = r.ended || record == wire.RecordEnd, r.receipt || record == wire.RecordReceipt
			r.parsed += position(prefix)
			continue
		}
		if size > int64(c.MaxMessage) {
			detail := fmt.Sprintf("a message of %d bytes; the receiver's Config.MaxMessage is %d", size, c.MaxMessage)
			return &badRecord{wire.StatusTooLarge, ErrTooLarge, detail}
		}
		if r.needed = r.parsed + position(prefix) + position(size); r.needed > r.received {
			return nil
		}
		r.parsed = r.needed
		r.complete++
	}
}

// mayFollow reports whether record is allowed at this point. End and Receipt are for
// streams, and come once each.
func (r *receiver) mayFollow(record wire.Record, stream, sentEnd bool) bool {
	switch record {
	case wire.RecordEnd:
		return stream && !r.ended
	case wire.RecordReceipt:
		return stream && sentEnd && !r.receipt
	}
	return !r.ended
}

// free drops the bytes below read.
func (r *receiver) free(read position) {
	r.read = read
	r.buffer.keep(span{read, r.highest()})
}

// countTaken follows the reading or discarding of one message.
func (r *receiver) countTaken() { r.taken++ }

// copyNext copies to buf what fits of a stream's next record. It returns the number of bytes,
// and the position up to which they may be freed.
func (r *receiver) copyNext(buf []byte) (n int, read position) {
	start := r.read
	if r.rest == 0 {
		var isMessage bool
		if start, r.rest, isMessage = r.head(); !isMessage {
			r.rest = 0
			return 0, start
		}
	}
	n = min(r.rest, len(buf))
	r.buffer.read(start, buf[:n])
	if r.rest -= n; r.rest == 0 {
		r.taken++
	}
	return n, start + position(n)
}

// setEvent says whether an event, other than a message, is still to be delivered.
func (r *receiver) setEvent(event Event, due bool) {
	if due = due && !r.discarding; event == EventOpened {
		r.openedEvent = due
	} else {
		r.endedEvent = due
	}
}

// stopReading notes that the application will take no more messages or events.
func (r *receiver) stopReading() { r.discarding, r.openedEvent, r.endedEvent = true, false, false }

// disownUnread stops counting the unread messages as delivered.
func (r *receiver) disownUnread() { r.complete = r.taken }

// delivered is how many messages the application has read, or still can.
func (r *receiver) delivered() int64 {
	if r.discarding {
		return r.taken
	}
	return r.complete
}

// peerDone takes a Close with the status Done, which implies End, and a Receipt if the peer
// took everything.
func (r *receiver) peerDone(tookAll bool) { r.ended, r.receipt = true, r.receipt || tookAll }

// dropPartial gives up the bytes that can no longer become a message.
func (r *receiver) dropPartial() {
	r.received, r.ranges = r.parsed, rangeSet{}
	r.buffer.cut(span{r.read, r.parsed})
}

// trim gives back the memory of an empty buffer.
func (r *receiver) trim() { r.buffer.pages.trim() }

// retire frees the buffer for good.
func (r *receiver) retire() {
	r.buffer.keep(span{})
	r.buffer.pages = queue[*page]{}
}
