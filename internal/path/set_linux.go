//go:build linux && !android && !srcp_portable

package path

import (
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/packet"
)

// Pollable reports whether Poll can find packets, so that spinning on it pays.
const Pollable = true

const (
	// socketInterval is how often Poll reads a quiet socket beside a fast path.
	// On every turn, the system call would lengthen a round trip by 40%.
	socketInterval = 15 * time.Microsecond
	// socketBusy is how long after a datagram the socket is read on every turn.
	socketBusy = 100 * time.Microsecond
)

// Set is an endpoint's UDP socket and, if it has one, its share of AF_XDP.
type Set struct {
	binding
	config  Config
	host    *host
	socket  *socket
	poller  *poller
	handler Handler

	// fast is written under the owner's lock, and read by the receiver without it.
	fast atomic.Pointer[port]
	hops map[hopKey]*hop
	// setbacks are by interface index.
	setbacks map[int]setback
	// faults is the memory for Flush's result.
	faults []packet.Fault
	// bulkQueued is set from a train on the socket until it is seen to have left.
	bulkQueued bool
	// attending is set between Unwatch and Watch.
	attending bool
	linger    bool

	// These belong to the receiver, on the clock that it passes to Poll.
	socketReadAt, socketBusyUntil time.Duration
}

// Open binds the socket, and attaches if the interface is already known. Nothing
// is received before Start.
func Open(config Config) (*Set, error) {
	conn, bound, err := listen(config)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	s := &Set{binding: bound, config: config, hops: map[hopKey]*hop{}, setbacks: map[int]setback{}}
	if s.host, err = openHost(); err != nil {
		return nil, err
	}
	if s.socket, err = openSocket(conn, bound, s.host.zones); err != nil {
		s.host.release()
		return nil, err
	}
	if s.poller, err = newPoller(s.socket.fd); err != nil {
		s.socket.close()
		s.host.release()
		return nil, err
	}
	if err := s.attachEarly(); err != nil && config.Mode == XDP {
		s.Close()
		return nil, noPath(err)
	}
	return s, nil
}

// Start begins to pass packets to handler.
func (s *Set) Start(handler Handler) {
	s.handler = handler
	s.poller.arm()
}

// Linger makes Close keep the attachment a little longer, for a successor.
func (s *Set) Linger() { s.linger = true }

// Close releases everything. No other call may be in progress or follow.
func (s *Set) Close() {
	s.Watch()
	p := s.fast.Load()
	if p != nil {
		s.releaseReplaced(p)
		p.disclaimAll()
	}
	s.poller.close()
	s.socket.close()
	if p != nil {
		if s.linger {
			time.Sleep(lingerTime)
		}
		s.host.detach(p.attachment)
	}
	s.host.release()
}

// Poll delivers a batch or two if any are waiting, and reports whether it did.
// It is for spinning on, with now read from a monotonic clock.
func (s *Set) Poll(now time.Duration) (found bool) {
	p := s.fast.Load()
	if p != nil {
		quiet := now-s.socketReadAt < socketInterval
		found = (!quiet || p.attachment.pending()) && p.attachment.poll()
		// The socket's turn comes while the ring is empty, but not never.
		if now > s.socketBusyUntil && (quiet || found && now-s.socketReadAt < socketBusy) {
			return found
		}
	}
	s.socketReadAt = now
	if s.socket.receive(s.handler) > 0 {
		found, s.socketBusyUntil = true, now+socketBusy
	}
	if s.socket.faulted.Load() {
		s.socket.readFaults(s.handler)
	}
	return found
}

// Drain delivers everything that arrived before the call.
func (s *Set) Drain() {
	// The limit is the most datagrams that the buffer holds, and stops a flood
	// from keeping us here.
	const leastCharge = 256
	for left := s.socket.capacity / leastCharge; left > 0 && s.socket.receive(s.handler) == receiveSlots; left -= receiveSlots {
	}
	if p := s.fast.Load(); p != nil {
		p.attachment.drain()
		s.releaseReplaced(p)
	}
	if s.socket.faulted.Load() {
		s.socket.readFaults(s.handler)
	}
}

// Unwatch promises that the owner will Poll, or call Watch, very soon. Until
// then, arriving packets wake nobody.
func (s *Set) Unwatch() {
	s.poller.disarm()
	s.setAttending(true)
}

// Watch makes the next packet end Wait, or be delivered by another goroutine.
func (s *Set) Watch() {
	s.poller.arm()
	s.setAttending(false)
}

// Doze keeps the socket from ending Wait until the next Watch. The fast path
// stays watched.
func (s *Set) Doze() { s.poller.disarm() }

func (s *Set) setAttending(attending bool) {
	if p := s.fast.Load(); p != nil && attending != s.attending {
		p.attend(attending)
	}
	s.attending = attending
}

// SetAlarm makes Wait return after d, in place of any earlier alarm.
func (s *Set) SetAlarm(d time.Duration) { s.poller.setAlarm(d) }

// Wait blocks until the alarm, or until a watched socket has something to Drain.
func (s *Set) Wait() (alarm bool) {
	w, _ := s.poller.wait()
	if w.fault {
		s.socket.faulted.Store(true)
	}
	return w.alarm
}

// Capacity implements packet.Network.
func (s *Set) Capacity() int {
	if p := s.fast.Load(); p != nil && !s.bulkBySocket(p) {
		return p.capacity()
	} else if p != nil {
		return min(p.capacity(), s.socket.capacity)
	}
	return s.socket.capacity
}

// Send implements packet.Network.
func (s *Set) Send(to packet.Addr, b []byte) { copy(s.reserveOnSocket(to, len(b)), b) }

// reserveOnSocket keeps packets in order as they change medium.
func (s *Set) reserveOnSocket(to packet.Addr, size int) []byte {
	if p := s.fast.Load(); p != nil && p.Open() {
		p.Flush()
	}
	return s.socket.reserve(to, size)
}

// Flush implements packet.Network.
func (s *Set) Flush() (faults []packet.Fault, again bool) {
	if p := s.fast.Load(); p != nil {
		again = !p.Flush()
	}
	again = !s.socket.flush() || again
	if len(s.socket.refusals) > 0 {
		faults = s.explainRefusals()
	}
	return faults, again
}

func (s *Set) zoneName(zone string) (string, error) {
	name, _, err := s.host.zones.resolve(zone)
	return name, err
}
