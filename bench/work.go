//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// The names of figures.
const (
	medianFigure    = "median µs"
	tailFigure      = "p99 µs"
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
}

func newReceiver(l link, size int) *receiver { return &receiver{l, newMessage(size), newMessage(size)} }

func (r *receiver) next() (number uint64, err error) {
	if err := r.link.receive(r.got); err != nil {
		return 0, err
	}
	if !bytes.Equal(r.got[numberSize:], r.pattern[numberSize:]) {
		return 0, fmt.Errorf("message %d arrived damaged", r.got.number())
	}
	return r.got.number(), nil
}

// exchange sends m and checks the number of the answer.
func (r *receiver) exchange(m message, want uint64) error {
	if err := r.link.send(m); err != nil {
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
		for {
			n, err := r.next()
			if err == nil {
				err = r.link.send(r.got)
			}
			if err != nil || n == lastNumber {
				return err
			}
		}
	})
}

// leastTrips makes the 99th percentile of a slow contender mean something.
const leastTrips = 1000

func ping(j *job) error {
	return j.dial(func(r *receiver) error {
		m, number := newMessage(j.Size), uint64(0)
		trips := make([]float64, 0, j.Duration/time.Microsecond)
		var elapsed time.Duration
		for _, phase := range []struct {
			length time.Duration
			trips  int
		}{{j.warmUp(), 2}, {j.Duration, leastTrips}} {
			trips, elapsed = trips[:0], 0
			for start := time.Now(); elapsed < phase.length || len(trips) < phase.trips; number++ {
				if err := r.exchange(m.numbered(number), number); err != nil {
					return err
				}
				before := elapsed
				elapsed = time.Since(start)
				trips = append(trips, float64(elapsed-before)/float64(time.Microsecond))
			}
		}
		err := r.exchange(m.numbered(lastNumber), lastNumber)
		slices.Sort(trips)
		figures{
			medianFigure: percentile(trips, 50), tailFigure: percentile(trips, 99),
			tripsFigure: float64(len(trips)) / elapsed.Seconds(),
		}.print()
		return err
	})
}

func sink(j *job) error {
	return j.serve(func(r *receiver) error {
		for count := uint64(0); ; {
			n, err := r.next()
			switch {
			case err != nil:
				return err
			case n == count:
				count++
			case n < markNumber:
				return fmt.Errorf("message %d came in place of %d", n, count)
			default:
				if err := r.link.send(r.got.numbered(count)); err != nil || n == lastNumber {
					return err
				}
			}
		}
	})
}

// source times its messages from the first send to the sink's word that it has
// checked them all.
func source(j *job) error {
	return j.dial(func(r *receiver) error {
		m, number := newMessage(j.Size), uint64(0)
		// Small messages share a reading of the clock, which costs as much as one.
		run := max(1, 4096/j.Size)
		var first uint64
		var start time.Time
		for _, phase := range []struct {
			length time.Duration
			end    uint64
		}{{j.warmUp(), markNumber}, {j.Duration, lastNumber}} {
			for first, start = number, time.Now(); time.Since(start) < phase.length; {
				for range run {
					if err := r.link.send(m.numbered(number)); err != nil {
						return err
					}
					number++
				}
			}
			if err := r.exchange(m.numbered(phase.end), number); err != nil {
				return err
			}
		}
		rate := float64(number-first) / time.Since(start).Seconds()
		figures{rateFigure: rate / 1e6, bandwidthFigure: rate * float64(j.Size) * 8 / 1e9}.print()
		return nil
	})
}

func (j *job) warmUp() time.Duration { return j.Duration / 4 }
