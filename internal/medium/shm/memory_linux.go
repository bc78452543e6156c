package shm

import (
	"errors"
	"math/bits"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/memfd"
)

// The layout of one side's memory. Each word has a cache line to itself.
const (
	consumedOffset = 0
	sleepOffset    = 128
	ringOffset     = 4 << 10
)

// The sizes of a ring. Bulk is a third faster through one that is larger than the reader's
// second-level cache, since the writer then need not take each line back from there.
const smallRing, largeRing = 128 << 10, 1 << 20

// seals leave the maker's mapping as the only way to change the memory. They also forbid
// shrinking it and punching holes in it, either of which could give the reader a SIGBUS.
const seals = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_FUTURE_WRITE | unix.F_SEAL_SEAL

var errUnsafeMemory = errors.New("the peer's memory is not a sealed and allocated memfd of an agreed size")

// memory is a mapping of what one side writes.
type memory []byte

func (m memory) ringSize() uint32 { return uint32(len(m) - ringOffset) }

// left is the bytes from a position to the end of the ring.
func (m memory) left(position uint32) uint32 { return m.ringSize() - position&(m.ringSize()-1) }

// lap is how often a position has gone round the ring, modulo 2³² over the ring's size.
func (m memory) lap(position uint32) uint32 { return position >> bits.TrailingZeros32(m.ringSize()) }

// offset is that of a position.
func (m memory) offset(position uint32) uint32 { return ringOffset + position&(m.ringSize()-1) }

// word is for the values that publish the rest, and so are atomic.
func (m memory) word(offset uint32) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer((*[4]byte)(m[offset:])))
}

// newMemory also returns a descriptor for the peer, which the caller must close.
func newMemory(ringSize int64) (m memory, fd int, err error) {
	if fd, err = memfd.Allocate("srcp-shm", ringOffset+ringSize); err != nil {
		return nil, 0, err
	}
	// The seals forbid any later mapping for writing.
	if m, err = mapMemory(fd, ringOffset+ringSize, unix.PROT_READ|unix.PROT_WRITE); err == nil {
		err = memfd.Seal(fd, seals)
	}
	if err != nil {
		m.unmap()
		_ = unix.Close(fd)
		return nil, 0, err
	}
	return m, fd, nil
}

// openMemory maps the peer's for reading.
func openMemory(fd int) (memory, error) {
	var file unix.Stat_t
	var system unix.Statfs_t
	if !memfd.IsSealed(fd, seals) || unix.Fstat(fd, &file) != nil || unix.Fstatfs(fd, &system) != nil ||
		system.Type != unix.TMPFS_MAGIC || file.Size != ringOffset+smallRing && file.Size != ringOffset+largeRing || file.Blocks*512 < file.Size {
		return nil, errUnsafeMemory
	}
	return mapMemory(fd, file.Size, unix.PROT_READ)
}

func mapMemory(fd int, size int64, protection int) (memory, error) {
	m, err := unix.Mmap(fd, 0, int(size), protection, unix.MAP_SHARED|unix.MAP_POPULATE)
	return m, os.NewSyscallError("mmap", err)
}

func (m memory) unmap() {
	if m != nil {
		_ = unix.Munmap(m) // It fails only for what was never mapped.
	}
}
