//go:build linux && !srcp_portable

package srcp_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

// faultParting fits the credit that a receiver gives without reading.
var faultParting = []int{0, 1, 1400, 30_000, 9000, 64}

// faultBacklog is more than the largest window, 4 MiB.
var faultBacklog = slices.Repeat([]int{faultBulk}, 25)

// faultThinking is longer than the sender's PeerTimeout.
var faultThinking = faultWatchful.PeerTimeout + time.Second

func init() {
	// An endpoint that echoes until told to go, and then sends, closes and exits.
	roles["depart"] = func(address string) (string, error) {
		return faultServe(address, func(e *faultEnd, peer netip.AddrPort) error {
			return errors.Join(e.post(peer, faultParting...), e.Close())
		})
	}
	// The same, but it keeps every processor busy before it reads on.
	roles["compute"] = func(address string) (string, error) {
		return faultServe(address, func(e *faultEnd, _ netip.AddrPort) error {
			var busy sync.WaitGroup
			for range runtime.GOMAXPROCS(0) {
				busy.Go(func() {
					for start := time.Now(); time.Since(start) < faultThinking; {
						faultMessage(0, 1000)
					}
				})
			}
			busy.Wait()
			return errors.Join(e.verify(faultBacklog...), e.Close())
		})
	}
}

// faultServe echoes until an empty message comes, and then exits with the result of last.
func faultServe(address string, last func(*faultEnd, netip.AddrPort) error) (string, error) {
	ep, err := srcp.Listen(address, srcp.Config{})
	if err != nil {
		return "", err
	}
	go func() {
		for buf := make([]byte, faultBulk); ; {
			n, from, err := ep.RecvFrom(buf)
			switch {
			case err != nil:
			case n > 0:
				err = ep.SendTo(buf[:n], from)
			default:
				if err = last(&faultEnd{Endpoint: ep}, from); err == nil {
					os.Exit(0)
				}
			}
			if err != nil {
				fmt.Fprintln(os.Stderr, err)
				os.Exit(1)
			}
		}
	}()
	return ep.AddrPort().String(), nil
}

// process starts a role on b, and returns an endpoint on a that has talked to it by the case's path.
func (c faultCase) process(t *testing.T, a, b *testlan.Host, base srcp.Config, role string, env ...string) (*faultEnd, *child) {
	t.Helper()
	env = append(env, "SRCP_PATH="+string(c.path))
	if c.key != nil {
		env = append(env, "SRCP_KEY_FILE="+keyFile(t, c.key.Export()))
	}
	process := newChild(role, lanWildcard, env...).startWith(t, b.Start)
	e := c.end(t, a, base)
	if c.path == srcp.PathUDP {
		roundTrips(t, e.Endpoint, c.at(b), faultLone)
	} else {
		awaitXDP(t, e.Endpoint, c.at(b))
	}
	return e, process
}

func TestTheSenderExitsBeforeTheReceiverReads(t *testing.T) {
	t.Parallel()
	faultEach(t, faultBoth, func(t *testing.T, c faultCase) {
		a, b := testlan.Pair(t)
		e, sender := c.process(t, a, b, faultWatchful, "depart")
		send(t, e.Endpoint, c.at(b), "")
		must(t, begin(sender.Wait).result(t))
		time.Sleep(2 * faultWatchful.KeepAlive)
		must(t, e.verify(faultParting...))
		expectNothing(t, e.Endpoint)
		must(t, e.Shutdown(patient(t)))
	})
}

func TestAPeerKilledWhileIdle(t *testing.T) {
	t.Parallel()
	faultEach(t, []error{srcp.ErrReset, srcp.ErrPeerTimeout}, func(t *testing.T, cause error) {
		faultEach(t, faultBoth, func(t *testing.T, c faultCase) {
			a, b := testlan.Pair(t)
			if errors.Is(cause, srcp.ErrPeerTimeout) {
				b.Run("nft", `table inet quiet { chain output { type filter hook output priority 0;
					icmp type destination-unreachable drop; icmpv6 type destination-unreachable drop; }; }`)
			}
			e, peer := c.process(t, a, b, faultWatchful, "echo")
			send(t, e.Endpoint, c.at(b), "last")
			session := expect(t, e.Endpoint, "last").Session
			peer.kill()
			awaitNoPeers(t, e.Endpoint)
			wantPeerError(t, session.TrySend(nil), cause, c.at(b), 0)
		})
	})
}

// This one takes every processor, so it does not run beside the others.
func TestAReceiverThatComputes(t *testing.T) {
	faultEach(t, []string{"GOMAXPROCS=1", "GOMAXPROCS=2"}, func(t *testing.T, processors string) {
		faultEach(t, faultPlain, func(t *testing.T, c faultCase) {
			a, b := testlan.Pair(t)
			e, receiver := c.process(t, a, b, faultWatchful, "compute", processors)
			send(t, e.Endpoint, c.at(b), "")
			must(t, e.post(c.at(b), faultBacklog...))
			must(t, e.Flush(patient(t)))
			must(t, begin(receiver.Wait).result(t))
			// Until its window is full, a receiver with no core to spare is only late
			// to acknowledge, which counts as congestion.
			stats := e.Stats()
			if waited := stats.WindowBlocked + stats.CongestionBlocked; waited < faultThinking/4 {
				t.Errorf("the sender waited only %v for the receiver", waited)
			}
			must(t, e.Shutdown(patient(t)))
		})
	})
}

// faultOfType matches packets by the six bits that end the second byte after UDP's header.
func faultOfType(kind wire.Type) string { return fmt.Sprintf("@th,74,6 %d", kind) }

func TestTheLastPacketsOfACloseAreLost(t *testing.T) {
	t.Parallel()
	faultEach(t, []string{"the close", "the reply", "the last acknowledgements"}, func(t *testing.T, lost string) {
		faultEach(t, faultBoth, func(t *testing.T, c faultCase) {
			lan := c.lan(t, 2)
			k := c.talk(t, lan.Hosts, faultWatchful)
			k.onItsPath()
			must(t, k.a.Flush(patient(t)))
			must(t, k.b.Flush(patient(t)))
			fromReceiver := fmt.Sprintf("ether saddr %s ", lan.Hosts[1].MAC)
			lan.Fault(map[string]string{
				"the close":                 faultOfType(wire.TypeClose),
				"the reply":                 fromReceiver + faultOfType(wire.TypeClose),
				"the last acknowledgements": fromReceiver,
			}[lost] + " counter drop")

			must(t, k.a.post(k.b.addr, 1, 2, 3))
			if err := begin(k.a.Close).result(t); lost == "the last acknowledgements" {
				wantPeerError(t, err, srcp.ErrPeerTimeout, k.b.addr, 3)
			} else {
				must(t, err)
			}
			wantPositive(t, "frames dropped", lan.Affected())
			must(t, k.b.verify(1, 2, 3))
			expectNothing(t, k.b.Endpoint)
			awaitNoPeers(t, k.b.Endpoint)
		})
	})
}

func TestBothSidesOpenAtOnceOnTheWire(t *testing.T) {
	t.Parallel()
	faultEach(t, faultBoth, func(t *testing.T, c faultCase) {
		lan := c.lan(t, 2)
		k := c.talk(t, lan.Hosts, srcp.Config{})
		// Holding back the answers makes sure that the openings cross.
		lan.Fault(fmt.Sprintf("@th,74,6 != %d drop", wire.TypeOpen))
		must(t, k.a.post(k.b.addr, faultParting...))
		must(t, k.b.post(k.a.addr, faultParting...))
		eventually(t, "an opening arrives at a side that is opening", func() bool {
			return k.a.Stats().UDP.PacketsReceived+k.b.Stats().UDP.PacketsReceived > 0
		})
		lan.Heal()
		must(t, k.a.verify(faultParting...))
		must(t, k.b.verify(faultParting...))
		k.onItsPath()
		wantEqual(t, "the one peer", k.a.peer(t).Peer, k.b.addr)
		wantEqual(t, "the one peer", k.b.peer(t).Peer, k.a.addr)
		k.finish()
	})
}

func TestManyLargeMessagesShareLittleMemory(t *testing.T) {
	t.Parallel()
	const peers, size, memory, allowance = 16, 1 << 20, 1 << 20, 64 << 10
	faultEach(t, slices.Concat(faultPlain, faultKeyed[:1]), func(t *testing.T, c faultCase) {
		lan := c.lan(t, 2)
		hub := c.end(t, lan.Hosts[1], srcp.Config{MaxMessage: size, MaxMemory: memory})
		awaited := map[uint16]*srcp.Endpoint{}
		for range peers {
			ep := listenOn(t, lan.Hosts[0], ":0", c.config(srcp.Config{}))
			port := ep.AddrPort().Port()
			awaited[port] = ep
			must(t, ep.SendTo(faultMessage(int(port), size), hub.addr))
		}
		eventually(t, "every peer waits its turn", func() bool {
			s := hub.Stats()
			return len(s.Peers) == peers && s.ReceiveQueue >= size
		})
		for buf := make([]byte, size); len(awaited) > 0; {
			if held := hub.Stats().ReceiveQueue; held > memory+size+peers*allowance {
				t.Fatalf("the receiver holds %d bytes", held)
			}
			m, err := hub.Recv(patient(t), buf)
			must(t, err)
			port := m.From.Port()
			if awaited[port] == nil || !bytes.Equal(m.Data, faultMessage(int(port), size)) {
				t.Fatalf("the message from %v is a repeat, or damaged", m.From)
			}
			must(t, awaited[port].Shutdown(patient(t)))
			delete(awaited, port)
		}
		wantPositive(t, "bytes by the path", c.carried(hub.Stats()))
	})
}
