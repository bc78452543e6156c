//go:build linux

package testlan

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// A Host is one network namespace. Its fields describe its eth0. Its methods
// may be called from any goroutine until the test's cleanup, and fail the test
// that made the host when they cannot do their job.
type Host struct {
	IP4, IP6 netip.Addr
	MAC      net.HardwareAddr
	Index    int

	t         TB
	namespace netns.NsHandle
}

func newHost(t TB) *Host {
	t.Helper()
	namespace, err := newNamespace()
	if errors.Is(err, os.ErrPermission) {
		if os.Getenv("SRCP_REQUIRE_VETH") == "1" {
			t.Fatalf("SRCP_REQUIRE_VETH=1, but veth tests need root: %v", err)
		}
		t.Skipf("veth tests need root: %v", err)
	}
	h := &Host{t: t, namespace: namespace}
	h.check("make a host", err)
	t.Cleanup(func() { h.check("close the namespace", h.namespace.Close()) })

	// Duplicate address detection would keep IPv6 unusable for a second or two,
	// and router solicitations would disturb tests that count traffic.
	h.sysctl("ipv6/conf/all/accept_dad", "0")
	h.sysctl("ipv6/conf/default/accept_dad", "0")
	h.sysctl("ipv6/conf/default/router_solicitations", "0")
	h.configure("lo", "bring up", netlink.LinkSetUp)
	return h
}

func newNamespace() (namespace netns.NsHandle, err error) {
	unshare := func() error { return unix.Unshare(unix.CLONE_NEWNET) }
	var openErr error
	if err := visit(unshare, func() { namespace, openErr = netns.Get() }); err != nil {
		return netns.None(), err
	}
	return namespace, openErr
}

// visit runs f on the calling thread after enter has moved that thread to
// another namespace, and moves it back however f ends.
func visit(enter func() error, f func()) (err error) {
	runtime.LockOSThread()
	home, err := netns.Get()
	if err != nil {
		runtime.UnlockOSThread()
		return fmt.Errorf("open the current network namespace: %w", err)
	}
	defer home.Close()
	if err := enter(); err != nil {
		runtime.UnlockOSThread()
		return fmt.Errorf("enter a network namespace: %w", err)
	}
	defer func() {
		if homeErr := netns.Set(home); homeErr != nil {
			// Left locked, the thread ends with this goroutine and serves no other.
			err = fmt.Errorf("leave a network namespace: %w", homeErr)
			return
		}
		runtime.UnlockOSThread()
	}()
	f()
	return nil
}

// Do runs f inside the host, on the calling goroutine, so f may call t.Fatal
// and may nest another Do. Sockets that f opens stay in the host. Goroutines
// that f starts are not inside it.
func (h *Host) Do(f func()) {
	h.t.Helper()
	h.check("run inside a host", visit(h.enter, f))
}

func (h *Host) enter() error { return netns.Set(h.namespace) }

// must runs f inside the host and fails the test if it returns an error.
func (h *Host) must(action string, f func() error) {
	h.t.Helper()
	var err error
	h.Do(func() { err = f() })
	h.check(action, err)
}

func (h *Host) check(action string, err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatalf("testlan: %s: %v", action, err)
	}
}

func (h *Host) sysctl(name, value string) {
	h.t.Helper()
	h.must("set "+name, func() error { return os.WriteFile("/proc/sys/net/"+name, []byte(value), 0) })
}
