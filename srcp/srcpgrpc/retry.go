package srcpgrpc

import (
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/srcp/rpc"
)

const (
	// A stream can begin again until it has sent mostKept, counting keptOverhead for each message.
	// That is within a new call's credit, so repeating it never waits for the handler.
	mostKept, keptOverhead = 64 << 10, 64
	// reopenPause keeps a stream from flooding a server that goes on refusing it.
	reopenPause = 50 * time.Millisecond
)

// sendFunc is a method such as rpc.Stream.Send.
type sendFunc func(s *rpc.Stream, msg []byte) error

// retryStream is a stream that begins again if a server that is shutting down has turned it away.
type retryStream struct {
	call *clientCall
	// current changes under mu, but is read without, since that is held while waiting for a server.
	current atomic.Pointer[rpc.Stream]
	// answered belongs to the receiver, and is set by the first message.
	answered bool

	// mu is never held during a send that waits for the handler, which may itself be waiting for the receiver.
	mu sync.Mutex
	// kept repeats each send so far, and size is their cost. committed is set once the stream cannot begin again.
	kept      []func(*rpc.Stream) error
	size      int
	committed bool
	// giveUpAt is set by the first refusal.
	giveUpAt time.Time
}

// open begins a stream, and makes it the current one once it has repeated what was kept.
func (r *retryStream) open() error {
	stream, err := r.call.client().Open(r.call.ctx, r.call.method)
	for err != nil && r.call.waitsFor(err) {
		stream, err = r.call.client().Open(r.call.ctx, r.call.method)
	}
	if err != nil {
		return err
	}
	for _, send := range r.kept {
		_ = send(stream) // The next send or Recv finds that it has ended.
	}
	r.current.Store(stream)
	return nil
}

// send returns io.EOF if the call is over.
func (r *retryStream) send(how sendFunc, msg []byte) error {
	for {
		stream := r.current.Load()
		if how(stream, msg) != nil {
			// A send can fail before the reason has been read.
			if <-stream.Context().Done(); !r.reopen(stream) {
				return io.EOF
			}
		} else if r.keep(stream, how, msg) {
			return nil
		}
	}
}

// keep records a send. It reports false if the stream has been replaced meanwhile, so that msg must be sent again.
func (r *retryStream) keep(stream *rpc.Stream, how sendFunc, msg []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.current.Load() != stream:
		return false
	case r.committed:
	case len(msg) > mostKept-keptOverhead-r.size:
		r.commitLocked()
	default:
		own := slices.Clone(msg)
		r.kept, r.size = append(r.kept, func(s *rpc.Stream) error { return how(s, own) }), r.size+len(msg)+keptOverhead
	}
	return true
}

func (r *retryStream) commitLocked() { r.committed, r.kept = true, nil }

func (r *retryStream) Recv() ([]byte, error) {
	for {
		stream := r.current.Load()
		msg, err := stream.Recv()
		if err == nil && !r.answered {
			r.answered = true
			r.mu.Lock()
			r.commitLocked()
			r.mu.Unlock()
		}
		if err == nil || !errors.Is(err, rpc.ErrShuttingDown) || !r.reopen(stream) {
			return msg, err
		}
	}
}

// reopen reports whether another stream has taken the place of one that has ended.
func (r *retryStream) reopen(ended *rpc.Stream) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current.Load() != ended || r.awaitRetry(ended.Err()) && r.open() == nil {
		return true
	}
	// A later try would lack the message whose send has just failed.
	r.commitLocked()
	return false
}

// awaitRetry reports whether to begin again after err, and pauses unless this is the first time. It needs the lock.
func (r *retryStream) awaitRetry(err error) bool {
	switch {
	case r.committed || !errors.Is(err, rpc.ErrNotRun) || !errors.Is(err, rpc.ErrShuttingDown):
		return false
	case r.giveUpAt.IsZero():
		r.giveUpAt = time.Now().Add(rpc.DefaultRetryFor)
	case !r.call.options.waitForReady && time.Now().After(r.giveUpAt):
		return false
	default:
		r.call.pause(reopenPause)
	}
	return true
}
