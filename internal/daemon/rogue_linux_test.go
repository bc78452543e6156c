package daemon_test

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// rogue is a client that speaks the daemon's protocol by hand, to break its rules.
type rogue struct {
	node    *node
	control *net.UnixConn
	rings   *ipc.ClientRings
	// file is the shared memory, and bell wakes the daemon.
	file, bell int
	maxPorts   int
}

// bind returns a UDP socket in n's namespace. prepare may set options first.
func bind(n *node, address string, prepare func(fd int)) (fd int) {
	n.t.Helper()
	at := netip.MustParseAddrPort(address)
	family, name := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())})
	if at.Addr().Is4() {
		family, name = unix.AF_INET, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	fd = socket(n, family, unix.SOCK_DGRAM)
	if prepare != nil {
		prepare(fd)
	}
	must(n.t, unix.Bind(fd, name))
	return fd
}

func socket(n *node, family, kind int) (fd int) {
	n.t.Helper()
	var err error
	n.Do(func() { fd, err = unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0) })
	must(n.t, err)
	n.t.Cleanup(func() { _ = unix.Close(fd) })
	return fd
}

// dial connects and reads the Greeting.
func dial(n *node) (*net.UnixConn, ipc.Greeting) {
	n.t.Helper()
	conn, err := net.DialUnix(ipc.Network, nil, &net.UnixAddr{Name: n.config.Socket})
	must(n.t, err)
	n.t.Cleanup(func() { _ = conn.Close() })
	must(n.t, conn.SetDeadline(time.Now().Add(testTimeout)))
	greeting, err := ipc.Receive[ipc.Greeting](conn)
	must(n.t, err)
	return conn, greeting
}

func request(n *node, r ipc.Request, fds ...int) (*net.UnixConn, ipc.Welcome, []int) {
	n.t.Helper()
	conn, _ := dial(n)
	must(n.t, ipc.Send(conn, r, fds...))
	welcome, fds, err := ipc.ReceiveFiles[ipc.Welcome](conn)
	must(n.t, err)
	return conn, welcome, fds
}

var toAttach = ipc.Request{Version: ipc.Version, Purpose: ipc.ToAttach}

func attachRogue(n *node, udp int) *rogue {
	n.t.Helper()
	conn, welcome, fds := request(n, toAttach, udp)
	if welcome.Refusal != "" {
		n.t.Fatal(welcome.Refusal)
	}
	r := &rogue{node: n, control: conn, bell: fds[1], maxPorts: welcome.MaxPorts}
	var err error
	r.file, err = unix.Dup(fds[0])
	must(n.t, err)
	r.rings, err = ipc.OpenClientRings(fds, welcome.SlotSize)
	must(n.t, err)
	n.t.Cleanup(func() {
		r.rings.Close()
		_ = unix.Close(r.file)
	})
	return r
}

func (r *rogue) hop(local, remote netip.Addr) ipc.Hop {
	return ipc.Hop{Local: local, Remote: remote, Link: uint32(r.node.Index)}
}

// ask returns the daemon's verdict, once the kernel knows the peer's Ethernet address.
func (r *rogue) ask(local, remote netip.Addr) ipc.Verdict {
	t := r.node.t
	t.Helper()
	if remote.IsPrivate() {
		// This may find no such host, or be stopped by an IPsec policy.
		r.node.Run("sh", "-c", `ping -c1 -W0.2 "$0" || true`, remote.String())
	}
	hop := r.hop(local, remote)
	// A second question, which is about nothing, marks the end of the answers.
	last := r.hop(netip.IPv4Unspecified(), netip.IPv4Unspecified())
	must(t, errors.Join(ipc.Send(r.control, hop), ipc.Send(r.control, last)))
	var verdict ipc.Verdict
	for {
		notice, err := ipc.Receive[ipc.Notice](r.control)
		must(t, err)
		switch notice.Hop {
		case hop:
			verdict = notice.Verdict
		case last:
			return verdict
		}
	}
}

// ignoreNotices keeps the rogue from being thrown out as deaf, until its control socket closes.
func (r *rogue) ignoreNotices() { _, _ = io.Copy(io.Discard, r.control) }

// send drops the packet if the ring is full.
func (r *rogue) send(from netip.Addr, to netip.AddrPort, packet []byte) {
	r.rings.Out.Put(ipc.Describe(r.hop(from, to.Addr()), to.Port()), packet)
	r.rings.Announce()
}

// received returns the text of the packets in the ring.
func (r *rogue) received() (texts []string) {
	defer r.rings.In.Release()
	for {
		_, b, ok := r.rings.In.Next()
		if !ok {
			return texts
		}
		texts = append(texts, text(b))
	}
}

// packet looks enough like SRCP for the XDP program and the daemon.
func packet(text string) []byte {
	b := append(append(make([]byte, wire.HeaderSize), text...), make([]byte, wire.ChecksumSize)...)
	(&wire.Header{Length: len(b)}).Put(b)
	return b
}

func text(packet []byte) string {
	return string(packet[wire.HeaderSize : len(packet)-wire.ChecksumSize])
}

// plainSocket is a plain UDP socket.
type plainSocket struct {
	t *testing.T
	*net.UDPConn
}

func (n *node) plainSocket(address string) plainSocket {
	n.t.Helper()
	var conn *net.UDPConn
	var err error
	n.Do(func() { conn, err = net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(address))) })
	must(n.t, err)
	n.t.Cleanup(func() { _ = conn.Close() })
	return plainSocket{n.t, conn}
}

func (w plainSocket) send(to netip.AddrPort, text string) {
	w.t.Helper()
	_, err := w.WriteToUDPAddrPort(packet(text), to)
	must(w.t, err)
}

// next returns "" if nothing comes in time.
func (w plainSocket) next(within time.Duration) (string, netip.AddrPort) {
	b := make([]byte, 2048)
	must(w.t, w.SetReadDeadline(time.Now().Add(within)))
	n, from, err := w.ReadFromUDPAddrPort(b)
	if err != nil {
		return "", from
	}
	return text(b[:n]), from
}
