//go:build linux && !android && !srcp_portable

package path

import (
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/xsk"
)

// Pollable reports whether Poll can find packets, so that spinning on it pays.
const Pollable = true

const (
	// socketInterval is how often Poll reads a quiet socket beside a fast path.
	// On every turn, the system call would lengthen a round trip by 40%.
	socketInterval = 15 * time.Microsecond
	// After socketSilent without a datagram, silentInterval takes its place.
	socketSilent, silentInterval = 20 * time.Millisecond, 50 * time.Microsecond
	// socketBusy is how long after a datagram the socket is read on every turn.
	socketBusy = 100 * time.Microsecond
)

// Set is an endpoint's UDP socket and, if it has one, its share of AF_XDP or srcpd.
type Set struct {
	binding
	config  Config
	host    *host
	socket  *socket
	poller  *poller
	handler Handler

	// These are written under the owner's lock, and read by the receiver without it.
	// retired heads a list of the rings to daemons that have gone.
	fast            atomic.Pointer[port]
	daemon, retired atomic.Pointer[daemonPort]
	// connected is nil until handOver, and offer until OfferPort.
	connected atomic.Pointer[connectedSockets]
	offer     *offer
	// relay is nil if the mode rules the daemon out, and relayed is set once that
	// has taken on a hop.
	relay   *relay
	relayed bool

	hops map[hopKey]*hop
	// setbacks are by interface index.
	setbacks map[int]setback
	// faults is the memory for Flush's result.
	faults []packet.Fault
	// bulkQueued is set from a train on the socket until it is seen to have left.
	bulkQueued bool
	// attending is set between Unwatch and Watch.
	attending bool
	// draining is set by BeginDraining.
	draining bool
	// weighed is the Inflow that the attachment has been told of.
	weighed packet.Inflow

	// These belong to the receiver, on the clock that it passes to Poll.
	socketReadAt, socketBusyUntil time.Duration
	socketEmpty                   bool
}

// Open binds the socket, and attaches if the interface is already known. Nothing
// is received before Start.
func Open(config Config) (*Set, error) {
	conn, bound, err := listenOrSucceed(config)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	s := &Set{binding: bound, config: config, hops: map[hopKey]*hop{}, setbacks: map[int]setback{}}
	if s.socket, err = openSocket(conn, bound); err != nil {
		return nil, err
	}
	s.host = openHost()
	if config.BusyPoll != 0 {
		err = xsk.SetBusyPoll(s.socket.fd, config.BusyPoll)
	}
	if err == nil {
		s.poller, err = newPoller(s.socket.fd)
	}
	if err != nil {
		s.socket.close()
		s.host.release()
		return nil, err
	}
	if err := s.seekFastPath(); err != nil && (config.Mode == XDP || config.Mode == Daemon) {
		s.Close()
		return nil, noPath(err)
	}
	return s, nil
}

func (s *Set) seekFastPath() error {
	if err := s.host.namespace.Err(); err != nil {
		return err
	}
	if err := s.greetDaemon(); err != nil {
		return err
	}
	return s.attachEarly()
}

// Namespace tells apart the network namespaces of Sets.
func (s *Set) Namespace() uint64 { return s.host.namespace.ID().Inode() }

// Start begins to pass packets to handler.
func (s *Set) Start(handler Handler) {
	s.handler = handler
	s.poller.arm()
}

// Close releases everything. No other call may be in progress or follow.
func (s *Set) Close() {
	s.BeginDraining()
	s.Watch()
	s.leaveDaemon()
	p := s.fast.Load()
	if p != nil {
		s.releaseReplaced(p)
		p.disclaimAll()
	}
	s.poller.close()
	if c := s.connected.Load(); c != nil {
		c.close()
	}
	s.socket.close()
	s.offer.withdraw()
	if p != nil {
		if s.config.Dialled {
			time.Sleep(lingerTime)
		}
		s.host.detach(p.attachment)
	}
	s.host.release()
}

// Poll delivers a batch or two if any are waiting, and reports whether it did.
// It is for spinning on, with now read from a monotonic clock.
func (s *Set) Poll(now time.Duration) (found bool) {
	if c := s.connected.Load(); c != nil && c.receive(s.handler) > 0 {
		return true
	}
	if p, d := s.fast.Load(), s.daemon.Load(); p != nil || d != nil {
		unread := now - s.socketReadAt
		quiet := unread < socketInterval || unread < silentInterval && now-s.socketBusyUntil > socketSilent
		quiet = quiet && (p == nil || !p.attachment.suspension.inForce.Load())
		found = p != nil && (!quiet || p.attachment.pending()) && p.attachment.poll()
		found = d != nil && d.receive(s.handler, &s.socket.zones) > 0 || found
		// The socket's turn comes while the ring is empty, but not never.
		if now > s.socketBusyUntil && (quiet || found && unread < socketBusy) {
			return found
		}
	}
	s.socketReadAt = now
	// A datagram that follows an empty look is likely to be alone.
	if s.socketEmpty = s.socket.receive(s.handler, s.socketEmpty) == 0; !s.socketEmpty {
		found, s.socketBusyUntil = true, now+socketBusy
	}
	if s.socket.faulted.Load() {
		s.socket.readFaults(s.handler)
	}
	return found
}

// Weigh takes the engine's totals after a delivery. They decide whether the XDP
// program is worth having.
func (s *Set) Weigh(total packet.Inflow) {
	recent := packet.Inflow{Bytes: total.Bytes - s.weighed.Bytes, Bursts: total.Bursts - s.weighed.Bursts}
	if p := s.fast.Load(); p != nil && recent.Bytes >= weighStep {
		s.weighed = total
		p.attachment.suspension.weigh(time.Now(), recent)
	}
}

// Drain delivers everything that arrived before the call.
func (s *Set) Drain() {
	// The limit is the most datagrams that the buffer holds, and stops a flood
	// from keeping us here.
	const leastCharge = 256
	for left := s.socket.capacity / leastCharge; left > 0 && s.socket.receive(s.handler, false) == receiveSlots; left -= receiveSlots {
	}
	if c := s.connected.Load(); c != nil {
		for left := s.socket.capacity / leastCharge; left > 0 && c.receive(s.handler) > 0; left -= receiveSlots {
		}
	}
	if p := s.fast.Load(); p != nil {
		p.attachment.drain()
		s.releaseReplaced(p)
	}
	if d := s.daemon.Load(); d != nil {
		d.drain(s.handler, &s.socket.zones)
	}
	s.releaseRetired()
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
	// Watching again looks again: the bell may have rung for packets still unread.
	if !attending || !s.attending {
		s.watchDaemon(!attending)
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
	// This leaves room in a receive ring for packets that are not full.
	const payloadPerFrame = 1024
	var frames int
	var zeroCopy bool
	if p := s.fast.Load(); p != nil {
		frames, zeroCopy = p.attachment.Frames, p.attachment.ZeroCopy
	} else if d := s.daemon.Load(); d != nil {
		frames, zeroCopy = ipc.ReceiveSlots, d.zeroCopy
	} else {
		return s.socket.capacity
	}
	if s.bulkBySocket(zeroCopy) {
		return min(frames*payloadPerFrame, s.socket.capacity)
	}
	return frames * payloadPerFrame
}

// bulkBySocket reports whether trains are cheaper through UDP_SEGMENT, and the
// user allows that. In copy mode AF_XDP pays for every packet.
func (s *Set) bulkBySocket(zeroCopy bool) bool {
	return s.config.Mode == Auto && !zeroCopy && s.socket.segments
}

// Send implements packet.Network.
func (s *Set) Send(to packet.Addr, b []byte) { copy(s.reserveOnSocket(&to, len(b), 1), b) }

// reserveOnSocket keeps packets in order as they change medium.
func (s *Set) reserveOnSocket(to *packet.Addr, size, most int) []byte {
	if p := s.fast.Load(); p != nil && p.IsOpen() {
		p.Flush()
	}
	if d := s.daemon.Load(); d != nil {
		d.flush()
	}
	return s.socket.reserve(to, size, most)
}

// Hasten implements packet.Network.
func (s *Set) Hasten() { s.flush() }

// flush reports whether everything has left.
func (s *Set) flush() (done bool) {
	p := s.fast.Load()
	done = p == nil || p.Flush()
	if d := s.daemon.Load(); d != nil {
		d.flush()
	}
	return s.socket.flush() && done
}

// Flush implements packet.Network.
func (s *Set) Flush() (faults []packet.Fault, again bool) {
	again = !s.flush()
	if len(s.socket.refusals) > 0 {
		faults = s.explainRefusals()
	}
	return faults, again
}

func (s *Set) zoneName(zone string) (string, error) {
	name, _, err := s.socket.zones.resolve(zone)
	return name, err
}
