package engine

import (
	"fmt"
	"math"
	"time"

	"github.com/srcp/srcp/internal/protocol/wire"
)

// sendQueue is how much a session takes before Queue reports ErrFull, apart from
// the message that crosses the line.
const sendQueue = maxWindow

// sender is the sending side of a session: the queue of ordered bytes, what is held back
// to share packets, and the memory that it may use. It builds no packets.
//
//	acknowledged │ in flight │ not yet sent │
//	           acked        next           end
type sender struct {
	buffer buffer
	// memory is the engine's pool for send queues, and origin is Config.Origin.
	memory           *sendMemory
	origin           int64
	acked, next, end position
	// submitted is where end stood at the last Submit.
	submitted position
	// room is the rest of the page from end on, if a short message may simply go there.
	room []byte
	// unfilled is the first byte that Fill has yet to supply. Both next and acked
	// may be beyond it.
	unfilled position
	// missing is what QueuePiece has yet to add of a message.
	missing int
	charges charges
	// abandoned is where acked stood when the session stopped.
	abandoned position
	// limit is the end of the peer's credit. After a Yield, only acknowledgements
	// of packet yielded or later may raise it.
	limit   position
	yielded number
	// suspended is set while the peer is not trusted with more.
	suspended bool
	// lost is what must be sent again, oldest first.
	lost queue[span]

	messages, confirmed int64
	maxMessage          int
	// ended and receipted are set once those records are queued.
	ended, receipted bool

	// heldUntil is when the bytes that do not fill a batch will be sent anyway.
	heldUntil Time
	// batchPayload is the data in a full batch.
	batchPayload int
	// noHold starts as Config.NoHold.
	noHold bool
	// hurry asks for an acknowledgement of the queue's last packet.
	hurry bool
	// unasked counts the bytes sent since a packet asked for an acknowledgement.
	unasked int
	stall   stall
	// movedAt is when the peer last took bytes, or was sent some after it had taken all.
	movedAt Time
}

func newSender(empty buffer, memory *sendMemory, c *Config) sender {
	start := empty.base
	return sender{
		buffer: empty, memory: memory, origin: c.Origin,
		acked: start, next: start, end: start, submitted: start, unfilled: filled, abandoned: math.MaxInt64,
		limit: start + initialCredit, maxMessage: c.MaxMessage,
		heldUntil: Never, batchPayload: basePacket, noHold: c.NoHold,
	}
}

func (o *sender) queued() int { return int(o.end - o.acked) }

// unconfirmed is how many of the last messages the peer has not acknowledged.
func (o *sender) unconfirmed() int { return int(o.messages - o.confirmed) }

// allSent reports whether there is nothing to send, for the first time or again.
func (o *sender) allSent() bool { return o.next == o.end && o.lost.len() == 0 }

// limitMessages takes the peer's MaxMessage.
func (o *sender) limitMessages(peerMax uint32) {
	o.maxMessage = int(min(uint32(o.maxMessage), peerMax))
}

// view returns some of the bytes from at on. Those from unfilled on are in uncopied.
func (o *sender) view(at position, uncopied []byte) []byte {
	if at >= o.unfilled {
		return uncopied[at-o.unfilled:]
	}
	view := o.buffer.view(at)
	return view[:min(position(len(view)), o.unfilled-at)]
}

// refusal returns nil if only memory could keep a message from being queued. ownMax is
// this endpoint's Config.MaxMessage.
func (o *sender) refusal(size, ownMax int) error {
	switch {
	case size > ownMax:
		return tooLarge(size, "this endpoint's", ownMax)
	case size > o.maxMessage:
		return tooLarge(size, "the peer's", o.maxMessage)
	case o.ended:
		return ErrEnded
	case o.queued() >= sendQueue, o.missing > 0:
		return ErrFull
	}
	return nil
}

func tooLarge(size int, whose string, limit int) error {
	return fmt.Errorf("%w: %d bytes, and %s Config.MaxMessage is %d", ErrTooLarge, size, whose, limit)
}

// countMessage is called once for each message that is committed to the queue.
func (o *sender) countMessage() { o.messages++ }

// claim reports whether the End or the Receipt is yet to be queued. If so, it must be.
func (o *sender) claim(r wire.Record) (first bool) {
	if r == wire.RecordEnd {
		first, o.ended = !o.ended, true
	} else {
		first, o.receipted = !o.receipted, true
	}
	return first
}

// append queues a record, followed by msg. open says whether the session is.
func (o *sender) append(r wire.Record, msg []byte, open bool) {
	size := len(msg)
	o.room = nil
	if room := o.buffer.room(o.end); len(room) >= wire.MaxRecordSize+size {
		size = len(append(r.Append(room[:0]), msg...))
		if open && !o.ended && o.maxMessage >= wire.MaxShortMessage {
			o.room = room[size:]
		}
	} else {
		var encoded [wire.MaxRecordSize]byte
		prefix := r.Append(encoded[:0])
		o.buffer.write(o.end, prefix)
		o.buffer.write(o.end+position(len(prefix)), msg)
		size += len(prefix)
	}
	o.extend(size)
}

// extend moves the end of the queue, and charges the pool for it.
func (o *sender) extend(size int) {
	o.end += position(size)
	o.memory.sending += size
}

// expand returns the counts in an acknowledgement at their full width.
func (o *sender) expand(d *wire.Data) (acked position, confirmed int64) {
	return wire.Expand(d.Received, o.acked), o.expandMessages(d.Messages)
}

func (o *sender) expandMessages(low wire.Low) int64 {
	return wire.Expand(low, o.origin+o.confirmed) - o.origin
}

// plausible reports whether the bytes and messages that d acknowledges fit what was sent.
func (o *sender) plausible(d *wire.Data) bool {
	acked, confirmed := o.expand(d)
	highest := acked
	if len(d.Ranges) > 0 {
		highest += position(d.Ranges[len(d.Ranges)-1].End)
	}
	return acked >= o.acked && highest <= o.next && confirmed >= o.confirmed && confirmed <= min(o.messages, int64(acked)-o.origin) &&
		(acked != o.end || confirmed == o.messages) && d.Window <= math.MaxInt32
}

// takeWindow takes the credit in an acknowledgement, and reports whether that also covers new bytes.
func (o *sender) takeWindow(now Time, acked position, window uint32, largest number) (advanced bool) {
	if largest >= o.yielded && !o.suspended {
		o.limit = max(acked+position(window), o.next)
	}
	if advanced = acked > o.acked; advanced {
		o.movedAt = now
	}
	return advanced
}

// suspend keeps new bytes from being sent, by forgetting the peer's credit. Its next
// acknowledgement after resume brings that back.
func (o *sender) suspend() { o.suspended, o.limit = true, o.next }

func (o *sender) resume() { o.suspended = false }

// confirm takes the peer's count of our messages.
func (o *sender) confirm(messages int64) { o.confirmed = messages }

// free drops the bytes below acked.
func (o *sender) free(acked position) {
	o.refund(int(acked - o.acked))
	o.acked = acked
	o.buffer.keep(span{acked, o.end})
	if o.queued() == 0 {
		o.hurry, o.room = false, nil
	}
}

// abandon notes how far the peer had got, before the rest is freed unacknowledged.
func (o *sender) abandon() { o.abandoned = min(o.abandoned, o.acked) }

// stop follows the freeing of the whole queue.
func (o *sender) stop(now Time, c *Counters) {
	o.next, o.unfilled, o.lost, o.buffer.pages = o.end, filled, queue[span]{}, queue[*page]{}
	o.stall.set(now, noObstacle, c)
}

// trim gives back the memory of empty queues.
func (o *sender) trim() {
	o.lost.trim()
	o.buffer.pages.trim()
}

// stalledFor is for how long the peer has taken none of the bytes that wait for it.
func (o *sender) stalledFor(now Time) time.Duration {
	if o.queued() == 0 || o.next == o.acked && o.next < o.limit {
		return 0
	}
	return now.Sub(o.movedAt)
}
