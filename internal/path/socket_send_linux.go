//go:build linux && !android && !srcp_portable

package path

import (
	"encoding/binary"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/protocol/packet"
)

const (
	// sendSlots is how many trains, to as many peers, one call takes.
	sendSlots = 64
	// sendTries tells an error of this train from an earlier one's ICMP error,
	// which fails whichever call comes next. Each error that the receiver takes
	// from the queue raises the next, so one read can fail receiveSlots calls.
	sendTries = receiveSlots + 3
	// Waiting for room in the send buffer keeps a core busy and holds up every
	// peer, so it gets fullPatience of each fullPeriod. Beyond that the buffer is
	// a bottleneck, and loss teaches the windows to fit it.
	fullPatience, fullPeriod = time.Millisecond, 20 * time.Millisecond
)

// train is a run of packets to one peer. All but the last have the same size.
type train struct {
	to         packet.Addr
	start, end int
	size       int
	// fullAt is the end beyond which it takes no packet.
	fullAt int
}

// batch is the memory for one sendmmsg. It has room for one full train, which
// thus leaves while it is still in the processor's cache.
type batch struct {
	headers   [sendSlots]mmsghdr
	envelopes [sendSlots]envelope
	trains    [sendSlots]train
	bytes     [packet.MaxBatchBytes]byte
	// Trains from sent up to count are yet to leave, and end at byte used.
	sent, count, used int
}

var batches freeList[batch]

// outbox is the sending half of a socket.
type outbox struct {
	// batch is nil while nothing is queued.
	batch    *batch
	refusals []refusal
	// fullAt is when the present fullPeriod began.
	fullAt time.Time
}

// refusal is a packet that our kernel would not send from local.
type refusal struct {
	packet.Fault
	local netip.Addr
}

// reserve queues from one to most packets and returns their bytes, to be filled before
// the next call. It returns nil if the socket has no room.
func (s *socket) reserve(to *packet.Addr, size, most int) []byte {
	if b := s.batch; b != nil && (b.count == sendSlots || b.used+size > len(b.bytes)) && !s.flush() {
		return nil
	}
	if s.batch == nil {
		if s.batch = batches.get(); s.batch == nil {
			s.batch = new(batch)
		}
	}
	b := s.batch
	start := b.used
	if b.count == b.sent || !s.segments || !b.trains[b.count-1].takes(to, size) {
		fresh := &b.trains[b.count]
		fresh.to, fresh.start, fresh.size, fresh.fullAt = *to, start, size, start+packet.MaxBatchPackets*size
		b.count++
	}
	t, count := &b.trains[b.count-1], 1
	if size < t.size {
		t.fullAt = start + size
	} else if most > 1 && s.segments {
		count = min(most, (min(t.fullAt, len(b.bytes))-start)/size)
	}
	b.used += count * size
	t.end = b.used
	return b.bytes[start:b.used]
}

func (t *train) takes(to *packet.Addr, size int) bool {
	return size <= t.size && t.end < t.fullAt && t.to.Remote == to.Remote && t.to.Local == to.Local
}

// flush reports whether everything has left, or been given up.
func (s *socket) flush() bool {
	b := s.batch
	if b == nil {
		return true
	}
	for i := b.sent; i < b.count; i++ {
		s.address(i, b.trains[i])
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
	b.sent, b.count, b.used, s.batch = 0, 0, 0, nil
	batches.put(b)
	return true
}

func (s *socket) send(headers []mmsghdr) (int, unix.Errno) {
	if len(headers) == 1 && headers[0].Controllen == 0 {
		return sendPlain(s.fd, &headers[0])
	}
	return mmsg(unix.SYS_SENDMMSG, s.fd, headers, 0)
}

// backlogged reports whether the kernel still holds packets that we sent.
func (s *socket) backlogged() bool {
	queued, err := unix.IoctlGetUint32(s.fd, unix.SIOCOUTQ)
	return err == nil && queued > 0
}

// worthWaiting is called while the send buffer is full.
func (s *socket) worthWaiting() bool {
	if time.Since(s.fullAt) >= fullPeriod {
		s.fullAt = time.Now()
	}
	return time.Since(s.fullAt) < fullPatience
}

// refused deals with a train that the kernel will not take.
func (s *socket) refused(slot int, errno unix.Errno) {
	b := s.batch
	t := b.trains[slot]
	// UDP_SEGMENT can fail this late, under IPsec or without checksums.
	if t.end-t.start > t.size && (errno == unix.EIO || errno == unix.EINVAL) {
		if errno = s.sendAlone(slot, t, t.start); errno == 0 {
			s.segments = false
		}
		for start := t.start + t.size; start < t.end && errno == 0; start += t.size {
			errno = s.sendAlone(slot, t, start)
		}
	}
	// A full queue is ordinary loss, and ECONNREFUSED is about an earlier packet.
	if errno != 0 && errno != unix.EAGAIN && errno != unix.ENOBUFS && errno != unix.ECONNREFUSED {
		s.refusals = append(s.refusals, refusal{unsent(t.to.Remote, b.bytes[t.start:], errno), t.to.Local})
	}
}

// sendAlone sends the packet of t that begins at start.
func (s *socket) sendAlone(slot int, t train, start int) (errno unix.Errno) {
	s.address(slot, train{to: t.to, start: start, end: min(start+t.size, t.end), size: t.size})
	for range sendTries {
		if _, errno = mmsg(unix.SYS_SENDMMSG, s.fd, s.batch.headers[slot:slot+1], 0); errno == 0 {
			break
		}
		s.faulted.Store(true)
	}
	return errno
}

// address fills in the slot's header for t.
func (s *socket) address(slot int, t train) {
	b := s.batch
	e := &b.envelopes[slot]
	nameLen := e.setName(t.to.Remote, s.ipv6, uint32(s.zones.index(t.to.Remote.Addr().Zone())))
	var data []byte
	used := 0
	switch local := t.to.Local; {
	case s.local.IsValid() || !local.IsValid() || s.anySource:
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
