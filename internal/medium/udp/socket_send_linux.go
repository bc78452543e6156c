package udp

import (
	"encoding/binary"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/protocol/packet"
)

const (
	// sendSlots is how many batches, to as many peers, one call takes.
	sendSlots = 64
	// sendTries tells an error of this batch from an earlier one's ICMP error,
	// which fails whichever call comes next. Each error that the receiver takes
	// from the queue raises the next, so one read can fail receiveSlots calls.
	sendTries = receiveSlots + 3
	// Waiting for room in the send buffer keeps a core busy and holds up every
	// peer, so it gets fullWait of each fullPeriod. Beyond that the buffer is
	// a bottleneck, and loss teaches the windows to fit it.
	fullWait, fullPeriod = time.Millisecond, 20 * time.Millisecond
)

// batch is a run of packets to one peer. All but the last have the same size.
type batch struct {
	to         packet.Addr
	start, end int
	size       int
	// fullAt is the end beyond which it takes no packet.
	fullAt int
}

// sendBuffer is the memory for one sendmmsg. It has room for one full batch, which
// thus leaves while it is still in the processor's cache.
type sendBuffer struct {
	headers   [sendSlots]mmsghdr
	envelopes [sendSlots]envelope
	batches   [sendSlots]batch
	bytes     [packet.MaxBatchBytes]byte
	// Batches from sent up to count are yet to leave, and end at byte used.
	sent, count, used int
}

var sendBuffers freeList[sendBuffer]

// outbox is the sending half of a socket.
type outbox struct {
	// queued is nil while nothing is queued.
	queued *sendBuffer
	// Refusals grows until the owner empties it.
	Refusals []Refusal
}

// Refusal is a packet that our kernel would not send from Local.
type Refusal struct {
	packet.Fault
	Local netip.Addr
}

// Reserve queues from one to most packets and returns their bytes, to be filled before
// the next call. It returns nil if the socket has no room.
func (s *Socket) Reserve(to *packet.Addr, size, most int) []byte {
	if b := s.queued; b != nil && (b.count == sendSlots || b.used+size > len(b.bytes)) && !s.Flush() {
		return nil
	}
	if s.queued == nil {
		if s.queued = sendBuffers.get(); s.queued == nil {
			s.queued = new(sendBuffer)
		}
	}
	b := s.queued
	start := b.used
	if b.count == b.sent || !s.Segments() || !b.batches[b.count-1].takes(to, size) {
		fresh := &b.batches[b.count]
		fresh.to, fresh.start, fresh.size, fresh.fullAt = *to, start, size, start+packet.MaxBatchPackets*size
		b.count++
	}
	t, count := &b.batches[b.count-1], 1
	if size < t.size {
		t.fullAt = start + size
	} else if most > 1 && s.Segments() {
		count = min(most, (min(t.fullAt, len(b.bytes))-start)/size)
	}
	b.used += count * size
	t.end = b.used
	return b.bytes[start:b.used]
}

func (t *batch) takes(to *packet.Addr, size int) bool {
	return size <= t.size && t.end < t.fullAt && t.to.Remote == to.Remote && t.to.Local == to.Local
}

// Flush reports whether everything has left, or been given up.
func (s *Socket) Flush() bool {
	b := s.queued
	if b == nil {
		return true
	}
	for i := b.sent; i < b.count; i++ {
		s.address(i, b.batches[i])
	}
	for tries := 1; b.sent < b.count; tries++ {
		n, errno := s.send(b.headers[b.sent:b.count])
		switch {
		case errno == 0:
			if b.sent += n; b.sent < b.count {
				// The call does not say what stopped it.
				s.faulted.Store(true)
			}
			tries = 0
		case errno == unix.EAGAIN && s.worthWaiting():
			return false
		case errno == unix.EAGAIN || errno == unix.ENOBUFS:
			// The buffer or the interface's queue is full: ordinary loss.
			b.sent, tries = b.sent+1, 0
		case tries < sendTries && errno != unix.EPERM: // No ICMP error gives EPERM.
			s.faulted.Store(true)
		default:
			s.refused(b.sent, errno)
			b.sent, tries = b.sent+1, 0
		}
	}
	b.sent, b.count, b.used, s.queued = 0, 0, 0, nil
	sendBuffers.put(b)
	return true
}

func (s *Socket) send(headers []mmsghdr) (int, unix.Errno) {
	if len(headers) == 1 && headers[0].Controllen == 0 {
		return sendPlain(s.fd, &headers[0])
	}
	return mmsg(unix.SYS_SENDMMSG, s.fd, headers, 0)
}

// Backlogged reports whether the kernel still holds packets that we sent.
func (s *Socket) Backlogged() bool {
	queued, err := unix.IoctlGetUint32(s.fd, unix.SIOCOUTQ)
	return err == nil && queued > 0
}

// worthWaiting is called while the send buffer is full.
func (s *Socket) worthWaiting() bool {
	if time.Since(s.fullAt) >= fullPeriod {
		s.fullAt = time.Now()
	}
	return time.Since(s.fullAt) < fullWait
}

// refused deals with a batch that the kernel will not take.
func (s *Socket) refused(slot int, errno unix.Errno) {
	b := s.queued
	t := b.batches[slot]
	// UDP_SEGMENT can fail this late, under IPsec or without checksums.
	if t.end-t.start > t.size && (errno == unix.EIO || errno == unix.EINVAL) {
		if errno = s.sendAlone(slot, t, t.start); errno == 0 {
			s.segments.Store(false)
		}
		for start := t.start + t.size; start < t.end && errno == 0; start += t.size {
			errno = s.sendAlone(slot, t, start)
		}
	}
	// A full queue is ordinary loss, and ECONNREFUSED is about an earlier packet.
	if errno != 0 && errno != unix.EAGAIN && errno != unix.ENOBUFS && errno != unix.ECONNREFUSED {
		s.Refusals = append(s.Refusals, Refusal{Unsent(t.to, b.bytes[t.start:], errno), t.to.Local})
	}
}

// sendAlone sends the packet of t that begins at start.
func (s *Socket) sendAlone(slot int, t batch, start int) (errno unix.Errno) {
	s.address(slot, batch{to: t.to, start: start, end: min(start+t.size, t.end), size: t.size})
	for range sendTries {
		if _, errno = mmsg(unix.SYS_SENDMMSG, s.fd, s.queued.headers[slot:slot+1], 0); errno == 0 {
			break
		}
		s.faulted.Store(true)
	}
	return errno
}

// address fills in the slot's header for t.
func (s *Socket) address(slot int, t batch) {
	b := s.queued
	e := &b.envelopes[slot]
	nameLen := e.setName(t.to.Remote, s.ipv6, uint32(s.Zones.index(t.to.Remote.Addr().Zone())))
	var data []byte
	used := 0
	switch local := t.to.Local; {
	case s.source.IsValid() || !local.IsValid():
	case local.Is4():
		data, used = e.appendControl(used, unix.IPPROTO_IP, unix.IP_PKTINFO, unix.SizeofInet4Pktinfo)
		*(*[4]byte)(data[4:]) = local.As4()
	default:
		data, used = e.appendControl(used, unix.IPPROTO_IPV6, unix.IPV6_PKTINFO, unix.SizeofInet6Pktinfo)
		*(*[16]byte)(data) = local.As16()
	}
	if t.end-t.start > t.size {
		data, used = e.appendControl(used, unix.IPPROTO_UDP, unix.UDP_SEGMENT, 2)
		binary.NativeEndian.PutUint16(data, uint16(t.size))
	}
	b.headers[slot].bind(e, b.bytes[t.start:t.end], nameLen, used)
}
