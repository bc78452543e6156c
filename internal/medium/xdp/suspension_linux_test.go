package xdp

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/medium"
	"github.com/srcp/srcp/internal/medium/udp"
	"github.com/srcp/srcp/internal/medium/xdp/frame"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/route/netinfo"
	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testlan"
)

var (
	must       = testkit.Must
	eventually = testkit.Poll{Interval: time.Millisecond, Limit: 20 * time.Second}.Until
)

// station is a Share of a real interface. Its suspension is only told of bulk and
// of the time, so that no test depends on the machine's speed.
type station struct {
	*Share
	interfaces *Interfaces
	socket     *udp.Socket
	t          *testing.T
	host, peer *testlan.Host
	link       netinfo.Link
	log        testlan.Transcript
	suspension *suspension
	now        time.Time
	// naps has each of the suspension's sleeps as it begins, and alarm ends it.
	naps    chan time.Duration
	alarm   chan time.Time
	arrived [packet.Media]atomic.Int64
	close   func()
}

func newStation(t *testing.T, options Options) *station {
	t.Parallel()
	s := &station{t: t, now: time.Now(), naps: make(chan time.Duration, 1), alarm: make(chan time.Time)}
	s.host, s.peer = testlan.Pair(t)
	s.interfaces, s.link = interfacesOf(t, s.host)
	var err error
	s.host.Do(func() { s.socket, err = udp.Open("udp", fmt.Sprint(s.host.IP4, ":0")) })
	must(t, err)
	t.Cleanup(s.socket.Close)
	s.Share, s.close, err = s.join(options)
	must(t, err)
	hop, _ := s.Hop(frame.Flow{Src: s.host.IP4, Dst: s.peer.IP4}, "")
	hop.Claim(medium.Port{Number: s.socket.Local.Port()})
	s.suspension = s.attachment.suspension
	s.suspension.after = func(d time.Duration) <-chan time.Time {
		s.naps <- d
		return s.alarm
	}
	return s
}

func interfacesOf(t *testing.T, host *testlan.Host) (*Interfaces, netinfo.Link) {
	var namespace *netinfo.Namespace
	var err error
	host.Do(func() { namespace, err = netinfo.Open() })
	must(t, err)
	t.Cleanup(func() { _ = namespace.Close() })
	link, err := namespace.LinkByIndex(host.Index)
	must(t, err)
	return NewInterfaces(namespace), link
}

func (s *station) join(options Options) (share *Share, closeOnce func(), err error) {
	options.Logger = slog.New(slog.NewTextHandler(&s.log, nil))
	if share, err = s.interfaces.Join(s.link, options, s); err == nil {
		closeOnce = sync.OnceFunc(share.Close)
		s.t.Cleanup(closeOnce)
	}
	return share, closeOnce, err
}

var demanded = Options{Asked: true, Demanded: true}

func (s *station) Deliver(datagrams []packet.In) { s.arrived[datagrams[0].Medium].Add(1) }

func (s *station) Report(*packet.Fault) {}

// settle waits until the suspension sleeps or is over.
func (s *station) settle() {
	s.t.Helper()
	eventually(s.t, "the suspension settles", func() bool {
		s.suspension.mu.Lock()
		defer s.suspension.mu.Unlock()
		return len(s.naps) > 0 || !s.suspension.running
	})
}

func (s *station) hearOfBulk() {
	// The first may share the meter with a silence, and the last counts for the next period.
	for range 3 {
		s.suspension.observe(s.now, packet.Inflow{Bytes: bulkBytes})
	}
	s.settle()
}

// wake ends the suspension's sleep.
func (s *station) wake() {
	s.t.Helper()
	if len(s.naps) == 0 {
		s.t.Fatalf("the suspension is over:\n%s", s.log.String())
	}
	s.now = s.now.Add(<-s.naps)
	s.alarm <- s.now
	s.settle()
}

func (s *station) suspend() {
	s.t.Helper()
	s.hearOfBulk()
	s.wantSuspended(true)
}

// endBulk takes two periods, since the first has its bulk.
func (s *station) endBulk() {
	s.t.Helper()
	s.wake()
	s.wake()
}

func (s *station) wantSuspended(want bool) {
	s.t.Helper()
	var reserved bool
	s.host.Do(func() { reserved = portswitch.Reserved(s.link) })
	if attached := s.host.XDPAttached(); attached == want || reserved != want {
		s.t.Fatalf("attached is %v and reserved %v:\n%s", attached, reserved, s.log.String())
	}
}

// occupy attaches another program.
func (s *station) occupy() *bpf.Program {
	other, err := bpf.Load(1, 1500)
	must(s.t, err)
	s.t.Cleanup(func() { _ = other.Close() })
	s.host.Do(func() { must(s.t, other.Attach(s.link.Index, bpf.Generic)) })
	return other
}

func (s *station) wantPacketBy(kind packet.Medium) {
	s.t.Helper()
	before := s.arrived[kind].Load()
	b := make([]byte, wire.HeaderSize+wire.ChecksumSize)
	(&wire.Header{Length: len(b)}).Put(b)
	s.peer.Do(func() {
		conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(s.socket.Local))
		must(s.t, err)
		_, err = conn.Write(b)
		must(s.t, errors.Join(err, conn.Close()))
	})
	eventually(s.t, "a packet comes by "+kind.String(), func() bool {
		s.Drain()
		s.socket.Receive(s, false)
		return s.arrived[kind].Load() > before
	})
}

func TestTheProgramStaysAwayForAsLongAsBulkArrives(t *testing.T) {
	s := newStation(t, Options{})
	s.wantPacketBy(packet.XDP)
	for range 10 {
		s.suspend()
		s.wake()
	}
	s.wantPacketBy(packet.Socket)
	if s.Detached() {
		t.Error("the interface counts as gone")
	}
	s.wake()
	s.wantSuspended(false)
	s.wantPacketBy(packet.XDP)
}

func TestASharePassesOnItsInflow(t *testing.T) {
	s := newStation(t, Options{})
	var total packet.Inflow
	eventually(t, "the program is suspended", func() bool {
		total.Bytes += bulkBytes
		s.Observe(packet.Health{}, total)
		return len(s.naps) > 0
	})
}

func TestBriefSuspensionsGrowRarer(t *testing.T) {
	s := newStation(t, Options{})
	s.suspend()
	for _, c := range []struct {
		periods, seconds int
	}{{0, 1}, {0, 2}, {1, 4}, {0, 8}, {0, 16}, {0, 32}, {0, 60}, {0, 60}, {4, 1}, {0, 2}} {
		for range c.periods {
			s.wake()
			s.hearOfBulk()
		}
		s.endBulk()
		s.now = s.now.Add(time.Duration(c.seconds)*time.Second - 1)
		s.hearOfBulk()
		s.wantSuspended(false)
		s.now = s.now.Add(1)
		s.suspend()
	}
}

func TestAProgramThatWasAskedForStays(t *testing.T) {
	for name, config := range map[string]Options{"xdp": demanded, "generic": {Attach: portswitch.AttachGeneric}} {
		t.Run(name, func(t *testing.T) {
			s := newStation(t, config)
			s.hearOfBulk()
			s.wantSuspended(false)
		})
	}
}

// On a card, auto chooses driver mode for a named interface, and leaving it can bounce the link.
func TestAProgramInDriverModeStays(t *testing.T) {
	s := newStation(t, Options{Attach: portswitch.AttachDriver})
	unasked := newSuspension(s.suspension.owner, s.suspension.namespace, s.suspension.logger)
	if unasked.suspend() {
		t.Error("it was suspended")
	}
}

func TestAskingForXDPEndsASuspensionForGood(t *testing.T) {
	s := newStation(t, Options{})
	s.suspend()
	_, _, err := s.join(demanded)
	must(t, err)
	s.wantSuspended(false)
	s.endBulk()
	s.now = s.now.Add(maxGap)
	s.hearOfBulk()
	s.wantSuspended(false)
}

func TestOthersLeaveAnInterfaceAloneDuringASuspension(t *testing.T) {
	s := newStation(t, Options{})
	s.suspend()
	for _, trusting := range []bool{true, false} {
		s.host.Do(func() {
			// Without modes, any attempt to attach would lead to another error.
			if _, err := portswitch.Open(nil, s.link, portswitch.Options{Trusting: trusting}); !errors.Is(err, portswitch.ErrReserved) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAFalseReservationHoldsBackOnlyAuto(t *testing.T) {
	s := newStation(t, Options{})
	s.close()
	s.host.Do(func() {
		name, err := net.Listen("unix", fmt.Sprint("@srcp/suspended/", s.link.Index))
		must(t, err)
		t.Cleanup(func() { _ = name.Close() })
	})
	for _, options := range []Options{{}, demanded} {
		if _, _, err := s.join(options); (err == nil) != options.Demanded || s.host.XDPAttached() != options.Demanded {
			t.Errorf("%+v did the wrong thing: %v", options, err)
		}
	}
}

func TestASuspendedProgramWaitsForAnotherToLeave(t *testing.T) {
	s := newStation(t, Options{})
	s.suspend()
	other := s.occupy()
	s.endBulk()
	s.wake()
	if warnings := strings.Count(s.log.String(), bpf.ErrOccupied.Error()); warnings != 1 {
		t.Errorf("%d warnings in:\n%s", warnings, s.log.String())
	}
	s.wantPacketBy(packet.Socket)
	must(t, other.Close())
	s.wake()
	s.wantSuspended(false)
	s.wantPacketBy(packet.XDP)
}

func TestClosingEndsASuspension(t *testing.T) {
	for _, occupied := range []bool{false, true} {
		t.Run(fmt.Sprint("occupied ", occupied), func(t *testing.T) {
			s := newStation(t, Options{})
			if s.suspend(); occupied {
				s.occupy()
				s.endBulk()
			}
			s.close()
			s.host.Do(func() {
				if portswitch.Reserved(s.link) || strings.Contains(s.log.String(), "resumes") {
					t.Errorf("the reservation is left, or the program came back:\n%s", s.log.String())
				}
			})
		})
	}
}

func TestASuspendedProgramIsNotForANewInterfaceOfItsIndex(t *testing.T) {
	s := newStation(t, Options{})
	s.suspend()
	s.host.Run("ip", "link", "delete", "eth0")
	s.host.Run("ip", "link", "add", "eth0", "index", fmt.Sprint(s.link.Index), "type", "veth", "peer", "other", "index", "99")
	share, _, err := s.join(Options{})
	must(t, err)
	s.endBulk()
	if share.attachment == s.attachment || len(s.naps) > 0 || strings.Contains(s.log.String(), "resumes") {
		t.Errorf("the new interface was taken for the old:\n%s", s.log.String())
	}
	s.wantSuspended(false)
}
