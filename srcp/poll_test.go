package srcp_test

import (
	"errors"
	"io"
	"net"
	"testing"

	"github.com/srcp/srcp/srcp"
)

func TestTryRecvNeverWaits(t *testing.T) {
	a, b := pair(t, srcp.Config{})
	buf := make([]byte, 8)
	_, err := b.TryRecv(buf)
	wantError(t, err, srcp.ErrWouldBlock)

	send(t, a, b.AddrPort(), "message")
	eventually(t, "the message is there", func() bool {
		_, err = b.TryRecv(buf[:1])
		return !errors.Is(err, srcp.ErrWouldBlock)
	})
	wantError(t, err, io.ErrShortBuffer)
	m, err := b.TryRecv(buf)
	must(t, err)
	wantEqual(t, "the message", string(m.Data), "message")
	wantEqual(t, "the sender", m.From, a.AddrPort())

	must(t, b.Close())
	_, err = b.TryRecv(buf)
	wantError(t, err, net.ErrClosed)
}

func TestAwaitSentWaitsForWhatHasNotLeft(t *testing.T) {
	a, b := pair(t, srcp.Config{})
	send(t, b, a.AddrPort(), "hello")
	session := expect(t, a, "hello").Session
	must(t, session.AwaitSent(within(t, 0)))

	// Nobody reads, so most of this cannot leave.
	queued := fill(t, a, b.AddrPort())
	waiting := blocked(t, func() error { return session.AwaitSent(patient(t)) })
	for range queued {
		_, _, err := b.RecvFrom(make([]byte, len(filler)))
		must(t, err)
	}
	must(t, waiting.result(t))

	fill(t, a, b.AddrPort())
	waiting = blocked(t, func() error { return session.AwaitSent(patient(t)) })
	b.Abort(a.AddrPort(), "enough")
	wantError(t, waiting.result(t), srcp.ErrAborted)
}
