//go:build !srcp_portable

package srcp_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/medium/shm"
	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

// chat makes enough round trips to count as busy.
func chat(t testing.TB, client *srcp.Endpoint, to netip.AddrPort) {
	t.Helper()
	for range 10 {
		roundTrips(t, client, to, 100, 100, 100, 100)
	}
}

func peerStats(ep *srcp.Endpoint, peer netip.AddrPort) (found srcp.PeerStats) {
	for _, p := range ep.Stats().Peers {
		if p.Peer == peer {
			found = p
		}
	}
	return found
}

// awaitShared talks to an echo until its round trips go by shared memory both ways.
func awaitShared(t testing.TB, client *srcp.Endpoint, to netip.AddrPort) {
	t.Helper()
	eventually(t, "shared memory carries requests and replies", func() bool {
		before := peerStats(client, to).SHM
		chat(t, client, to)
		after := peerStats(client, to).SHM
		return min(after.PacketsSent-before.PacketsSent, after.PacketsReceived-before.PacketsReceived) >= 40
	})
}

// wantNoSharing keeps a session busy for long enough to have tried several times.
func wantNoSharing(t *testing.T, client *srcp.Endpoint, to netip.AddrPort) {
	t.Helper()
	for start := time.Now(); time.Since(start) < 6*moment; {
		chat(t, client, to)
	}
	if p := peerStats(client, to); p.SHM != (srcp.Traffic{}) || p.Path != srcp.PathUDP || p.Drops.Corrupt+p.Drops.Impossible > 0 {
		t.Errorf("the session is %+v", p)
	}
}

var ringMapping = regexp.MustCompile(`(?m)^(\w+)-(\w+) rw-s .*memfd:srcp-shm`)

// ownRings returns the start and the end of each mapping that a process shares and can write.
func ownRings(t testing.TB, pid int) (rings [][2]int64) {
	t.Helper()
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	must(t, err)
	for _, match := range ringMapping.FindAllStringSubmatch(string(maps), -1) {
		start, _ := strconv.ParseInt(match[1], 16, 64)
		end, _ := strconv.ParseInt(match[2], 16, 64)
		rings = append(rings, [2]int64{start, end})
	}
	return rings
}

// keyedChild returns an echo, and a Config with its key.
func keyedChild(t *testing.T) (*child, srcp.Config) {
	name, key := filepath.Join(t.TempDir(), "key"), srcp.NewKey()
	must(t, os.WriteFile(name, []byte(key.Export()), 0o600))
	return newChild("echo", loopback, "SRCP_KEY_FILE="+name).start(t), srcp.Config{Key: key}
}

func TestSharedMemoryCarriesEverySize(t *testing.T) {
	for name, key := range map[string]srcp.Key{"plain": nil, "keyed": srcp.NewKey()} {
		for _, address := range []string{loopback, "[::1]:0"} {
			t.Run(name+" "+address, func(t *testing.T) {
				var log tapLog
				client, server := listenAt(t, address, srcp.Config{Key: key, Tap: log.tap}), listenAt(t, address, srcp.Config{Key: key})
				go echo(server)
				awaitShared(t, client, server.AddrPort())
				before := client.Stats()
				roundTrips(t, client, server.AddrPort(), 0, 1, 1000, 1024, 5000, 40_000, 200_000, 1<<20, 1<<20, 1<<20, 3)
				after := client.Stats()
				if after.Path != srcp.PathSHM || after.SHM.BytesReceived-before.SHM.BytesReceived < 3<<20 || after.Drops.Corrupt > 0 {
					t.Errorf("the Stats are %+v", after)
				}
				must(t, client.Close())
				log.wantAll(t, client.Stats(), client.AddrPort(), server.AddrPort())
			})
		}
	}
}

func TestAQuietSessionSharesNothing(t *testing.T) {
	server := newChild("echo", loopback).start(t)
	roundTrips(t, listen(t, srcp.Config{}), server.addr(t), 1, 1, 1)
	time.Sleep(moment)
	wantEqual(t, "rings", len(ownRings(t, server.Process.Pid)), 0)
}

func TestThePathUDPNeverSharesMemory(t *testing.T) {
	for _, paths := range [][2]srcp.Path{{srcp.PathUDP, srcp.PathAuto}, {srcp.PathAuto, srcp.PathUDP}} {
		server := listen(t, srcp.Config{Path: paths[1]})
		go echo(server)
		wantNoSharing(t, listen(t, srcp.Config{Path: paths[0]}), server.AddrPort())
	}
}

func TestSharedMemoryDoesNotBypassARelay(t *testing.T) {
	server := listen(t, srcp.Config{})
	go echo(server)
	wantNoSharing(t, listen(t, srcp.Config{}), newRelay(t, server.AddrPort()).addr)
}

func TestSharedMemoryStaysInItsNamespace(t *testing.T) {
	a, b := testlan.Pair(t)
	hostOccupy(t, a)
	hostOccupy(t, b)
	echoOn(t, a, srcp.Config{})
	wantNoSharing(t, listenOn(t, b, ":0", srcp.Config{}), at(a.IP4))
	awaitShared(t, listenOn(t, a, ":0", srcp.Config{}), at(a.IP4))
}

func TestDifferentUsersShareMemory(t *testing.T) {
	a, _ := testlan.Pair(t)
	server := newChild("echo", loopback)
	server.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	awaitShared(t, listenOn(t, a, loopback, srcp.Config{}), server.startWith(t, a.Start).addr(t))
}

func TestAFirewallCutsSharedMemoryToo(t *testing.T) {
	t.Parallel()
	a, _ := testlan.Pair(t)
	server, client := echoOn(t, a, impatient), listenOn(t, a, ":0", impatient)
	to := netip.AddrPortFrom(a.IP4, server.AddrPort().Port())
	awaitShared(t, client, to)
	a.Run("nft", fmt.Sprintf("table inet guard { chain input { type filter hook input priority 0; udp dport %d drop; }; }", to.Port()))
	var err error
	eventually(t, "the session fails", func() bool {
		if err = client.SendTo([]byte("ping"), to); err == nil {
			err = client.Flush(patient(t))
		}
		return err != nil
	})
	wantError(t, err, srcp.ErrPeerTimeout)
}

// Keepalives would take a third of an hour to find it.
func TestASharingPeersDeathIsNoticedAtOnce(t *testing.T) {
	keyed, config := keyedChild(t)
	for server, key := range map[*child]srcp.Key{newChild("echo", loopback).start(t): nil, keyed: config.Key} {
		client := listen(t, srcp.Config{Key: key, Events: true, PeerTimeout: time.Hour, KeepAlive: 20 * time.Minute})
		to := server.addr(t)
		send(t, client, to, "hello")
		expectEvent(t, client, srcp.EventOpened)
		expect(t, client, "hello")
		awaitShared(t, client, to)
		// By then the last check through the kernel is over.
		time.Sleep(1200 * time.Millisecond)
		server.kill()
		wantError(t, expectEvent(t, client, srcp.EventFailed).Err, srcp.ErrReset)
	}
}

func TestAStoppedSharingPeerHoldsUpNobody(t *testing.T) {
	stopped, healthy, client := newChild("echo", loopback).start(t), newChild("echo", loopback).start(t), listen(t, srcp.Config{})
	awaitShared(t, client, stopped.addr(t))
	awaitShared(t, client, healthy.addr(t))
	must(t, stopped.Process.Signal(syscall.SIGSTOP))
	var status unix.WaitStatus
	_, err := unix.Wait4(stopped.Process.Pid, &status, unix.WUNTRACED, nil)
	must(t, err)
	const messages = 3
	for range messages {
		must(t, client.SendTo(noise(1<<20), stopped.addr(t)))
	}
	roundTrips(t, client, healthy.addr(t), 1, 1<<20)
	must(t, stopped.Process.Signal(syscall.SIGCONT))
	for range messages {
		m, err := client.Recv(patient(t), make([]byte, 1<<20))
		if must(t, err); !bytes.Equal(m.Data, noise(1<<20)) {
			t.Fatal("a message was damaged")
		}
	}
}

func TestAScribblingPeerCorruptsNothing(t *testing.T) {
	client := listen(t, srcp.Config{})
	random, scribbled := rand.New(rand.NewPCG(1, 2)), 0
	for range 3 {
		// Each is a new process, since one that has spoilt its ring may stay on UDP for good.
		server := newChild("echo", loopback).start(t)
		memory, err := os.OpenFile(fmt.Sprintf("/proc/%d/mem", server.Process.Pid), os.O_WRONLY, 0)
		must(t, err)
		t.Cleanup(func() { must(t, memory.Close()) })
		awaitShared(t, client, server.addr(t))
		ring := ownRings(t, server.Process.Pid)[0]
		for trip := 0; trip < 200 && slices.Contains(ownRings(t, server.Process.Pid), ring); trip++ {
			scribbling := begin(func() error {
				for range 50 {
					// The first page has the positions. A write fails once the link has been closed.
					reach := []int64{256, ring[1] - ring[0] - 64}[random.IntN(2)]
					n, _ := memory.WriteAt(noise(1+random.IntN(64)), ring[0]+random.Int64N(reach))
					scribbled += n
				}
				return nil
			})
			roundTrips(t, client, server.addr(t), 10, 3000, 100_000)
			must(t, scribbling.result(t))
		}
	}
	wantPositive(t, "bytes scribbled", scribbled)
}

func TestAShortageLeavesTheSessionOnUDP(t *testing.T) {
	for name, resource := range map[string]int{"descriptors": unix.RLIMIT_NOFILE, "memory": unix.RLIMIT_FSIZE} {
		t.Run(name, func(t *testing.T) {
			server, client := newChild("echo", loopback).start(t), listen(t, srcp.Config{})
			roundTrips(t, client, server.addr(t), 1)
			var usual unix.Rlimit
			must(t, unix.Prlimit(server.Process.Pid, resource, nil, &usual))
			must(t, unix.Prlimit(server.Process.Pid, resource, &unix.Rlimit{Cur: 0, Max: usual.Max}, nil))
			wantNoSharing(t, client, server.addr(t))
			must(t, unix.Prlimit(server.Process.Pid, resource, &usual, nil))
			awaitShared(t, client, server.addr(t))
		})
	}
}

func TestAProcessHasFewLinks(t *testing.T) {
	server := newChild("echo", loopback).start(t)
	var peers []*child
	for range shm.MaxLinks + 4 {
		peers = append(peers, newChild("chat", server.line).start(t))
	}
	eventually(t, "the links are all in use", func() bool { return len(ownRings(t, server.Process.Pid)) >= shm.MaxLinks })
	for start := time.Now(); time.Since(start) < 10*moment; time.Sleep(time.Millisecond) {
		var size int64
		for _, ring := range ownRings(t, server.Process.Pid) {
			size += ring[1] - ring[0]
		}
		if size > 8<<20 {
			t.Fatalf("the process shares %d bytes", size)
		}
	}

	// Idle links give way to a busy peer.
	for _, p := range peers {
		must(t, p.Process.Signal(syscall.SIGSTOP))
	}
	awaitShared(t, listen(t, srcp.Config{}), server.addr(t))
}

func TestStreamsShareOneLinkThatEndsWithThem(t *testing.T) {
	server := newChild("stream echo", loopback).start(t)
	var streams []*srcp.Conn
	for range 20 {
		c := dial(t, server.line, srcp.Config{})
		awaitSharedStream(t, c, nil)
		streams = append(streams, c)
	}
	wantEqual(t, "rings", len(ownRings(t, server.Process.Pid)), 1)
	for _, c := range streams {
		must(t, c.Close())
	}
	eventually(t, "the link is closed", func() bool { return len(ownRings(t, server.Process.Pid)) == 0 })
}
