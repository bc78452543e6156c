package engine_test

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/sim"
)

// schedule is one random life of a few hosts: a storm of work and faults, a calm
// in which all must finish, and a close that must leave nothing behind.
type schedule struct {
	world  *sim.World
	random *rand.Rand
	trace  io.Writer

	kind    wire.Kind
	keyed   bool
	origin  int64
	timeout time.Duration
	// largest bounds a message, and budget is the bytes left to send.
	largest, budget int
	sites           []*site
	// calmAt is when the last fault ends.
	calmAt engine.Time
	// suspended is for how long all have been stopped.
	suspended time.Duration

	securityPlan
	ledger
}

// site is a host, and what outlasts the processes that run on it.
type site struct {
	*sim.Host
	config engine.Config
	// process is nil while the port is closed.
	process *process
	history
}

func pick[T any](s *schedule, choices ...T) T { return choices[s.random.IntN(len(choices))] }

func (s *schedule) oneIn(n int) bool { return s.random.IntN(n) == 0 }

// upTo returns a number from zero to limit, with each magnitude equally likely.
func upTo[T ~int | ~int64](s *schedule, limit T) T {
	return min(limit, T(math.Pow(float64(limit)+2, s.random.Float64()))-1)
}

func newSchedule(seed uint64, trace io.Writer) *schedule {
	world := sim.New(seed)
	s := &schedule{world: world, random: world.Random, trace: trace, securityPlan: newSecurityPlan(seed), ledger: newLedger()}
	s.kind, s.keyed = pick(s, wire.Messages, wire.Messages, wire.Stream), s.oneIn(4)
	s.origin = 1<<32 - 1 - upTo[int64](s, 100_000)
	s.timeout = pick(s, 15*time.Second, 30*time.Second)
	s.largest = pick(s, 100, 3000, 70_000, 300_000)
	if s.oneIn(100) {
		s.largest = engine.MaxWindow + engine.MaxWindow/4
	}
	s.budget = max(200_000, 3*s.largest)
	world.Tap = s.checkPacket
	for i := range 2 + s.random.IntN(4) {
		s.sites = append(s.sites, s.newSite(i == 0))
	}
	return s
}

func (s *schedule) newSite(server bool) *site {
	h := s.world.AddHost(sim.Link{Delay: pick(s, 2*us, 10*us, 10*us, 100*us, 2*ms)})
	h.Device.MaxSize = pick(s, 1472, 1472, 1232, 8972)
	h.Device.FastPath, h.Device.NoICMP = !s.oneIn(3), s.oneIn(3)
	h.Device.Capacity = pick(s, 4<<20, 4<<20, 200<<10)
	h.Device.RingSlots = pick(s, 0, 0, 0, 4, 64)
	h.Device.Borrow = s.oneIn(2)
	h.Device.DrainTime = pick(s, 0, 3*us, 80*us)
	for medium := range h.Device.Latency {
		h.Device.Latency[medium] = pick(s, 0, us, 20*us, 100*us)
	}
	if s.oneIn(4) {
		h.Link.Bottleneck = &sim.Bottleneck{
			BitsPerSecond: pick[int64](s, 1e8, 1e9, 1e10), QueueBytes: pick(s, 32<<10, 256<<10), MarkBytes: pick(s, 0, 16<<10),
		}
	}
	config := engine.Config{
		Kind: s.kind, Listen: server || s.kind == wire.Messages,
		MaxMessage:  pick(s, s.largest, s.largest, s.largest, s.largest, s.largest, s.largest/2),
		MaxPeers:    pick(s, 100, 100, 100, 100, 1, 2),
		MaxMemory:   pick(s, 256<<20, 1<<20, 100_000, 1),
		PeerTimeout: s.timeout, KeepAlive: s.timeout / 3,
		IdlePings: s.oneIn(2), NoHold: s.oneIn(4), Events: s.kind == wire.Messages && s.oneIn(2), Origin: s.origin,
	}
	if s.keyed {
		s.secure(h, &config)
	}
	s.logf("%v has %+v and %+v; keyed: %v", h.Addr, h.Device, h.Link.Delay, s.keyed)
	s.logf("%v has MaxMessage %d, MaxPeers %d, MaxMemory %d", h.Addr, config.MaxMessage, config.MaxPeers, config.MaxMemory)
	return &site{Host: h, config: config}
}

func (s *schedule) run() (err error) {
	defer s.world.Close()
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	for _, phase := range []func(){s.storm, s.calm, s.close} {
		if s.world.Err() == nil {
			phase()
		}
	}
	return s.world.Err()
}

func (s *schedule) storm() {
	for _, site := range s.sites {
		s.start(site)
		if s.oneIn(2) {
			s.spoilLink(site)
		}
	}
	s.changeCredentials()
	// Steps come in clusters, since bugs live where they meet.
	faultOdds := pick(s, 3, 6, 20)
	longest := pick(s, 100*time.Microsecond, 10*time.Millisecond, 3*time.Second)
	for range 5 + s.random.IntN(50) {
		if site := pick(s, s.sites...); s.oneIn(faultOdds) {
			s.fault(site)
		} else {
			s.work(site)
		}
		if !s.oneIn(3) {
			s.world.Run(time.Duration(upTo(s, int(longest/us))) * us)
		}
	}
	s.world.Run(max(upTo(s, 5*time.Second), s.calmAt.Sub(s.world.Now())))
}

func (s *schedule) calm() {
	s.logf("calm")
	for _, site := range s.sites {
		// A black hole or a dead fast path stays, and must be worked around.
		l := &site.Link
		l.Loss, l.Duplication, l.Corruption, l.Reordering = 0, 0, 0, 0
	}
	s.await("finish its work", (*process).idle)
}

func (s *schedule) close() {
	for _, site := range s.sites {
		s.act(site, (*process).shutDown)
		s.world.Run(upTo(s, time.Millisecond))
	}
	s.await("close", func(*process) bool { return false })
	s.checkOutcome()
}

// await runs until every process has exited or is done.
func (s *schedule) await(what string, done func(*process) bool) {
	// Long enough for a session to time out, and its successor too.
	limit := s.world.Now().Add(3 * s.timeout)
	for wait := time.Millisecond; s.world.Err() == nil; wait *= 2 {
		s.world.Run(wait)
		var late *process
		for _, site := range s.sites {
			if site.process != nil && !done(site.process) {
				late = site.process
			}
		}
		if late == nil {
			return
		}
		if s.world.Now() > limit {
			s.failf("hang: %v does not %s%s", late.site.Addr, what, s.describeSessions())
		}
	}
}

// act has the site's process do something, as soon as it can run.
func (s *schedule) act(site *site, f func(*process)) {
	site.After(0, func() {
		if p := site.process; p != nil && !p.closing {
			f(p)
			p.turn()
		}
	})
}

func (s *schedule) work(site *site) {
	to := pick(s, s.sites...)
	if s.kind == wire.Stream && site != s.sites[0] {
		to = s.sites[0]
	}
	switch s.random.IntN(8) {
	case 0:
		s.act(site, (*process).flush)
	case 1:
		if s.kind == wire.Stream {
			s.act(site, (*process).endStream)
			return
		}
		s.send(to, site)
		fallthrough
	default:
		s.send(site, to)
	}
}

func (s *schedule) send(from, to *site) {
	largest := upTo(s, s.largest)
	if s.oneIn(3) {
		largest = s.largest
	}
	sizes := make([]int, 1+upTo(s, 40))
	for i := range sizes {
		sizes[i] = min(s.budget, pick(s, upTo(s, largest), s.random.IntN(largest+1), largest))
		s.budget -= sizes[i]
	}
	s.budget += 2000
	s.act(from, func(p *process) { p.send(to, sizes) })
}

// lasting returns the length of a fault, which the calm then waits out.
func (s *schedule) lasting(choices ...time.Duration) time.Duration {
	d := pick(s, choices...)
	d -= time.Duration(s.random.Int64N(int64(d)/2 + 1))
	s.calmAt = max(s.calmAt, s.world.Now().Add(d))
	return d
}

func (s *schedule) fault(site *site) {
	if !site.config.Listen && s.oneIn(4) {
		s.act(site, (*process).rebind)
		return
	}
	switch s.random.IntN(13) {
	case 0:
		s.spoilLink(site)
	case 1:
		s.partition(site, pick(s, s.sites...), s.lasting(ms, 50*ms, 2000*ms, 3*s.timeout))
	case 2:
		s.logf("%v stalls", site.Addr)
		site.Stall(20 * ms)
	case 3:
		if d := s.lasting(ms/10, ms, 20*ms); site.process != nil {
			s.logf("%v has a full ring for %v", site.Addr, d)
			site.FillRing(d)
		}
	case 4:
		d := s.lasting(ms, 100*ms, 3*s.timeout)
		s.act(site, func(p *process) { p.pauseReading(d) })
	case 5:
		s.act(site, func(p *process) { p.readingTime = upTo(s, 5*ms) })
		if d := s.lasting(ms, 100*ms, s.timeout); s.oneIn(2) {
			s.act(site, func(p *process) { p.shrinkBuffer(d) })
		}
	case 6:
		s.act(site, (*process).abortOne)
	case 7:
		s.act(site, (*process).closeOne)
	case 8:
		s.act(site, (*process).shutDown)
		if s.oneIn(2) {
			site.After(s.lasting(ms/10, 10*ms), func() { site.process.abandon() })
		}
		s.restart(site, s.lasting(ms, 100*ms, 2000*ms))
	case 9:
		s.act(site, func(*process) { s.reroute(site) })
	case 10:
		d, wait := s.lasting(100*ms, 5000*ms), pick(s, 5*ms, 100*ms)
		s.logf("%v starves for %v, waiting up to %v", site.Addr, d, wait)
		site.Starve(d, wait)
	case 11:
		s.suspendAll(s.lasting(1000*ms, 3*s.timeout))
	default:
		site.process.crash()
		s.restart(site, s.lasting(0, ms/10, 10*ms, 3*s.timeout))
	}
}

// suspendAll stops every process, as Ctrl-Z stops a job. That is no cause for any failure.
func (s *schedule) suspendAll(d time.Duration) {
	s.logf("all stop for %v", d)
	for _, site := range s.sites {
		site.Stall(d)
	}
	s.suspended += d
	s.world.Run(d)
}

func (s *schedule) restart(site *site, d time.Duration) {
	s.world.After(d, func() {
		if site.process == nil {
			s.start(site)
		}
	})
}

func (s *schedule) reroute(site *site) {
	d := &site.Device
	d.MaxSize, d.FastPath, d.FastRingStuck = pick(s, 1000, 1472, 8972), !s.oneIn(3), s.oneIn(3)
	s.logf("%v has %+v", site.Addr, *d)
	site.Reroute()
}

func (s *schedule) spoilLink(site *site) {
	l := &site.Link
	l.Loss = pick(s, 0, 0.01, 0.1, 0.3)
	l.Duplication, l.Reordering = pick(s, 0, 0, 0.02, 0.3), pick(s, 0, 0, 0.02, 0.3)
	l.Corruption = pick(s, 0, 0, 0, 0.05)
	l.Lateness = pick(s, 20*us, 500*us, 30*ms)
	l.MaxSize = pick(s, 0, 0, 0, 0, 548+s.random.IntN(1000))
	l.Batches = pick(s, sim.BatchesCut, sim.BatchesCut, sim.BatchesExempt, sim.BatchesWhole)
	l.DeadFastPath = s.oneIn(6)
	shown := *l
	shown.Bottleneck = nil
	s.logf("%v has link %+v", site.Addr, shown)
}

func (s *schedule) partition(a, b *site, d time.Duration) {
	s.logf("%v is cut off from %v for %v", a.Addr, b.Addr, d)
	s.world.Partition(a.Addr, b.Addr, d)
	if s.oneIn(2) {
		s.logf("in both directions")
		s.world.Partition(b.Addr, a.Addr, d)
	}
	s.outages = append(s.outages, outage{a, b, s.world.Now(), s.world.Now().Add(d)})
}
