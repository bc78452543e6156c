package engine_test

import (
	"errors"
	"slices"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// signal is a wake-up. A process looks again only when it has had one, so that
// one that the engine forgets is a hang.
type signal struct {
	owner  *process
	raised bool
}

func (s *signal) Raise() {
	s.raised = true
	if p := s.owner; !p.waking {
		p.waking = true
		p.site.After(0, p.wake)
	}
}

func (s *signal) take() bool {
	raised := s.raised
	s.raised = false
	return raised
}

// process is one run of a program, which uses its engine as package srcp does.
type process struct {
	*schedule
	site             *site
	engine           *engine.Engine
	readers, writers signal

	talks    []*talk
	sessions []*engine.Session
	writes   []*write
	flushes  []flush
	loans    []loan
	// copiedEarly is the buffer that goes with earlyCopy.
	earlyCopy   engine.EarlyCopy
	copiedEarly []byte
	// shortfall is by how much the reader's buffer is shorter than the largest message.
	shortfall int
	// readingTime is what each read takes, and readAt when the next may start.
	readingTime time.Duration
	readAt      engine.Time
	// closing is set once it has closed its endpoint, and gone once it has
	// exited or crashed.
	closing, gone bool
	// waking is set while a turn is on its way.
	waking bool

	account
}

// write is a call that has messages left to queue, or a stream's bytes.
type write struct {
	to    *site
	sizes []int
	// talk is nil until the call has found its session.
	talk *talk
	// blockedOn is nil unless it waits for room.
	blockedOn *signal
	// rest is what is left of a message that goes in pieces.
	rest []byte
}

type flush struct {
	mark engine.Mark
	talk *talk
	sent int
}

type loan struct {
	engine.Loan
	got, want []byte
}

func (s *schedule) start(site *site) {
	s.logf("%v starts", site.Addr)
	if err := site.Start(site.config); err != nil {
		s.failf("%v", err)
		return
	}
	p := &process{schedule: s, site: site, engine: site.Engine, account: newAccount()}
	p.readers.owner, p.writers.owner = p, p
	p.engine.Readers, p.engine.Writers = &p.readers, &p.writers
	site.process, site.Inspect = p, p.inspect
	if slices.ContainsFunc(s.processes, func(earlier *process) bool { return earlier.site == site }) {
		site.restartedAt = s.world.Now()
	}
	s.processes = append(s.processes, p)
}

func (p *process) wake() {
	p.waking = false
	p.turn()
}

// turn does whatever the engine has signalled.
func (p *process) turn() {
	if p.gone {
		return
	}
	if p.world.Now() >= p.readAt && !p.closing {
		if p.kind == wire.Stream {
			p.readStreams()
		} else if p.readers.take() {
			p.readMessages()
		}
	}
	p.resumeWrites()
	if p.writers.take() {
		p.flushes = slices.DeleteFunc(p.flushes, p.checkFlush)
		if p.closing && p.engine.Live() == 0 {
			p.abandon()
		}
	}
}

func (p *process) idle() bool {
	return !p.closing && len(p.writes)+len(p.flushes) == 0 && !slices.ContainsFunc(p.talks, (*talk).busy)
}

func (p *process) send(to *site, sizes []int) {
	w := &write{to: to, sizes: sizes}
	if p.kind == wire.Stream {
		if w.talk = p.streamFor(to); w.talk == nil {
			return
		}
		w.sizes = chunks(sizes)
	}
	p.writes = append(p.writes, w)
}

func (p *process) resumeWrites() {
	var woken []*write
	for _, w := range p.writes {
		if w.blockedOn == nil || w.blockedOn.raised {
			woken = append(woken, w)
		}
	}
	for _, t := range p.talks {
		t.writers.take()
	}
	for _, w := range woken {
		if p.write(w) {
			p.writes = slices.DeleteFunc(p.writes, func(other *write) bool { return other == w })
		}
	}
}

// write reports whether the call has returned.
func (p *process) write(w *write) bool {
	if w.talk == nil {
		if w.talk = p.lookup(w.to, w.sizes[0]); w.talk == nil {
			return true
		}
	}
	t := w.talk
	if t.session.Stopped() {
		p.noteReport(t)
	}
	if w.rest != nil && !p.writePieces(w) {
		w.blockedOn = &t.writers
		return false
	}
	for ; len(w.sizes) > 0 && !t.session.Stopped() && !t.closed; w.sizes = w.sizes[1:] {
		msg := t.compose(w.sizes[0])
		if p.kind == wire.Messages && p.engine.Current(w.to.Addr) == t.session && p.engine.Join(w.to.Addr, msg.bytes) {
			t.record(msg)
			continue
		}
		switch err := p.queue(t.session, msg.bytes); {
		case errors.Is(err, engine.ErrNoMemory) && p.kind == wire.Messages && t.session.BeginPieces(len(msg.bytes)):
			w.rest, t.begun = msg.bytes, max(t.begun, len(msg.bytes))
			return p.write(w)
		case errors.Is(err, engine.ErrFull), errors.Is(err, engine.ErrNoMemory):
			w.blockedOn = &t.writers
			return false
		case err != nil:
			p.checkRejection(t, len(msg.bytes), err)
			return true
		}
		p.logf("%v queues %d bytes", t, len(msg.bytes))
		t.record(msg)
	}
	return true
}

// writePieces reports whether it is done with the message. Sometimes its deadline passes.
func (p *process) writePieces(w *write) bool {
	t := w.talk
	for len(w.rest) > 0 && !t.session.Stopped() && !t.closed {
		size := t.session.QueuePiece(w.rest)
		if size == 0 && !p.oneIn(32) {
			return false
		} else if size == 0 {
			if t.gaveUp = !t.session.AbandonPieces(p.world.Now(), w.rest); t.gaveUp {
				break
			}
			size = len(w.rest)
		}
		if w.rest = w.rest[size:]; len(w.rest) == 0 {
			p.logf("%v has queued %d bytes in pieces", t, w.sizes[0])
			t.record(t.compose(w.sizes[0]))
		}
	}
	w.rest, w.sizes = nil, w.sizes[1:]
	return true
}

// queue sometimes leaves a message half copied for a while, as another goroutine would.
func (p *process) queue(s *engine.Session, msg []byte) error {
	if p.kind == wire.Stream || len(msg) == 0 || len(msg) <= engine.LargeMessage && !p.oneIn(16) {
		_, err := s.Send(p.world.Now, msg)
		return err
	}
	if err := s.Begin(len(msg)); err != nil {
		return err
	}
	lent := slices.Clone(msg)
	rest := lent
	var step func()
	step = func() {
		if p.gone {
			return
		}
		if rest = s.Fill(p.world.Now(), rest); len(rest) > 0 {
			p.site.After(time.Duration(p.world.Random.IntN(100))*time.Microsecond, step)
		} else if clear(lent); !s.Stopped() {
			s.Submit(p.world.Now())
		}
	}
	p.site.After(0, step)
	return nil
}

func (p *process) lookup(to *site, size int) *talk {
	s, failure := p.engine.Lookup(to.Addr)
	switch {
	case failure != nil:
		p.checkStale(to, failure)
		p.noteReported(failure)
		return nil
	case s == nil:
		p.checkAllReported(to)
		return p.open(to, size)
	}
	return p.talkOf(s)
}

func (p *process) open(to *site, size int) *talk {
	s, err := p.engine.Open(p.world.Now(), to.Addr, size)
	switch {
	case err == nil:
		return p.talkOf(s)
	case errors.Is(err, engine.ErrTooLarge) && size > p.site.config.MaxMessage:
	case errors.Is(err, engine.ErrTooManyPeers) && p.engine.Held() >= p.site.config.MaxPeers:
	default:
		p.failf("%v cannot open: %v", p.site.Addr, err)
	}
	return nil
}

func (p *process) readMessages() {
	p.noteDiscards()
	p.engine.Push()
	for d, ok := p.engine.PeekWithin(p.room()); ok; d, ok = p.engine.PeekWithin(p.room()) {
		t := p.talkOf(d.Session)
		if d.Size > p.room() {
			p.setAside(t, d)
			continue
		}
		if d.Event != engine.EventMessage {
			p.engine.Take(d, nil)
			p.checkEvent(t, d.Event)
			continue
		}
		p.readMessage(t, d)
		if p.readingTime > 0 {
			p.readers.Raise()
			p.pauseReading(p.readingTime)
			return
		}
	}
	if p.oneIn(2) {
		p.engine.Expect(pick(p.schedule, 0, 100, 2000, p.largest))
	}
}

// room is the size of the reader's buffer.
func (p *process) room() int { return p.largest - p.shortfall }

// shrinkBuffer has the reader use a buffer that is too small for a while.
func (p *process) shrinkBuffer(d time.Duration) {
	p.shortfall = p.world.Random.IntN(p.largest)
	p.site.After(d, func() {
		p.shortfall = 0
		p.readers.Raise()
	})
}

func (p *process) setAside(t *talk, d engine.Delivery) {
	p.logf("%v has no room for %d bytes", t, d.Size)
	report := [2]int{t.read, p.room()}
	if t.tooLong == report {
		p.failf("%v told the same reader twice of a message that is too long", t)
	}
	t.tooLong = report
	if p.engine.SetAside(p.world.Now(), d, p.room()); p.oneIn(2) {
		if !p.engine.Discard(t.remote.Addr) {
			p.failf("%v cannot discard its message", t)
		}
		t.read++
	}
	p.noteDiscards()
}

// noteDiscards allows for the message that was too long, if its session has stopped.
func (p *process) noteDiscards() {
	for _, t := range p.talks {
		if t.tooLong[1] > 0 && t.tooLong[0] == t.read && t.session.Stopped() && t.session.Taken() == t.read+1 {
			t.read++
		}
	}
}

// lookAhead is a reader with a large buffer, who is polling or has been woken for nothing.
func (p *process) lookAhead() {
	if p.largest <= engine.LargeMessage || p.kind == wire.Stream || !p.engine.WorthCopyingEarly() && !p.oneIn(64) {
		return
	}
	if p.copiedEarly == nil {
		p.copiedEarly = make([]byte, p.largest)
	}
	p.engine.CopyEarly(&p.earlyCopy, p.copiedEarly)
}

// collect is a reader that was polling. Its answer leaves before the engine catches up.
func (p *process) collect() {
	if !p.engine.DeliveredDirectly() {
		return
	}
	from, msg := p.engine.Collect()
	t := p.talkOf(from)
	p.logf("%v is handed %d bytes", t, len(msg))
	if p.checkMessage(t, msg); p.oneIn(2) && !p.closing {
		p.write(&write{to: t.peer().owner.site, talk: t, sizes: []int{p.world.Random.IntN(200)}})
	}
}

func (p *process) readMessage(t *talk, d engine.Delivery) {
	p.logf("%v reads %d bytes", t, d.Size)
	d, p.earlyCopy = p.earlyCopy.Apply(d), engine.EarlyCopy{}
	if p.oneIn(2) {
		buf := make([]byte, 100)
		if s, size := p.engine.TakeShort(buf); s != nil {
			p.checkMessage(p.talkOf(s), buf[:size])
			return
		}
	}
	if detached := (engine.DetachedMessage{}); d.Size > engine.LargeMessage && !p.oneIn(4) || d.Size > 0 && p.oneIn(8) {
		buf := p.scratch(d.Size)
		copy(buf, p.copiedEarly)
		p.engine.Detach(d, &detached)
		detached.CopyTo(buf)
		p.engine.Recycle(&detached)
		p.checkMessage(t, buf)
		return
	}
	if p.oneIn(4) {
		if got, lent, ok := p.engine.Lend(d); ok {
			p.loans = append(p.loans, loan{lent, got, p.checkMessage(t, got)})
			if p.oneIn(2) {
				p.repay()
			}
			return
		}
	}
	buf := p.scratch(d.Size)
	p.engine.Take(d, buf)
	p.checkMessage(t, buf)
}

func (p *process) repay() {
	p.checkLoan(p.loans[0])
	p.engine.Repay(p.loans[0].Loan)
	p.loans = p.loans[1:]
}

func (p *process) pauseReading(d time.Duration) {
	p.readAt = max(p.readAt, p.world.Now().Add(d))
	p.site.After(d, p.turn)
}

func (p *process) flush() {
	for _, mark := range p.engine.Marks(nil) {
		t := p.talkOf(mark.Session)
		p.flushes = append(p.flushes, flush{mark, t, len(t.sent)})
	}
	if p.oneIn(2) {
		p.noteReported(p.engine.Failures()...)
	}
}

// anyTalk returns one that the program could still use, or nil.
func (p *process) anyTalk() *talk {
	usable := slices.DeleteFunc(slices.Clone(p.talks), func(t *talk) bool {
		return t.closed || p.kind == wire.Stream && !t.accepted
	})
	if len(usable) == 0 {
		return nil
	}
	return pick(p.schedule, usable...)
}

func (p *process) abortOne() {
	if t := p.anyTalk(); t != nil {
		p.logf("%v aborts", t)
		t.closed, t.aborted = true, true
		t.session.Abort(p.world.Now(), "enough")
		t.writers.Raise()
	}
}

// closeOne closes a stream. Messages have no such call.
func (p *process) closeOne() {
	if t := p.anyTalk(); t != nil && p.kind == wire.Stream {
		p.logf("%v closes", t)
		t.closed = true
		p.closeStream(t)
		t.writers.Raise()
	}
}

func (p *process) shutDown() {
	p.logf("%v shuts down", p.site.Addr)
	p.closing, p.writes = true, nil
	p.engine.Unexpect()
	for _, t := range p.talks {
		t.closed = true
		t.aborted = t.aborted || p.kind == wire.Stream && !t.accepted
	}
	if p.kind == wire.Stream {
		p.engine.StopListening(p.world.Now())
	}
	p.engine.Close()
	p.writers.Raise()
}

// abandon ends a shutdown, whether or not it has drained. p may be nil.
func (p *process) abandon() {
	if p == nil || !p.closing {
		return
	}
	p.logf("%v exits", p.site.Addr)
	for _, t := range p.talks {
		t.aborted = t.aborted || !t.session.Ended()
	}
	p.engine.Abandon(p.world.Now(), "out of time")
	p.noteReported(p.engine.Failures()...)
	for p.engine.Transmit(p.world.Now()) {
	}
	for len(p.loans) > 0 {
		p.repay()
	}
	p.inspect()
	p.checkExit()
	p.stop()
}

// crash does nothing if p is nil.
func (p *process) crash() {
	if p != nil {
		p.logf("%v crashes", p.site.Addr)
		p.stop()
	}
}

func (p *process) stop() {
	p.gone, p.site.process = true, nil
	p.site.Stop()
}
