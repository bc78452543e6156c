package portswitch

import (
	"fmt"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/route/netinfo"
)

// Handler takes a port's packets, straight from the receive frames, so it must
// keep nothing. It may be called for several queues at once, and may call any
// method but those that receive.
type Handler interface {
	Deliver(datagrams []packet.In)
}

// Switch is the XDP program and the AF_XDP sockets on one interface. It is safe
// for concurrent use, and its fields do not change while it is open.
type Switch struct {
	// Link is the interface as it was when the Switch opened.
	Link netinfo.Link
	Mode bpf.Mode
	// DriverRefusal is why driver mode could not be had, if it was preferred.
	DriverRefusal string
	// ZeroCopy does not speak for queues that attaching has added, which always copy.
	ZeroCopy bool
	BusyPoll time.Duration
	Queues   []*Queue
	// Frames is how many may wait in each queue, and MaxFrame their room.
	Frames, MaxFrame int

	program   *bpf.Program
	namespace *netinfo.Namespace
	offloads  savedOffloads
	// lasting counts the first queues, which the link has even without the program,
	// and senders those of them that can also send.
	lasting, senders int
	// reservation is held while the program is suspended.
	reservation *os.File

	// version grows with every change to ports, so that a queue can remember one.
	version atomic.Uint64

	mu    sync.Mutex
	ports map[netip.AddrPort]port
}

type port struct {
	handler Handler
	zone    string
}

// Claim steers the packets for local to h, in place of any earlier Handler. The
// zone, which is for link-local peers, names the link that routes lead through.
func (s *Switch) Claim(local netip.AddrPort, zone string, h Handler) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ports[local].handler == nil {
		if err := s.program.Steer(local); err != nil {
			return err
		}
	}
	s.ports[local] = port{h, zone}
	s.version.Add(1)
	return nil
}

// Disclaim leaves the packets for local to the kernel, unless another Handler
// has claimed them since h. A delivery that has begun still ends.
func (s *Switch) Disclaim(local netip.AddrPort, h Handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ports[local].handler == h {
		_ = s.program.Unsteer(local) // At worst, packets for nobody are dropped here.
		delete(s.ports, local)
		s.version.Add(1)
	}
}

func (s *Switch) lookUp(local netip.AddrPort) (p port, version uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ports[local], s.version.Load()
}

// Detached reports whether the interface has gone, which ends a Switch's use.
func (s *Switch) Detached() bool { return s.Queues[0].socket.Removed() || s.program.Detached() }

// Drops returns how many frames were lost between the sockets and the driver.
func (s *Switch) Drops() (receiving, sending uint64) {
	for _, q := range s.Queues {
		stats, _ := q.socket.Stats() // It fails only once the socket is closed.
		receiving, sending = receiving+stats.RxDropped+stats.RxRingFull, sending+stats.TxDropped
	}
	return receiving, sending
}

func (s *Switch) String() string {
	copying := "copying"
	if s.ZeroCopy {
		copying = "zero-copy"
	}
	refusal := ""
	if s.DriverRefusal != "" {
		refusal = "; no driver mode: " + s.DriverRefusal
	}
	return fmt.Sprintf("AF_XDP on %s (%v mode, %s, queues: %d%s)", s.Link.Name, s.Mode, copying, len(s.Queues), refusal)
}
