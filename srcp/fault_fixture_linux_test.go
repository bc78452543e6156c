//go:build linux && !srcp_portable

package srcp_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

// faultCase is one way to run a test.
type faultCase struct {
	path srcp.Path
	key  srcp.Key
	ipv6 bool
	// batches leaves segmentation offloads on.
	batches bool
}

var (
	faultKey = srcp.NewKey()

	faultPlain = faultOnEveryPath(faultCase{})
	faultKeyed = faultOnEveryPath(faultCase{key: faultKey})
	// faultBoth has each path with and without a key, and on each version of IP.
	faultBoth = faultOnEveryPath(faultCase{}, faultCase{key: faultKey, ipv6: true})
	// faultAll has every pair of settings together.
	faultAll = faultOnEveryPath(faultCase{}, faultCase{key: faultKey, ipv6: true},
		faultCase{key: faultKey, batches: true}, faultCase{ipv6: true, batches: true})
)

func faultOnEveryPath(variants ...faultCase) (cases []faultCase) {
	for _, c := range variants {
		for _, c.path = range allPaths {
			cases = append(cases, c)
		}
	}
	return cases
}

func (c faultCase) String() string {
	name := string(c.path)
	if c.key != nil {
		name += ",key"
	}
	if c.ipv6 {
		name += ",IPv6"
	}
	if c.batches {
		name += ",batches"
	}
	return name
}

func (c faultCase) config(base srcp.Config) srcp.Config {
	base.Path, base.Key = c.path, c.key
	return base
}

func (c faultCase) links(mtu int) []testlan.Option {
	if c.batches {
		return []testlan.Option{testlan.MTU(mtu)}
	}
	return []testlan.Option{testlan.MTU(mtu), testlan.Wire()}
}

func (c faultCase) lan(t *testing.T, hosts int) *testlan.LAN {
	return testlan.Bridged(t, hosts, c.links(faultEthernet)...)
}

func (c faultCase) at(h *testlan.Host) netip.AddrPort {
	if c.ipv6 {
		return at(h.IP6)
	}
	return at(h.IP4)
}

// payload is the room for a packet within an MTU.
func (c faultCase) payload(mtu int) int {
	const udp, ip4, ip6 = 8, 20, 40
	if c.ipv6 {
		return mtu - ip6 - udp
	}
	return mtu - ip4 - udp
}

// faultEach runs a subtest for each case, all at once. They mostly wait, and
// t.Parallel would run only one for each processor.
func faultEach[C any](t *testing.T, cases []C, test func(*testing.T, C)) {
	var all sync.WaitGroup
	for _, c := range cases {
		all.Go(func() { t.Run(fmt.Sprint(c), func(t *testing.T) { test(t, c) }) })
	}
	all.Wait()
}

const (
	faultEthernet = 1500
	// faultLone is the size of a message that travels alone, as AF_XDP's share of PathAuto does.
	faultLone = 400
	// faultBulk is several times the credit that a peer starts with.
	faultBulk = 200_000
)

var faultSizes = []int{0, 1, 1400, 1500, faultBulk, 9000, 64}

// faultMessage returns bytes that differ for each serial number.
func faultMessage(serial, size int) []byte {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], uint64(serial))
	msg := make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(msg)
	return msg
}

// faultEnd is an endpoint that numbers its messages, so that a repeat or a gap shows.
type faultEnd struct {
	*srcp.Endpoint
	addr       netip.AddrPort
	sent, read int
}

func (e *faultEnd) post(to netip.AddrPort, sizes ...int) error {
	for _, size := range sizes {
		if err := e.SendTo(faultMessage(e.sent, size), to); err != nil {
			return err
		}
		e.sent++
	}
	return nil
}

func (e *faultEnd) verify(sizes ...int) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, size := range sizes {
		m, err := e.Recv(ctx, make([]byte, size))
		if err != nil {
			return fmt.Errorf("%v awaits message %d: %w; %+v", e.addr, e.read, err, e.Stats().Peers)
		}
		if !bytes.Equal(m.Data, faultMessage(e.read, size)) {
			return fmt.Errorf("%v got %d other bytes for message %d, of %d", e.addr, len(m.Data), e.read, size)
		}
		e.read++
	}
	return nil
}

// faultTalk is a conversation, which a opens, whose every message is verified.
type faultTalk struct {
	faultCase
	t    *testing.T
	a, b *faultEnd
}

func (c faultCase) end(t *testing.T, h *testlan.Host, base srcp.Config) *faultEnd {
	t.Helper()
	return &faultEnd{Endpoint: listenOn(t, h, lanWildcard, c.config(base)), addr: c.at(h)}
}

func (c faultCase) talk(t *testing.T, hosts []*testlan.Host, base srcp.Config) *faultTalk {
	t.Helper()
	return &faultTalk{faultCase: c, t: t, a: c.end(t, hosts[0], base), b: c.end(t, hosts[1], base)}
}

func (k *faultTalk) ends() []*faultEnd { return []*faultEnd{k.a, k.b} }

func faultPass(from, to *faultEnd, sizes ...int) error {
	sending := begin(func() error { return from.post(to.addr, sizes...) })
	return errors.Join(to.verify(sizes...), <-sending)
}

// tryRound passes a lone message each way, and then every size both ways at once.
func (k *faultTalk) tryRound() error {
	if err := faultPass(k.a, k.b, faultLone); err != nil {
		return err
	}
	if err := faultPass(k.b, k.a, faultLone); err != nil {
		return err
	}
	back := begin(func() error { return faultPass(k.b, k.a, faultSizes...) })
	return errors.Join(faultPass(k.a, k.b, faultSizes...), <-back)
}

func (k *faultTalk) round() {
	k.t.Helper()
	must(k.t, k.tryRound())
}

// until runs rounds, at least one, until something holds.
func (k *faultTalk) until(what string, holds func() bool) {
	k.t.Helper()
	// The pause leaves the processors to the cases that run alongside.
	for start := time.Now(); ; time.Sleep(moment) {
		if k.round(); holds() {
			return
		}
		if time.Since(start) > patience {
			k.t.Fatalf("gave up waiting until %s\n%+v\n%+v", what, k.a.Stats().Peers, k.b.Stats().Peers)
		}
	}
}

// during runs rounds back to back while f runs.
func (k *faultTalk) during(f func()) {
	k.t.Helper()
	var stop atomic.Bool
	defer stop.Store(true)
	rounds := begin(func() (err error) {
		for last := false; !last && err == nil; last = stop.Load() {
			err = k.tryRound()
		}
		return err
	})
	f()
	stop.Store(true)
	must(k.t, <-rounds)
}

// onItsPath runs rounds until the case's path has carried one, both ways.
func (k *faultTalk) onItsPath() {
	k.t.Helper()
	least := map[srcp.Path]uint64{srcp.PathXDP: faultBulk, srcp.PathAuto: faultLone, srcp.PathUDP: faultBulk}[k.path]
	a, b := k.carried(k.a.Stats()), k.carried(k.b.Stats())
	k.until("the path carries a round", func() bool {
		earlierA, earlierB := a, b
		a, b = k.carried(k.a.Stats()), k.carried(k.b.Stats())
		return min(a-earlierA, b-earlierB) >= least
	})
}

// carried is the bytes received by the case's path.
func (c faultCase) carried(s srcp.Stats) uint64 {
	if c.path == srcp.PathUDP {
		return s.UDP.BytesReceived
	}
	return s.XDP.BytesReceived
}

func (e *faultEnd) peer(t *testing.T) srcp.PeerStats {
	t.Helper()
	peers := e.Stats().Peers
	wantEqual(t, "the number of peers", len(peers), 1)
	return peers[0]
}

// finish checks that all is acknowledged, that nothing came twice, and that both close cleanly.
func (k *faultTalk) finish() {
	k.t.Helper()
	for _, e := range k.ends() {
		must(k.t, e.Flush(patient(k.t)))
	}
	for _, e := range k.ends() {
		must(k.t, e.Shutdown(patient(k.t)))
		wantEqual(k.t, "the number of messages received", e.Stats().MessagesReceived, uint64(e.read))
		wantEqual(k.t, "the number of impossible packets", e.Stats().Drops.Impossible, 0)
	}
}
