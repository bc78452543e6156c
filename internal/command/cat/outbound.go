package cat

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/srcp/srcp/srcp"
)

// outbound is the direction from standard input to the peer. It can be cut while
// a read of standard input is blocked, which nothing portable interrupts.
type outbound struct {
	conn *srcp.Conn
	// bytes counts what has been queued.
	bytes atomic.Int64

	// mu is held while writing, so that a cut falls between two chunks.
	mu sync.Mutex
	// over is closed by the cut.
	over chan struct{}
	err  error
}

func newOutbound(conn *srcp.Conn) *outbound {
	return &outbound{conn: conn, over: make(chan struct{})}
}

// write sends chunk, unless the direction has been cut.
func (o *outbound) write(chunk []byte) (taken bool, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.isCut() {
		return false, nil
	}
	var n int
	n, o.err = o.conn.Write(chunk)
	o.bytes.Add(int64(n))
	return true, o.err
}

// end half-closes, and waits until the peer has written everything out.
func (o *outbound) end(ctx context.Context) error {
	// After the cut, nothing sets err.
	if o.cut(); o.err != nil {
		return o.err
	}
	if err := o.conn.CloseWrite(); err != nil {
		return err
	}
	return o.conn.AwaitReceipt(ctx)
}

// cut waits for a write in progress, and turns away later ones.
func (o *outbound) cut() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.cutLocked()
}

// cutIfSilent cuts only a direction that has carried nothing. It never blocks.
func (o *outbound) cutIfSilent() bool {
	if !o.mu.TryLock() {
		return false
	}
	defer o.mu.Unlock()
	if o.bytes.Load() == 0 {
		o.cutLocked()
	}
	return o.isCut()
}

func (o *outbound) cutLocked() {
	if !o.isCut() {
		close(o.over)
	}
}

func (o *outbound) isCut() bool {
	select {
	case <-o.over:
		return true
	default:
		return false
	}
}
