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
	reopenPause            = 50 * time.Millisecond
)

// retryStream is a stream that begins again if a server that is shutting down has turned it away.
type retryStream struct {
	call *clientCall
	// current changes under mu, but is read without, since a blocked send has that.
	current atomic.Pointer[rpc.Stream]

	mu sync.Mutex
	// kept repeats each send so far, unless size is above mostKept.
	kept []func(*rpc.Stream) error
	size int
	// giveUpAt is set by the first refusal.
	giveUpAt time.Time
}

func (r *retryStream) open() (err error) {
	for again := true; again; again = err != nil && r.call.waitsFor(err) {
		var stream *rpc.Stream
		if stream, err = r.call.client().Open(r.call.ctx, r.call.method); err == nil {
			r.current.Store(stream)
		}
	}
	return err
}

// send applies a method such as rpc.Stream.Send to msg. It returns io.EOF if the call is over.
func (r *retryStream) send(how func(*rpc.Stream, []byte) error, msg []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	stream := r.current.Load()
	for how(stream, msg) != nil {
		// A send can fail before the reason has been read.
		if <-stream.Context().Done(); !r.reopen(stream) {
			// Another try would lack this message.
			r.size = mostKept + 1
			return io.EOF
		}
		stream = r.current.Load()
	}
	if r.size = min(r.size+len(msg)+keptOverhead, mostKept+1); r.size > mostKept {
		r.kept = nil
	} else {
		own := slices.Clone(msg)
		r.kept = append(r.kept, func(s *rpc.Stream) error { return how(s, own) })
	}
	return nil
}

func (r *retryStream) Recv() ([]byte, error) {
	for {
		stream := r.current.Load()
		msg, err := stream.Recv()
		if err == nil || !errors.Is(err, rpc.ErrShuttingDown) {
			return msg, err
		}
		r.mu.Lock()
		again := r.reopen(stream)
		if r.mu.Unlock(); !again {
			return nil, err
		}
	}
}

// reopen reports whether another stream has taken the place of one that has ended. It needs the lock.
func (r *retryStream) reopen(ended *rpc.Stream) bool {
	if r.current.Load() != ended {
		return true
	}
	if err := ended.Err(); r.size > mostKept || !errors.Is(err, rpc.ErrNotRun) || !errors.Is(err, rpc.ErrShuttingDown) {
		return false
	}
	switch {
	case r.giveUpAt.IsZero():
		r.giveUpAt = time.Now().Add(rpc.DefaultRetryFor)
	case !r.call.options.waitForReady && time.Now().After(r.giveUpAt):
		return false
	default:
		r.call.pause(reopenPause)
	}
	if r.open() != nil {
		return false
	}
	for _, send := range r.kept {
		_ = send(r.current.Load()) // The next send or Recv finds that it has ended.
	}
	return true
}
