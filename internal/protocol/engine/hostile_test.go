package engine_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/sim"
)

func TestFloodOfForgedPackets(t *testing.T) {
	for name, options := range map[string][]option{"plain": nil, "keyed": {withKey(1)}, "TLS": {withTLS(anyMember())}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			server, client := r.add(options...), r.add(options...)
			// balance is the bytes that each forged address has sent and not had back.
			balance := map[netip.AddrPort]int{}
			r.Tap = func(d *sim.Datagram) {
				if _, forged := balance[d.To]; forged {
					if balance[d.To] -= len(d.Data); balance[d.To] < 0 {
						t.Fatalf("a forged address got %d bytes more than it sent", -balance[d.To])
					}
				}
			}
			const flood = 16 * engine.CookieThreshold
			for i := range flood {
				from := netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, 1}), uint16(1+i))
				b := forgedPacket(r, &server.config, i%2 == 0)
				balance[from] = len(b)
				r.Inject(from, server.Addr, b)
				if r.pass(us); i == flood/2 {
					client.post(server, 100)
				}
			}
			r.pass(5 * ms)
			if halfOpen := server.Engine.HalfOpen(); halfOpen != engine.CookieThreshold || server.Engine.Held() != 1 || server.messages != 1 {
				t.Errorf("%d half-open sessions, %d sessions and %d messages", halfOpen, server.Engine.Held(), server.messages)
			}
			if r.pass(time.Minute); server.Engine.HalfOpen() != 0 {
				t.Errorf("%d half-open sessions never expire", server.Engine.HalfOpen())
			}
		})
	}
}

// forgedPacket returns an opening, signed as a recorded one would be, or else junk of any type.
func forgedPacket(r *rig, victim *engine.Config, opening bool) []byte {
	key := victim.Keys.First()
	h := wire.Header{Type: wire.TypeOpen, Session: wire.SessionID(r.Random.Uint64())}
	if !opening {
		h.Type, h.Keyed = wire.Type(r.Random.IntN(int(wire.TypeProof)+1)), r.Random.IntN(2) == 0
		return forge(h, noise[:r.Random.IntN(40)])
	}
	open := wire.Open{MaxMessage: 1000, TLS: victim.TLS != nil}
	if key == nil {
		return forge(h, open.Append(nil))
	}
	handshake, err := key.Open(h.Session, rand.NewChaCha8([32]byte{}))
	if err != nil {
		r.Fatal(err)
	}
	open.Handshake, h.Keyed = handshake.Hello, true
	b := forge(h, append(open.Append(nil), make([]byte, wire.TagSize-wire.ChecksumSize)...))
	key.Sign(b)
	return b
}

func TestBlindForgeriesChangeNothing(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair()
	s := b.session(a)
	bodies := map[wire.Type][]byte{
		wire.TypeData:   (&wire.Data{Position: 2, Window: engine.InitialCredit, Payload: wire.MessageRecord(0).Append(nil)}).Append(nil),
		wire.TypeClose:  (&wire.Close{Status: wire.StatusAborted}).Append(nil),
		wire.TypeRefuse: {byte(wire.RefuseFull)},
		wire.TypeReset:  nil,
	}
	const each = 100
	for kind, body := range bodies {
		for range each {
			forged := forge(wire.Header{Type: kind, Session: wire.SessionID(r.Random.Uint64()), Number: 100}, body)
			r.Inject(a.Addr, b.Addr, forged)
			r.InjectPortClosed(a.Addr, b.Addr, forged)
		}
	}
	// An opening needs no guess, and must not replace the session.
	r.Inject(a.Addr, b.Addr, forgedPacket(r, &b.config, true))
	r.pass(5 * time.Second)
	if strays := b.stats().Drops[engine.DropStray]; s.Ended() || b.messages != 0 || strays != uint64(each*len(bodies)) {
		t.Fatalf("ended: %v; %d messages and %d strays", s.Ended(), b.messages, strays)
	}
	converse(a, b, 10, 64)
}

func TestImpossiblePacketsAreCountedAndDropped(t *testing.T) {
	// The receiver has sent no data and has had 2 bytes.
	data := func(change func(*wire.Data)) []byte {
		d := wire.Data{Position: 2, Window: engine.InitialCredit, Payload: wire.MessageRecord(0).Append(nil)}
		change(&d)
		return d.Append(nil)
	}
	for name, c := range map[string]struct {
		kind     wire.Type
		body     []byte
		possible bool
	}{
		"nothing wrong":          {body: data(func(*wire.Data) {}), possible: true},
		"bytes never sent":       {body: data(func(d *wire.Data) { d.Received = 1 })},
		"bytes taken back":       {body: data(func(d *wire.Data) { d.Received = math.MaxUint32 })},
		"range never sent":       {body: data(func(d *wire.Data) { d.Ranges = []wire.Range{{Start: 1, End: 2}} })},
		"range backwards":        {body: data(func(d *wire.Data) { d.Ranges = []wire.Range{{Start: 2, End: 1}} })},
		"packet never sent":      {body: data(func(d *wire.Data) { d.Largest = 1000 })},
		"message never sent":     {body: data(func(d *wire.Data) { d.Messages = 1 })},
		"endless window":         {body: data(func(d *wire.Data) { d.Window = math.MaxUint32 })},
		"offset beyond credit":   {body: data(func(d *wire.Data) { d.Position = 1 << 20 })},
		"short body":             {body: make([]byte, wire.DataSize-1)},
		"unknown question":       {kind: wire.TypeProbe, body: []byte{9, 0, 0, 1}},
		"close that read more":   {kind: wire.TypeClose, body: (&wire.Close{Taken: 1}).Append(nil)},
		"reply to no such close": {kind: wire.TypeClose, body: (&wire.Close{Status: wire.StatusReply}).Append(nil)},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			a, b := r.pair()
			r.Inject(a.Addr, b.Addr, forge(wire.Header{Type: c.kind, Session: b.session(a).ID(), Number: 100}, c.body))
			r.pass(100 * us)
			impossible := b.stats().Drops[engine.DropImpossible]
			if (impossible == 0) != c.possible || (b.messages == 1) != c.possible {
				t.Fatalf("%d impossible packets and %d messages", impossible, b.messages)
			}
			if !c.possible {
				converse(a, b, 10, 64)
			}
		})
	}
}

func TestImpossibleLengthEndsTheSession(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair()
	s := b.session(a)
	d := wire.Data{Position: 2, Window: engine.InitialCredit, Payload: wire.MessageRecord(wire.MaxMessage).Append(nil)}
	r.Inject(a.Addr, b.Addr, forge(wire.Header{Session: s.ID(), Number: 100}, d.Append(nil)))
	r.until(ms, "end", s.Ended)
	if f := s.Failure(); f == nil || !errors.Is(f.Cause, engine.ErrTooLarge) {
		t.Errorf("the failure is %+v", f)
	}
}

func TestMismatchedKeys(t *testing.T) {
	for name, c := range map[string]struct{ sender, receiver []option }{
		"wrong":    {[]option{withKey(1)}, []option{withKey(2)}},
		"missing":  {nil, []option{withKey(1)}},
		"unwanted": {[]option{withKey(1)}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			a, b := r.add(c.sender...), r.add(c.receiver...)
			r.Tap = func(d *sim.Datagram) {
				if d.Header().Type.InSession() {
					t.Error("a session's packet was sent")
				}
			}
			a.post(b, 100)
			s := a.session(b)
			r.until(2*time.Second, "failure", s.Ended)
			if f := s.Failure(); f == nil || !errors.Is(f.Cause, engine.ErrKey) || f.Unconfirmed != 1 || b.messages+b.Engine.HalfOpen() != 0 {
				t.Errorf("the failure is %+v, with %d messages and %d half-open sessions", f, b.messages, b.Engine.HalfOpen())
			}
		})
	}
}

func TestReplaysDeliverNothing(t *testing.T) {
	r := newRig(t, 1)
	recording := r.record()
	a, b := r.pair(withKey(1))
	converse(a, b, 10, 3000)
	r.pass(10 * ms)
	r.Tap, a.onMessage, b.onMessage = nil, nil, nil
	replay := func(when string) {
		before := a.messages + b.messages
		for range 2 {
			for _, d := range *recording {
				r.Inject(d.From, d.To, d.Data)
				r.pass(50 * us)
			}
		}
		if r.pass(5 * time.Second); a.messages+b.messages != before {
			t.Fatalf("%s, a replay delivered %d messages", when, a.messages+b.messages-before)
		}
	}
	s := a.session(b)
	if replay("in its own session"); s.Ended() {
		t.Fatal("a replay ended its own session")
	}
	for _, n := range []*node{a, b} {
		n.Stop()
		n.start()
	}
	if replay("after a restart"); b.Engine.Held() != 0 {
		t.Fatal("a replay opened a session")
	}
	converse(a, b, 1, 64)
	s = a.session(b)
	if replay("in a later session"); s.Ended() {
		t.Fatal("a replay ended a later session")
	}
}

func TestForgedBadNewsEndsNoKeyedSession(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair(withKey(1))
	a.Link.Loss, b.Link.Loss = 0.1, 0.1
	s := a.session(b)
	for range 20 {
		// The forger sees the traffic, and so knows both ids.
		r.Inject(b.Addr, a.Addr, forge(wire.Header{Type: wire.TypeReset, Session: s.PeerID()}, nil))
		r.Inject(b.Addr, a.Addr, forge(wire.Header{Type: wire.TypeRefuse, Session: s.ID()}, []byte{byte(wire.RefuseFull)}))
		r.Inject(b.Addr, a.Addr, forge(wire.Header{Type: wire.TypeClose, Session: s.ID(), Number: 1000}, (&wire.Close{}).Append(nil)))
		r.pass(1500 * ms)
		r.InjectPortClosed(b.Addr, a.Addr, forge(wire.Header{Session: s.PeerID()}, nil))
		r.pass(1500 * ms)
	}
	if pings := a.stats().Pings; s.Ended() || pings < 20 {
		t.Fatalf("after %d pings, the failure is %+v", pings, s.Failure())
	}
	// Nor does it while the peer is in no state to answer.
	b.Stall(10 * time.Second)
	for range 9 {
		r.Inject(b.Addr, a.Addr, forge(wire.Header{Type: wire.TypeReset, Session: s.PeerID()}, nil))
		r.InjectPortClosed(b.Addr, a.Addr, forge(wire.Header{Session: s.PeerID(), Number: 1}, nil))
		r.pass(time.Second)
	}
	if r.pass(2 * time.Second); s.Ended() {
		t.Fatalf("with the peer suspended, the failure is %+v", s.Failure())
	}
	b.Stop()
	a.post(b, 1)
	r.until(2*time.Second, "failure after a true report", s.Ended)
}

func TestSessionCrossesAChangeOfKeys(t *testing.T) {
	// Package seal starts an epoch at each multiple of this.
	const epoch, before = 1 << 22, 100
	r := newRig(t, 1)
	a, b := r.pair(withKey(1), func(c *engine.Config) { c.Origin = epoch - before })
	b.Link.Reordering, b.Link.Lateness = 0.3, 200*us
	a.transfer(b, 1<<20, time.Second)
	if sent, corrupt := a.stats().DataPackets, b.stats().Drops[engine.DropCorrupt]; sent < 2*before || corrupt > 0 {
		t.Errorf("of %d packets, %d did not open", sent, corrupt)
	}
}

// An answer would leave by the socket, and a stateful firewall would then let
// the stranger's opening in.
func TestStrayPacketPastTheKernelDrawsNoAnswer(t *testing.T) {
	r := newRig(t, 1)
	a, stranger := r.add(), r.add()
	sent := r.record()
	for answers, viaKernel := range []bool{false, true} {
		h := wire.Header{ViaKernel: viaKernel, Session: 1, Length: wire.HeaderSize + wire.ChecksumSize}
		b := make([]byte, h.Length)
		h.Put(b)
		wire.PutChecksum(b)
		r.Inject(stranger.Addr, a.Addr, b)
		r.pass(ms)
		if got := len(slices.DeleteFunc(*sent, func(d sim.Datagram) bool { return d.From != a.Addr })); got != answers {
			t.Errorf("via kernel %v: %d answers, want %d", viaKernel, got, answers)
		}
		*sent = nil
	}
}

func TestAMirrorIsNoPeer(t *testing.T) {
	r := newRig(t, 1)
	a, mirror := r.add(withKey(1)), r.add()
	r.Drop = func(d *sim.Datagram) bool {
		if d.To == mirror.Addr {
			data := slices.Clone(d.Data)
			r.After(us, func() { r.Inject(mirror.Addr, a.Addr, data) })
		}
		return d.To == mirror.Addr
	}
	a.post(mirror, 1)
	s := a.session(mirror)
	r.until(31*time.Second, "timeout", s.Ended)
	if f := s.Failure(); a.messages != 0 || f == nil || f.Unconfirmed != 1 {
		t.Errorf("%d messages came back, and the failure is %+v", a.messages, f)
	}
}

func TestADatagramOfManyPacketsDrawsOneAnswer(t *testing.T) {
	for kind, body := range map[wire.Type][]byte{wire.TypeData: nil, wire.TypeOpen: new(wire.Open).Append(nil)} {
		r := newRig(t, 1)
		a, stranger := r.add(), r.add()
		stranger.Device.NoICMP = true
		stranger.Stop()
		var datagram []byte
		for id := range wire.SessionID(30) {
			datagram = append(datagram, forge(wire.Header{Type: kind, Session: id}, body)...)
		}
		r.Inject(stranger.Addr, a.Addr, datagram)
		r.pass(ms)
		if answers := a.stats().Sent[packet.Socket].Packets; answers != 1 {
			t.Errorf("packets of type %d drew %d answers", kind, answers)
		}
	}
}
