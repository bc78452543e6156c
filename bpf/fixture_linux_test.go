package bpf

import (
	"encoding/binary"
	"testing"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/xsk"
)

const (
	testPort     = 7000
	testMaxFrame = 1792
)

var must = testkit.Must

func mustLoad(t *testing.T, queues int) *Program {
	t.Helper()
	p, err := Load(queues, testMaxFrame)
	must(t, err)
	t.Cleanup(func() { must(t, p.Close()) })
	return p
}

func attach(h *testlan.Host, p *Program, mode Mode) (err error) {
	h.Do(func() { err = p.Attach(h.Index, mode) })
	return err
}

func addSocket(t *testing.T, h *testlan.Host, p *Program, queue int) (s *xsk.Socket) {
	t.Helper()
	var err error
	h.Do(func() { s, err = xsk.Open(xsk.Config{Interface: h.Index, Queue: queue}) })
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	must(t, p.SetSocket(queue, s.FD()))
	return s
}

func inBothModes(t *testing.T, test func(*testing.T, Mode)) {
	for _, mode := range []Mode{Driver, Generic} {
		t.Run(mode.String(), func(t *testing.T) { test(t, mode) })
	}
}

// packet returns the least that the program takes for an SRCP packet of n bytes.
func packet(n int) []byte {
	p := make([]byte, n)
	p[0] = 0xc1
	binary.BigEndian.PutUint16(p[2:], uint16(n))
	return p
}
