package srcp_test

import (
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/mux"
	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

// refuse makes a system call fail on this thread, if one of its arguments has the value.
func refuse(call, argument, value uint32, errno unix.Errno) error {
	const load, skipUnless, verdict = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	filter := []unix.SockFilter{
		{Code: load}, // struct seccomp_data has the call's number first, and its arguments from byte 16.
		{Code: skipUnless, K: call, Jf: 3},
		{Code: load, K: 16 + 8*argument},
		{Code: skipUnless, K: value, Jf: 1},
		{Code: verdict, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
		{Code: verdict, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

func refuseNetlink() error { return refuse(unix.SYS_SOCKET, 0, unix.AF_NETLINK, unix.EAFNOSUPPORT) }

func refuseOptions() (err error) {
	for _, level := range []uint32{unix.IPPROTO_IP, unix.IPPROTO_IPV6, unix.IPPROTO_UDP} {
		err = errors.Join(err, refuse(unix.SYS_SETSOCKOPT, 1, level, unix.ENOPROTOOPT))
	}
	return err
}

func hideProc() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	return unix.Mount("none", "/proc", "tmpfs", 0, "")
}

func unconfined() error { return nil }

// listenConfined opens an endpoint on a thread that is confined, and ends afterwards.
func listenConfined(t *testing.T, h *testlan.Host, confine func() error, config srcp.Config) (ep *srcp.Endpoint, err error) {
	t.Helper()
	must(t, begin(func() (failure error) {
		runtime.LockOSThread()
		h.Do(func() {
			if failure = confine(); failure == nil {
				ep, err = srcp.Listen(":7000", config)
			}
		})
		return failure
	}).result(t))
	if err == nil {
		t.Cleanup(func() { _ = ep.Close() })
	}
	return ep, err
}

// confinedPair returns an endpoint on a, confined, and the address of an echo on b.
func confinedPair(t *testing.T, a, b *testlan.Host, confine func() error, config srcp.Config) (*srcp.Endpoint, netip.AddrPort) {
	t.Helper()
	server, err := listenConfined(t, b, unconfined, srcp.Config{Path: srcp.PathUDP})
	must(t, err)
	go echo(server)
	client, err := listenConfined(t, a, confine, config)
	must(t, err)
	return client, netip.AddrPortFrom(b.IP4, 7000)
}

func TestSandboxesLeaveUDP(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name    string
		confine func() error
		reason  string
	}{
		{"no netlink", refuseNetlink, "AF_NETLINK"},
		{"no proc", hideProc, "is /proc mounted?"},
		{"no options", refuseOptions, "MTU discovery"},
	} {
		for _, p := range []srcp.Path{srcp.PathUDP, srcp.PathAuto} {
			t.Run(fmt.Sprint(c.name, "/", p), func(t *testing.T) {
				t.Parallel()
				a, b := testlan.Pair(t, testlan.MTU(1300))
				client, to := confinedPair(t, a, b, c.confine, srcp.Config{Path: p})
				roundTrips(t, client, to, 1, 1<<20, 1<<20)
				roundTrips(t, client, netip.AddrPortFrom(b.IP6, to.Port()), 1, 1<<20, 1<<20)
				if mux.Pollable { // The portable path asks the kernel nothing.
					wantText(t, client.Stats().Peers[0].Reason, c.reason)
				}
				wantNoFragments(t, a)
			})
		}
	}
}

func TestSandboxRefusesAFastPathWithItsCause(t *testing.T) {
	t.Parallel()
	a, _ := testlan.Pair(t)
	for _, p := range []srcp.Path{srcp.PathXDP, srcp.PathDaemon} {
		_, err := listenConfined(t, a, refuseNetlink, srcp.Config{Path: p})
		if wantError(t, err, srcp.ErrNoPath); mux.Pollable {
			wantText(t, err.Error(), "AF_NETLINK")
		}
	}
}

func wantNoFragments(t *testing.T, h *testlan.Host) {
	t.Helper()
	for _, counter := range []string{"IpFragCreates", "Ip6FragCreates"} {
		// A comment comes first.
		wantEqual(t, counter, strings.Fields(h.Run("nstat", "--ignore", "--noupdate", "--zeros", counter))[2], "0")
	}
}

func TestOpeningOutlastsPassingSendErrors(t *testing.T) {
	t.Parallel()
	a, b := testlan.Pair(t)
	client, to := confinedPair(t, a, b, unconfined, srcp.Config{Path: srcp.PathUDP})
	a.Run("nft", `add table inet filter
		add chain inet filter output { type filter hook output priority 0; }
		add rule inet filter output udp dport 7000 counter drop`)
	send(t, client, to, "hello")
	eventually(t, "many refused packets", func() bool { return a.Counted("chain inet filter output") >= 5 })
	a.Run("nft", "flush ruleset")
	expect(t, client, "hello")
}

func TestOpeningNamesALastingSendError(t *testing.T) {
	t.Parallel()
	a, b := testlan.Pair(t)
	client, to := confinedPair(t, a, b, unconfined, srcp.Config{Path: srcp.PathUDP, PeerTimeout: 300 * time.Millisecond})
	a.Run("nft", `add table inet filter
		add chain inet filter output { type filter hook output priority 0; policy drop; }`)
	send(t, client, to, "hello")
	err := client.Flush(patient(t))
	wantError(t, err, srcp.ErrPeerTimeout)
	wantText(t, err.Error(), unix.EPERM.Error())
}
