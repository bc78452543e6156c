package engine_test

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/sim"
)

const (
	us = time.Microsecond
	ms = time.Millisecond
)

// rig is a world for one directed test.
type rig struct {
	*sim.World
	reporter
}

// reporter is the part of a test that a rig uses.
type reporter interface {
	Helper()
	Fatal(args ...any)
	Fatalf(format string, args ...any)
}

func newRig(t *testing.T, seed uint64) *rig {
	w := sim.New(seed)
	t.Cleanup(w.Close)
	return &rig{w, t}
}

// until fails the test unless done holds within limit.
func (r *rig) until(limit time.Duration, what string, done func() bool) {
	r.Helper()
	if !r.RunUntil(limit, done) {
		r.Fatalf("no %s within %v (%v)", what, limit, r.Err())
	}
}

func (r *rig) pass(d time.Duration) {
	r.Helper()
	if r.Run(d); r.Err() != nil {
		r.Fatal(r.Err())
	}
}

// node is a message endpoint that reads all that comes, unless it is deaf.
type node struct {
	*sim.Host
	rig    *rig
	config engine.Config
	deaf   bool
	// onMessage and onTurn may be nil.
	onMessage func(from *engine.Session, msg []byte)
	onTurn    func()
	// messages and bytes count what it has read.
	messages, bytes int
	buf             []byte
}

type option func(*engine.Config)

func withKey(fill byte) option { return func(c *engine.Config) { c.Keys = newKeys(fill) } }

func newKey(fill byte) *seal.Key {
	key, err := seal.NewKey(bytes.Repeat([]byte{fill}, seal.KeySize))
	if err != nil {
		panic(err)
	}
	return key
}

// add starts a node on a 10 Gbit/s port, with a round trip of 20 µs to others.
func (r *rig) add(options ...option) *node {
	link := sim.Link{Delay: 10 * us, Bottleneck: &sim.Bottleneck{BitsPerSecond: 10e9, QueueBytes: 8 << 20}}
	n := &node{Host: r.AddHost(link), rig: r, config: engine.Config{
		Listen: true, MaxMessage: 64 << 20, MaxPeers: 1000, MaxMemory: 256 << 20,
		PeerTimeout: 30 * time.Second, KeepAlive: 10 * time.Second,
	}}
	for _, apply := range options {
		apply(&n.config)
	}
	if handshaker, ok := n.config.TLS.(*sim.Handshaker); ok {
		handshaker.Host = n.Host
	}
	n.Application = n.turn
	n.start()
	return n
}

// pair returns two nodes whose session has been open and quiet for a moment.
func (r *rig) pair(options ...option) (a, b *node) {
	r.Helper()
	a, b = r.add(options...), r.add(options...)
	a.post(b, 1)
	r.pass(10 * ms)
	if b.messages != 1 {
		r.Fatal("the session did not open")
	}
	b.messages, b.bytes = 0, 0
	return a, b
}

func (n *node) start() {
	if err := n.Start(n.config); err != nil {
		n.rig.Fatal(err)
	}
}

// turn checks that each message is the start of noise.
func (n *node) turn() {
	for d, ok := n.Engine.Peek(); ok && !n.deaf; d, ok = n.Engine.Peek() {
		if len(n.buf) < d.Size {
			n.buf = make([]byte, d.Size)
		}
		n.Engine.Take(d, n.buf)
		if !bytes.Equal(n.buf[:d.Size], noise[:d.Size]) {
			n.rig.Fatalf("a message of %d bytes is damaged", d.Size)
		}
		n.messages, n.bytes = n.messages+1, n.bytes+d.Size
		if n.onMessage != nil {
			n.Engine.Push()
			n.onMessage(d.Session, n.buf[:d.Size])
		}
	}
	if n.onTurn != nil {
		n.onTurn()
	}
}

// session opens one if need be. An earlier one's failure fails the test.
func (n *node) session(to *node) *engine.Session {
	s, failure := n.Engine.Lookup(to.Addr)
	if failure != nil {
		n.rig.Fatalf("the session failed: %+v", failure)
	}
	if s == nil {
		var err error
		if s, err = n.Engine.Open(n.rig.Now(), to.Addr, 0); err != nil {
			n.rig.Fatal(err)
		}
	}
	return s
}

// send reports whether there was room. The engine must be driven afterwards.
func (n *node) send(to *node, size int) bool {
	s := n.session(to)
	err := s.Queue(noise[:size])
	if err == nil {
		s.Submit(n.rig.Now())
	} else if !errors.Is(err, engine.ErrFull) && !errors.Is(err, engine.ErrNoMemory) {
		n.rig.Fatal(err)
	}
	return err == nil
}

// post sends one message, for which there must be room.
func (n *node) post(to *node, size int) {
	n.Do(func() {
		if !n.send(to, size) {
			n.rig.Fatal("no room to send")
		}
	})
}

// pour sends count messages as fast as there is room.
func (n *node) pour(to *node, count, size int) {
	n.onTurn = func() {
		for count > 0 && n.send(to, size) {
			count--
		}
	}
	n.Do(n.onTurn)
}

// transfer pours total bytes, and waits until they are read.
func (n *node) transfer(to *node, total int, limit time.Duration) {
	n.rig.Helper()
	const size = 32 << 10
	want := to.messages + total/size
	n.pour(to, total/size, size)
	n.rig.until(limit, "end of the transfer", func() bool { return to.messages == want })
}

func (n *node) stats() engine.Stats { return n.Engine.Stats(n.rig.Now()) }

// only describes the node's one session.
func (n *node) only() engine.SessionStats {
	n.rig.Helper()
	sessions := n.stats().Sessions
	if len(sessions) != 1 {
		n.rig.Fatalf("%v has %d sessions, want 1", n.Addr, len(sessions))
	}
	return sessions[0]
}

// record keeps a copy of every datagram sent from now on.
func (r *rig) record() *[]sim.Datagram {
	var sent []sim.Datagram
	r.Tap = func(d *sim.Datagram) {
		sent = append(sent, sim.Datagram{From: d.From, To: d.To, Data: bytes.Clone(d.Data)})
	}
	return &sent
}

// forge returns a packet that ends in a good checksum.
func forge(h wire.Header, body []byte) []byte {
	h.ViaKernel, h.Length = true, wire.HeaderSize+len(body)+wire.ChecksumSize
	b := make([]byte, h.Length)
	h.Put(b)
	copy(b[wire.HeaderSize:], body)
	wire.PutChecksum(b)
	return b
}
