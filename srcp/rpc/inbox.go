package rpc

import (
	"fmt"
	"slices"
	"sync"
)

const (
	// initialCredit lets most requests and replies go without waiting for any.
	initialCredit = 128 << 10
	// window is how far a sender may get ahead of a reader. It outlasts a reader's wait for a processor.
	window = 2 << 20
	// spareBuffers is how many small ones a stream keeps for its next messages.
	spareBuffers = 8
	// largestPooled is the most that goes to largeBuffers.
	largestPooled = 128 << 10
)

// largeBuffers are shared, so that a stream that has gone quiet keeps none.
var largeBuffers sync.Pool

// inbox is the messages that have come for one end of a call, and the credit for more.
type inbox struct {
	// whole are those from index next on. first saves a server's unary calls an allocation.
	whole []message
	first [1]message
	next  int
	// partial is the message that lacks missing bytes.
	partial message
	missing int
	spare   [][]byte
	// received is the cost of all frames so far, unread that of the whole messages, and limit the sender's credit.
	received, unread, limit uint64
	ended                   bool
}

type message struct {
	data []byte
	cost uint64
}

func (in *inbox) empty() bool { return in.next == len(in.whole) }

// held is the cost of what it holds.
func (in *inbox) held() uint64 { return in.unread + in.partial.cost }

// add takes a frame with data. It fails with ErrProtocol, or with a *failure that is only the call's.
func (in *inbox) add(f *frame, maxMessage int) error {
	in.received += cost(len(f.payload))
	if in.ended || in.received > in.limit || f.begins && in.missing > 0 {
		return ErrProtocol
	}
	if f.begins {
		if int64(f.size) > int64(maxMessage) {
			return tooLarge(f.size, maxMessage)
		}
		in.missing, in.partial.data = int(f.size), in.buffer(len(f.payload))
	}
	if len(f.payload) > in.missing || f.last && len(f.payload) < in.missing {
		return ErrProtocol
	}
	if in.ended = f.last; !f.begins && in.missing == 0 {
		return nil
	}
	// Memory follows the bytes that have come, and not the size that the sender claims.
	m := &in.partial
	if cap(m.data)-len(m.data) < len(f.payload) {
		m.data = slices.Grow(m.data, min(in.missing, 3*len(m.data)+2*maxPayload))
	}
	m.data, m.cost = append(m.data, f.payload...), m.cost+cost(len(f.payload))
	if in.missing -= len(f.payload); in.missing == 0 {
		in.whole, in.unread, in.partial = append(in.whole, *m), in.unread+m.cost, message{}
	}
	return nil
}

func tooLarge(size uint32, maxMessage int) *failure {
	return &failure{codeTooLarge, fmt.Sprintf("%d bytes, and the receiver's MaxMessage is %d", size, maxMessage)}
}

// buffer returns room for a message whose first frame has size bytes, or nil.
func (in *inbox) buffer(size int) (b []byte) {
	if last := len(in.spare) - 1; last >= 0 {
		b, in.spare[last], in.spare = in.spare[last], nil, in.spare[:last]
	} else if size >= largePayload {
		if pooled, ok := largeBuffers.Get().(*[]byte); ok {
			b = *pooled
		}
	}
	return b[:0]
}

// offer has the next message use b.
func (in *inbox) offer(b []byte) {
	if cap(b) > 0 && len(in.spare) < spareBuffers {
		in.spare = append(in.spare, b)
	}
}

// recycle takes a message that the program has finished with.
func (in *inbox) recycle(b []byte) {
	if cap(b) < largePayload {
		in.offer(b)
	} else if cap(b) <= largestPooled {
		largeBuffers.Put(new(b))
	}
}

// take needs a message to be there.
func (in *inbox) take() message {
	m := in.whole[in.next]
	in.whole[in.next], in.next, in.unread = message{}, in.next+1, in.unread-m.cost
	if 2*in.next >= len(in.whole) {
		in.whole, in.next = slices.Delete(in.whole, 0, in.next), 0
	}
	return m
}

// creditDue returns a new limit that a reader should announce, or zero. A message that the
// reader is waiting for does not count against the window, however long it is.
func (in *inbox) creditDue() uint64 {
	limit := in.received + window
	if !in.empty() {
		limit -= in.held()
	}
	if in.ended || in.received < initialCredit/4 || limit < in.limit+window/4 {
		return 0
	}
	return limit
}
