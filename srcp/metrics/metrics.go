// Package metrics gives Prometheus the figures of every SRCP endpoint, listener, stream and
// call in the process. docs/monitoring.md lists them.
//
//	prometheus.MustRegister(metrics.NewCollector())
//
// No label holds an address, an identity or a method, so the number of series is fixed.
package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/rpc"
)

// NewCollector returns a collector for the whole process. It does no work between scrapes.
func NewCollector() prometheus.Collector { return new(collector) }

type collector struct {
	mu sync.Mutex
	// These are the most yet reported. A wait in progress can end up a few microseconds shorter than a
	// scrape saw it, and Prometheus would take that for a restart.
	onPeer, onNetwork time.Duration
}

// Describe relies on every series being present from the start.
func (c *collector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

func (c *collector) Collect(out chan<- prometheus.Metric) {
	stats, calls := srcp.ReadProcessStats(), rpc.ReadProcessStats()
	c.mu.Lock()
	c.onPeer, c.onNetwork = max(c.onPeer, stats.WindowBlocked), max(c.onNetwork, stats.CongestionBlocked)
	onPeer, onNetwork := c.onPeer, c.onNetwork
	c.mu.Unlock()
	out <- blocked.of(onPeer.Seconds(), "peer")
	out <- blocked.of(onNetwork.Seconds(), "network")

	for path, traffic := range map[srcp.Path]srcp.Traffic{
		srcp.PathUDP: stats.UDP, srcp.PathXDP: stats.XDP, srcp.PathDaemon: stats.Daemon, srcp.PathSHM: stats.SHM,
	} {
		collectPath(out, path, traffic, stats.Sessions)
	}
	collectCounts(out, &stats)
	collectSessions(out, stats.Sessions)
	collectCalls(out, "client", calls.Client)
	collectCalls(out, "server", calls.Server)
}

func collectPath(out chan<- prometheus.Metric, path srcp.Path, traffic srcp.Traffic, all []srcp.SessionStats) {
	label := string(path)
	out <- packets.of(float64(traffic.PacketsSent), label, "sent")
	out <- packets.of(float64(traffic.PacketsReceived), label, "received")
	out <- packetBytes.of(float64(traffic.BytesSent), label, "sent")
	out <- packetBytes.of(float64(traffic.BytesReceived), label, "received")

	var count, measured float64
	var sum, longest time.Duration
	for i := range all {
		if s := &all[i]; s.Path == path {
			if count++; s.RoundTrip > 0 {
				measured, sum, longest = measured+1, sum+s.RoundTrip, max(longest, s.RoundTrip)
			}
		}
	}
	out <- sessions.of(count, label)
	out <- meanRoundTrip.of(sum.Seconds()/max(measured, 1), label)
	out <- maxRoundTrip.of(longest.Seconds(), label)
}

func collectCounts(out chan<- prometheus.Metric, stats *srcp.ProcessStats) {
	out <- messages.of(float64(stats.MessagesSent), "sent")
	out <- messages.of(float64(stats.MessagesReceived), "received")
	out <- dataPackets.of(float64(stats.DataPackets))
	out <- retransmissions.of(float64(stats.Retransmissions))
	d := stats.Drops
	for cause, count := range map[string]uint64{
		"corrupt": d.Corrupt, "stray": d.Stray, "impossible": d.Impossible, "duplicate": d.Duplicate, "overflow": d.Overflow, "blocked": d.Blocked,
	} {
		out <- drops.of(float64(count), cause)
	}
	for cause, count := range stats.Refusals {
		out <- refusals.of(float64(count), string(cause))
	}
	for cause, count := range stats.Failures {
		out <- failures.of(float64(count), string(cause))
	}
}

func collectSessions(out chan<- prometheus.Metric, all []srcp.SessionStats) {
	byLimit := map[srcp.Limit]float64{
		srcp.LimitNone: 0, srcp.LimitOpening: 0, srcp.LimitClosing: 0, srcp.LimitNoAnswer: 0, srcp.LimitCredentials: 0,
		srcp.LimitPeerReader: 0, srcp.LimitOwnReader: 0, srcp.LimitLoss: 0, srcp.LimitNetwork: 0,
	}
	var sending, receiving, fallen float64
	for i := range all {
		s := &all[i]
		byLimit[s.Limit]++
		sending, receiving = sending+float64(s.SendQueue), receiving+float64(s.ReceiveQueue)
		if s.Fallback {
			fallen++
		}
	}
	for limit, count := range byLimit {
		out <- limited.of(count, string(limit))
	}
	out <- queued.of(sending, "send")
	out <- queued.of(receiving, "receive")
	out <- fallbacks.of(fallen)
}

func collectCalls(out chan<- prometheus.Metric, side string, c rpc.Calls) {
	out <- callsEnded.of(float64(c.Succeeded), side, "succeeded")
	out <- callsEnded.of(float64(c.Failed), side, "failed")
	out <- callsEnded.of(float64(c.NotRun), side, "not_run")
	out <- callsEnded.of(float64(c.Interrupted), side, "interrupted")
	out <- callsInProgress.of(float64(c.InProgress), side)
}
