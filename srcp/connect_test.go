package srcp_test

import (
	"context"
	"testing"

	"github.com/srcp/srcp/srcp"
)

func TestConnectTakesTheFirstThatAnswers(t *testing.T) {
	client, server := pair(t, srcp.Config{})
	peers, err := srcp.Resolve(patient(t), server.AddrPort().String(), srcp.Config{})
	must(t, err)
	session, err := client.Connect(patient(t), silentPort(t), peers[0])
	must(t, err)
	must(t, session.Send(patient(t), []byte("hello")))
	must(t, expect(t, server, "hello").Session.Send(patient(t), []byte("welcome")))
	wantEqual(t, "the reply's session", expect(t, client, "welcome").Session, session)
	again, err := client.Connect(patient(t), peers...)
	must(t, err)
	wantEqual(t, "the second session", again, session)
	must(t, client.Close())
}

func TestConnectEndsWithItsContextOrItsEndpoint(t *testing.T) {
	client := listen(t, srcp.Config{})
	_, err := client.Connect(within(t, moment), silentPort(t))
	wantError(t, err, context.DeadlineExceeded)
	connecting := blocked(t, func() error {
		_, err := client.Connect(context.Background(), silentPort(t))
		return err
	})
	must(t, client.Shutdown(within(t, moment)))
	if connecting.result(t) == nil {
		t.Error("it connected")
	}
}

func TestAConnectThatGivesUpLeavesAnotherItsAttempt(t *testing.T) {
	client, peer := listen(t, srcp.Config{}), silentPort(t)
	connect := func() (giveUp func() error) {
		ctx, cancel := context.WithCancel(patient(t))
		connecting := blocked(t, func() error {
			_, err := client.Connect(ctx, peer)
			return err
		})
		return func() error {
			cancel()
			return connecting.result(t)
		}
	}
	first, second := connect(), connect()
	wantError(t, first(), context.Canceled)
	wantError(t, second(), context.Canceled)
	eventually(t, "the attempt has ended", func() bool { return len(client.Stats().Peers) == 0 })
}

func TestAPausedPeerHoldsUpNoOther(t *testing.T) {
	server, paused, other := listen(t, srcp.Config{}), listen(t, srcp.Config{}), listen(t, srcp.Config{})
	deliver(t, paused, server.AddrPort(), "first", "second")
	session := expect(t, server, "first").Session
	session.Pause()
	deliver(t, other, server.AddrPort(), "other")
	expect(t, server, "other")
	expectNothing(t, server)
	session.Resume()
	expect(t, server, "second")
}
