package udp

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// HandoverTimeout is how long a successor waits for a closed listener's process, which may
// have thousands of sockets to open.
const HandoverTimeout = 3 * time.Second

// takeOverTries allows for the kernel's table, which can skip a socket while others close.
const takeOverTries = 3

// offerName is the abstract socket at which a closed listener offers the port of the UDP
// socket with that inode. Like the port, it belongs to a network namespace.
func offerName(inode uint64) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@srcp/closed/%d", inode)}
}

// Listen is Open, but takes over a port that only closed listeners hold.
func Listen(network, address string) (*Socket, error) {
	s, err := Open(network, address)
	if !errors.Is(err, unix.EADDRINUSE) {
		return s, err
	}
	addr, unresolved := net.ResolveUDPAddr(network, address)
	for try := 0; try < takeOverTries && unresolved == nil; try++ {
		if conn := takeOver(network, addr); conn != nil {
			return adopt(conn, bindingOf(conn, network))
		}
	}
	return nil, err
}

// takeOver returns nil if the port stays another's.
func takeOver(network string, addr *net.UDPAddr) *net.UDPConn {
	open, handedOver, _ := portHolders(network, addr.AddrPort()) // The next look reports it.
	// The latest predecessor can bind its streams' sockets only once the earlier ones share.
	for _, inode := range slices.Concat(handedOver, open) {
		if predecessor, err := net.DialUnix("unix", nil, offerName(inode)); err == nil {
			// It shares the port from its answer until we hang up.
			defer predecessor.Close()
			_ = predecessor.SetDeadline(time.Now().Add(HandoverTimeout))
			_, _ = predecessor.Read(make([]byte, 1))
		}
	}
	// SO_REUSEADDR alone would also take the port from any other program that has set it.
	if open, _, err := portHolders(network, addr.AddrPort()); err != nil || len(open) > 0 {
		return nil
	}
	conn, err := bindShared(network, addr)
	if err != nil {
		return nil
	}
	// Of two successors that bind at once, at most one may stay.
	if open, _, err = portHolders(network, addr.AddrPort()); err != nil || len(open) > 1 {
		_ = conn.Close()
		return nil
	}
	return conn
}

// bindShared binds beside sockets that allow it, and then allows no more.
func bindShared(network string, addr *net.UDPAddr) (*net.UDPConn, error) {
	share := func(raw syscall.RawConn, on int) (err error) {
		failed := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, on) })
		return errors.Join(failed, err)
	}
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error { return share(raw, 1) }}
	bound, err := config.ListenPacket(context.Background(), network, addr.String())
	if err != nil {
		return nil, err
	}
	conn, _ := bound.(*net.UDPConn)
	raw, err := conn.SyscallConn()
	if err == nil {
		err = share(raw, 0)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// portHolders returns the inodes of the UDP sockets that compete for want: those that are
// not connected, and those that may be a listener's own after a handover.
func portHolders(network string, want netip.AddrPort) (open, handedOver []uint64, err error) {
	const localColumn, remoteColumn, inodeColumn = 1, 2, 9
	suffix := func(port uint16) string { return fmt.Sprintf(":%04X", port) }
	ours, none, discard := suffix(want.Port()), suffix(0), suffix(discardPort)
	for _, table := range []string{"udp", "udp6"} {
		text, err := os.ReadFile("/proc/thread-self/net/" + table)
		if err != nil && (table == "udp" || !errors.Is(err, os.ErrNotExist)) {
			return nil, nil, err
		}
		for line := range strings.Lines(string(text)) {
			columns := strings.Fields(line)
			if len(columns) <= inodeColumn {
				continue
			}
			held, samePort := strings.CutSuffix(columns[localColumn], ours)
			inode, _ := strconv.ParseUint(columns[inodeColumn], 10, 64)
			switch remote := columns[remoteColumn]; {
			// A table that changes while it is read can repeat a line.
			case !samePort || slices.Contains(open, inode) || slices.Contains(handedOver, inode):
			case strings.HasSuffix(remote, discard):
				handedOver = append(handedOver, inode)
			case strings.HasSuffix(remote, none) && overlaps(network, want.Addr().Unmap().WithZone(""), parseProcAddr(held)):
				open = append(open, inode)
			}
		}
	}
	return open, handedOver, nil
}

// parseProcAddr reads an address that the kernel has printed as 32-bit numbers.
func parseProcAddr(text string) netip.Addr {
	b, _ := hex.DecodeString(text)
	for rest := b; len(rest) >= 4; rest = rest[4:] {
		binary.NativeEndian.PutUint32(rest, binary.BigEndian.Uint32(rest))
	}
	addr, _ := netip.AddrFromSlice(b)
	return addr.Unmap()
}

// overlaps takes an IPv6 wildcard to cover IPv4 too, since the table does not say.
func overlaps(network string, want, held netip.Addr) bool {
	switch {
	case held == netip.IPv6Unspecified():
		return true
	case !want.IsValid() || want.IsUnspecified():
		return network == "udp" || held.Is4() == (network == "udp4")
	}
	return held == want || held.IsUnspecified() && want.Is4()
}
