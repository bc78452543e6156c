//go:build linux && !android && !srcp_portable

package path

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/netinfo"
	"github.com/srcp/srcp/internal/packet"
	"github.com/srcp/srcp/internal/portswitch"
	"github.com/srcp/srcp/internal/testlan"
	"github.com/srcp/srcp/internal/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// station is a Set with AF_XDP on a real interface. It is only told of bulk, so that no
// test depends on the machine's speed.
type station struct {
	*Set
	t          *testing.T
	host, peer *testlan.Host
	link       netinfo.Link
	log        testlan.Transcript
	total      packet.Intake
	arrived    [packet.Media]atomic.Int64
	close      func()
}

func newStation(t *testing.T, config Config) *station {
	t.Parallel()
	s := &station{t: t}
	s.host, s.peer = testlan.Pair(t)
	s.Set, s.close = s.open(config)
	s.Start(s)
	route, err := s.Route(packet.Addr{Local: s.host.IP4, Remote: netip.AddrPortFrom(s.peer.IP4, 1)})
	must(t, err)
	route.Close()
	s.link = s.fast.Load().attachment.Link
	return s
}

func (s *station) open(config Config) (set *Set, closeOnce func()) {
	config.Network, config.Address, config.Daemon = "udp", fmt.Sprint(s.host.IP4, ":0"), "/nonexistent"
	config.Logger = slog.New(slog.NewTextHandler(&s.log, nil))
	var err error
	s.host.Do(func() { set, err = Open(config) })
	must(s.t, err)
	closeOnce = sync.OnceFunc(set.Close)
	s.t.Cleanup(closeOnce)
	return set, closeOnce
}

func (s *station) Deliver(datagrams []packet.In) { s.arrived[datagrams[0].Medium].Add(1) }

func (s *station) Report(*packet.Fault) {}

func (s *station) suspension() *suspension { return s.fast.Load().attachment.suspension }

func (s *station) hearOfBulk() {
	s.total.Bytes += bulkBytes
	s.Weigh(s.total)
}

// whileSuspended keeps the program from coming back during f.
func (s *station) whileSuspended(f func()) {
	s.t.Helper()
	x := s.suspension()
	eventually(s.t, "the program is suspended", func() bool {
		s.hearOfBulk()
		x.switching.Lock()
		defer x.switching.Unlock()
		if x.inForce.Load() {
			f()
		}
		return x.inForce.Load()
	})
}

func (s *station) wantNoSuspension() {
	s.t.Helper()
	before := strings.Count(s.log.String(), "suspends")
	x := s.suspension()
	x.runs.Wait()
	x.notBefore = time.Time{}
	for range 100 {
		s.hearOfBulk()
	}
	x.runs.Wait()
	if strings.Count(s.log.String(), "suspends") > before || !s.host.XDPAttached() {
		s.t.Errorf("the program was suspended:\n%s", s.log.String())
	}
}

func (s *station) wantPacketBy(medium packet.Medium) {
	s.t.Helper()
	before := s.arrived[medium].Load()
	b := make([]byte, wire.HeaderSize+wire.ChecksumSize)
	(&wire.Header{Length: len(b)}).Put(b)
	s.peer.Do(func() {
		conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(s.LocalAddr()))
		must(s.t, err)
		_, err = conn.Write(b)
		must(s.t, errors.Join(err, conn.Close()))
	})
	eventually(s.t, "a packet comes by "+medium.String(), func() bool {
		s.Drain()
		return s.arrived[medium].Load() > before
	})
}

func (s *station) reserved() (reserved bool) {
	s.host.Do(func() { reserved = portswitch.Reserved(s.link) })
	return reserved
}

func (s *station) awaitLog(part string) {
	s.t.Helper()
	eventually(s.t, "the log says "+part, func() bool { return strings.Contains(s.log.String(), part) })
}

func TestTheProgramLeavesForBulkAndComesBack(t *testing.T) {
	s := newStation(t, Config{})
	for range 2 {
		s.wantPacketBy(packet.XDP)
		s.whileSuspended(func() {
			if s.host.XDPAttached() || s.fast.Load().attachment.Detached() {
				t.Error("the program is still there, or its interface counts as gone")
			}
			s.wantPacketBy(packet.Socket)
		})
		eventually(t, "the program is back", func() bool { return s.host.XDPAttached() && !s.reserved() })
	}
	s.wantPacketBy(packet.XDP)
}

func TestAProgramThatWasAskedForStays(t *testing.T) {
	for name, config := range map[string]Config{
		"xdp": {Mode: XDP}, "generic": {Attach: portswitch.AttachGeneric}, "driver": {Attach: portswitch.AttachDriver},
	} {
		t.Run(name, func(t *testing.T) { newStation(t, config).wantNoSuspension() })
	}
}

func TestAskingForXDPEndsASuspension(t *testing.T) {
	s := newStation(t, Config{})
	s.whileSuspended(func() {})
	if s.open(Config{Mode: XDP}); !s.host.XDPAttached() {
		t.Error("the program is not back")
	}
	s.wantNoSuspension()
}

func TestOthersDoNotWaitForTheQueuesOfASuspendedProgram(t *testing.T) {
	s := newStation(t, Config{})
	s.whileSuspended(func() {
		s.host.Do(func() {
			// This is what another process would do.
			if _, err := openAttachment(s.Set.host.namespace, s.link, &s.config); !errors.Is(err, errReserved) {
				t.Errorf("got %v", err)
			}
		})
	})
	if s.close(); s.reserved() || s.host.XDPAttached() {
		t.Error("closing left the reservation or the program")
	}
}

func TestASuspendedProgramWaitsForAnotherToLeave(t *testing.T) {
	s := newStation(t, Config{})
	other, err := bpf.Load(1, 1500)
	must(t, err)
	defer other.Close()
	s.whileSuspended(func() { s.host.Do(func() { must(t, other.Attach(s.link.Index, bpf.Generic)) }) })
	s.awaitLog(bpf.ErrOccupied.Error())
	s.wantPacketBy(packet.Socket)
	must(t, other.Close())
	s.awaitLog("resumes")
	s.wantPacketBy(packet.XDP)
}

func TestASuspendedProgramLeavesANewInterfaceAlone(t *testing.T) {
	s := newStation(t, Config{})
	s.whileSuspended(func() {
		s.host.Run("ip", "link", "delete", "eth0")
		s.host.Run("ip", "link", "add", "eth0", "index", fmt.Sprint(s.link.Index), "type", "veth", "peer", "other", "index", "99")
	})
	s.suspension().runs.Wait()
	if s.host.XDPAttached() || s.reserved() || !s.fast.Load().attachment.Detached() {
		t.Errorf("the new interface was taken for the old:\n%s", s.log.String())
	}
}
