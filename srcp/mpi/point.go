package mpi

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
)

const (
	// AnySource lets a receive or a probe match every source.
	AnySource = -1
	// AnyTag lets it match every tag.
	AnyTag = -1
	// NoRank stands for a neighbour that does not exist, as MPI_PROC_NULL does. Sending to it
	// and receiving from it succeed at once, and do nothing.
	NoRank = -2
	// MaxTag is the largest tag. The smallest is 0.
	MaxTag = math.MaxInt32
)

// Send sends data to a rank, which may be this one. When it returns, data may be reused and
// the message is on the wire. It may wait until the matching receive has started.
func Send[T any](c *Comm, data []T, to, tag int) error {
	e, err := elementsOf(data)
	if err = cmp.Or(err, c.checkSend(to, tag)); err != nil {
		return err
	}
	c.job.mu.Lock()
	defer c.job.mu.Unlock()
	c.readCredit(len(e.bytes), to)
	_, err = c.startSend(c.space, e, to, tag).finish()
	return err
}

// Recv waits for a message and puts it at the start of buf. One that is too long or of
// another type is consumed, with ErrTruncated or ErrType: buf is then untouched, and the
// Status still describes the message.
func Recv[T any](c *Comm, buf []T, from, tag int) (Status, error) {
	e, err := elementsOf(buf)
	if err = cmp.Or(err, c.checkReceive(from, tag)); err != nil {
		return noMessage, err
	}
	c.job.mu.Lock()
	defer c.job.mu.Unlock()
	return c.startReceive(c.space, e, from, tag).finish()
}

// Isend starts a Send, and never waits. The Request reports any error.
func Isend[T any](c *Comm, data []T, to, tag int) *Request {
	e, err := elementsOf(data)
	if err = cmp.Or(err, c.checkSend(to, tag)); err != nil {
		return finished(err)
	}
	c.job.mu.Lock()
	defer c.job.mu.Unlock()
	c.readCredit(len(e.bytes), to)
	r := c.startSend(c.space, e, to, tag)
	c.job.armReadTimer()
	return r
}

// Irecv starts a Recv, and never waits. The Request reports any error.
func Irecv[T any](c *Comm, buf []T, from, tag int) *Request {
	e, err := elementsOf(buf)
	if err = cmp.Or(err, c.checkReceive(from, tag)); err != nil {
		return finished(err)
	}
	c.job.mu.Lock()
	defer c.job.mu.Unlock()
	r := c.startReceive(c.space, e, from, tag)
	c.job.armReadTimer()
	return r
}

// Sendrecv sends and receives at once, so a ring of ranks can all call it. data and buf must
// not overlap.
func Sendrecv[S, R any](c *Comm, data []S, to, sendTag int, buf []R, from, recvTag int) (Status, error) {
	out, outErr := elementsOf(data)
	in, inErr := elementsOf(buf)
	if err := cmp.Or(outErr, inErr, c.checkSend(to, sendTag), c.checkReceive(from, recvTag)); err != nil {
		return noMessage, err
	}
	c.job.mu.Lock()
	defer c.job.mu.Unlock()
	// The send comes first, since that is what the other rank is waiting for.
	c.readCredit(len(out.bytes), to)
	sending := c.startSend(c.space, out, to, sendTag)
	status, err := c.startReceive(c.space, in, from, recvTag).finish()
	_, sendErr := sending.finish()
	return status, cmp.Or(err, sendErr)
}

// Probe waits for a message, and describes it without receiving it.
func (c *Comm) Probe(from, tag int) (Status, error) {
	return c.ProbeContext(context.Background(), from, tag)
}

// ProbeContext is Probe, but gives up when ctx ends, with an error that matches the context's.
func (c *Comm) ProbeContext(ctx context.Context, from, tag int) (Status, error) {
	status, _, err := c.probe(ctx, from, tag, true)
	return status, err
}

// Iprobe is Probe, but reports false instead of waiting.
func (c *Comm) Iprobe(from, tag int) (status Status, found bool, err error) {
	return c.probe(context.Background(), from, tag, false)
}

func (c *Comm) probe(ctx context.Context, from, tag int, block bool) (Status, bool, error) {
	if err := c.checkReceive(from, tag); err != nil {
		return noMessage, false, err
	}
	j := c.job
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.usable(); err != nil || from == NoRank {
		return noMessage, err == nil, err
	}
	var a *arrival
	var err error
	if key := (pattern{c.space, int32(from), int32(tag)}); block {
		probe := &Request{comm: c, pattern: key, awaited: 1}
		j.probes = append(j.probes, probe)
		ended := j.awaitContext(ctx, func() bool {
			a, err = j.unexpected.oldest(key), c.checkSource(key.source)
			return a != nil || err != nil
		})
		j.probes = slices.DeleteFunc(j.probes, func(r *Request) bool { return r == probe })
		err = cmp.Or(ended, err)
	} else {
		j.poll(func() bool { return j.unexpected.oldest(key) != nil })
		a, err = j.unexpected.oldest(key), j.err
	}
	if a == nil {
		j.failedProbes++
		return noMessage, false, err
	}
	return a.status(), true, nil
}

func (c *Comm) checkSend(to, tag int) error {
	switch {
	case !c.valid():
		return errNoComm
	case to != NoRank && (to < 0 || to >= c.Size()):
		return badRank("destination", to, c.Size())
	case tag < 0 || tag > MaxTag:
		return fmt.Errorf("mpi: the tag is %d: it must be from 0 to %d", tag, MaxTag)
	}
	return nil
}

func (c *Comm) checkReceive(from, tag int) error {
	if tag == AnyTag {
		tag = 0
	}
	if c.valid() && from != NoRank && from != AnySource && (from < 0 || from >= c.Size()) {
		return badRank("source", from, c.Size())
	}
	return c.checkSend(NoRank, tag)
}

// readCredit looks for room for a small message, since a rank that only sends has not read its credit.
func (c *Comm) readCredit(size, to int) {
	if to == NoRank || size > maxPayload {
		return
	}
	if p := c.peer(to); !p.fits(size) && len(p.offers) == 0 {
		c.job.poll(func() bool { return p.fits(size) })
	}
}

func (c *Comm) startSend(s space, data elements, to, tag int) *Request {
	if to == NoRank {
		return finished(c.job.usable())
	}
	r := c.newRequest(data, pattern{s, int32(c.rank), int32(tag)})
	if !r.done {
		c.peer(to).startSend(r)
	}
	return r
}

func (c *Comm) startReceive(s space, buf elements, from, tag int) *Request {
	if from == NoRank {
		return finished(c.job.usable())
	}
	r := c.newRequest(buf, pattern{s, int32(from), int32(tag)})
	if !r.done {
		c.job.startReceive(r)
	}
	return r
}

// newRequest returns a request that has already failed if the job is over or finalising.
func (c *Comm) newRequest(e elements, key pattern) *Request {
	if err := c.job.usable(); err != nil {
		return finished(err)
	}
	c.job.outstanding++
	r := c.job.spare.take()
	r.comm, r.pattern, r.elements, r.status = c, key, e, noMessage
	return r
}
