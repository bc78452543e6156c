//go:build linux && !srcp_portable

package srcp_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

var hostFastPaths = []srcp.Path{srcp.PathXDP, srcp.PathAuto}

// hostEach runs f for each path, in parallel with other tests.
func hostEach(t *testing.T, paths []srcp.Path, f func(t *testing.T, config srcp.Config)) {
	t.Parallel()
	for _, path := range paths {
		t.Run(string(path), func(t *testing.T) {
			t.Parallel()
			f(t, srcp.Config{Path: path})
		})
	}
}

// hostRun runs a command line that needs no quoting.
func hostRun(h *testlan.Host, line string) string {
	words := strings.Fields(line)
	return h.Run(words[0], words[1:]...)
}

// hostAwaitPath shows that the medium which config calls for carries round trips to an echo.
func hostAwaitPath(t testing.TB, client *srcp.Endpoint, to netip.AddrPort, config srcp.Config) {
	t.Helper()
	if config.Path != srcp.PathUDP {
		awaitXDP(t, client, to)
		return
	}
	roundTrips(t, client, to, 1000)
	wantEqual(t, "the traffic by AF_XDP", client.Stats().XDP, srcp.Traffic{})
}

// hostTalk is a client on host a, whose session with an echo on b is on its path.
type hostTalk struct {
	a, b           *testlan.Host
	client, server *srcp.Endpoint
	to             netip.AddrPort
	config         srcp.Config
}

func newHostTalk(t testing.TB, a, b *testlan.Host, addr netip.Addr, config srcp.Config) *hostTalk {
	t.Helper()
	k := &hostTalk{a, b, listenOn(t, a, lanWildcard, config), echoOn(t, b, config), at(addr), config}
	k.awaitPath(t)
	return k
}

func hostPairTalk(t testing.TB, config srcp.Config) *hostTalk {
	t.Helper()
	a, b := testlan.Pair(t)
	return newHostTalk(t, a, b, b.IP4, config)
}

func (k *hostTalk) awaitPath(t testing.TB) {
	t.Helper()
	hostAwaitPath(t, k.client, k.to, k.config)
}

// hostTransfer keeps numbered messages on their way to an echo, and checks each that returns.
type hostTransfer struct {
	returned atomic.Uint64
	stopping atomic.Bool
	done     call
}

// hostWindow is how many messages a transfer has under way.
const hostWindow = 8

func (k *hostTalk) transfer() *hostTransfer {
	x := new(hostTransfer)
	x.done = begin(func() error { return x.run(k.client, k.to) })
	return x
}

func (x *hostTransfer) run(ep *srcp.Endpoint, to netip.AddrPort) error {
	msg, buf := noise(40000), make([]byte, 40000)
	numbered := func(n uint64) []byte {
		binary.BigEndian.PutUint64(msg, n)
		return msg
	}
	for sent := uint64(0); ; x.returned.Add(1) {
		next := x.returned.Load()
		for ; sent < next+hostWindow && !x.stopping.Load(); sent++ {
			if err := ep.SendTo(numbered(sent), to); err != nil {
				return err
			}
		}
		if next == sent {
			return nil
		}
		m, err := ep.Recv(context.Background(), buf)
		if err != nil {
			return err
		}
		if !bytes.Equal(m.Data, numbered(next)) {
			return fmt.Errorf("message %d came back as %d other bytes", next, len(m.Data))
		}
	}
}

// advance waits for messages that have not been sent yet.
func (x *hostTransfer) advance(t testing.TB) *hostTransfer {
	t.Helper()
	goal := x.returned.Load() + 3*hostWindow
	eventually(t, "the transfer advances", func() bool {
		select {
		case err := <-x.done:
			t.Fatalf("the transfer ended: %v", err)
		default:
		}
		return x.returned.Load() >= goal
	})
	return x
}

// stall waits until nothing comes back.
func (x *hostTransfer) stall(t testing.TB) {
	t.Helper()
	eventually(t, "the transfer stalls", func() bool {
		before := x.returned.Load()
		time.Sleep(2 * moment)
		return x.returned.Load() == before
	})
}

func (x *hostTransfer) finish(t testing.TB) {
	t.Helper()
	x.advance(t).stopping.Store(true)
	must(t, x.done.result(t))
}

// hostSocket returns the descriptor of the UDP socket that this process has at lanWildcard in h.
func hostSocket(t testing.TB, h *testlan.Host) int {
	t.Helper()
	_, rest, _ := strings.Cut(hostRun(h, fmt.Sprint("ss -Huane sport = :", lanPort)), "ino:")
	inode, _, _ := strings.Cut(rest, " ")
	open, err := descriptors()
	must(t, err)
	for _, d := range open {
		if number, found := strings.CutSuffix(d, "=socket:["+inode+"]"); found {
			fd, err := strconv.Atoi(number)
			must(t, err)
			return fd
		}
	}
	t.Fatalf("no descriptor has the inode %q", inode)
	return -1
}

// hostLog collects what is logged.
type hostLog struct{ testlan.Transcript }

func (l *hostLog) await(t testing.TB, part string) {
	t.Helper()
	eventually(t, "the log says "+part, func() bool { return strings.Contains(l.String(), part) })
}
