package portswitch

import (
	"github.com/srcp/srcp/internal/medium/xdp/frame"
	"github.com/srcp/srcp/internal/route/netinfo"
	"github.com/srcp/srcp/xsk"
)

const (
	// receiveBytes is the memory for frames that wait to be read, over all queues, and
	// minFrames to maxFrames what each queue gets of it. A queue with fewer than
	// minFrames is tried only if locked memory is short, down to leastFrames.
	receiveBytes         = 16 << 20
	minFrames, maxFrames = 512, 2048
	leastFrames          = 64

	// cardBytes is the most memory to spend on matching the card's rings.
	cardBytes = 128 << 20
	// leastCardFrames keeps a zero-copy queue alive. mlx5 takes frames in blocks of
	// up to 64, and with no whole block receives nothing, even for the kernel.
	leastCardFrames = 256
	// trimmings is what a card allows for beyond the MTU: the header, two VLAN tags
	// and the checksum.
	trimmings = frame.EthernetLen + 12
)

// LockedMemory returns the bytes that a Switch on link, with so many queues, would
// like to lock if it copies, and the least that it can make do with.
func LockedMemory(link netinfo.Link, queues int) (wanted, least int) {
	total := func(c xsk.Config) int { return queues * (c.RxFrames + c.TxFrames) * c.FrameSize }
	sizes := copySizes(link, queues)
	return total(sizes[0]), total(sizes[len(sizes)-1])
}

// MayZeroCopy reports whether link is a card whose every frame fits one of ours.
// The kernel's traffic arrives in them too, and older kernels do not check.
func MayZeroCopy(link netinfo.Link) bool {
	return link.Kind == "device" && link.MTU+trimmings <= largeFrame-frameHeadroom
}

// copySizes returns the sockets to try in copy mode, largest first.
func copySizes(link netinfo.Link, queues int) (sizes []xsk.Config) {
	frameSize := MaxFrame(link) + frameHeadroom
	for _, n := range shrinking(backlog(queues, frameSize), leastFrames) {
		sizes = append(sizes, xsk.Config{FrameSize: frameSize, RxFrames: n, RxBacklog: n, TxFrames: max(n/4, leastFrames), ForceCopy: true})
	}
	return sizes
}

// zeroCopySizes is copySizes for a card that wants ring frames for each queue.
//
// Half of the receive frames are kept for that ring, since a driver that cannot fill
// it asks to be woken at every poll. Frames are large whatever the MTU: the 82599 and
// igc count their room in whole KiB, which leaves 1024 bytes of a small one.
func zeroCopySizes(queues, ring int) (sizes []xsk.Config) {
	frames := backlog(queues, smallFrame)
	for frames < ring && queues*2*frames*largeFrame <= cardBytes {
		frames *= 2
	}
	for _, n := range shrinking(frames, leastCardFrames) {
		sizes = append(sizes, xsk.Config{FrameSize: largeFrame, RxFrames: 2 * n, RxBacklog: n, TxFrames: n / 2})
	}
	return sizes
}

func backlog(queues, frameSize int) int {
	frames := maxFrames
	for frames > minFrames && queues*frames*frameSize > receiveBytes {
		frames /= 2
	}
	return frames
}

// shrinking takes big steps, because each failed try costs a wait.
func shrinking(most, least int) (steps []int) {
	for n := most; n > least; n /= 4 {
		steps = append(steps, n)
	}
	return append(steps, least)
}
