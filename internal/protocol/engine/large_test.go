package engine_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
)

// fill sends a large message with a step every pace. It returns once the last is taken,
// with the most memory that the queue took.
func (n *node) fill(to *node, size int, pace time.Duration) (copied int) {
	s, lent := n.session(to), bytes.Clone(noise[:size])
	if err := s.Begin(size); err != nil {
		n.rig.Fatal(err)
	}
	for rest := lent; len(rest) > 0; n.rig.pass(pace) {
		n.Do(func() { rest = s.Fill(n.rig.Now(), rest) })
		copied = max(copied, s.Copied())
	}
	clear(lent)
	n.Do(func() { s.Submit(n.rig.Now()) })
	return copied
}

func TestALargeMessageIsCopiedOnlyWhereTheNetworkLags(t *testing.T) {
	const size = 4 << 20
	// The link takes 55 µs for a batch.
	for name, c := range map[string]struct {
		pace        time.Duration
		least, most int
	}{
		"the sender is the slower": {60 * us, 1, 256 << 10},
		"the link is":              {0, size, size + 32<<10},
	} {
		r := newRig(t, 1)
		a, b := r.pair()
		a.transfer(b, 8<<20, time.Second)
		r.pass(10 * ms)
		if copied := a.fill(b, size, c.pace); copied < c.least || copied > c.most {
			t.Errorf("%s: %d bytes were copied, want %d to %d", name, copied, c.least, c.most)
		}
		r.until(time.Second, "message", func() bool { return b.bytes == 8<<20+size })
	}
}

func TestLossesAreRepairedWhileALargeMessageIsSent(t *testing.T) {
	for _, options := range [][]option{nil, {withKey(1)}} {
		r := newRig(t, 1)
		a, b := r.pair(options...)
		a.transfer(b, 8<<20, time.Second)
		b.Link.Loss, b.bytes = 0.002, 0
		a.fill(b, 4<<20, 60*us)
		if a.only().Retransmissions == 0 {
			t.Error("nothing was sent again before the last step")
		}
		r.until(time.Second, "message", func() bool { return b.bytes == 4<<20 })
	}
}

// Otherwise each reader who left with a short message would copy the long one's start again.
func TestNoByteIsCopiedEarlyTwice(t *testing.T) {
	const size = 1 << 20
	r := newRig(t, 1)
	a, b := r.pair()
	b.deaf = true
	buf, copiedEarly := make([]byte, size), 0
	a.post(b, size)
	r.until(time.Second, "message", func() bool {
		clear(buf)
		b.Engine.CopyEarly(new(engine.EarlyCopy), buf)
		copiedEarly += size - bytes.Count(buf, []byte{0})
		_, whole := b.Engine.Peek()
		return whole
	})
	if copiedEarly < size*9/10 || copiedEarly > size {
		t.Errorf("%d bytes of %d were copiedEarly", copiedEarly, size)
	}
}

func TestAnEarlyCopyShortensTheLastCopy(t *testing.T) {
	const size = 1 << 20
	r := newRig(t, 1)
	a, b := r.pair()
	b.deaf = true
	var earlyCopy engine.EarlyCopy
	var d engine.Delivery
	early, late := make([]byte, size), make([]byte, size)
	b.Engine.Expect(size)
	a.post(b, size)
	r.until(time.Second, "message", func() (whole bool) {
		if b.Engine.WorthCopyingEarly() {
			b.Engine.CopyEarly(&earlyCopy, early)
		}
		d, whole = b.Engine.Peek()
		return whole
	})
	var detached engine.DetachedMessage
	b.Engine.Detach(earlyCopy.Apply(d), &detached)
	detached.CopyTo(late)
	if copied := size - bytes.Count(late, []byte{0}); copied > 64<<10 {
		t.Errorf("%d bytes were left to copy", copied)
	}
	if detached.CopyTo(early); !bytes.Equal(early, noise[:size]) {
		t.Error("the message is damaged")
	}
}

func TestTwoReadersCopyOneMessageEarly(t *testing.T) {
	const size = 1 << 20
	r := newRig(t, 1)
	a, b := r.pair()
	b.deaf = true
	var earlyCopies [2]engine.EarlyCopy
	var d engine.Delivery
	bufs, turn := [2][]byte{make([]byte, size), make([]byte, size)}, 0
	a.post(b, size)
	r.until(time.Second, "message", func() (whole bool) {
		turn++
		b.Engine.CopyEarly(&earlyCopies[turn%2], bufs[turn%2])
		d, whole = b.Engine.Peek()
		return whole
	})
	var detached engine.DetachedMessage
	b.Engine.Detach(earlyCopies[0].Apply(d), &detached)
	if detached.CopyTo(bufs[0]); !bytes.Equal(bufs[0], noise[:size]) {
		t.Error("the message is damaged")
	}
}
