//go:build linux

package main

import (
	"sync"

	"github.com/srcp/srcp/srcp"
)

const packetsPerWriteFigure = "packets/write"

// pathSample shows which path a program's packets took. It holds only the streams
// opened last, so that a program that keeps dialling does not fill the heap.
type pathSample struct {
	mu     sync.Mutex
	latest [8]func() srcp.Stats
	opened int
}

func (s *pathSample) watch(stats func() srcp.Stats) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest[s.opened%len(s.latest)] = stats
	s.opened++
}

// figures include the warm-up, and are empty for TCP.
func (s *pathSample) figures() figures {
	s.mu.Lock()
	defer s.mu.Unlock()
	packets := func(t srcp.Traffic) float64 { return float64(t.PacketsSent + t.PacketsReceived) }
	var xdp, udp, shm, writes float64
	for _, snapshot := range s.latest[:min(s.opened, len(s.latest))] {
		stats := snapshot()
		xdp, udp, shm = xdp+packets(stats.XDP), udp+packets(stats.UDP), shm+packets(stats.SHM)
		writes += float64(stats.MessagesSent + stats.MessagesReceived)
	}
	all, name, fast := xdp+udp+shm, xdpFigure, xdp
	if all == 0 {
		return nil
	} else if shm > 0 {
		name, fast = shmFigure, shm
	}
	return figures{name: 100 * fast / all, packetsPerWriteFigure: all / max(writes, 1)}
}
