//go:build linux && !srcp_portable

package srcp_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

func TestHostQueuesAreAdded(t *testing.T) {
	t.Parallel()
	for mode, attach := range map[string]srcp.Attach{"driver": srcp.AttachDriver, "generic": srcp.AttachGeneric} {
		t.Run(mode, func(t *testing.T) {
			hostEach(t, hostFastPaths, func(t *testing.T, config srcp.Config) {
				config.Attach = attach
				a, b := testlan.Pair(t, testlan.Queues(8))
				// Half of the clients' receive queues have no transmit queue beside them.
				hostRun(a, "ethtool -L eth0 tx 4")
				hostRun(b, "ethtool -L eth0 rx 4")
				server := echoOn(t, b, config)
				var clients []*srcp.Endpoint
				for port := range 40 {
					// The kernel spreads the sockets' packets over whatever queues there are.
					if port >= 8 {
						config.Path = srcp.PathUDP
					}
					client := listenOn(t, a, fmt.Sprint(":", 8000+port), config)
					hostAwaitPath(t, client, at(b.IP4), config)
					clients = append(clients, client)
				}
				// byXDP counts the clients whose requests reach the server that way.
				byXDP := func() (count int) {
					for i, client := range clients {
						before := server.Stats().Peers[i].XDP.BytesReceived
						roundTrips(t, client, at(b.IP4), 1000, 1000, 20000)
						if server.Stats().Peers[i].XDP.BytesReceived >= before+2000 {
							count++
						}
					}
					return count
				}
				eventually(t, "every port arrives by AF_XDP", func() bool { return byXDP() == len(clients) })
				wantText(t, server.Stats().Reason, mode+" mode, copying, queues: 4")

				hostRun(b, "ethtool -L eth0 rx 8")
				hostRun(a, "ethtool -L eth0 tx 8")
				// The socket takes what arrives on the new queues. In generic mode, some
				// kernels' veth puts nothing there.
				eventually(t, "AF_XDP carries the requests on the old queues", func() bool {
					n := byXDP()
					return n > 0 && (n < len(clients) || attach == srcp.AttachGeneric)
				})
			})
		})
	}
}

func hostOccupy(t testing.TB, h *testlan.Host) *bpf.Program {
	t.Helper()
	other, err := bpf.Load(1, 1500)
	must(t, err)
	t.Cleanup(func() { _ = other.Close() })
	h.Do(func() { must(t, other.Attach(h.Index, bpf.Generic)) })
	return other
}

func TestHostAnotherProgramLeaves(t *testing.T) {
	t.Parallel()
	a, b := testlan.Pair(t)
	other := hostOccupy(t, a)
	echoOn(t, b, overXDP)
	client := listenOn(t, a, ":0", srcp.Config{})
	roundTrips(t, client, at(b.IP4), lanSizes...)
	// An attempt that had loaded a program would end with the kernel's errno.
	wantEqual(t, "the reason", client.Stats().Reason, "AF_XDP on eth0: "+bpf.ErrOccupied.Error())
	wantEqual(t, "the other program in place", a.XDPAttached() && !other.Detached(), true)
	must(t, other.Close())
	awaitXDP(t, client, at(b.IP4))
}

func TestHostIPsecPolicyAppears(t *testing.T) {
	hostEach(t, hostFastPaths, func(t *testing.T, config srcp.Config) {
		k := hostPairTalk(t, config)
		// The neighbours' changes must not be what prompts a look at the policies.
		time.Sleep(moment)
		hostRun(k.a, "ip xfrm policy add src 10.77.0.1 dst 10.77.0.2 dir out tmpl proto esp mode transport")
		time.Sleep(4 * moment)
		before := k.server.Stats().MessagesReceived
		send(t, k.client, k.to, "secret")
		eventually(t, "the reason is IPsec", func() bool { return strings.Contains(k.client.Stats().Reason, "an IPsec policy applies") })
		// With no association, the kernel lets nothing out.
		expectNothing(t, k.client)
		wantEqual(t, "the messages sent in the clear", k.server.Stats().MessagesReceived-before, 0)
		hostRun(k.a, "ip xfrm policy flush")
		expect(t, k.client, "secret")
		k.awaitPath(t)
	})
}

const hostMemlockVariable = "SRCP_TEST_MEMLOCK"

func init() {
	// An endpoint with little locked memory that talks to an echo, and prints its path.
	roles["memlock"] = func(address string) (string, error) {
		limit, err := strconv.ParseUint(os.Getenv(hostMemlockVariable), 10, 64)
		if err == nil {
			err = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: limit, Max: limit})
		}
		if err != nil {
			return "", err
		}
		ep, err := srcp.Listen(":0", srcp.Config{})
		if err != nil {
			return "", err
		}
		to := netip.MustParseAddrPort(address)
		if err := ep.SendTo(nil, to); err != nil {
			return "", err
		}
		if err := ep.Flush(context.Background()); err != nil {
			return "", err
		}
		if _, _, err := ep.RecvFrom(nil); err != nil {
			return "", err
		}
		for !settled(ep.Stats()) {
			time.Sleep(time.Millisecond)
		}
		x := new(hostTransfer)
		time.AfterFunc(4*moment, func() { x.stopping.Store(true) })
		err = x.run(ep, to)
		stats := ep.Stats()
		return fmt.Sprintf("%s, sent by AF_XDP %v: %s", stats.Path, stats.XDP.PacketsSent > 0, stats.Reason), err
	}
}

func TestHostLockedMemoryIsShort(t *testing.T) {
	t.Parallel()
	const remedy = "raise RLIMIT_MEMLOCK with ulimit -l, or grant CAP_IPC_LOCK"
	for i, c := range []struct {
		path          srcp.Path
		limit         int
		start, reason string
	}{
		{srcp.PathXDP, 256 << 10, "xdp, sent by AF_XDP true", "AF_XDP on eth0"},
		{srcp.PathAuto, 2 << 20, "xdp, sent by AF_XDP true", "AF_XDP on eth0"},
		{srcp.PathXDP, 64 << 10, srcp.ErrNoPath.Error(), remedy},
		{srcp.PathAuto, 64 << 10, "udp, sent by AF_XDP false", remedy},
	} {
		t.Run(fmt.Sprint(c.path, " with ", c.limit), func(t *testing.T) {
			t.Parallel()
			a, b := testlan.Pair(t)
			echoOn(t, b, overXDP)
			peer := newChild("memlock", at(b.IP4).String(), "SRCP_PATH="+string(c.path), fmt.Sprint(hostMemlockVariable, "=", c.limit))
			// The limit covers all of a user's processes, so each child is another user.
			user := uint32(1<<28 + 4*os.Getpid() + i)
			peer.SysProcAttr = &syscall.SysProcAttr{
				Credential:  &syscall.Credential{Uid: user, Gid: user},
				AmbientCaps: []uintptr{unix.CAP_NET_RAW, unix.CAP_BPF, unix.CAP_NET_ADMIN},
			}
			line := peer.startWith(t, a.Start).line
			wantText(t, line, c.start)
			wantText(t, line, c.reason)
			if c.path == srcp.PathAuto && c.reason != remedy {
				// The transfer may have counted as bulk, and suspended the program.
				eventually(t, "a program is attached", a.XDPAttached)
			} else {
				wantEqual(t, "a program", a.XDPAttached(), c.reason != remedy)
			}
		})
	}
}

func TestHostTurnsAPeerAwayAndServesOn(t *testing.T) {
	t.Parallel()
	a, b := testlan.Pair(t)
	other := hostOccupy(t, b)
	l := listenStreamOn(t, b, overXDP)
	var logged hostLog
	server := &http.Server{
		Handler:  http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "served") }),
		ErrorLog: log.New(&logged, "", 0), ReadHeaderTimeout: patience,
	}
	serving := begin(func() error { return server.Serve(l) })
	a.Do(func() {
		// The refusal answers the stream's first packet, which may be after Dial.
		if c, err := srcp.Dial(patient(t), at(b.IP4).String(), srcp.Config{}); err != nil {
			wantError(t, err, srcp.ErrRefused)
		} else {
			_, err = owned(t, c, nil).Read(make([]byte, 1))
			wantError(t, err, srcp.ErrRefused)
		}
	})
	logged.await(t, srcp.ErrNoPath.Error())

	must(t, other.Close())
	c := dialFrom(t, a, at(b.IP4), srcp.Config{})
	write(t, c, "GET / HTTP/1.0\r\n\r\n")
	reply, err := io.ReadAll(c)
	must(t, err)
	wantText(t, string(reply), "served")
	wantEqual(t, "a program", b.XDPAttached(), true)
	must(t, server.Close())
	wantError(t, serving.result(t), http.ErrServerClosed)
}
