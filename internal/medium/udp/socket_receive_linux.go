package udp

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/medium"
	"github.com/srcp/srcp/internal/protocol/packet"
)

const (
	// receiveSlots is how many datagrams one call takes. With UDP_GRO each may
	// be a whole batch, and all of them should fit the processor's cache.
	receiveSlots = 8
	slotSize     = 1 << 16
	// ecnCE is both ECN bits: congestion experienced.
	ecnCE = 0b11
)

// intake is the memory for one recvmmsg.
type intake struct {
	headers   [receiveSlots]mmsghdr
	envelopes [receiveSlots]envelope
	datagrams [receiveSlots]packet.In
	slots     [receiveSlots][slotSize]byte
}

var intakes freeList[intake]

func getIntake() *intake {
	in := intakes.get()
	if in == nil {
		in = new(intake)
		in.reset(receiveSlots)
	}
	return in
}

// reset undoes what the kernel wrote to the first n headers.
func (in *intake) reset(n int) {
	for i := range n {
		e := &in.envelopes[i]
		in.headers[i].bind(e, in.slots[i][:], len(e.name), len(e.control))
	}
}

// leastCharge is the least that a datagram takes of a receive buffer.
const leastCharge = 256

// Receipt is what one call of Receive brought.
type Receipt struct {
	// Bytes is the least that the datagrams took of the socket's Capacity.
	Bytes int
	// Full is set if there was no room for more.
	Full bool
}

// Receive delivers one datagram or a few, and then any ICMP errors that it knows of.
func (s *Socket) Receive(h medium.Handler, one bool) (r Receipt) {
	in := getIntake()
	defer intakes.put(in)
	n, errno := s.read(in, one, 0)
	if errno != 0 && errno != unix.EAGAIN {
		// An ICMP error fails one call, though datagrams may be waiting.
		s.faulted.Store(true)
		n, errno = s.read(in, one, 0)
	}
	if errno == 0 {
		for i := range n {
			// Packets carry their length, so a coalesced batch needs no splitting here.
			d := &in.datagrams[i]
			d.Data, d.Congested = in.slots[i][:in.headers[i].length], false
			d.Local, d.Port, d.Remote = s.source, s.Local.Port(), s.remote(&in.envelopes[i])
			forEachControl(in.control(i), func(level, kind int32, data []byte) { readControl(d, level, kind, data) })
			r.Bytes += max(len(d.Data), leastCharge)
		}
		h.Deliver(in.datagrams[:n])
		in.reset(n)
		r.Full = one || n == receiveSlots
	}
	if s.faulted.Load() {
		s.readFaults(h, in)
	}
	return r
}

// ReceiveBatch is Receive, but takes as many small datagrams as another medium would in its turn.
func (s *Socket) ReceiveBatch(h medium.Handler, one bool) (total Receipt) {
	total = s.Receive(h, one)
	for taken := receiveSlots; total.Full && !one && taken < medium.Batch && total.Bytes < slotSize; taken += receiveSlots {
		r := s.Receive(h, false)
		total.Bytes, total.Full = total.Bytes+r.Bytes, r.Full
	}
	return total
}

// NoteFault says that epoll has seen an ICMP error, for the next Receive to read.
func (s *Socket) NoteFault() { s.faulted.Store(true) }

func (s *Socket) read(in *intake, one bool, flags uintptr) (n int, errno unix.Errno) {
	s.reading.Lock()
	switch {
	case s.closed:
		errno = unix.EAGAIN
	case one:
		n, errno = receiveOne(s.fd, &in.headers[0])
	default:
		n, errno = mmsg(unix.SYS_RECVMMSG, s.fd, in.headers[:], flags)
	}
	s.reading.Unlock()
	return n, errno
}

func (in *intake) control(i int) []byte { return in.envelopes[i].control[:in.headers[i].Controllen] }

func (s *Socket) remote(e *envelope) netip.AddrPort {
	addr, port, scope := e.getName()
	if scope != 0 {
		addr = addr.WithZone(s.Zones.Name(int(scope)))
	}
	return netip.AddrPortFrom(addr, port)
}

func forEachControl(control []byte, f func(level, kind int32, data []byte)) {
	for len(control) >= unix.SizeofCmsghdr {
		h, data, rest, err := unix.ParseOneSocketControlMessage(control)
		if err != nil {
			return
		}
		f(h.Level, h.Type, data)
		control = rest
	}
}

func readControl(d *packet.In, level, kind int32, data []byte) {
	switch {
	case level == unix.IPPROTO_IP && kind == unix.IP_PKTINFO && len(data) >= unix.SizeofInet4Pktinfo:
		d.Local = netip.AddrFrom4([4]byte(data[8:]))
	case level == unix.IPPROTO_IPV6 && kind == unix.IPV6_PKTINFO && len(data) >= unix.SizeofInet6Pktinfo:
		d.Local = netip.AddrFrom16([16]byte(data)).Unmap()
	case level == unix.IPPROTO_IP && kind == unix.IP_TOS && len(data) >= 1:
		d.Congested = data[0]&ecnCE == ecnCE
	case level == unix.IPPROTO_IPV6 && kind == unix.IPV6_TCLASS && len(data) >= 4:
		d.Congested = binary.NativeEndian.Uint32(data)&ecnCE == ecnCE
	}
}

// readFaults reports the ICMP errors that the kernel has queued.
func (s *Socket) readFaults(h medium.Handler, in *intake) {
	s.faulted.Store(false)
	n, errno := s.read(in, false, unix.MSG_ERRQUEUE)
	if errno != 0 {
		return
	}
	for i := range n {
		forEachControl(in.control(i), func(level, kind int32, data []byte) {
			isError := level == unix.IPPROTO_IP && kind == unix.IP_RECVERR || level == unix.IPPROTO_IPV6 && kind == unix.IPV6_RECVERR
			// struct sock_extended_err starts with the errno and its origin.
			if !isError || len(data) < 5 || data[4] != unix.SO_EE_ORIGIN_ICMP && data[4] != unix.SO_EE_ORIGIN_ICMP6 {
				return
			}
			errno := unix.Errno(binary.NativeEndian.Uint32(data))
			fault := packet.Fault{Remote: s.remote(&in.envelopes[i]), Port: s.Local.Port(), Quote: in.slots[i][:in.headers[i].length], Err: errno}
			if errno == unix.ECONNREFUSED {
				fault.Kind = packet.PortClosed
			}
			h.Report(&fault)
		})
	}
	in.reset(n)
	if n == receiveSlots {
		s.faulted.Store(true)
	}
}
