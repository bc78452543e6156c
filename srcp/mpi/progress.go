package mpi

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/srcp/srcp/srcp"
)

// How long the endpoint goes unread before a background goroutine takes over. Each wake-up, and each
// hand-over back, costs a few round trips.
const (
	// busyReadDelay applies while operations are under way, since other ranks wait for them.
	busyReadDelay = time.Millisecond
	// idleReadDelay only bounds how long a rank that computes holds up credit and bad news.
	idleReadDelay = 20 * time.Millisecond
)

// progress decides who reads the endpoint. That is one of the calls that wait, so that a
// reply reaches its caller without a hand-over. While the program computes, a timer's
// goroutine reads in the background.
type progress struct {
	// reading is set while someone is in the endpoint. Only they use buffer.
	reading bool
	buffer  []byte
	// readContext ends to get the reader out of the endpoint.
	readContext context.Context
	interrupt   context.CancelFunc
	// likelySender is the peer most likely to send the next piece.
	likelySender *peer
	// waiters counts the calls that wait for the reader. wanted is set by one that could not.
	waiters int
	wanted  bool
	// blocked counts all calls that wait, and probes is those that are probes.
	blocked int
	probes  []*Request
	// failedProbes counts the probes that ended without a message.
	failedProbes uint64
	// outstanding counts the operations under way.
	outstanding int
	spare       spareRequests

	readTimer *time.Timer
	// readDelay is what readTimer was set to, or zero. visited is set if a call has read since.
	readDelay time.Duration
	visited   bool
}

// await returns once done reports true, or with the error that has ended the job. By then
// nothing uses the caller's buffers.
func (j *job) await(done func() bool) (err error) {
	if !done() {
		j.traffic.Waits++
		j.blocked++
		err = j.readUntil(done)
		j.blocked--
	}
	j.armReadTimer()
	return err
}

func (j *job) readUntil(done func() bool) error {
	for {
		switch {
		case j.err != nil:
			j.quiesce()
			return j.err
		case j.reading:
			j.waiters++
			j.changed.Wait()
			j.waiters--
		default:
			j.read(true)
		}
		if done() {
			return nil
		}
	}
}

// wake makes every waiting call look again, after a change that no message brought.
func (j *job) wake() {
	j.interrupt()
	j.readContext, j.interrupt = context.WithCancel(j.ctx)
	j.changed.Broadcast()
}

// quiesce waits, once the job is over, for the reader and the writers to notice.
func (j *job) quiesce() {
	for j.reading || j.writers > 0 {
		j.changed.Wait()
	}
}

// poll takes what has arrived, without waiting for more. It releases the lock meanwhile.
func (j *job) poll(done func() bool) {
	// A flood must not keep the caller here.
	const most = 1024
	for range most {
		if done() || j.err != nil {
			break
		}
		if j.reading {
			// The reader may be waiting for this processor.
			j.wanted = true
			j.mu.Unlock()
			runtime.Gosched()
			j.mu.Lock()
			break
		}
		if !j.read(false) {
			break
		}
	}
	j.armReadTimer()
}

// read handles the next message or event, and reports whether there was one. It releases
// the lock meanwhile.
func (j *job) read(block bool) bool {
	buffer := j.buffer
	if j.likelySender != nil {
		// If another peer's message comes first, it lands in bytes that the right piece will overwrite.
		if room := j.likelySender.room(); len(room) >= minPiece {
			buffer = room
		}
	}
	j.reading, j.visited = true, true
	ctx := j.readContext
	j.mu.Unlock()
	m, err := j.receive(ctx, buffer, block)
	if _, short := errors.AsType[*srcp.ShortBufferError](err); short {
		// That is another peer's piece, and longer than the guessed room.
		m, err = j.receive(ctx, j.buffer, block)
	}
	j.mu.Lock()
	j.reading = false
	j.changed.Broadcast()
	switch {
	case j.err != nil:
	case err == nil:
		if j.dispatch(&m); len(j.scheduled) > 0 {
			j.advance()
		}
	case !errors.Is(err, srcp.ErrWouldBlock) && !errors.Is(err, context.Canceled):
		j.fail(&RankError{j.rank, ErrAborted, err.Error()})
	}
	return err == nil
}

// receive needs no lock.
func (j *job) receive(ctx context.Context, buffer []byte, block bool) (srcp.Message, error) {
	if block {
		return j.endpoint.Recv(ctx, buffer)
	}
	return j.endpoint.TryRecv(buffer)
}

// armReadTimer sets the timer for reading in the background, in case the program makes no further call soon.
func (j *job) armReadTimer() {
	readDelay := idleReadDelay
	if j.outstanding > 0 {
		readDelay = busyReadDelay
	}
	if !j.reading && j.err == nil && (j.readDelay == 0 || readDelay < j.readDelay) {
		j.readDelay, j.visited = readDelay, false
		j.readTimer.Reset(readDelay)
	}
}

// readInBackground reads until a call wants to. It takes the lock.
func (j *job) readInBackground() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.readDelay = 0
	if !j.visited {
		for j.wanted = false; !j.reading && j.waiters == 0 && !j.wanted && j.err == nil; {
			j.read(true)
		}
	}
	j.armReadTimer()
}
