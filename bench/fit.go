//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

const (
	// trainLength is Netgauge's n.
	trainLength = 10
	// largestInTrain lets a whole train fit in a buffer of maxSize.
	largestInTrain = 1 << 20
)

// The names of the models' figures.
const (
	oneWayFigure     = "one-way µs"
	startUpFigure    = "L+2o µs"
	wireFigure       = "L µs"
	overheadFigure   = "o µs"
	messageGapFigure = "g µs"
	byteGapFigure    = "G ns/B"
	limitFigure      = "r∞ Gbit/s"
	halfLengthFigure = "n½ B"
	meanErrorFigure  = "held-out error, mean %"
	worstErrorFigure = "held-out error, worst %"

	logGPWork, hockneyWork = "LogGP", "Hockney"
)

// train is the arguments of PRTT(n,d,s): count messages of size bytes, with the
// sender busy for pause µs between them, and one reply of the same size.
type train struct {
	count int
	pause float64
	size  int
}

// prttFunc yields a train's median time, in µs.
type prttFunc func(train) (float64, error)

// sizeTime is a time in µs for messages of one size.
type sizeTime struct {
	size int
	time float64
}

// evaluation is all that the models need to know of a link.
type evaluation struct {
	// trips are PRTT(1,0,s) and trains PRTT(n,0,s), both from 1 B and doubling.
	trips, trains []sizeTime
	// overhead is the sender's, in µs, for 1 B.
	overhead float64
}

func sweepSizes() (sizes []int) {
	for size := 1; size <= maxSize; size *= 2 {
		sizes = append(sizes, size)
	}
	return sizes
}

func evaluate(timeOf prttFunc) (e evaluation, err error) {
	for _, size := range sweepSizes() {
		trip, err := timeOf(train{count: 1, size: size})
		if err != nil {
			return e, err
		}
		if e.trips = append(e.trips, sizeTime{size, trip}); size > largestInTrain {
			continue
		}
		whole, err := timeOf(train{count: trainLength, size: size})
		if err != nil {
			return e, err
		}
		if e.trains = append(e.trains, sizeTime{size, whole}); size == 1 {
			// The pause must exceed the gap, or the gap would be measured again.
			pause := max(trip, 2*e.gap(0))
			paused, err := timeOf(train{trainLength, pause, size})
			if err != nil {
				return e, err
			}
			e.overhead = (paused-trip)/(trainLength-1) - pause
		}
	}
	return e, nil
}

// gap is what each further message adds to the ith train.
func (e evaluation) gap(i int) float64 {
	return (e.trains[i].time - e.trips[i].time) / (trainLength - 1)
}

// heldOut keeps every other size from the fits, to judge them by.
func heldOut(i int) bool { return i%2 == 1 }

// fitLine fits y(i) against size. It weights by the relative error in the times
// measured, since otherwise the largest sizes would decide the intercept.
func fitLine(measured []sizeTime, y func(i int) float64) (intercept, slope float64) {
	var xs, ys, weights []float64
	for i, m := range measured {
		if !heldOut(i) {
			scale := measured[0].time / m.time
			xs, ys, weights = append(xs, float64(m.size)), append(ys, y(i)), append(weights, scale*scale)
		}
	}
	return stat.LinearRegression(xs, ys, weights, false)
}

// withErrors adds how far predict is from the times that were held out.
func withErrors(f figures, measured []sizeTime, predict func(size float64) float64) figures {
	var percents []float64
	for i, m := range measured {
		if heldOut(i) {
			percents = append(percents, 100*math.Abs(predict(float64(m.size))/m.time-1))
		}
	}
	f[meanErrorFigure], f[worstErrorFigure] = stat.Mean(percents, nil), slices.Max(percents)
	return f
}

// logGP is judged by how well its parameters alone predict whole trains.
func (e evaluation) logGP() figures {
	intercept, perByte := fitLine(e.trains, e.gap)
	startUp, gap := e.trips[0].time/2, intercept+perByte
	return withErrors(figures{
		startUpFigure: startUp, wireFigure: startUp - 2*e.overhead, overheadFigure: e.overhead,
		messageGapFigure: gap, byteGapFigure: perByte * 1e3,
	}, e.trains, func(size float64) float64 {
		return 2*startUp + (trainLength-1)*gap + (trainLength+1)*(size-1)*perByte
	})
}

func (e evaluation) hockney() figures {
	startUp, perByte := fitLine(e.trips, func(i int) float64 { return e.trips[i].time / 2 })
	return withErrors(figures{limitFigure: gigabits(1, perByte), halfLengthFigure: startUp / perByte},
		e.trips, func(size float64) float64 { return 2 * (startUp + size*perByte) })
}

// gigabits is the rate, in Gbit/s, of size bytes in the given µs.
func gigabits(size, time float64) float64 { return size * 8 / 1e3 / time }

func pingPongWork(size int) string { return "ping-pong of " + byteLabel(size) }

// byteLabel is for powers of two.
func byteLabel(size int) string {
	switch {
	case size >= 1<<20:
		return fmt.Sprintf("%d MiB", size>>20)
	case size >= 1<<10:
		return fmt.Sprintf("%d KiB", size>>10)
	}
	return fmt.Sprintf("%d B", size)
}
