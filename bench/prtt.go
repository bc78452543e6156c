//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// pointsInDuration shares out a job's Duration. A sweep has 47 points, so it
	// takes about three times that.
	pointsInDuration = 16
	// leastTimings makes a median of the largest sizes, after warmTimings that do not count.
	leastTimings, warmTimings = 5, 2
	// noticeSize holds a train's count and size.
	noticeSize = 8
	// Successive messages start a cache line apart in one pattern, so that even a
	// single byte shows its place in the order.
	patternStride, patternPlaces = 64, 251
)

// trainEnd is one end of a link that carries trains. Before each, the client sends
// a notice, which the server returns once it has verified the last train. So
// neither end verifies while the clock runs.
type trainEnd struct {
	link           link
	pattern, inbox []byte
	// number counts the messages of the trains that have been verified.
	number int
}

func newTrainEnd(r *receiver) *trainEnd {
	return &trainEnd{link: r.link, pattern: newMessage(len(r.got) + patternStride*patternPlaces), inbox: r.got}
}

// message is what the ith of the present train must be.
func (e *trainEnd) message(t train, i int) []byte {
	return e.pattern[(e.number+i)%patternPlaces*patternStride:][:t.size]
}

func (e *trainEnd) slot(t train, i int) []byte { return e.inbox[i*t.size:][:t.size] }

func (e *trainEnd) verify(t train, i int, got []byte) error {
	if !bytes.Equal(got, e.message(t, i)) {
		return fmt.Errorf("message %d, of %d bytes, arrived damaged or out of order", e.number+i, t.size)
	}
	return nil
}

func reply(j *job) error {
	return j.serve(func(r *receiver) error { return newTrainEnd(r).answerTrains() })
}

// answerTrains returns the last message of each, until it has notice of an empty one.
func (e *trainEnd) answerTrains() error {
	var t train
	for notice := make([]byte, noticeSize); ; {
		if err := e.link.receive(notice); err != nil {
			return err
		}
		for i := range t.count {
			if err := e.verify(t, i, e.slot(t, i)); err != nil {
				return err
			}
		}
		e.number += t.count
		count, size := binary.LittleEndian.Uint32(notice), binary.LittleEndian.Uint32(notice[4:])
		if count > 0 && size == 0 || uint64(count)*uint64(size) > uint64(len(e.inbox)) {
			return fmt.Errorf("cannot take %d messages of %d bytes", count, size)
		}
		t = train{count: int(count), size: int(size)}
		if err := e.link.send(notice); err != nil || t.count == 0 {
			return err
		}
		for i := range t.count {
			if err := e.link.receive(e.slot(t, i)); err != nil {
				return err
			}
		}
		if err := e.link.send(e.slot(t, t.count-1)); err != nil {
			return err
		}
	}
}

func prtt(j *job) error {
	return j.dial(func(r *receiver) (figures, error) {
		end := newTrainEnd(r)
		// The path is chosen, and its packet size found, in the first moments.
		if _, err := end.medianTime(train{count: 1, size: bulk.size}, j.warmUp()); err != nil {
			return nil, err
		}
		// That was bulk, after which auto takes up to 200 ms to attach its XDP program again.
		if _, err := end.medianTime(train{count: 1, size: 1}, j.Duration/4); err != nil {
			return nil, err
		}
		e, err := evaluate(func(t train) (float64, error) { return end.medianTime(t, j.Duration/pointsInDuration) })
		if err != nil {
			return nil, err
		}
		return e.flatten(), end.announce(train{})
	})
}

func (e *trainEnd) medianTime(t train, length time.Duration) (float64, error) {
	var times []float64
	for start := time.Now(); len(times) < warmTimings+leastTimings || time.Since(start) < length; {
		taken, err := e.timeTrain(t)
		if err != nil {
			return 0, err
		}
		times = append(times, microseconds(taken))
	}
	return percentile(slices.Sorted(slices.Values(times[warmTimings:])), 50), nil
}

func (e *trainEnd) announce(t train) error {
	notice := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, uint32(t.count)), uint32(t.size))
	if err := e.link.send(notice); err != nil {
		return err
	}
	returned := e.inbox[:noticeSize]
	err := e.link.receive(returned)
	if err == nil && !bytes.Equal(returned, notice) {
		err = errors.New("a notice came back damaged")
	}
	return err
}

func (e *trainEnd) timeTrain(t train) (time.Duration, error) {
	if err := e.announce(t); err != nil {
		return 0, err
	}
	pause, answer := time.Duration(t.pause*float64(time.Microsecond)), e.slot(t, 0)
	start := time.Now()
	for i := range t.count {
		if i > 0 && pause > 0 {
			spinFor(pause)
		}
		if err := e.link.send(e.message(t, i)); err != nil {
			return 0, err
		}
	}
	if err := e.link.receive(answer); err != nil {
		return 0, err
	}
	taken := time.Since(start)
	err := e.verify(t, t.count-1, answer)
	e.number += t.count
	return taken, err
}

// spinFor keeps the core, as a computation would. A sleep would overshoot by more than o.
func spinFor(d time.Duration) {
	for start := time.Now(); time.Since(start) < d; {
		continue
	}
}
