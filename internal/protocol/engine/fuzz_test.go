package engine_test

import (
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// A script is a series of steps, each of them these bytes and then a packet's body.
const (
	stepType = iota
	stepAdvance
	stepPause
	stepLength
	stepSize
)

func step(kind wire.Type, body []byte) []byte {
	return append([]byte{stepType: byte(kind), stepAdvance: 1, stepPause: 10, stepLength: byte(len(body))}, body...)
}

// FuzzReceive plays a hostile peer in a live session with data in flight. Its
// packets have the right ids and checksums, so that they reach the protocol.
func FuzzReceive(f *testing.F) {
	message := append(wire.MessageRecord(3).Append(nil), "abc"...)
	data := func(d wire.Data) []byte { return step(wire.TypeData, d.Append(nil)) }
	for _, script := range [][]byte{
		data(wire.Data{Position: 2, Window: 1 << 20, Payload: message}),
		append(data(wire.Data{Position: 6, Payload: message}), data(wire.Data{Position: 2, Flags: wire.More, Payload: message})...),
		data(wire.Data{Position: 2, Largest: 12, Received: 1155, Window: 1 << 16, Ranges: []wire.Range{{Start: 1155, End: 5000}}}),
		data(wire.Data{Position: 2, Flags: wire.More, Payload: wire.MessageRecord(200_000).Append(nil)}),
		data(wire.Data{Position: 2, Flags: wire.Yield | wire.AckNow, Payload: wire.RecordEnd.Append(nil)}),
		step(wire.TypeProbe, (&wire.Probe{Serial: 1}).Append(nil)),
		step(wire.TypeEcho, (&wire.Probe{Question: wire.QuestionSize, Test: true, Serial: 1}).Append(nil)),
		step(wire.TypeClose, (&wire.Close{Status: wire.StatusAborted, Reason: []byte("\x1b")}).Append(nil)),
		step(wire.TypeOpen, (&wire.Open{}).Append(nil)),
		step(wire.TypeAccept, (&wire.Accept{}).Append(nil)),
		step(wire.TypeReset, nil),
	} {
		f.Add(false, script)
		f.Add(true, script)
	}
	f.Fuzz(func(t *testing.T, stream bool, script []byte) {
		r := newRig(t, 1)
		configure := func(c *engine.Config) {
			if c.MaxMessage, c.MaxMemory = 300_000, 100_000; stream {
				c.Kind = wire.Stream
			}
		}
		peer, victim := r.add(configure), r.add(configure)
		victim.deaf = true
		peer.post(victim, 1)
		r.pass(10 * ms)
		s := victim.session(peer)
		peer.Stop()
		peer.Device.NoICMP = true
		victim.post(peer, 30_000)
		victim.Inspect = func() {
			if err := victim.Engine.Audit([]*engine.Session{s}); err != nil {
				t.Fatal(err)
			}
		}
		play(r, victim, s, script)

		victim.Do(victim.Engine.Close)
		r.until(time.Minute, "end of the session", func() bool { return victim.Engine.Held() == 0 })
	})
}

func play(r *rig, victim *node, s *engine.Session, script []byte) {
	// Beyond what the real peer sent.
	number := wire.Low(20)
	buf := make([]byte, victim.config.MaxMessage)
	for len(script) >= stepSize {
		head, rest := script[:stepSize], script[stepSize:]
		size := min(len(rest), int(head[stepLength]))
		script, number = rest[size:], number+wire.Low(int8(head[stepAdvance]))
		h := wire.Header{Type: wire.Type(head[stepType]&0x0f) % (wire.TypeProof + 1), Session: s.ID(), Number: number}
		if h.Type == wire.TypeReset {
			h.Session = s.PeerID()
		}
		marked, reading := head[stepType]&0x10 != 0, head[stepType]&0x20 == 0
		victim.Do(func() {
			victim.Engine.Receive(r.Now(), &packet.In{Addr: s.Addr(), Data: forge(h, rest[:size]), Congested: marked})
			if reading && victim.config.Kind == wire.Stream {
				s.Read(buf[:1+head[stepPause]])
			} else if d, ok := victim.Engine.Peek(); ok && reading {
				victim.Engine.Take(d, buf)
			}
		})
		pause := int(head[stepPause])
		r.pass(time.Duration(pause*pause) * us)
	}
}
