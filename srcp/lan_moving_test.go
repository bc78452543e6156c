//go:build linux && !srcp_portable

package srcp_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

// translate has the LAN's second host see the first one's port 5000 as public.
func translate(lan *testlan.LAN, public int) {
	lan.Switch.Run("nft", fmt.Sprintf(`add table netdev nat; flush table netdev nat
add chain netdev nat out { type filter hook ingress device p1 priority 0; }
add chain netdev nat back { type filter hook ingress device p2 priority 0; }
add rule netdev nat out udp sport 5000 udp sport set %[1]d
add rule netdev nat back udp dport %[1]d udp dport set 5000 accept
add rule netdev nat back meta l4proto udp drop`, public))
}

// awaitStreamXDP talks until a round trip has gone by AF_XDP both ways.
func awaitStreamXDP(t *testing.T, client, server *srcp.Conn) {
	t.Helper()
	eventually(t, "AF_XDP carries requests and replies", func() bool {
		before := server.Stats().XDP
		pass(t, client, server, string(noise(1000)))
		pass(t, server, client, string(noise(1000)))
		after := server.Stats().XDP
		return min(after.BytesSent-before.BytesSent, after.BytesReceived-before.BytesReceived) > 1000
	})
}

func TestAStreamFollowsANATsNewPort(t *testing.T) {
	for name, config := range map[string]srcp.Config{"udp": {Path: srcp.PathUDP}, "xdp with a key": {Path: srcp.PathXDP, Key: srcp.NewKey()}} {
		t.Run(name, func(t *testing.T) {
			lan := testlan.Bridged(t, 2, testlan.Wire())
			translate(lan, 6001)
			l := listenStreamOn(t, lan.Hosts[1], config)
			config.LocalAddr = ":5000"
			client, server := dialFrom(t, lan.Hosts[0], at(lan.Hosts[1].IP4), config), accept(t, l)
			for _, port := range []uint16{6001, 6002, 6003} {
				translate(lan, int(port))
				pass(t, client, server, string(noise(500_000)))
				pass(t, server, client, string(noise(500_000)))
				wantEqual(t, "the peer's port", server.Stats().Peers[0].Peer.Port(), port)
				if config.Path == srcp.PathXDP {
					awaitStreamXDP(t, client, server)
				}
			}
			wantEqual(t, "RemoteAddr", server.RemoteAddr().String(), "10.77.0.1:6001")
			must(t, client.Close())
			readToEnd(t, server, "")
		})
	}
}

func TestAStreamSurvivesItsDiallersNewAddress(t *testing.T) {
	a, b := testlan.Pair(t)
	l := listenStreamOn(t, b, srcp.Config{})
	client, server := dialFrom(t, a, at(b.IP4), srcp.Config{}), accept(t, l)
	awaitStreamXDP(t, client, server)
	moved := b.IP4.Next().String()
	a.Run("ip", "address", "del", a.IP4.String()+"/24", "dev", "eth0")
	a.Run("ip", "address", "add", moved+"/24", "dev", "eth0")
	pass(t, client, server, string(noise(500_000)))
	pass(t, server, client, string(noise(500_000)))
	wantEqual(t, "the peer's address", server.Stats().Peers[0].Peer.Addr().String(), moved)
}

func TestAMessageSessionSaysThatItsPortChanged(t *testing.T) {
	lan := testlan.Bridged(t, 2, testlan.Wire())
	translate(lan, 6001)
	echoOn(t, lan.Hosts[1], srcp.Config{})
	client, to := listenOn(t, lan.Hosts[0], ":5000", srcp.Config{}), at(lan.Hosts[1].IP4)
	roundTrips(t, client, to, 100)
	translate(lan, 6002)
	send(t, client, to, "lost")
	wantText(t, fmt.Sprint(client.Flush(patient(t))), "your address changed from 10.77.0.1:6001 to 10.77.0.1:6002")
	roundTrips(t, client, to, 100)
}

func TestTheFastPathGoesToASuccessor(t *testing.T) {
	a, b := testlan.Pair(t)
	old := listenStreamOn(t, b, overXDP)
	client, server := dialFrom(t, a, at(b.IP4), overXDP), accept(t, old)
	must(t, old.Close())
	awaitStreamXDP(t, client, server)

	successor := listenStreamOn(t, b, overXDP)
	awaitStreamXDP(t, dialFrom(t, a, at(b.IP4), overXDP), accept(t, successor))
	pass(t, client, server, string(noise(500_000)))
	pass(t, server, client, string(noise(500_000)))
	wantText(t, server.Stats().Reason, "gone to a successor")
	must(t, errors.Join(successor.Close(), server.Close()))
	readToEnd(t, client, "")
}

var sharing = net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
	failed := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) })
	return errors.Join(failed, err)
}}

func TestOldStreamsShareTheirPortOnlyWithASuccessor(t *testing.T) {
	l := listenStreamAt(t, loopback, srcp.Config{})
	address := l.Addr().String()
	client, server := dial(t, address, srcp.Config{}), accept(t, l)
	must(t, l.Close())

	stranger := newChild("read-one", "srcp "+address)
	stranger.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	testlan.Pair(t) // This needs root as well, and says so.
	wantText(t, stranger.start(t).line, "address already in use")

	must(t, listenStreamAt(t, address, srcp.Config{}).Close())
	eventually(t, "the port is not shared", func() bool {
		conn, err := sharing.ListenPacket(context.Background(), "udp", address)
		return err != nil || conn.Close() != nil
	})
	pass(t, client, server, "still here")
}

func TestAnotherProgramKeepsItsPort(t *testing.T) {
	for _, config := range []net.ListenConfig{{}, sharing} {
		conn, err := config.ListenPacket(context.Background(), "udp", loopback)
		must(t, err)
		_, err = srcp.ListenStream(conn.LocalAddr().String(), srcp.Config{})
		wantError(t, err, syscall.EADDRINUSE)
		must(t, conn.Close())
	}
}
