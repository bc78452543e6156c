package engine

import "time"

// initialRTT stands in until there is a sample. Too low a guess costs only pings.
const initialRTT = time.Millisecond

// roundTrip estimates the round-trip time as RFC 6298 does.
type roundTrip struct {
	latest, smoothed, variation time.Duration
	// late is a recent round trip during which we were absent.
	late time.Duration
	// lossless is set if the last payload went by shared memory.
	lossless bool
}

func (r *roundTrip) sample(rtt time.Duration) {
	rtt = max(rtt, time.Microsecond)
	r.latest, r.late = rtt, r.late/4
	if r.smoothed == 0 {
		r.smoothed, r.variation = rtt, rtt/2
		return
	}
	r.variation += ((r.smoothed - rtt).Abs() - r.variation) / 4
	r.smoothed += (rtt - r.smoothed) / 8
}

// sampleLate takes a round trip that includes our own absence. It says nothing about the
// path, so it slows no sending. But the next answer may well take as long, so it holds back repeats.
func (r *roundTrip) sampleLate(rtt time.Duration) { r.late = min(rtt, maxRetry) }

// current is the round trip without the outliers that a descheduled peer leaves
// in the average long after it is back.
func (r *roundTrip) current() time.Duration { return min(r.smoothed, r.latest) }

// ackDelay is how long the peer lets an acknowledgement wait for data to ride on.
func (r *roundTrip) ackDelay() time.Duration {
	if r.lossless {
		return losslessAckDelay
	}
	return ackDelay
}

// probeTimeout is how long an acknowledgement can take if nothing is lost (RFC 9002, section 6.2.1).
func (r *roundTrip) probeTimeout() time.Duration {
	if r.smoothed == 0 {
		return 2 * initialRTT
	}
	// A peer's timer is late by about what waking a thread takes.
	const timerSlack = 100 * time.Microsecond
	return min(r.smoothed+4*r.variation, 4*r.latest) + r.ackDelay() + timerSlack
}

// backoff is how long to wait for an answer after so many have failed to come.
// The first few waits are equal, since on a LAN a silence is mostly plain loss.
func (r *roundTrip) backoff(failures int, limit time.Duration) time.Duration {
	const equalWaits, maxDoublings = 2, 20
	timeout := r.probeTimeout()
	return min(timeout<<min(max(0, failures-equalWaits), maxDoublings), max(limit, timeout))
}
