//go:build linux

package main

import (
	"math/rand/v2"
	"slices"
)

// modelLink is a link that obeys LogGP, in virtual µs, to check the fitter against.
type modelLink struct {
	latency, overhead, gap, perByte float64
	// eagerLimit, unless zero, is the size beyond which the protocol changes: each
	// message first waits for a handshake.
	eagerLimit int
	random     *rand.Rand
}

const (
	// modelJitter is the relative deviation of every cost.
	modelJitter = 0.05
	// One message in modelStallOdds is late by modelStall µs, as after an interrupt.
	modelStallOdds, modelStall = 200, 100
	modelTrips                 = 201
	modelEagerLimit            = 4 << 10
)

// newModelLink is like a kernel's sockets on 10 Gbit/s Ethernet.
func newModelLink(seed uint64, eagerLimit int) *modelLink {
	return &modelLink{latency: 5, overhead: 1.5, gap: 2.5, perByte: 0.0008, eagerLimit: eagerLimit, random: rand.New(rand.NewPCG(seed, 0))}
}

// truth is what a perfect fit would give, if the protocol does not change.
func (l *modelLink) truth() (logGP, hockney figures) {
	startUp := l.latency + 2*l.overhead
	return figures{startUpFigure: startUp, wireFigure: l.latency, overheadFigure: l.overhead, messageGapFigure: l.gap, byteGapFigure: l.perByte * 1e3},
		figures{limitFigure: gigabits(1, l.perByte), halfLengthFigure: startUp/l.perByte - 1}
}

func (l *modelLink) prtt(t train) (float64, error) {
	times := make([]float64, modelTrips)
	for i := range times {
		times[i] = l.deliver(t) + l.deliver(train{count: 1, size: t.size})
	}
	slices.Sort(times)
	return percentile(times, 50), nil
}

// deliver returns when the receiver has the last message.
func (l *modelLink) deliver(t train) float64 {
	var senderFree, wireFree, receiverFree float64
	for range t.count {
		handedOver := senderFree + l.noisy(l.overhead)
		senderFree = handedOver + t.pause
		firstByte := max(handedOver, wireFree)
		if l.eagerLimit > 0 && t.size > l.eagerLimit {
			firstByte += 2 * l.noisy(l.latency+2*l.overhead)
		}
		lastByte := firstByte + l.noisy(float64(t.size-1)*l.perByte)
		wireFree = lastByte + l.noisy(l.gap)
		arrival := lastByte + l.noisy(l.latency)
		if l.random.IntN(modelStallOdds) == 0 {
			arrival += modelStall
		}
		receiverFree = max(arrival, receiverFree) + l.noisy(l.overhead)
	}
	return receiverFree
}

func (l *modelLink) noisy(cost float64) float64 {
	return cost * (1 + modelJitter*l.random.NormFloat64())
}
