//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"
)

// The names of figures.
const (
	medianFigure    = "median µs"
	tailFigure      = "p99 µs"
	p90Figure       = "p90 µs"
	p999Figure      = "p99.9 µs"
	tripsFigure     = "trips/s"
	rateFigure      = "M messages/s"
	bandwidthFigure = "Gbit/s"
)

// Every message is its number followed by a fixed pattern, and the receiver
// checks both.
const (
	numberSize = 8
	// lastNumber ends a measurement, and markNumber asks a sink for its count.
	lastNumber, markNumber = math.MaxUint64, math.MaxUint64 - 1
)

type message []byte

func newMessage(size int) message {
	m := make(message, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(m)
	return m
}

func (m message) number() uint64 { return binary.LittleEndian.Uint64(m) }

func (m message) numbered(n uint64) message {
	binary.LittleEndian.PutUint64(m, n)
	return m
}

// receiver takes messages from a link and checks their pattern.
type receiver struct {
	link         link
	pattern, got message
	meter
	// findings are a server's own figures.
	findings figures
}

func newReceiver(l link, size int) *receiver {
	return &receiver{link: l, pattern: newMessage(size), got: newMessage(size)}
}

func (r *receiver) next() (number uint64, err error) {
	if err := r.link.receive(r.got); err != nil {
		return 0, err
	}
	if !bytes.Equal(r.got[numberSize:], r.pattern[numberSize:]) {
		return 0, fmt.Errorf("message %d arrived damaged", r.got.number())
	}
	return r.got.number(), nil
}

// sendNow sends m, even on a link that collects messages.
func (r *receiver) sendNow(m message) error {
	err := r.link.send(m)
	if l, collects := r.link.(interface{ flush() error }); collects && err == nil {
		return l.flush()
	}
	return err
}

// exchange sends m and checks the number of the answer.
func (r *receiver) exchange(m message, want uint64) error {
	if err := r.sendNow(m); err != nil {
		return err
	}
	got, err := r.next()
	if err == nil && got != want {
		err = fmt.Errorf("the answer was %d, not %d", got, want)
	}
	return err
}

func echo(j *job) error {
	return j.serve(func(r *receiver) error {
		for ; ; r.metered++ {
			n, err := r.next()
			if err == nil {
				err = r.sendNow(r.got)
			}
			if n == markNumber {
				r.startMeter()
			}
			if err != nil || n == lastNumber {
				return err
			}
		}
	})
}

// leastTrips makes the 99th percentile of a slow contender mean something.
const leastTrips = 1000

// trips times round trips, in microseconds and in order of length, after a warm-up.
// Each begins when due returns, and is timed from the moment that it gives.
func (j *job) trips(r *receiver, due func(trip int, start, last time.Time) time.Time) (trips []float64, elapsed time.Duration, err error) {
	m, number := newMessage(j.Size), uint64(0)
	trips = make([]float64, 0, j.Duration/time.Microsecond)
	for _, phase := range []struct {
		length time.Duration
		trips  int
		end    uint64
	}{{j.warmUp(), 2, markNumber}, {j.Duration, leastTrips, lastNumber}} {
		r.startMeter()
		start := time.Now()
		for trips, elapsed = trips[:0], 0; elapsed < phase.length || len(trips) < phase.trips; number++ {
			begun := due(len(trips), start, start.Add(elapsed))
			if err := r.exchange(m.numbered(number), number); err != nil {
				return nil, 0, err
			}
			elapsed = time.Since(start)
			trips = append(trips, microseconds(elapsed-begun.Sub(start)))
		}
		if err := r.exchange(m.numbered(phase.end), phase.end); err != nil {
			return nil, 0, err
		}
	}
	r.stopMeter(uint64(len(trips)))
	slices.Sort(trips)
	return trips, elapsed, nil
}

// ping starts each round trip as the last one ends.
func ping(j *job) error {
	return j.dial(func(r *receiver) (figures, error) {
		trips, elapsed, err := j.trips(r, func(_ int, _, last time.Time) time.Time { return last })
		return figures{
			medianFigure: percentile(trips, 50), tailFigure: percentile(trips, 99),
			tripsFigure: float64(len(trips)) / elapsed.Seconds(),
		}, err
	})
}

// pace times each round trip from when it was due, so a slow one also counts
// against those that it delays. It waits by spinning, which is no cost of the contender's.
func pace(j *job) error {
	return j.dial(func(r *receiver) (figures, error) {
		trips, _, err := j.trips(r, func(trip int, start, _ time.Time) time.Time {
			due := start.Add(time.Duration(float64(trip) / j.Rate * float64(time.Second)))
			for time.Until(due) > 0 {
				runtime.Gosched()
			}
			return due
		})
		r.meter = meter{}
		return figures{
			medianFigure: percentile(trips, 50), p90Figure: percentile(trips, 90),
			tailFigure: percentile(trips, 99), p999Figure: percentile(trips, 99.9),
		}, err
	})
}

func sink(j *job) error {
	return j.serve(func(r *receiver) error {
		for count, marked := uint64(0), uint64(0); ; {
			n, err := r.next()
			switch {
			case err != nil:
				return err
			case n == count:
				count++
			case n < markNumber:
				return fmt.Errorf("message %d came in place of %d", n, count)
			case n == markNumber:
				marked = count
				r.startMeter()
				fallthrough
			default:
				r.metered = count - marked
				if err := r.sendNow(r.got.numbered(count)); err != nil || n == lastNumber {
					return err
				}
			}
		}
	})
}

// source times its messages from the first send to the sink's word that it has
// checked them all.
func source(j *job) error {
	return j.dial(func(r *receiver) (figures, error) {
		m, number := newMessage(j.Size), uint64(0)
		// Small messages share a reading of the clock, which costs as much as one.
		run := max(1, 4096/j.Size)
		var first uint64
		var start time.Time
		for _, phase := range []struct {
			length time.Duration
			end    uint64
		}{{j.warmUp(), markNumber}, {j.Duration, lastNumber}} {
			r.startMeter()
			for first, start = number, time.Now(); time.Since(start) < phase.length; {
				for range run {
					if err := r.link.send(m.numbered(number)); err != nil {
						return nil, err
					}
					number++
				}
			}
			if err := r.exchange(m.numbered(phase.end), number); err != nil {
				return nil, err
			}
		}
		r.metered = number - first
		rate := float64(number-first) / time.Since(start).Seconds()
		return figures{rateFigure: rate / 1e6, bandwidthFigure: rate * float64(j.Size) * 8 / 1e9}, nil
	})
}

func (j *job) warmUp() time.Duration { return j.Duration / 4 }
