//go:build linux && !srcp_portable

package srcp_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/srcp"
)

// securityGuesses returns a packet of each type for a session id, with and without the via-kernel bit.
func securityGuesses(id wire.SessionID) (packets [][]byte) {
	data := wire.Data{Flags: wire.AckNow, Payload: append(wire.MessageRecord(4).Append(nil), "evil"...)}
	for kind, body := range map[wire.Type][]byte{
		wire.TypeData:   data.Append(nil),
		wire.TypeProbe:  (&wire.Probe{Serial: 1}).Append(nil),
		wire.TypeClose:  (&wire.Close{Status: wire.StatusAborted}).Append(nil),
		wire.TypeOpen:   (&wire.Open{MaxMessage: 1 << 20}).Append(nil),
		wire.TypeAccept: (&wire.Accept{Session: id, MaxMessage: 1 << 20}).Append(nil),
		wire.TypeRetry:  make([]byte, len(wire.Cookie{})),
		wire.TypeRefuse: {byte(wire.RefuseFull)},
		wire.TypeReset:  nil,
	} {
		for _, viaKernel := range []bool{false, true} {
			packets = append(packets, securityPacket(wire.Header{Type: kind, ViaKernel: viaKernel, Session: id, Number: 1}, body))
		}
	}
	return packets
}

func TestABlindForgerChangesNothing(t *testing.T) {
	t.Parallel()
	const guesses = 50
	faultEach(t, faultPlain, func(t *testing.T, c faultCase) {
		lan := c.lan(t, 3)
		forger := newSecurityForger(t, lan.Hosts[2])
		k := c.talk(t, lan.Hosts, srcp.Config{})
		k.onItsPath()
		k.during(func() {
			for guess := range wire.SessionID(guesses) {
				for _, packet := range slices.Concat(securityGuesses(guess), securityGuesses(wire.SessionID(rand.Uint64()))) {
					forger.send(k.a.addr, k.b.addr, packet)
					forger.send(k.b.addr, k.a.addr, packet)
					forger.portClosed(securityDatagram{k.a.addr, k.b.addr, packet})
				}
			}
		})
		k.until("both sides have dropped guesses", func() bool {
			return min(k.a.Stats().Drops.Stray, k.b.Stats().Drops.Stray) >= guesses
		})
		k.onItsPath()
		k.finish()
	})
}

func TestAFirewallKeepsNewPeersOut(t *testing.T) {
	t.Parallel()
	faultEach(t, []string{"drop", "stateful"}, func(t *testing.T, firewall string) {
		faultEach(t, faultPlain, func(t *testing.T, c faultCase) {
			lan := c.lan(t, 3)
			member, server, outsider := lan.Hosts[0], lan.Hosts[1], lan.Hosts[2]
			tap := newSecurityTap(t, lan)
			k := c.talk(t, lan.Hosts, srcp.Config{})
			k.onItsPath()
			// Any answer to the newcomer would open the stateful firewall to it.
			exempt := map[string]string{"drop": "ip saddr " + member.IP4.String(), "stateful": "ct state established"}[firewall]
			server.Run("nft", fmt.Sprintf(`table inet guard { chain input { type filter hook input priority 0;
				ip saddr %s accept; %s accept; udp dport %d counter drop; }; }`, member.IP4, exempt, lanPort))

			forger := newSecurityForger(t, outsider)
			bypassing := slices.DeleteFunc(securityGuesses(1), func(packet []byte) bool {
				return securityDatagram{payload: packet}.header().ViaKernel
			})
			for _, packet := range bypassing {
				forger.send(c.at(outsider), k.b.addr, packet)
			}
			if c.path != srcp.PathUDP {
				k.until("the packets have passed the firewall by", func() bool {
					drops := k.b.Stats().Drops
					return drops.Stray+drops.Corrupt >= uint64(len(bypassing))
				})
			}
			newcomer := c.end(t, outsider, impatient)
			send(t, newcomer.Endpoint, k.b.addr, "let me in")
			wantPeerError(t, newcomer.Flush(patient(t)), srcp.ErrPeerTimeout, k.b.addr, 1)

			wantPositive(t, "packets that the firewall dropped", server.Counted("table inet guard"))
			for _, d := range tap.sentBy(k.b.addr) {
				wantEqual(t, "where the server sent a packet", d.to, k.a.addr)
			}
			k.onItsPath()
			wantEqual(t, "the one peer", k.b.peer(t).Peer, k.a.addr)
			k.finish()
		})
	})
}

func securityHeap() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // The first only ages what pools hold.
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

// securityAudit checks that no forged address was sent more than it had sent, and counts the answers.
func securityAudit(t *testing.T, seen []securityDatagram, forged netip.Prefix) (answers int) {
	t.Helper()
	credit := map[netip.AddrPort]int{}
	for _, d := range seen {
		if credit[d.from] += len(d.payload); forged.Contains(d.to.Addr()) {
			answers++
			if credit[d.to] -= len(d.payload); credit[d.to] < 0 {
				t.Fatalf("%v was sent %d bytes more than it sent", d.to, -credit[d.to])
			}
		}
	}
	return answers
}

// It measures the heap, so it runs alone.
func TestAFloodFromForgedAddresses(t *testing.T) {
	const (
		// A wave has several times the 128 openings after which cookies are wanted.
		wave, waves = 500, 10
		// Keeping even an address and an id for each opening would take more.
		mostGrowth = wave * waves * 40
	)
	for _, c := range slices.Concat(faultPlain, faultKeyed) {
		t.Run(c.String(), func(t *testing.T) {
			lan := c.lan(t, 4)
			// The forger answers ARP for the addresses, so that replies reach the wire.
			forged := netip.MustParsePrefix("10.77.0.128/29")
			lan.Hosts[2].Run("ip", "route", "add", "local", forged.String(), "dev", "lo")
			tap, forger := newSecurityTap(t, lan), newSecurityForger(t, lan.Hosts[2])
			// Keepalives give back the pages of idle queues, which would blur the measure.
			k := c.talk(t, lan.Hosts, srcp.Config{KeepAlive: moment})
			k.onItsPath()
			// With a key, only a replay gets as far as an offer.
			recorded := tap.sentBy(k.a.addr)[0].payload

			serial := 0
			flood := func() {
				for range wave {
					id := wire.SessionID(rand.Uint64())
					guesses := securityGuesses(id)
					for _, packet := range [][]byte{
						recorded, securityOpening(id), guesses[rand.N(len(guesses))], faultMessage(serial, rand.N(100)),
					} {
						// Each has a port of its own, by which its answer is known.
						ip := forged.Addr().As4()
						ip[3] += byte(serial % 8)
						serial++
						forger.send(netip.AddrPortFrom(netip.AddrFrom4(ip), uint16(serial)), k.b.addr, packet)
					}
				}
			}

			flood()
			must(t, faultPass(k.a, k.b, faultLone))
			time.Sleep(4 * moment)
			before := securityHeap()
			for range waves {
				flood()
				must(t, faultPass(k.a, k.b, faultLone))
			}
			eventually(t, "the heap is as it was", func() bool { return securityHeap()-before < mostGrowth })
			wantEqual(t, "the one peer", k.b.peer(t).Peer, k.a.addr)

			k.during(flood)
			k.onItsPath()

			newcomer := c.end(t, lan.Hosts[3], srcp.Config{})
			opening := begin(func() error {
				if err := newcomer.SendTo(nil, k.b.addr); err != nil {
					return err
				}
				return newcomer.Flush(patient(t))
			})
			for range wave {
				serial++
				forger.send(netip.AddrPortFrom(forged.Addr(), uint16(serial)), k.b.addr, recorded)
			}
			must(t, opening.result(t))
			wantEqual(t, "the sender", expect(t, k.b.Endpoint, "").From, newcomer.addr)
			if answers := securityAudit(t, tap.all(), forged); answers < wave {
				t.Errorf("only %d forgeries were answered", answers)
			}
		})
	}
}

// A refusal that waited for PeerTimeout would outlast the test's patience.
func TestLimitsGiveClearRefusalsOnTheWire(t *testing.T) {
	t.Parallel()
	faultEach(t, faultBoth, func(t *testing.T, c faultCase) {
		lan := c.lan(t, 3)
		limits := srcp.Config{MaxPeers: 1, MaxMessage: faultBulk}
		k := &faultTalk{c, t, c.end(t, lan.Hosts[0], srcp.Config{PeerTimeout: time.Hour}), c.end(t, lan.Hosts[1], limits)}
		tooLarge := make([]byte, faultBulk+1)
		must(t, k.a.SendTo(tooLarge, k.b.addr))
		wantPeerError(t, k.a.Flush(patient(t)), srcp.ErrTooLarge, k.b.addr, 1)
		wantPeerError(t, k.b.SendTo(nil, k.a.addr), srcp.ErrTooLarge, k.a.addr, 0)
		must(t, faultPass(k.a, k.b, faultLone))
		k.onItsPath()
		wantError(t, k.a.SendTo(tooLarge, k.b.addr), srcp.ErrTooLarge)

		extra := c.end(t, lan.Hosts[2], srcp.Config{PeerTimeout: time.Hour})
		send(t, extra.Endpoint, k.b.addr, "one too many")
		err := extra.Flush(patient(t))
		wantPeerError(t, err, srcp.ErrRefused, k.b.addr, 1)
		wantText(t, err.Error(), "peers")
		wantError(t, k.b.SendTo(nil, extra.addr), srcp.ErrTooManyPeers)
		k.round()
		k.finish()
	})
}
