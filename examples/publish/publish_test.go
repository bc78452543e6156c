//go:build unix

package main

import (
	"fmt"
	"net/netip"
	"syscall"
	"testing"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/srcp"
)

func TestMain(m *testing.M) { testkit.RunMainOrTests(m, main) }

func TestAStoppedSubscriberHoldsUpNobody(t *testing.T) {
	publisher := testkit.StartMain(t, "serve", "127.0.0.1:0", "50")
	address := publisher.Expect("serving at ")
	stopped := testkit.StartMain(t, "subscribe", address)
	stoppedAt := publisher.Expect("joined: ")
	testkit.Must(t, stopped.Process.Signal(syscall.SIGSTOP))
	var healthy []*testkit.Command
	for range 49 {
		healthy = append(healthy, testkit.StartMain(t, "subscribe", address))
		publisher.Expect("joined: ")
	}

	publisher.Expect("dropped " + stoppedAt)
	publisher.Expect("published to 49")
	for _, p := range healthy {
		p.Expect(fmt.Sprint("received ", updates))
	}
	for _, p := range append(healthy, publisher) {
		if err := p.Wait(); err != nil {
			t.Fatal(err)
		}
	}
	// The one that was dropped does not take its feed for complete.
	testkit.Must(t, stopped.Process.Signal(syscall.SIGCONT))
	stopped.Expect("received ")
	stopped.Expect("publish: srcp: peer " + address)
}

func TestASubscriberThatTalksAndNeverReadsHoldsUpNobody(t *testing.T) {
	publisher := testkit.StartMain(t, "serve", "127.0.0.1:0", "2")
	address := publisher.Expect("serving at ")
	bad, err := srcp.Listen("127.0.0.1:0", srcp.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = bad.Shutdown(t.Context()) })
	for range 2 {
		if err := bad.SendTo([]byte("not the empty message"), netip.MustParseAddrPort(address)); err != nil {
			t.Fatal(err)
		}
		publisher.Expect("joined: ")
	}
	healthy := testkit.StartMain(t, "subscribe", address)
	healthy.Expect(fmt.Sprint("received ", updates))
}
