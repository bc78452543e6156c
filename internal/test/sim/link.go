package sim

import (
	"net/netip"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// FrameOverhead is what Ethernet, IPv4 and UDP headers add to a packet.
const FrameOverhead = 14 + 20 + 8

// Datagram is one packet on the network.
type Datagram struct {
	From, To netip.AddrPort
	Data     []byte

	lane      packet.Lane
	congested bool
	// batch is the size of the segmentation batch that it left in, or zero if it left alone.
	batch int
	// bounced makes it an ICMP error that quotes Data.
	bounced bool
}

// Header returns the packet's header, or the zero one if it has none.
func (d *Datagram) Header() wire.Header {
	var h wire.Header
	if h.Parse(d.Data) != nil {
		return wire.Header{}
	}
	return h
}

// Link is what happens to packets on their way to a host. The zero Link
// delivers them all at once. It may be changed at any time.
type Link struct {
	Delay time.Duration
	// These are probabilities for each packet.
	Loss, Duplication, Corruption, Reordering float64
	// Lateness is the most by which a copy or a reordered packet is held back.
	Lateness time.Duration
	// MaxSize, unless zero, is the largest packet that does not vanish.
	MaxSize int
	// Batches says how MaxSize applies to packets that left in one batch.
	Batches Batches
	// DeadFastPath loses every packet without the via-kernel bit.
	DeadFastPath bool
	// Bottleneck may be nil, or shared with other Links.
	Bottleneck *Bottleneck
}

// Batches is how a link measures a segmentation batch.
type Batches uint8

const (
	// BatchesCut measures each packet, as a wire does.
	BatchesCut Batches = iota
	// BatchesExempt lets any batch pass, as the MTU of a veth or a bridge does.
	BatchesExempt
	// BatchesWhole takes a batch for one packet, as a filter on length does.
	BatchesWhole
)

func (l *Link) measure(d *Datagram) int {
	switch {
	case d.batch == 0 || l.Batches == BatchesCut:
		return len(d.Data)
	case l.Batches == BatchesExempt:
		return 0
	}
	return d.batch
}

// Bottleneck is a switch port: a rate, and a queue that drops from its tail.
// Sizes include FrameOverhead.
type Bottleneck struct {
	BitsPerSecond int64
	QueueBytes    int
	// MarkBytes, unless zero, is the backlog beyond which packets get an ECN mark.
	MarkBytes int
	// Dropped counts the packets for which there was no room.
	Dropped int

	idleAt engine.Time
}

func (b *Bottleneck) timeFor(bytes int) time.Duration {
	return time.Duration(int64(bytes) * 8 * int64(time.Second) / b.BitsPerSecond)
}

// admit returns when d has passed through, unless the queue has no room for it.
func (b *Bottleneck) admit(now engine.Time, d *Datagram) (at engine.Time, ok bool) {
	backlog, own := max(0, b.idleAt.Sub(now)), b.timeFor(len(d.Data)+FrameOverhead)
	if backlog+own > b.timeFor(b.QueueBytes) {
		b.Dropped++
		return 0, false
	}
	d.congested = b.MarkBytes > 0 && backlog > b.timeFor(b.MarkBytes)
	b.idleAt = now.Add(backlog + own)
	return b.idleAt, true
}

// Partition loses everything from one address to another for d. The way back
// is not affected.
func (w *World) Partition(from, to netip.AddrPort, d time.Duration) {
	way := [2]netip.AddrPort{from, to}
	w.partitions[way] = max(w.partitions[way], w.now.Add(d))
}

// Inject sends a copy of data from any address, as a forger can.
func (w *World) Inject(from, to netip.AddrPort, data []byte) {
	w.carry(w.copyOf(&Datagram{From: from, To: to, Data: data}))
}

// InjectPortClosed tells to that its packet quote found the port at from closed.
func (w *World) InjectPortClosed(from, to netip.AddrPort, quote []byte) {
	quote = quote[:min(len(quote), wire.HeaderSize)]
	w.carry(w.copyOf(&Datagram{From: from, To: to, Data: quote, bounced: true}))
}

// carry takes d over the receiver's Link.
func (w *World) carry(d *Datagram) {
	h := w.hosts[d.To]
	if h == nil || w.loses(&h.Link, d) {
		w.recycle(d)
		return
	}
	l, at := &h.Link, w.now
	if l.Bottleneck != nil {
		var ok bool
		if at, ok = l.Bottleneck.admit(at, d); !ok {
			w.recycle(d)
			return
		}
	}
	at = at.Add(l.Delay)
	if w.chance(l.Duplication) {
		w.events.add(event{at: at.Add(w.lateness(l)), kind: arrival, host: h, datagram: w.copyOf(d)})
	}
	if w.chance(l.Corruption) && len(d.Data) > 0 {
		w.corrupt(d)
	}
	if w.chance(l.Reordering) {
		at = at.Add(w.lateness(l))
	}
	w.events.add(event{at: at, kind: arrival, host: h, datagram: d})
}

func (w *World) loses(l *Link, d *Datagram) bool {
	return len(w.partitions) > 0 && w.partitions[[2]netip.AddrPort{d.From, d.To}] > w.now ||
		l.MaxSize > 0 && l.measure(d) > l.MaxSize ||
		l.DeadFastPath && d.lane != packet.Kernel ||
		w.chance(l.Loss) ||
		w.Drop != nil && w.Drop(d)
}

func (w *World) lateness(l *Link) time.Duration {
	return time.Duration(w.Random.Int64N(int64(l.Lateness) + 1))
}

// corrupt cuts d short or flips a bit. It favours the header, which is acted on
// before the packet is checked.
func (w *World) corrupt(d *Datagram) {
	at, bit := w.Random.IntN(len(d.Data)), byte(1)<<w.Random.IntN(8)
	switch w.Random.IntN(3) {
	case 0:
		d.Data = d.Data[:at]
	case 1:
		d.Data[at%wire.HeaderSize] ^= bit
	default:
		d.Data[at] ^= bit
	}
}

// datagram returns an empty Datagram, which may have memory to reuse.
func (w *World) datagram() *Datagram {
	last := len(w.spare) - 1
	if last < 0 {
		return new(Datagram)
	}
	d := w.spare[last]
	w.spare, *d = w.spare[:last], Datagram{Data: d.Data[:0]}
	return d
}

func (w *World) copyOf(original *Datagram) *Datagram {
	d := w.datagram()
	data := append(d.Data, original.Data...) //nolint:gocritic // It goes back into d below.
	*d = *original
	d.Data = data
	return d
}

func (w *World) recycle(d *Datagram) { w.spare = append(w.spare, d) }
