package xsk

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Stats holds a socket's counters since it was opened. In zero-copy mode, only the
// card counts what it loses for want of a free frame.
type Stats struct {
	RxDropped  uint64 // frames lost for being over MaxFrame or for want of a free frame
	RxRingFull uint64 // frames lost because the RX ring was full
	TxDropped  uint64 // frames that the driver dropped in copy mode: no carrier, no room or too long

	// Ring entries that the kernel rejected. Anything but zero is a bug.
	RxInvalid, TxInvalid uint64

	// Times that the kernel found a ring empty. These are not losses.
	FillRingEmpty, TxRingEmpty uint64
}

// Stats returns the socket's counters, at the cost of a system call.
func (s *Socket) Stats() (Stats, error) {
	if !s.open.Load() {
		return Stats{}, errClosed
	}
	var kernel unix.XDPStatistics
	if err := getOption(s.fd, unix.XDP_STATISTICS, &kernel); err != nil {
		return Stats{}, fmt.Errorf("xsk: read statistics: %w", err)
	}
	return Stats{
		RxDropped:     kernel.Rx_dropped,
		RxRingFull:    kernel.Rx_ring_full,
		TxDropped:     s.tx.dropped.Load(),
		RxInvalid:     kernel.Rx_invalid_descs,
		TxInvalid:     kernel.Tx_invalid_descs,
		FillRingEmpty: kernel.Rx_fill_ring_empty_descs,
		TxRingEmpty:   kernel.Tx_ring_empty_descs,
	}, nil
}
