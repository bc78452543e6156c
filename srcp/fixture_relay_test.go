package srcp_test

import (
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
)

// tamper is given each packet on its way to the server, and forwards what it likes.
type tamper func(packet []byte, forward func([]byte))

func dropAll([]byte, func([]byte)) {}

// relay stands between one client and a server on loopback. Since its port stays
// open, neither hears by ICMP that the other has gone.
type relay struct {
	addr   netip.AddrPort
	tamper atomic.Pointer[tamper]
}

func newRelay(t testing.TB, server netip.AddrPort) *relay {
	t.Helper()
	conn := udpSocket(t)
	r := &relay{addr: netip.MustParseAddrPort(conn.LocalAddr().String())}
	r.heal()
	go func() {
		var client netip.AddrPort
		forward := func(packet []byte) { _, _ = conn.WriteToUDPAddrPort(packet, server) }
		for buf := make([]byte, 1<<16); ; {
			n, from, err := conn.ReadFromUDPAddrPort(buf)
			switch {
			case err != nil:
				return
			case from == server:
				_, _ = conn.WriteToUDPAddrPort(buf[:n], client)
			default:
				client = from
				(*r.tamper.Load())(buf[:n], forward)
			}
		}
	}()
	return r
}

func (r *relay) set(f tamper) { r.tamper.Store(&f) }

func (r *relay) heal() { r.set(func(packet []byte, forward func([]byte)) { forward(packet) }) }

// udpSocket returns a plain socket on loopback, which answers nothing.
func udpSocket(t testing.TB) *net.UDPConn {
	t.Helper()
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(loopback)))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetReadBuffer(1<<20))
	return conn
}

// silentPort returns an address that neither answers nor refuses.
func silentPort(t testing.TB) netip.AddrPort {
	t.Helper()
	return netip.MustParseAddrPort(udpSocket(t).LocalAddr().String())
}
