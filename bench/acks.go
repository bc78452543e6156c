//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/test/sim"
	"github.com/srcp/srcp/srcp"
)

const (
	perPacketAcks, groupAcks   = "per-packet ACKs", "implicit and group ACKs"
	packetsFigure, emptyFigure = "packets per message", "of them without data"
	// settleTime lets the opening, and the last acknowledgements, pass. It is too
	// short for a keepalive.
	settleTime = 100 * time.Millisecond
)

// ackLoad is a pattern of traffic: bursts of messages, an interval apart.
type ackLoad struct {
	name                string
	size, bursts, burst int
	interval            time.Duration
	// answered has each message returned, and bothWays has both ends send.
	answered, bothWays bool
}

// The intervals of bulk offer 8.7 of the link's 10 Gbit/s.
var ackLoads = []ackLoad{
	{name: "64 B request and reply", size: 64, bursts: 1000, burst: 1, interval: 30 * time.Microsecond, answered: true},
	{name: "64 B one way, every 10 ms", size: 64, bursts: 200, burst: 1, interval: 10 * time.Millisecond},
	{name: "64 B one way, every 100 µs", size: 64, bursts: 1000, burst: 1, interval: 100 * time.Microsecond},
	{name: "64 B one way, in bursts of 100", size: 64, bursts: 50, burst: 100, interval: 10 * time.Millisecond},
	{name: "64 KiB one way", size: 64 << 10, bursts: 100, burst: 1, interval: 60 * time.Microsecond},
	{name: "64 KiB both ways", size: 64 << 10, bursts: 100, burst: 1, interval: 60 * time.Microsecond, bothWays: true},
}

// acksSuite counts packets in the simulator, where every run is the same.
func acksSuite(r *run) {
	for _, load := range ackLoads {
		for _, scheme := range []string{perPacketAcks, groupAcks} {
			if r.wanted(load.name, scheme) {
				f, err := load.countPackets(scheme == perPacketAcks)
				r.check(err)
				r.table.add(load.name, scheme, f)
			}
		}
	}
	r.report()
}

// countPackets counts those of every type in both directions, after the opening.
func (l ackLoad) countPackets(ackEveryPacket bool) (figures, error) {
	world := sim.New(1)
	a, b := newAckHost(world, l.size), newAckHost(world, l.size)
	a.peer, b.peer, b.answers = b, a, l.answered
	if err := errors.Join(a.start(ackEveryPacket), b.start(ackEveryPacket)); err != nil {
		return nil, err
	}
	a.Do(a.send)
	world.Run(settleTime)

	totals := func() (messages int, dataPackets uint64) {
		return a.received + b.received, a.Engine.Stats(world.Now()).DataPackets + b.Engine.Stats(world.Now()).DataPackets
	}
	messagesBefore, dataBefore := totals()
	var packets float64
	world.Tap = func(*sim.Datagram) { packets++ }
	for range l.bursts {
		for range l.burst {
			if a.Do(a.send); l.bothWays {
				b.Do(b.send)
			}
		}
		world.Run(l.interval)
	}
	if world.Run(settleTime); world.Err() != nil {
		return nil, fmt.Errorf("%s: %w", l.name, world.Err())
	}
	messages, data := totals()
	if sent := a.sent + b.sent; messages != sent {
		return nil, fmt.Errorf("%s: %d of %d messages arrived", l.name, messages, sent)
	}
	counted := float64(messages - messagesBefore)
	return figures{packetsFigure: packets / counted, emptyFigure: (packets - float64(data-dataBefore)) / counted}, nil
}

// ackHost is an application that numbers what it sends and verifies what it gets.
type ackHost struct {
	*sim.Host
	world          *sim.World
	peer           *ackHost
	answers        bool
	pattern, got   message
	sent, received int
}

// newAckHost is on a 10 Gbit/s port, with a round trip of 20 µs.
func newAckHost(world *sim.World, size int) *ackHost {
	port := sim.Link{Delay: 10 * time.Microsecond, Bottleneck: &sim.Bottleneck{BitsPerSecond: 10e9, QueueBytes: 8 << 20}}
	h := &ackHost{Host: world.AddHost(port), world: world, pattern: newMessage(size), got: newMessage(size)}
	h.Application = h.read
	return h
}

func (h *ackHost) start(ackEveryPacket bool) error {
	return h.Start(engine.Config{
		Listen: true, MaxMessage: srcp.DefaultMaxMessage, MaxPeers: srcp.DefaultMaxPeers, MaxMemory: srcp.DefaultMaxMemory,
		PeerTimeout: srcp.DefaultPeerTimeout, KeepAlive: srcp.DefaultPeerTimeout / 3, AckEveryPacket: ackEveryPacket,
		EagerLane: true, // The one probe of the lane belongs to the opening, which is not counted.
	})
}

func (h *ackHost) send() {
	var err error
	session := h.Engine.Current(h.peer.Addr)
	if session == nil {
		session, err = h.Engine.Open(h.world.Now(), h.peer.Addr, len(h.pattern))
	}
	if err == nil {
		err = session.Queue(h.pattern.numbered(uint64(h.sent)))
	}
	if err != nil {
		h.world.Fail(err)
		return
	}
	h.sent++
	session.Submit(h.world.Now())
}

func (h *ackHost) read() {
	for d, ok := h.Engine.Peek(); ok; d, ok = h.Engine.Peek() {
		if d.Size != len(h.got) {
			h.world.Fail(wrongSize(d.Size, len(h.got)))
			return
		}
		if h.Engine.Take(d, h.got); !bytes.Equal(h.got, h.pattern.numbered(uint64(h.received))) {
			h.world.Fail(fmt.Errorf("message %d arrived damaged or out of order", h.received))
		}
		// As in package srcp, receiving ends a burst.
		h.Engine.Push()
		if h.received++; h.answers {
			h.send()
		}
	}
}
