//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/srcp/srcp/internal/command/cli"
	"github.com/srcp/srcp/internal/command/srcpd"
	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/srcp"
)

const (
	throughDaemon = "srcp daemon"
	gapFigure     = "longest wait ms"
	idleFigure    = "daemon's % of a core"
	idleClients   = 64
)

// daemonSuite is a client that goes through srcpd, with three threads on two cores.
func daemonSuite(r *run) {
	pair := r.onePair()
	a, b := pair.client, pair.server
	placements := []struct {
		name string
		placement
	}{
		{"daemon on the client's core", placement{a, b, 0, 1, 0, false}},
		{"daemon on the server's core", placement{a, b, 0, 1, 1, false}},
		{"nothing pinned", placement{a, b, anyCore, anyCore, anyCore, true}},
	}
	var targets []target
	for repeat := range r.repeats {
		for _, p := range placements {
			trips, rate := "64 B round trip, "+p.name, "64 B messages, "+p.name
			r.measure(trips, roundTrips, p.placement, throughDaemon, "tcp")
			r.measure(rate, messages, p.placement, throughDaemon, "tcp")
			if repeat == 0 {
				targets = append(targets, versus(trips, medianFigure, throughDaemon, "tcp").max(1), versus(rate, rateFigure, throughDaemon, "tcp").min(20))
			}
		}
		r.measure(bulk.name, bulk, placements[0].placement, throughDaemon, "tcp")
		for _, o := range outages {
			r.measureOutage(o, placements[2].placement)
		}
		r.measureIdleDaemon(placements[2].placement)
	}
	for _, o := range outages {
		targets = append(targets, target{of: cell{"outage", o.name, gapFigure}}.max(o.limit))
	}
	r.report(append(targets, target{of: cell{"idle", throughDaemon, idleFigure}}.max(0.5))...)
}

// daemon is a running srcpd.
type daemon struct {
	*process
	socket string
}

func runDaemon(j *job) error {
	route, err := routeTo(j.Server.Addr())
	if err == nil && route.Local {
		route, err = routeTo(j.Client.Addr())
	}
	if err != nil {
		return err
	}
	if srcpd.Main([]string{"--iface", route.Link.Name, "--socket", j.Daemon, "--log-level", "error"}) != cli.ExitSuccess {
		return errors.New("it failed")
	}
	return nil
}

// startDaemon returns once it serves the interface between the two ends.
func (r *run) startDaemon(at placement, host station, core int) *daemon {
	folder, err := os.MkdirTemp("", "srcp")
	r.check(err)
	r.Cleanup(func() { _ = os.RemoveAll(folder) })
	socket := filepath.Join(folder, "srcpd.sock")
	j := r.newJob("", work{}, at)
	j.Role, j.Core, j.Daemon, j.OneProcessor = "srcpd", core, socket, false
	d := &daemon{r.start(host, j), socket}
	ctx, cancel := context.WithTimeout(context.Background(), hangTimeout)
	defer cancel()
	for ; ; time.Sleep(10 * time.Millisecond) {
		if status, err := ipc.QueryStatus(ctx, socket); err == nil && status.Interfaces[0].Serving {
			return d
		}
		r.check(ctx.Err())
	}
}

func (d *daemon) stop() {
	d.run.check(d.cmd.Process.Signal(syscall.SIGTERM))
	d.wait()
}

func (d *daemon) cpuTime() time.Duration {
	spent, err := cpuTimeOf(d.cmd.Process.Pid)
	d.run.check(err)
	return spent
}

// outage is a signal to one of two daemons, and the milliseconds that it may cost.
type outage struct {
	name   string
	signal syscall.Signal
	victim int
	limit  float64
}

var outages = []outage{
	{"client's daemon killed", syscall.SIGKILL, 0, 100}, {"server's daemon killed", syscall.SIGKILL, 1, 100},
	{"client's daemon frozen", syscall.SIGSTOP, 0, 1000}, {"server's daemon frozen", syscall.SIGSTOP, 1, 1000},
}

func (r *run) measureOutage(o outage, at placement) {
	if !r.only.MatchString("outage/" + o.name) {
		return
	}
	w := work{server: "echo", client: "gaps", size: bulk.size}
	daemons := []*daemon{r.startDaemon(at, at.client, anyCore), r.startDaemon(at, at.server, anyCore)}
	j := r.newJob(throughDaemon, w, at)
	j.Daemon = daemons[1].socket
	server := r.startServer(j, w, at)
	j.Daemon = daemons[0].socket
	client := r.startClient(j, w, at)
	client.next()
	r.check(daemons[o.victim].cmd.Process.Signal(o.signal))
	r.table.add("outage", o.name, client.next())
	client.wait()
	server.next()
	server.wait()
	daemons[o.victim].kill()
	daemons[1-o.victim].stop()
}

// gaps exchanges messages, says when it is warm, and reports the slowest since.
func gaps(j *job) error {
	return j.dial(func(r *receiver) (figures, error) {
		m, number := newMessage(j.Size), uint64(0)
		var longest time.Duration
		for warm, length := range []time.Duration{j.warmUp(), j.Duration} {
			if longest = 0; warm == 1 {
				figures{}.print()
			}
			for start := time.Now(); time.Since(start) < length; number++ {
				sentAt := time.Now()
				if err := r.exchange(m.numbered(number), number); err != nil {
					return nil, err
				}
				longest = max(longest, time.Since(sentAt))
			}
		}
		return figures{gapFigure: longest.Seconds() * 1000}, r.exchange(m.numbered(lastNumber), lastNumber)
	})
}

func (r *run) measureIdleDaemon(at placement) {
	if !r.only.MatchString("idle/" + throughDaemon) {
		return
	}
	d := r.startDaemon(at, at.client, anyCore)
	j := r.newJob(throughDaemon, work{}, at)
	j.Role, j.Core, j.Peers = "idle", anyCore, 1
	server := r.start(at.server, j)
	server.next()
	j.Daemon, j.Peers = d.socket, idleClients
	clients := r.start(at.client, j)
	clients.next()
	// This takes in a round of keepalives.
	const length = srcp.DefaultPeerTimeout * 2 / 5
	before := d.cpuTime()
	time.Sleep(length)
	r.table.add("idle", throughDaemon, figures{idleFigure: 100 * (d.cpuTime() - before).Seconds() / length.Seconds()})
	clients.wait()
	server.wait()
	d.stop()
}

// idle opens the server's endpoint or, beside a daemon, clients that each have a
// session with it.
func idle(j *job) error {
	address := j.Server.String()
	if j.Daemon != "" {
		address = ":0"
	}
	for range j.Peers {
		ep, err := srcp.Listen(address, srcp.Config{Path: j.path(srcp.PathDaemon)})
		if err != nil {
			return err
		}
		defer ep.Close()
		if j.Daemon == "" {
			continue
		}
		if err := errors.Join(ep.SendTo(nil, j.Server), ep.Flush(context.Background())); err != nil {
			return err
		}
		if stats := ep.Stats(); stats.Path != srcp.PathDaemon {
			return fmt.Errorf("the path was %s: %s", stats.Path, stats.Reason)
		}
	}
	figures{}.print()
	awaitStep()
	return nil
}
