package engine_test

import (
	"bytes"
	"testing"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// sharingPair has made enough small round trips to be on shared memory.
func (r *rig) sharingPair() (a, b *node) {
	a, b = r.add(), r.add()
	for _, n := range []*node{a, b} {
		n.Device.SharesMemory, n.Device.Borrow, n.Device.MaxSize = true, true, 32<<10
		n.Reroute()
	}
	for range 20 {
		a.post(b, 100)
		r.pass(100 * us)
	}
	if a.only().Sent[packet.SharedMemory].Packets == 0 {
		r.Fatal("the session does not share memory")
	}
	return a, b
}

func TestNoMessageWaitsForASharedAcknowledgement(t *testing.T) {
	for seed := range uint64(200) {
		r := newRig(t, seed)
		a, b := r.sharingPair()
		for range 10 {
			size, want := 1+r.Random.IntN(1<<(10+r.Random.IntN(7))), b.messages+1
			a.post(b, size)
			r.until(5*ms, "delivery", func() bool { return b.messages == want })
		}
	}
}

func TestSharedAcknowledgementsAreFew(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.sharingPair()
	r.pass(100 * ms)
	before, pings := b.only().StandaloneAcks, a.only().Pings
	for range 100 {
		a.post(b, 100)
		r.pass(2 * ms)
	}
	r.pass(50 * ms)
	if acks := b.only().StandaloneAcks - before; acks > 6 || a.only().Pings != pings || a.only().SendQueue > 0 {
		t.Errorf("200 ms of messages took %d acknowledgements: %+v", acks, a.only())
	}
}

func TestADamagedBorrowedPacketLeavesNothing(t *testing.T) {
	r := newRig(t, 1)
	a, b := r.pair()
	message := append(wire.MessageRecord(3000).Append(nil), noise[:3000]...)
	data := wire.Data{Position: 2, Window: engine.InitialCredit, Payload: message}
	intact := forge(wire.Header{Type: wire.TypeData, Session: b.session(a).ID(), Number: 100}, data.Append(nil))
	intact[1] &^= 0x80 // the via-kernel bit
	wire.PutChecksum(intact)
	damaged := bytes.Clone(intact)
	damaged[2000] ^= 1
	for _, p := range [][]byte{damaged, intact} {
		in := packet.In{Addr: b.session(a).Addr(), Data: p, Medium: packet.SharedMemory, Borrowed: true}
		b.Engine.Receive(r.Now(), &in)
		if _, ok := b.Engine.Peek(); ok != bytes.Equal(p, intact) {
			t.Fatalf("a message is there: %v, with the drops %v", ok, b.only().Drops)
		}
		if err := b.Engine.Audit(b.Engine.LiveSessions()); err != nil {
			t.Fatal(err)
		}
	}
}
