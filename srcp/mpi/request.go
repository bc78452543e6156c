package mpi

import (
	"context"
	"errors"
	"fmt"
)

// Status describes a message that was received or probed.
type Status struct {
	// Source is the sender's rank in the communicator, and Tag the one that it gave.
	Source, Tag int
	// Count is the number of elements that were sent.
	Count int
}

// Request is a send, receive or collective that is under way. It goes on while the program computes.
// Until Wait or Test says that it is over, its slice must not be changed, nor a receive's read.
type Request struct {
	// comm is nil if the request was over at once.
	comm *Comm
	pattern
	// elements is what remains to be sent or filled.
	elements

	// entry and order place a receive that has no message yet.
	entry entry[Request]
	order uint64
	// copiedTo is set for a send that is over, but may not be on the wire.
	copiedTo *peer
	// awaited counts the calls that wait for it.
	awaited int

	done   bool
	status Status
	err    error
}

// noMessage is the Status of a send, and of a receive from NoRank.
var noMessage = Status{Source: NoRank, Tag: AnyTag}

func finished(err error) *Request { return &Request{done: true, status: noMessage, err: err} }

func (r *Request) complete(err error) {
	r.done, r.err, r.bytes = true, err, nil
	r.comm.job.outstanding--
}

// over reports whether the request is done. First it fails a receive that no rank is left to satisfy.
func (r *Request) over() bool {
	if !r.done && r.entry.item != nil {
		if err := r.comm.checkSource(r.source); err != nil {
			r.comm.job.posted.remove(&r.entry)
			r.complete(err)
		}
	}
	return r.done
}

// Wait waits until the operation is over. It may be called again, with the same result.
func (r *Request) Wait() (Status, error) { return r.WaitContext(context.Background()) }

// finish is Wait for a request that the program has never seen, and that can so be used again.
// It needs the lock.
func (r *Request) finish() (Status, error) {
	if r.comm == nil {
		return r.status, r.err
	}
	status, err := r.wait(context.Background())
	if j := r.comm.job; j.err == nil {
		j.spare.put(r)
	}
	return status, err
}

// spareRequests keeps blocking calls from allocating, which on shared memory is a tenth of their time.
type spareRequests struct {
	count int
	list  [4]*Request
}

func (s *spareRequests) take() *Request {
	if s.count == 0 {
		return new(Request)
	}
	s.count--
	return s.list[s.count]
}

func (s *spareRequests) put(r *Request) {
	if s.count < len(s.list) {
		*r = Request{}
		s.list[s.count] = r
		s.count++
	}
}

func (r *Request) wait(ctx context.Context) (Status, error) {
	r.awaited++
	err := r.comm.job.awaitContext(ctx, r.over)
	if r.awaited--; err != nil {
		return noMessage, err
	}
	if p := r.copiedTo; p != nil {
		err := p.awaitSent(ctx)
		if err != nil && errors.Is(err, errGaveUp) {
			return noMessage, err
		}
		r.copiedTo, r.err = nil, err
	}
	return r.status, r.err
}

// Test is Wait, but reports false instead of waiting.
func (r *Request) Test() (status Status, done bool, err error) {
	if r == nil || r.comm == nil {
		status, err = r.Wait()
		return status, true, err
	}
	j := r.comm.job
	j.mu.Lock()
	defer j.mu.Unlock()
	// A rank that only tests may yet send itself the message that no other will.
	if j.poll(func() bool { return r.done || r.source != AnySource && r.over() }); r.done {
		return r.status, true, r.err
	}
	if j.err != nil {
		j.quiesce()
	}
	return noMessage, j.err != nil, j.err
}

func badRank(what string, rank, size int) error {
	return fmt.Errorf("mpi: the %s is %d, but the communicator's ranks are 0 to %d", what, rank, size-1)
}
