// Package pcap records SRCP's packets in a file for Wireshark, tshark or tcpdump,
// which cannot capture from AF_XDP or srcpd themselves.
//
// The addresses, ports, CE marks and UDP payloads are real. The rest of the IP and
// UDP headers is made up, and there is no Ethernet header.
package pcap

import (
	"bytes"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/srcp/srcp/srcp"
)

const (
	// maxPending bounds memory: this much waits while as much is being written.
	maxPending = 2 << 20
	// stallTimeout is how long traffic waits for one write. It outlasts a busy disk,
	// and is far below the default PeerTimeout.
	stallTimeout = time.Second
)

// Writer writes a capture in the pcap format. It is safe for concurrent use, so
// any number of endpoints can share one. A packet between two of them is then
// recorded twice, as sent and as received.
//
// Packets are written promptly, by another goroutine. A slow output slows the
// traffic, but never fails it: after a write error nothing more is recorded, and
// once a write has held traffic up for a second, packets are left out until it
// returns. Flush and Close report both.
type Writer struct {
	out io.Writer

	mu      sync.Mutex
	encoder *encoder
	pending bytes.Buffer
	// spare is the memory of the last write, for reuse.
	spare []byte
	// written is closed when the write under way ends, and nil if there is none.
	written chan struct{}
	// stalled is set once that write has outlasted stallTimeout.
	stalled bool
	omitted int
	err     error
	closed  bool
}

// NewWriter starts a capture on out, which needs no buffer of its own.
func NewWriter(out io.Writer) *Writer {
	w := &Writer{out: out}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.encoder, w.err = newEncoder(&w.pending)
	w.startWrite()
	return w
}

// Tap records a packet, with the present time. It is the value for srcp.Config.Tap.
func (w *Writer) Tap(p srcp.Packet) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.pending.Len() >= maxPending && !w.stalled {
		w.awaitWrite(time.After(stallTimeout))
	}
	switch {
	case w.closed || w.err != nil:
	case w.pending.Len() >= maxPending:
		w.omitted++
	default:
		w.err = w.encoder.encode(time.Now(), &p)
		w.startWrite()
	}
}

// Flush waits until every packet recorded so far has been written. It returns an
// error if any is missing from the capture.
func (w *Writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	// One write may be under way, and the next takes all that is pending.
	for range 2 {
		if w.written != nil {
			w.awaitWrite(nil)
		}
	}
	switch {
	case w.err != nil:
		return fmt.Errorf("pcap: %w", w.err)
	case w.omitted > 0:
		return fmt.Errorf("pcap: %d packets were left out because the output stalled: write to a local file", w.omitted)
	}
	return nil
}

// Close is like Flush, but later packets are ignored, so the output is no longer
// used once it returns. It does not close the output.
func (w *Writer) Close() error {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	return w.Flush()
}

// startWrite hands what is pending to a goroutine, unless one is still at work.
// Like awaitWrite, it needs the lock.
func (w *Writer) startWrite() {
	if w.written != nil || w.pending.Len() == 0 {
		return
	}
	batch := w.pending.Bytes()
	w.pending, w.written = *bytes.NewBuffer(w.spare), make(chan struct{})
	go w.write(batch)
}

func (w *Writer) write(batch []byte) {
	_, err := w.out.Write(batch)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.err = err
		w.pending.Reset()
	}
	close(w.written)
	w.written, w.stalled, w.spare = nil, false, batch[:0]
	w.startWrite()
}

// awaitWrite releases the lock until the write under way ends, or until limit.
func (w *Writer) awaitWrite(limit <-chan time.Time) {
	written := w.written
	w.mu.Unlock()
	select {
	case <-written:
	case <-limit:
	}
	w.mu.Lock()
	if w.written == written {
		w.stalled = true
	}
}
