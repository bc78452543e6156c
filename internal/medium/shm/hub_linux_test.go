package shm

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/packet"
)

const patience = 20 * time.Second

// side is a Hub and its driver.
type side struct {
	*Hub
	sync.Mutex
	// got has what each port has received.
	got map[uint16][]string
}

// newSide takes the first byte of the Hub's name, which decides who calls.
func newSide(t *testing.T, rank byte) *side {
	s := &side{got: map[uint16][]string{}}
	s.Hub = NewHub(Config{Lock: s, Handler: s, InNamespace: func(f func() error) error { return f() }, Linked: func(bool) {}, Changed: func(netip.Addr, error) {}})
	s.name[0] = rank
	s.Watch(true)
	t.Cleanup(s.Close)
	return s
}

func (s *side) Deliver(datagrams []packet.In) {
	s.Lock()
	defer s.Unlock()
	for _, d := range datagrams {
		s.got[d.Port] = append(s.got[d.Port], string(d.Data))
	}
}

func (*side) Report(*packet.Fault) {}

// until calls holds under the lock.
func (s *side) until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		s.Lock()
		done := holds()
		if s.Unlock(); done {
			return
		} else if time.Since(start) > patience {
			t.Fatal("still not so:", what)
		}
	}
}

func (s *side) bind(port, peer uint16) *Binding {
	s.Lock()
	defer s.Unlock()
	return s.Bind(packet.Addr{Port: port, Remote: netip.AddrPortFrom(netip.IPv6Loopback(), peer)})
}

func (s *side) offerOf(t *testing.T, b *Binding) (o offer) {
	s.until(t, "it listens", func() (ok bool) {
		o, ok = decode[offer](b.Offer())
		return ok
	})
	return o
}

// connect returns the caller's end of a session, once both are ready.
func connect(t *testing.T, caller, callee *side, port uint16) *Binding {
	a, b := caller.bind(port, port), callee.bind(port, port)
	o := encode(callee.offerOf(t, b))
	caller.until(t, "the caller is ready", func() bool { return !a.TakeOffer(o) && a.Ready() })
	callee.until(t, "the callee is ready", b.Ready)
	return a
}

func (s *side) idOf(b *Binding) uint32 {
	s.Lock()
	defer s.Unlock()
	return b.id
}

func (s *side) send(b *Binding, id uint32, text string) {
	s.Lock()
	defer s.Unlock()
	copy(b.Reserve(len(text), 1), text)
	id, b.id = b.id, id
	b.Commit()
	b.id = id
	s.Flush()
}

func TestASleepingReaderIsWokenEachTime(t *testing.T) {
	caller, callee := newSide(t, 1), newSide(t, 2)
	a := connect(t, caller, callee, 1)
	for sent := 1; sent <= 200; sent++ {
		caller.send(a, caller.idOf(a), "ping")
		callee.Lock()
		callee.Watch(sent%3 != 0)
		callee.Watch(true)
		callee.Unlock()
		callee.until(t, "the packet arrives", func() bool { return len(callee.got[1]) == sent })
	}
}

func TestAPeerReachesOnlyItsOwnSessions(t *testing.T) {
	rude, honest, callee := newSide(t, 1), newSide(t, 2), newSide(t, 3)
	connect(t, honest, callee, 1)
	theirs := connect(t, honest, callee, 2)
	own := connect(t, rude, callee, 3)
	rude.send(own, honest.idOf(theirs), "forged")
	rude.send(own, rude.idOf(own), "own")
	callee.until(t, "the packet arrives", func() bool { return len(callee.got[3]) > 0 })
	if callee.Lock(); len(callee.got) != 1 || len(callee.got[3]) != 1 {
		t.Errorf("it got %v", callee.got)
	}
	callee.Unlock()
}

func TestAStrangerIsGivenNoMemory(t *testing.T) {
	callee := newSide(t, 2)
	o := callee.offerOf(t, callee.bind(1, 1))
	for _, m := range []message{{Kind: kindHello}, {Kind: kindHello, Secret: o.Answer}, {Kind: kindReady, Secret: o.Call}} {
		conn, err := net.DialUnix(network, nil, o.Name.address())
		must(t, err)
		must(t, conn.SetDeadline(time.Now().Add(patience)))
		_, err = conn.Write(encode(m))
		must(t, err)
		if _, err := conn.Read(make([]byte, messageSize)); !errors.Is(err, io.EOF) {
			t.Errorf("%v was answered: %v", m, err)
		}
		must(t, conn.Close())
	}
}

// It has been shown the Call, as it would be if it had taken a dead process's name.
func TestAnImpostorCannotAnswer(t *testing.T) {
	caller, impostor := newSide(t, 1), newSide(t, 2)
	o := impostor.offerOf(t, impostor.bind(1, 1))
	o.Answer = newToken()
	a := caller.bind(1, 1)
	caller.until(t, "the link is open", func() bool { return !a.TakeOffer(encode(o)) && a.link != nil && a.link.open })
	// This one's messages come after the false answer.
	connect(t, caller, impostor, 2)
	if caller.Lock(); a.Ready() || a.Reserve(1, 1) != nil || a.link.byID[a.id] != nil {
		t.Error("the session uses the link")
	}
	caller.Unlock()
}
