package ipc

import (
	"fmt"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/memfd"
	"github.com/srcp/srcp/ring"
)

// The slots in each ring, as the client names them. Arrivals must wait for a
// client that is away; departures only for a daemon that is waking.
const (
	SendSlots    = 512
	ReceiveSlots = 1024
)

// The sizes of a slot: for Ethernet's usual MTU, and for jumbo frames.
const (
	SmallSlot = 2048
	LargeSlot = 4096
)

// The memory starts with a page of words, each on a cache line of its own. The
// descriptors follow, and then the slots, those for sending first.
const (
	line           = 128
	descriptorSize = 48
	healthAt       = 6 * line
	descriptorsAt  = 4096
	slotsAt        = descriptorsAt + (SendSlots+ReceiveSlots)*descriptorSize
)

var (
	sendLayout    = ring.Layout{Producer: 0, Consumer: line, Flags: 2 * line, Entries: descriptorsAt, Size: SendSlots}
	receiveLayout = ring.Layout{Producer: 3 * line, Consumer: 4 * line, Flags: 5 * line, Entries: descriptorsAt + SendSlots*descriptorSize, Size: ReceiveSlots}
)

// seals keep the other side from shrinking the file, which would make our next
// access to it a SIGBUS.
const seals = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_SEAL

// memory is one side's mapping.
type memory struct {
	bytes    []byte
	slotSize int
}

func memorySize(slotSize int) int { return slotsAt + (SendSlots+ReceiveSlots)*slotSize }

func newMemoryFile(slotSize int) (int, error) {
	fd, err := memfd.Allocate("srcp", int64(memorySize(slotSize)))
	if err != nil {
		return -1, fmt.Errorf("allocating shared memory: %w", err)
	}
	if err := memfd.Seal(fd, seals); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func mapMemory(fd, slotSize int) (memory, error) {
	var stat unix.Stat_t
	if !memfd.IsSealed(fd, seals) || unix.Fstat(fd, &stat) != nil ||
		slotSize != SmallSlot && slotSize != LargeSlot || stat.Size != int64(memorySize(slotSize)) {
		return memory{}, fmt.Errorf("%w: the shared memory is unsealed or of the wrong size", ErrMalformed)
	}
	bytes, err := unix.Mmap(fd, 0, memorySize(slotSize), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return memory{}, fmt.Errorf("mapping shared memory: %w", err)
	}
	return memory{bytes, slotSize}, nil
}

// SlotSize is the size of the largest packet that the rings hold.
func (m memory) SlotSize() int { return m.slotSize }

func (m memory) slots(layout ring.Layout) slots {
	first := (int(layout.Entries) - descriptorsAt) / descriptorSize
	return slots{memory: m.bytes[slotsAt+first*m.slotSize:][:layout.Size*m.slotSize], size: m.slotSize}
}

func (m memory) writer(layout ring.Layout) Writer {
	producer, _ := ring.NewProducer[Descriptor](m.bytes, layout) // Both layouts fit.
	return Writer{producer, m.slots(layout)}
}

func (m memory) reader(layout ring.Layout) Reader {
	consumer, _ := ring.NewConsumer[Descriptor](m.bytes, layout) // Both layouts fit.
	return Reader{consumer, m.slots(layout)}
}

// healthWords are atomic only so that each is read whole. They order nothing.
type healthWords struct {
	retransmissions atomic.Uint64
	roundTrip       atomic.Int64
}

func (m memory) health() *healthWords { return (*healthWords)(unsafe.Pointer(&m.bytes[healthAt])) }

// Health returns what the client last published.
func (m memory) Health() Health {
	words := m.health()
	return Health{words.retransmissions.Load(), time.Duration(max(0, words.roundTrip.Load()))}
}
