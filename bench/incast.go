//go:build linux

package main

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

const (
	incastSenders = 16
	// The port, in tc's units and in bits a second.
	portRate, portQueue, portBits = "200mbit", "64kb", 200e6
	// incastSize is small enough for a slow sender to finish many messages.
	incastSize = 8 << 10
	// incastTimes is the length of a measurement, in --time. Shares settle slowly.
	incastTimes = 5

	goodputFigure  = "goodput, % of the port"
	fairnessFigure = "Jain fairness"
	resentFigure   = "% retransmitted"
	shareFigure    = "% of the two flows' bytes"
)

// incastSuite is many senders, and then one beside TCP, into one slow port.
func incastSuite(r *run) {
	const many = "16 senders"
	lan := testlan.Bridged(r, incastSenders+1, testlan.Wire())
	lan.Bottleneck(lan.Hosts[0], portRate, portQueue)
	var targets []target
	for repeat := range r.repeats {
		for _, c := range []string{"srcp auto", "srcp xdp", "srcp udp"} {
			if r.only.MatchString(many + "/" + c) {
				r.table.add(many, c, r.converge(lan, flow{c, lan.Hosts[1:]})[0])
			}
			if repeat == 0 {
				targets = append(targets, target{of: cell{many, c, goodputFigure}}.min(90),
					target{of: cell{many, c, fairnessFigure}}.min(0.9), target{of: cell{many, c, resentFigure}}.max(5))
			}
			for _, rival := range []string{"tcp", "tcp cubic"} {
				beside := "beside " + rival
				if r.only.MatchString(beside + "/" + c) {
					f := r.converge(lan, flow{c, lan.Hosts[1:2]}, flow{rival, lan.Hosts[2:3]})
					ours, total := f[0][goodputFigure], f[0][goodputFigure]+f[1][goodputFigure]
					r.table.add(beside, c, figures{goodputFigure: total, shareFigure: 100 * ours / total})
				}
				if share := (target{of: cell{beside, c, shareFigure}}); repeat == 0 {
					targets = append(targets, share.min(20), share.max(80))
				}
			}
		}
	}
	r.report(targets...)
}

// flow is one contender's senders to the LAN's first host.
type flow struct {
	contender string
	senders   []*testlan.Host
}

// converge runs the flows at once, and measures them all over the same time.
func (r *run) converge(lan *testlan.LAN, flows ...flow) []figures {
	var receivers []*process
	senders := make([][]*process, len(flows))
	for i, f := range flows {
		j := job{
			Contender: f.contender, Core: anyCore, Size: incastSize, Peers: len(f.senders),
			Client: netip.AddrPortFrom(f.senders[0].IP4, clientPort),
			Server: netip.AddrPortFrom(lan.Hosts[0].IP4, serverPort), Duration: incastTimes * r.duration,
		}
		j.Role = "gather"
		receivers = append(receivers, r.start(inside(lan.Hosts[0]), j))
		receivers[i].next()
		j.Role = "flood"
		for _, host := range f.senders {
			senders[i] = append(senders[i], r.start(inside(host), j))
		}
	}
	for _, p := range receivers {
		p.next()
	}
	time.Sleep(r.duration)
	all := append(slices.Concat(senders...), receivers...)
	for _, pause := range []time.Duration{incastTimes * r.duration, 0} {
		for _, p := range all {
			p.proceed()
		}
		time.Sleep(pause)
	}
	results := make([]figures, len(flows))
	for i, p := range receivers {
		results[i] = p.next()
		var sent, resent float64
		for _, sender := range senders[i] {
			f := sender.next()
			sent, resent = sent+f["sent"], resent+f["resent"]
		}
		results[i][resentFigure] = 100 * resent / max(sent, 1)
	}
	// Whichever goes first, the others would report it.
	for _, signal := range []os.Signal{syscall.SIGSTOP, os.Kill} {
		for _, p := range all {
			r.check(p.cmd.Process.Signal(signal))
		}
	}
	for _, p := range all {
		p.kill()
	}
	return results
}

// flood sends until it is killed. It counts SRCP's packets between two steps.
func flood(j *job) error {
	l, err := contenders[j.Contender].dial(j)
	if err != nil {
		return err
	}
	go func() {
		var counters [2]srcp.Counters
		for i := range counters {
			awaitStep()
			if ours, ok := l.(*srcpLink); ok {
				counters[i] = ours.Stats().Counters
			}
		}
		figures{
			"sent":   float64(counters[1].DataPackets - counters[0].DataPackets),
			"resent": float64(counters[1].Retransmissions - counters[0].Retransmissions),
		}.print()
	}()
	for m, number := newMessage(j.Size), uint64(0); ; number++ {
		if err := l.send(m.numbered(number)); err != nil {
			return err
		}
	}
}

// gather receives until it is killed. It says when it has heard every sender, and
// counts their messages between two steps.
func gather(j *job) error {
	var mu sync.Mutex
	counts := map[netip.AddrPort]uint64{}
	go func() {
		var seen [2]map[netip.AddrPort]uint64
		var at [2]time.Time
		for i := range seen {
			awaitStep()
			mu.Lock()
			seen[i], at[i] = maps.Clone(counts), time.Now()
			mu.Unlock()
		}
		var rates []float64
		for sender, count := range seen[1] {
			rates = append(rates, float64(count-seen[0][sender])*float64(j.Size)*8/at[1].Sub(at[0]).Seconds())
		}
		total, fairness := jain(rates)
		figures{goodputFigure: 100 * total / portBits, fairnessFigure: fairness}.print()
	}()
	return j.serve(func(r *receiver) error {
		for {
			number, err := r.next()
			if err != nil {
				return err
			}
			var sender netip.AddrPort
			if ours, ok := r.link.(*srcpLink); ok {
				sender = ours.peer
			}
			mu.Lock()
			want := counts[sender]
			counts[sender]++
			heard := len(counts)
			mu.Unlock()
			if number != want {
				return fmt.Errorf("message %d of %v came in place of %d", number, sender, want)
			}
			if want == 0 && heard == j.Peers {
				figures{}.print()
			}
		}
	})
}

// jain returns the sum of the rates and Jain's index, which is 1 if they are equal.
func jain(rates []float64) (total, index float64) {
	var squares float64
	for _, rate := range rates {
		total, squares = total+rate, squares+rate*rate
	}
	return total, total * total / (float64(len(rates)) * squares)
}
