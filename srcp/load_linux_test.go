//go:build linux && !srcp_portable

package srcp_test

import (
	"fmt"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

func TestOpeningToManyAddressesOfOneServer(t *testing.T) {
	t.Parallel()
	a, b := testlan.Pair(t)
	server := newChild("echo", lanWildcard, "SRCP_PATH=udp").startWith(t, b.Start)
	client := listenOn(t, a, ":0", srcp.Config{Path: srcp.PathUDP})
	const aliases = 16
	for i := range aliases {
		hostRun(b, fmt.Sprintf("ip address add 10.77.0.%d/24 dev eth0", 100+i))
	}
	// The server finds all the openings waiting, and so has an offer out for each.
	must(t, server.Process.Signal(syscall.SIGSTOP))
	for i := range aliases {
		send(t, client, at(netip.AddrFrom4([4]byte{10, 77, 0, byte(100 + i)})), "hello")
	}
	time.Sleep(moment)
	must(t, server.Process.Signal(syscall.SIGCONT))
	must(t, client.Flush(patient(t)))
	for range aliases {
		expect(t, client, "hello")
	}
}

func TestStreamsThatHaveEndedStillFillTheAcceptQueue(t *testing.T) {
	t.Parallel()
	const limit = 3
	l := listenStreamAt(t, loopback, srcp.Config{MaxPeers: limit})
	for range limit {
		c := dial(t, l.Addr().String(), srcp.Config{})
		must(t, c.Close())
		<-c.Done()
	}
	_, err := srcp.Dial(patient(t), l.Addr().String(), srcp.Config{})
	wantError(t, err, srcp.ErrRefused)
	must(t, accept(t, l).Close())
	dial(t, l.Addr().String(), srcp.Config{})
}

// Linux sends a host few ICMP errors, so most of these streams get none of their own.
func TestAPoolOfIdleStreamsNoticesAKilledServer(t *testing.T) {
	t.Parallel()
	a, b := testlan.Pair(t)
	server := newChild("listen", lanWildcard, "SRCP_PATH=udp").startWith(t, b.Start)
	var pool []*srcp.Conn
	for range 50 {
		c := dialFrom(t, a, at(b.IP4), srcp.Config{Path: srcp.PathUDP})
		write(t, c, "request")
		must(t, c.Flush(patient(t)))
		pool = append(pool, c)
	}
	server.kill()
	for _, c := range pool {
		must(t, c.SetReadDeadline(time.Now().Add(patience)))
		_, err := c.Read(make([]byte, 1))
		wantError(t, err, syscall.ECONNRESET)
	}
}
