package srcp

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/srcp/srcp/internal/protocol/engine"
)

// Loan is a Message whose Data belongs to the endpoint.
type Loan struct {
	Message
	lease      *lease
	generation uint64
}

// lease is the memory behind a Loan and all its copies. It serves one loan after another.
type lease struct {
	// generation grows with each release, which leaves the other copies out of date.
	generation atomic.Uint64
	node       *node
	inPlace    engine.Loan
	// joined holds a message that did not lie in one piece.
	joined *[]byte
}

var (
	leases      = sync.Pool{New: func() any { return new(lease) }}
	joinBuffers = sync.Pool{New: func() any { return &[]byte{} }}
)

// Borrow is Recv without a buffer: it lends a message of any size, and most
// small ones without a copy. The Data is valid until Release, even past Close.
// Any number of loans may be out; they hold up no peer.
func (e *Endpoint) Borrow(ctx context.Context) (loan Loan, err error) {
	n := e.node
	n.Lock()
	defer n.Unlock()
	d, _, err := e.next(ctx, math.MaxInt, nil, new(engine.EarlyCopy))
	if err != nil {
		return loan, err
	}
	e.describe(&loan.Message, d, nil)
	l, _ := leases.Get().(*lease)
	l.node, loan.lease, loan.generation = n, l, l.generation.Load()
	var lent bool
	if loan.Data, l.inPlace, lent = n.Engine.Lend(d); !lent {
		l.joined, _ = joinBuffers.Get().(*[]byte)
		*l.joined = slices.Grow((*l.joined)[:0], d.Size)
		loan.Data = (*l.joined)[:d.Size:d.Size]
		n.take(d, loan.Data)
	}
	if loan.Event != EventData {
		loan.Data = nil
	}
	n.Advance()
	return loan, nil
}

// Release returns the Data for reuse. Releasing again does nothing, even through a copy
// of the Loan or from another goroutine. A loan that is never released is left to
// the garbage collector.
func (l *Loan) Release() {
	held := l.lease
	if held == nil || !held.generation.CompareAndSwap(l.generation, l.generation+1) {
		return
	}
	if held.joined != nil {
		joinBuffers.Put(held.joined)
	} else {
		held.node.Lock()
		held.node.Engine.Repay(held.inPlace)
		held.node.Unlock()
	}
	l.Data, held.node, held.joined, held.inPlace = nil, nil, nil, engine.Loan{}
	leases.Put(held)
}
