//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"time"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

const (
	// crowds is how many processes share the peers, who need three descriptors each.
	crowds = 4
	// crowdMessages is how many requests each makes, however many peers it has,
	// and crowdPace their spacing.
	crowdMessages = 10_000
	crowdPace     = 400 * time.Microsecond
	// hubTick is how often the hub answers what has come. It sleeps in between,
	// because a spinning process's CPU time says nothing of its work.
	hubTick = 5 * time.Millisecond
	// idleTime covers two keepalives of every peer.
	idleTime = 2 * srcp.DefaultPeerTimeout / 3

	costFigure    = "CPU µs a message"
	idleCPUFigure = "idle, % of a core"
	heldFigure    = "idle, bytes a peer"
	leftFigure    = "KiB kept after they left"
)

// peersSuite is one endpoint with thousands of peers, each an endpoint of its own.
func peersSuite(r *run) {
	a, b := testlan.Pair(r)
	name := func(peers int) string { return fmt.Sprint(peers, " peers") }
	ours := []string{"srcp auto", "srcp auto key"}
	for range r.repeats {
		for _, peers := range []int{1000, 10_000} {
			for _, c := range ours {
				if r.only.MatchString(name(peers) + "/" + c) {
					r.table.add(name(peers), c, r.hubAndCrowd(a, b, job{Contender: c, Peers: peers, Size: 64}))
				}
			}
		}
	}
	var targets []target
	for _, c := range ours {
		targets = append(targets,
			target{of: cell{name(10_000), c, heldFigure}}.max(4096),
			target{of: cell{name(10_000), c, leftFigure}}.max(400),
			target{of: cell{name(10_000), c, idleCPUFigure}}.max(2),
			target{of: cell{name(10_000), c, costFigure}, over: cell{name(1000), c, costFigure}}.max(1.25))
	}
	r.report(targets...)
}

func (r *run) hubAndCrowd(a, b *testlan.Host, j job) figures {
	j.Server, j.Duration = netip.AddrPortFrom(b.IP4, serverPort), idleTime
	j.Role, j.Core = "hub", 1
	hub := r.start(inside(b), j)
	hub.next()
	j.Role, j.Core, j.Peers = "crowd", 0, j.Peers/crowds
	var crowd [crowds]*process
	for i := range crowd {
		crowd[i] = r.start(inside(a), j)
	}
	// They open, make requests, and idle; then the crowd leaves.
	for range 2 {
		for _, p := range crowd {
			p.next()
		}
		hub.proceed()
		for _, p := range crowd {
			p.proceed()
		}
	}
	hub.next()
	for _, p := range crowd {
		p.wait()
	}
	hub.proceed()
	defer hub.wait()
	return hub.next()
}

func hub(j *job) error {
	config, _ := contenders[j.Contender].(srcpContender)
	ep, err := srcp.Listen(j.Server.String(), srcp.Config{Path: config.path, Key: config.key})
	if err != nil {
		return err
	}
	steps := make(chan struct{})
	go func() {
		for awaitStep() {
			steps <- struct{}{}
		}
	}()
	// One session stays to the end, as on a real server.
	if err := errors.Join(ep.SendTo(nil, ep.AddrPort()), ep.Flush(context.Background())); err != nil {
		return err
	}
	if _, _, err := ep.RecvFrom(nil); err != nil {
		return err
	}
	empty := liveHeap()
	figures{}.print()
	// Every peer's first message, and then the crowd's requests.
	if err := answer(ep, steps); err != nil {
		return err
	}
	f, cpu := figures{}, cpuTime()
	if err := answer(ep, steps); err != nil {
		return err
	}
	f[costFigure] = float64(cpuTime()-cpu) / float64(time.Microsecond) / (2 * crowds * crowdMessages)

	cpu = cpuTime()
	time.Sleep(idleTime)
	f[idleCPUFigure] = 100 * float64(cpuTime()-cpu) / float64(idleTime)
	f[heldFigure] = (liveHeap() - empty) / float64(j.Peers)
	if peers := len(ep.Stats().Peers) - 1; peers != j.Peers {
		return fmt.Errorf("%d of %d peers are left", peers, j.Peers)
	}
	figures{}.print()

	<-steps
	f[leftFigure] = (liveHeap() - empty) / 1024
	f.print()
	return ep.Close()
}

// answer echoes messages until the next step.
func answer(ep *srcp.Endpoint, steps <-chan struct{}) error {
	const room = 4096
	buf, msgs := make([]byte, 64*room), make([]srcp.Message, room)
	for {
		select {
		case <-steps:
			return nil
		case <-time.After(hubTick):
		}
		ctx, cancel := context.WithTimeout(context.Background(), hubTick)
		n, err := ep.RecvBatch(ctx, buf, msgs)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			continue
		}
		for _, m := range msgs[:n] {
			err = errors.Join(err, ep.SendTo(m.Data, m.From))
		}
		if err != nil {
			return err
		}
	}
}

func liveHeap() float64 {
	// The second collection empties the pools.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// crowd's endpoints use UDP, which needs no memory that they would have to share.
func crowd(j *job) (err error) {
	config, _ := contenders[j.Contender].(srcpContender)
	config.path = srcp.PathUDP
	links := make([]*receiver, j.Peers)
	for i := range links {
		l, err := config.dial(j)
		if err != nil {
			return err
		}
		links[i] = newReceiver(l, j.Size)
	}
	m := newMessage(j.Size)
	for _, requests := range []int{j.Peers, crowdMessages} {
		// A reply is collected long after it came, so that the crowd keeps its pace.
		const lag = 100
		start := time.Now()
		for i := 0; i < requests+lag && err == nil; i++ {
			time.Sleep(time.Until(start.Add(time.Duration(i) * crowdPace)))
			if i < requests {
				err = links[i%j.Peers].link.send(m)
			}
			if i >= lag && err == nil {
				_, err = links[(i-lag)%j.Peers].next()
			}
		}
		if err != nil {
			return err
		}
		figures{}.print()
		awaitStep()
	}
	awaitStep()
	for _, r := range links {
		err = errors.Join(err, r.link.Close())
	}
	return err
}
