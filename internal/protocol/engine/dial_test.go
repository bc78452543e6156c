package engine_test

import (
	"bytes"
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/sim"
)

// dialled is one engine's streams to one listener, each from a port of its own.
type dialled struct {
	client, server *node
	// ours[i] and theirs[i] are the two ends of a stream.
	ours, theirs []*engine.Session
}

func (r *rig) dialMany(count int, options ...option) *dialled {
	r.Helper()
	options = append(options, func(c *engine.Config) { c.Kind = wire.Stream })
	d := &dialled{client: r.add(options...), server: r.add(options...)}
	if err := d.client.StartDialler(d.client.config); err != nil {
		r.Fatal(err)
	}
	d.client.Do(func() {
		for range count {
			s, err := d.client.Engine.Dial(r.Now(), d.client.DialAddr(d.server.Addr), false)
			if err != nil {
				r.Fatal(err)
			}
			d.ours = append(d.ours, s)
		}
	})
	r.pass(10 * ms)
	byPort := map[uint16]*engine.Session{}
	for s := d.server.Engine.Accept(); s != nil; s = d.server.Engine.Accept() {
		byPort[s.Remote().Port()] = s
	}
	if len(byPort) != count {
		r.Fatalf("streams came from %d ports, want %d", len(byPort), count)
	}
	for _, s := range d.ours {
		d.theirs = append(d.theirs, byPort[s.Addr().Port])
	}
	return d
}

// write queues b on a stream, and leaves the engine to be driven.
func (r *rig) write(s *engine.Session, b []byte) {
	r.Helper()
	if err := s.Queue(b); err != nil {
		r.Fatal(err)
	}
	s.Hurry()
}

// exchange checks that each stream but one carries bytes of its own, both ways.
func (d *dialled) exchange(except int) {
	r := d.client.rig
	r.Helper()
	const size = 3000
	for _, way := range []struct {
		sender   *node
		from, to []*engine.Session
	}{{d.client, d.ours, d.theirs}, {d.server, d.theirs, d.ours}} {
		for i, s := range way.from {
			if i != except {
				way.sender.Do(func() { r.write(s, noise[i:][:size]) })
			}
		}
		r.pass(10 * ms)
		buf := make([]byte, 2*size)
		for i, s := range way.to {
			if i != except && !bytes.Equal(buf[:s.Read(buf)], noise[i:][:size]) {
				r.Fatalf("stream %d did not carry its own bytes; its failure is %+v", i, s.Failure())
			}
		}
	}
}

func TestDialledStreamsAreIndependent(t *testing.T) {
	const count, odd = 50, 17
	for name, disturb := range map[string]func(r *rig, d *dialled){
		"closed":  func(_ *rig, d *dialled) { d.client.Do(d.ours[odd].Close) },
		"aborted": func(r *rig, d *dialled) { d.server.Do(func() { d.theirs[odd].Abort(r.Now(), "enough") }) },
		"unread": func(r *rig, d *dialled) {
			for d.ours[odd].Queue(noise[:engine.MaxChunk]) == nil {
				d.client.Do(d.ours[odd].Hurry)
				r.pass(100 * us)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			withAndWithoutKey(t, func(t *testing.T, options ...option) {
				r := newRig(t, 1)
				d := r.dialMany(count, options...)
				d.exchange(-1)
				disturb(r, d)
				r.pass(10 * ms)
				d.exchange(odd)
			})
		})
	}
}

func TestAnErrorFindsItsDialledStream(t *testing.T) {
	const count, odd = 20, 7
	for name, answer := range map[string]func(r *rig, d *dialled, from netip.AddrPort){
		"ICMP": func(r *rig, _ *dialled, from netip.AddrPort) {
			r.Drop = func(p *sim.Datagram) bool { return p.From == from }
			r.Tap = func(p *sim.Datagram) {
				if p.From == from {
					r.InjectPortClosed(p.To, p.From, p.Data)
				}
			}
		},
		// The server forgets the stream, and its Close is lost.
		"reset": func(r *rig, d *dialled, _ netip.AddrPort) {
			r.Drop = func(p *sim.Datagram) bool { return p.Header().Type == wire.TypeClose }
			d.server.Do(func() { d.theirs[odd].Abort(r.Now(), "enough") })
			r.until(2*time.Second, "end at the server", d.theirs[odd].Ended)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withAndWithoutKey(t, func(t *testing.T, options ...option) {
				r := newRig(t, 1)
				d := r.dialMany(count, options...)
				s := d.ours[odd]
				answer(r, d, d.theirs[odd].Remote())
				d.client.Do(func() { r.write(s, noise[:64]) })
				r.until(3*time.Second, "failure", s.Ended)
				if f := s.Failure(); f == nil || !errors.Is(f.Cause, engine.ErrReset) {
					t.Errorf("the failure is %+v", f)
				}
				r.pass(2 * time.Second)
				d.exchange(odd)
			})
		})
	}
}

func TestAnErrorAtAnotherDialledPortIsIgnored(t *testing.T) {
	r := newRig(t, 1)
	d := r.dialMany(2)
	for i, s := range d.theirs {
		other := d.theirs[1-i].Remote()
		r.InjectPortClosed(d.server.Addr, other, forge(wire.Header{Type: wire.TypeData, Session: s.ID()}, nil))
		r.Inject(d.server.Addr, other, forge(wire.Header{Type: wire.TypeReset, Session: s.ID()}, nil))
	}
	r.pass(2 * time.Second)
	d.exchange(-1)
}
