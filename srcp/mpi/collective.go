package mpi

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// call is a kind of collective.
type call int

const (
	callBarrier call = iota
	callBcast
	callReduce
	callAllreduce
	callGather
	callScatter
	callAllgather
	callAlltoall
	callSplit
	callGatherv
	callScatterv
	callAllgatherv
	callAlltoallv
	callScan
	callExscan
	callReduceScatter
	calls
)

var callNames = [calls]string{"Barrier", "Bcast", "Reduce", "Allreduce", "Gather", "Scatter", "Allgather", "Alltoall", "Split or Dup",
	"Gatherv", "Scatterv", "Allgatherv", "Alltoallv", "Scan", "Exscan", "ReduceScatter"}

// collective is one call in progress. Its messages have a space of their own, and their tag
// says which call they belong to, so that ranks that disagree find out. Once a step has
// failed, the rest do nothing.
type collective[T any] struct {
	*Comm
	tag int
	err error
	// schedule, if set, records the steps for later.
	schedule *schedule
}

// begin starts a blocking collective, once the communicator's non-blocking ones are over.
func begin[T any](c *Comm, kind call, root int) *collective[T] {
	return newCollective[T](c, kind, root, true)
}

func newCollective[T any](c *Comm, kind call, root int, blocking bool) *collective[T] {
	k := &collective[T]{Comm: c, tag: root*int(calls) + int(kind)}
	if !c.valid() {
		k.err = errNoComm
		return k
	}
	c.job.mu.Lock()
	defer c.job.mu.Unlock()
	_, err := elementsOf[T](nil)
	if k.err = cmp.Or(c.job.usable(), err); k.err == nil && (root < 0 || root >= c.Size()) {
		k.err = badRank("root", root, c.Size())
	}
	if k.err == nil && blocking && len(c.schedules) > 0 {
		k.err = c.job.await(func() bool { return len(c.schedules) == 0 })
	}
	if k.err == nil && blocking {
		c.calling = k.tag
	}
	return k
}

func (k *collective[T]) name() string { return callNames[call(k.tag)%calls] }

// need checks the length of one of the caller's slices, and reports whether the call may go on.
func (k *collective[T]) need(name string, slice []T, length int) bool {
	if k.err == nil && len(slice) != length {
		k.err = fmt.Errorf("mpi: %s needs %d elements in %s, which has %d", k.name(), length, name, len(slice))
	}
	return k.err == nil
}

func (k *collective[T]) give(data []T, to int)  { k.swap(data, to, nil, NoRank) }
func (k *collective[T]) take(buf []T, from int) { k.swap(nil, NoRank, buf, from) }

// swap sends data, and receives exactly enough to fill buf.
func (k *collective[T]) swap(data []T, to int, buf []T, from int) {
	if k.err != nil {
		return
	}
	out, _ := elementsOf(data)
	in, _ := elementsOf(buf)
	if s := k.schedule; s != nil {
		s.steps = append(s.steps, step{out: out, in: in, to: to, from: from})
		return
	}
	j := k.job
	j.mu.Lock()
	defer j.mu.Unlock()
	k.readCredit(len(out.bytes), to)
	sending := k.startSend(k.space+1, out, to, k.tag)
	status, err := k.startReceive(k.space+1, in, from, AnyTag).finish()
	if status.Source != NoRank {
		k.err = k.compare(k.tag, status, len(buf), errors.Is(err, ErrType))
	}
	_, sendErr := sending.finish()
	k.err = cmp.Or(k.err, err, sendErr)
}

// combine folds what the last step received into ours.
func (k *collective[T]) combine(op Op[T], ours, theirs []T, theirsFirst bool) {
	switch s := k.schedule; {
	case k.err != nil:
	case s != nil:
		s.steps[len(s.steps)-1].then = func() { op.combine(ours, theirs, theirsFirst) }
	default:
		op.combine(ours, theirs, theirsFirst)
	}
}

// compare ends the job after a mismatch, since the other ranks could only hang or go wrong.
func (c *Comm) compare(tag int, got Status, count int, wrongType bool) error {
	var problem string
	switch {
	case got.Tag != tag:
		problem = fmt.Sprintf("rank %d called %s, and rank %d %s", got.Source, describeCall(got.Tag), c.rank, describeCall(tag))
	case wrongType:
		problem = fmt.Sprintf("ranks %d and %d called %s with different types", got.Source, c.rank, describeCall(tag))
	case got.Count != count:
		problem = fmt.Sprintf("ranks %d and %d called %s with different lengths", got.Source, c.rank, describeCall(tag))
	default:
		return nil
	}
	c.job.fail(&RankError{c.job.rank, errDisagreement, problem})
	return fmt.Errorf("mpi: %w: %s", ErrMismatch, problem)
}

func describeCall(tag int) string {
	kind := call(tag) % calls
	if slices.Contains([]call{callBcast, callReduce, callGather, callScatter, callGatherv, callScatterv}, kind) {
		return fmt.Sprintf("%s with root %d", callNames[kind], tag/int(calls))
	}
	return callNames[kind]
}

// around returns the rank that is distance further round the ring.
func (c *Comm) around(distance int) int { return (c.rank + distance + c.Size()) % c.Size() }
