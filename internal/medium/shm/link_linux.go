package shm

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/protocol/packet"
)

// linkLinger is how long a link outlasts its last session, for a client that dials in a loop.
const linkLinger = time.Second

var (
	errHungUp = errors.New("the peer has closed the link, or has no room for one")
	errUnused = errors.New("no session needs the link")
)

// link joins two Hubs. Its goroutine opens it, reads its socket, and in the end frees it.
type link struct {
	hub *Hub
	// stop may be called at any time.
	ctx  context.Context
	stop context.CancelCauseFunc
	// used is set by traffic, and cleared by the budget. It orders nothing.
	used atomic.Bool

	// These are set before the link opens. fd is conn's, for sending without waiting.
	conn      *net.UnixConn
	fd        int
	own, peer memory
	// buffer belongs to the goroutine.
	buffer [messageSize]byte

	// open changes under both of the Hub's locks.
	open bool
	sender
	receiver

	// These belong to the driver's lock. peerName is zero unless we are the caller.
	peerName token
	bindings map[*Binding]struct{}
	// asked has the caller's by their ids, of which lastID is the highest.
	asked  map[uint32]*Binding
	lastID uint32
	// announced is set once Config.Changed has been told that the link works.
	announced bool

	// mu lets the receiver read byID, which is written under the driver's lock.
	mu   sync.Mutex
	byID map[uint32]*Binding
}

// sender is the part of a link that writes frames. It belongs to the driver's lock.
type sender struct {
	out writer
	// written is set while the link is in Hub.written. wokenFrom is the peer's sleep that we last ended.
	written   bool
	wokenFrom uint32
}

func (h *Hub) newLink() *link {
	l := &link{hub: h, bindings: map[*Binding]struct{}{}, asked: map[uint32]*Binding{}, byID: map[uint32]*Binding{}}
	l.ctx, l.stop = context.WithCancelCause(h.ctx)
	l.drainFunc = l.drain
	return l
}

func (l *link) run(handshake func() error) {
	err := handshake()
	if err == nil {
		l.begin()
		err = l.serve()
	}
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		err = errHungUp
	}
	l.stop(err)
	l.end(context.Cause(l.ctx))
}

// exclusively runs f while nobody else uses any link's memory.
func (h *Hub) exclusively(f func()) {
	h.receiving.Lock()
	defer h.receiving.Unlock()
	h.config.Lock.Lock()
	defer h.config.Lock.Unlock()
	was := len(h.links) > 0
	if f(); len(h.links) > 0 != was {
		h.config.Linked(!was)
	}
}

func (l *link) begin() {
	l.out, l.in = writer{own: l.own, peer: l.peer}, reader{own: l.own, peer: l.peer}
	l.hub.exclusively(func() {
		l.open, l.hub.links = true, append(l.hub.links, l)
		l.setLinger()
		for b := range l.bindings {
			b.ask()
		}
	})
}

// setLinger needs the driver's lock.
func (l *link) setLinger() {
	var deadline time.Time
	if len(l.bindings) == 0 {
		deadline = time.Now().Add(linkLinger)
	}
	if l.open {
		_ = l.conn.SetReadDeadline(deadline) // It fails only after Close.
	}
}

func (l *link) serve() error {
	for l.ctx.Err() == nil {
		l.drain()
		n, err := l.conn.Read(l.buffer[:])
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return errUnused
		} else if err != nil {
			return err
		}
		if n == messageSize {
			m, _ := decode[message](l.buffer[:])
			l.take(m)
		}
	}
	return nil
}

func (l *link) end(cause error) {
	h := l.hub
	if l.open {
		l.drainLast()
	}
	var left, carried []packet.Addr
	h.exclusively(func() {
		l.open, h.links = false, slices.DeleteFunc(h.links, func(other *link) bool { return other == l })
		if h.dialled[l.peerName] == l {
			delete(h.dialled, l.peerName)
		}
		for b := range l.bindings {
			if b.ready {
				carried = append(carried, b.addr)
			}
			if b.ready || b.trouble == nil {
				left = append(left, b.addr)
			}
			b.restart(cause)
		}
	})
	l.own.unmap()
	l.peer.unmap()
	budget.release(l)
	for _, addr := range carried {
		h.config.Handler.Report(&packet.Fault{Remote: addr.Remote, Port: addr.Port, Err: cause, Kind: packet.LinkClosed})
	}
	if len(left) > 0 && h.ctx.Err() == nil {
		h.config.Changed(left[0].Remote.Addr(), cause)
	}
	if l.conn != nil {
		_ = l.conn.Close()
	}
}

// send needs the driver's lock. If the socket is full the message is lost, but the peer has
// enough to wake it, and the session's next offer repeats the rest.
func (l *link) send(b []byte) {
	if l.open {
		_ = unix.Sendto(l.fd, b, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, nil)
	}
}

var wakeMessage = []byte{byte(kindWake)}

// wakePeer follows the publishing of frames. The peer announces its sleep before it looks at the
// ring for the last time, so one of us sees what the other wrote.
func (l *link) wakePeer() {
	if !l.open {
		return
	}
	if sleep := l.peer.word(sleepOffset).Load(); sleep != 0 && sleep != l.wokenFrom {
		l.wokenFrom = sleep
		l.send(wakeMessage)
	}
}

func (l *link) noteUse() {
	if !l.used.Load() {
		l.used.Store(true)
	}
}
