//go:build linux

package testlan_test

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testlan"
)

// quiet is how long a socket must stay silent before nothing more is expected.
const quiet = 100 * time.Millisecond

// A flow is a pair of UDP sockets on two hosts.
type flow struct {
	t        *testing.T
	from, to *net.UDPConn
}

// eachFamily runs f with an IPv4 and then an IPv6 flow. Each has carried one
// datagram, so its neighbours are resolved.
func eachFamily(t *testing.T, from, to *testlan.Host, f func(flow)) {
	t.Helper()
	for _, addr := range []netip.Addr{to.IP4, to.IP6} {
		t.Logf("to %v", addr)
		f(newFlow(t, from, to, addr))
	}
}

func newFlow(t *testing.T, from, to *testlan.Host, addr netip.Addr) flow {
	t.Helper()
	f := flow{t: t}
	var err error
	to.Do(func() { f.to, err = net.ListenUDP("udp", &net.UDPAddr{IP: addr.AsSlice()}) })
	must(t, err)
	t.Cleanup(func() { f.to.Close() })
	from.Do(func() { f.from, err = net.DialUDP("udp", nil, f.to.LocalAddr().(*net.UDPAddr)) })
	must(t, err)
	t.Cleanup(func() { f.from.Close() })

	// A lost first solicitation would be repeated only after a second.
	f.send(1, 1)
	if f.receive(900*time.Millisecond) == nil {
		t.Fatalf("the first datagram to %v did not arrive promptly", addr)
	}
	return f
}

func (f flow) send(count, size int) {
	f.t.Helper()
	for range count {
		_, err := f.from.Write(make([]byte, size))
		must(f.t, err)
	}
}

// receive returns nil if nothing arrives in time.
func (f flow) receive(timeout time.Duration) []byte {
	f.t.Helper()
	must(f.t, f.to.SetReadDeadline(time.Now().Add(timeout)))
	buf := make([]byte, 1<<14)
	n, err := f.to.Read(buf)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	must(f.t, err)
	return buf[:n]
}

// carry sends count datagrams of zeros and returns those that arrive.
func (f flow) carry(count, size int) (arrived [][]byte) {
	f.t.Helper()
	f.send(count, size)
	for datagram := f.receive(quiet); datagram != nil; datagram = f.receive(quiet) {
		arrived = append(arrived, datagram)
	}
	return arrived
}

// expect sends count datagrams and checks how many arrive.
func (f flow) expect(count, size, least, most int) {
	f.t.Helper()
	if got := len(f.carry(count, size)); got < least || got > most {
		f.t.Errorf("%d of %d datagrams of %d bytes arrived, want %d to %d", got, count, size, least, most)
	}
}

var must = testkit.Must
