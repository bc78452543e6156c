//go:build linux

package main

import (
	"context"
	"errors"
	"math"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	lastFigure                 = "last message, median µs"
	clientFigure, serverFigure = "client's % of a core", "server's % of a core"
	largeFigure                = "µs for each large one"
	trickleRate                = 100
	burstLength                = 100
	// bystanderPort is the second peer's, beside the one that takes bulk.
	bystanderPort = 7002
)

// mannersSuite is what holding, spinning and bulk may cost those who do not gain by them.
func mannersSuite(r *run) {
	pinned := r.onePair()
	unpinned := placement{pinned.client, pinned.server, anyCore, anyCore, anyCore, true}
	ours := []string{"srcp auto", "srcp xdp", "srcp udp"}
	const sleeps, spare, alone = "a burst, then sleep", "a burst, then work beside a spare core", "a burst, then work on the only core"
	const trickling, beside = "100 messages a second", "64 B round trip beside 16 MiB messages"
	for range r.repeats {
		r.measure(sleeps, work{server: "stopwatch", client: "burst and sleep", size: 64}, pinned, ours...)
		r.measure(spare, work{server: "idle-priority stopwatch", client: "burst and work", size: 64}, unpinned, ours...)
		r.measure(alone, work{server: "stopwatch", client: "burst and work", size: 64}, pinned, ours[0])
		r.measureTrickle(trickling, work{server: "sink", client: "trickle", size: 64}, pinned, append(ours, "tcp"))
		r.measureTrickle("100 requests and 100 replies a second", work{server: "echo", client: "trickle and wait", size: 64}, pinned, append(ours, "tcp"))
		for _, contender := range ours {
			if r.wanted(beside, contender) {
				r.table.add(beside, contender, r.besideBulk(contender, unpinned))
			}
		}
	}
	var targets []target
	for _, c := range ours {
		targets = append(targets, target{of: cell{sleeps, c, lastFigure}}.max(200), target{of: cell{spare, c, lastFigure}}.max(200),
			target{of: cell{trickling, c, clientFigure}}.max(3), target{of: cell{trickling, c, serverFigure}}.max(3),
			target{of: cell{beside, c, medianFigure}, over: cell{beside, c, largeFigure}}.max(0.1))
	}
	r.report(targets...)
}

// sharedClock is the same in every process of a host.
func sharedClock() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // This clock always exists.
	return time.Duration(t.Nano())
}

// bursts stamps each burst's last message with the time, and makes no call during pause.
func bursts(pause func()) func(*job) error {
	return func(j *job) error {
		return j.dial(func(r *receiver) (figures, error) {
			m := newMessage(j.Size)
			err := r.exchange(m.numbered(markNumber), markNumber)
			for start := time.Now(); err == nil && time.Since(start) < j.Duration; pause() {
				for i := 1; i < burstLength && err == nil; i++ {
					err = r.link.send(m.numbered(0))
				}
				err = errors.Join(err, r.link.send(m.numbered(uint64(sharedClock()))))
			}
			return figures{}, errors.Join(err, r.exchange(m.numbered(lastNumber), lastNumber))
		})
	}
}

func sleepBriefly() { time.Sleep(5 * time.Millisecond) }

// computeBriefly outlasts the 10 to 20 ms after which Go lets another goroutine have the core.
func computeBriefly() {
	for start := time.Now(); time.Since(start) < 30*time.Millisecond; {
	}
}

// idlePriorityStopwatch yields to every other thread. With two cores, the one that the sender has
// to spare is otherwise the receiver's.
func idlePriorityStopwatch(j *job) error {
	runtime.GOMAXPROCS(1)
	threads, err := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		err = errors.Join(err, unix.SchedSetAttr(id, &unix.SchedAttr{Policy: unix.SCHED_IDLE}, 0))
	}
	if err != nil {
		return err
	}
	return stopwatch(j)
}

func stopwatch(j *job) error {
	return j.serve(func(r *receiver) error {
		var waits []float64
		for {
			n, err := r.next()
			switch {
			case err == nil && n >= markNumber:
				err = r.sendNow(r.got)
			case err == nil && n > 0:
				waits = append(waits, microseconds(sharedClock()-time.Duration(n)))
			}
			if err != nil || n == lastNumber {
				slices.Sort(waits)
				r.findings = figures{lastFigure: percentile(waits, 50), "slowest µs": percentile(waits, 100)}
				return err
			}
		}
	})
}

func shareOfCore(microsecondsEach float64) float64 { return 100 * microsecondsEach * trickleRate / 1e6 }

func (r *run) measureTrickle(name string, w work, at placement, contenders []string) {
	for _, contender := range contenders {
		if r.wanted(name, contender) {
			f := r.once(contender, w, at)
			r.table.add(name, contender, figures{clientFigure: f[clientFigure], serverFigure: shareOfCore(f[cpuFigure]) - f[clientFigure]})
		}
	}
}

// trickle's cost includes that of its own ticker.
func trickle(replies bool) func(*job) error {
	return func(j *job) error {
		return j.dial(func(r *receiver) (figures, error) {
			m, tick := newMessage(j.Size), time.Tick(time.Second/trickleRate)
			// A sink answers these two with its count, and an echo with themselves.
			first, last := uint64(0), uint64(math.Ceil(j.Duration.Seconds()*trickleRate))
			count := last
			if replies {
				first, last = markNumber, lastNumber
			}
			err := r.exchange(m.numbered(markNumber), first)
			r.startMeter()
			for n := uint64(0); err == nil && n < count; n++ {
				if <-tick; replies {
					err = r.exchange(m.numbered(n), n)
				} else {
					err = r.link.send(m.numbered(n))
				}
			}
			r.stopMeter(count)
			return figures{clientFigure: shareOfCore(r.cost()[cpuFigure])}, errors.Join(err, r.exchange(m.numbered(lastNumber), last))
		})
	}
}

func (r *run) besideBulk(contender string, at placement) figures {
	j := r.newJob("srcp udp", roundTrips, at)
	j.Server = netip.AddrPortFrom(j.Server.Addr(), bystanderPort)
	bystander := r.startServer(j, roundTrips, at)
	f := r.once(contender, work{server: "sink", client: "beside", size: maxSize}, at)
	bystander.next()
	bystander.wait()
	return f
}

// besideBulk times round trips to one peer, while another goroutine keeps the same
// endpoint busy with large messages to another.
func besideBulk(j *job) error {
	return j.dial(func(r *receiver) (figures, error) {
		l, _ := r.link.(*srcpLink)
		var stop atomic.Bool
		var sent uint64
		flooded, large := make(chan error), newMessage(j.Size)
		go func() {
			var err error
			for ; err == nil && !stop.Load(); sent++ {
				err = l.send(large.numbered(sent))
			}
			flooded <- err
		}()
		small := newReceiver(&srcpLink{Endpoint: l.Endpoint, peer: netip.AddrPortFrom(j.Server.Addr(), bystanderPort)}, roundTrips.size)
		m, start := newMessage(roundTrips.size), time.Now()
		var trips []float64
		var err error
		for n := uint64(0); err == nil && time.Since(start) < j.Duration; n++ {
			time.Sleep(time.Millisecond)
			sentAt := time.Now()
			err = small.exchange(m.numbered(n), n)
			trips = append(trips, microseconds(time.Since(sentAt)))
		}
		stop.Store(true)
		err = errors.Join(err, <-flooded, l.Flush(context.Background()))
		each := time.Since(start) / time.Duration(sent)
		slices.Sort(trips)
		return figures{medianFigure: percentile(trips, 50), tailFigure: percentile(trips, 99), largeFigure: microseconds(each)},
			errors.Join(err, small.exchange(m.numbered(lastNumber), lastNumber), r.exchange(large.numbered(lastNumber), sent))
	})
}
