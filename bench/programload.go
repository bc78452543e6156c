//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

const (
	callsFigure = "calls/s"
	// programWarmUp lets SRCP attach AF_XDP, and move the streams to it.
	programWarmUp = 200 * time.Millisecond
	// shortestWarmRun is the --time below which a run only shows that a program works,
	// and so is not worth a whole warm-up.
	shortestWarmRun = 50 * time.Millisecond
)

// The phases of a load.
const (
	warming = iota
	timing
	stopping
)

// load is goroutines that each make one call after another. They do not pause between
// phases, since SRCP would fall asleep.
type load struct {
	phase atomic.Int32
	// started and stopped count the callers that have made their first call, and their last.
	started, stopped atomic.Int64
	latencies        histogram
}

// timeCalls runs each of calls in a loop, on a goroutine of its own.
func (n *node) timeCalls(calls []call) (figures, error) {
	l, callers := new(load), int64(len(calls))
	for i, c := range calls {
		go func() {
			if err := l.repeat(c, uint64(i)<<40); err != nil {
				n.fail(err)
			}
		}()
	}
	n.await(func() bool { return l.started.Load() == callers })
	if n.Duration >= shortestWarmRun {
		time.Sleep(programWarmUp)
	}

	cpuBefore, errBefore := n.totalCPUTime()
	start := time.Now()
	l.phase.Store(timing)
	time.Sleep(n.Duration)
	n.await(func() bool { return l.latencies.count() > 0 })
	made, elapsed := float64(l.latencies.count()), time.Since(start)
	l.phase.Store(stopping)
	cpuAfter, errAfter := n.totalCPUTime()

	// The calls in progress count as latencies, or else a starved caller would go unseen.
	n.await(func() bool { return l.stopped.Load() == callers })
	return figures{
		callsFigure: made / elapsed.Seconds(), cpuFigure: microseconds(cpuAfter-cpuBefore) / made,
		medianFigure: microseconds(l.latencies.percentile(50)), tailFigure: microseconds(l.latencies.percentile(99)),
	}, errors.Join(context.Cause(n.failed), errBefore, errAfter)
}

// await gives up if the node fails.
func (n *node) await(done func() bool) {
	for !done() && n.failed.Err() == nil {
		time.Sleep(time.Millisecond)
	}
}

// totalCPUTime is that of the client and its servers.
func (n *node) totalCPUTime() (time.Duration, error) {
	total := cpuTime()
	for _, server := range n.Servers {
		spent, err := cpuTimeOf(server.PID)
		if err != nil {
			return 0, err
		}
		total += spent
	}
	return total, nil
}

// repeat numbers its requests from first, and checks each reply. It reads the clock
// once for a call, whose end is the start of the next.
func (l *load) repeat(c call, first uint64) error {
	request, start := newMessage(payloadSize), time.Now()
	var began time.Duration
	for number := first; ; number++ {
		reply, err := c(request.numbered(number))
		if err != nil {
			return err
		}
		if !bytes.Equal(reply, request) {
			return fmt.Errorf("the reply to request %#x was damaged, or was another's", number)
		}
		ended, phase := time.Since(start), l.phase.Load()
		if number == first {
			l.started.Add(1)
		}
		if phase != warming {
			l.latencies.add(ended - began)
		}
		if phase == stopping {
			l.stopped.Add(1)
			return nil
		}
		began = ended
	}
}
