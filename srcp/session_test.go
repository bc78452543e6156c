package srcp_test

import (
	"fmt"
	"testing"

	"github.com/srcp/srcp/srcp"
)

func TestEventsComeInOrder(t *testing.T) {
	server := listen(t, srcp.Config{Events: true})
	first := listen(t, srcp.Config{})
	address := first.AddrPort()
	send(t, first, server.AddrPort(), "1", "2")
	must(t, first.Close())
	second := listenAt(t, address.String(), srcp.Config{})
	deliver(t, second, server.AddrPort(), "3")
	second.Abort(server.AddrPort(), "enough")

	opened := expectEvent(t, server, srcp.EventOpened)
	wantEqual(t, "the peer", opened.Session.Peer(), address)
	wantEqual(t, "the session of its messages", expect(t, server, "1", "2").Session, opened.Session)
	closed := expectEvent(t, server, srcp.EventClosed)
	wantEqual(t, "the session that closed", closed.Session, opened.Session)
	must(t, closed.Err)

	wantEqual(t, "the session reused", expectEvent(t, server, srcp.EventOpened).Session == opened.Session, false)
	expect(t, server, "3")
	wantPeerError(t, expectEvent(t, server, srcp.EventFailed).Err, srcp.ErrAborted, address, 0)
	expectNothing(t, server)
}

func TestRecvFromSkipsEvents(t *testing.T) {
	a, b := pair(t, srcp.Config{Events: true})
	send(t, a, b.AddrPort(), "hello")
	n, _, err := b.RecvFrom(make([]byte, 10))
	must(t, err)
	wantEqual(t, "the size", n, 5)

	loan, err := a.Borrow(patient(t))
	must(t, err)
	wantEqual(t, "the opener's first event", loan.Event, srcp.EventOpened)
	loan.Release()
}

func TestAReplyNeverReachesASuccessor(t *testing.T) {
	server := listen(t, srcp.Config{})
	client := newChild("send", server.AddrPort().String()).start(t)
	old := expect(t, server, "hello")
	client.kill()
	successor := listenAt(t, old.From.String(), srcp.Config{})
	send(t, successor, server.AddrPort(), "hello again")
	current := expect(t, server, "hello again")

	for range 2 {
		wantPeerError(t, old.Session.Send(patient(t), []byte("stale")), srcp.ErrReset, old.From, 0)
	}
	must(t, current.Session.TrySend([]byte("fresh")))
	must(t, current.Session.Flush(patient(t)))
	expect(t, successor, "fresh")
	expectNothing(t, successor)
}

func TestSessionAbort(t *testing.T) {
	server, client := pair(t, srcp.Config{Events: true})
	send(t, client, server.AddrPort(), "discarded")
	session := expectEvent(t, server, srcp.EventOpened).Session
	session.Abort("not you")
	wantError(t, session.TrySend(nil), srcp.ErrAborted)
	expectNothing(t, server)

	expectEvent(t, client, srcp.EventOpened)
	failed := expectEvent(t, client, srcp.EventFailed)
	wantText(t, failed.Err.Error(), "not you")
	// The event does not use up the one report.
	wantPeerError(t, client.Close(), srcp.ErrAborted, server.AddrPort(), 1)
}

func TestTheZeroSession(t *testing.T) {
	var s srcp.Session
	s.Abort("")
	wantEqual(t, "valid", s.Peer().IsValid(), false)
	for _, err := range []error{s.Send(patient(t), nil), s.TrySend(nil), s.Flush(patient(t))} {
		wantText(t, fmt.Sprint(err), "neither a received message nor Connect")
	}
}

func TestEventNames(t *testing.T) {
	names := fmt.Sprint(srcp.EventData, srcp.EventOpened, srcp.EventClosed, srcp.EventFailed, srcp.Event(9))
	wantEqual(t, "the names", names, "data opened closed failed unknown")
}
