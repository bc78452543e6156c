//go:build linux

package testlan_test

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testlan"
)

// A recorder is a TB whose test may fail or be skipped without harm.
type recorder struct {
	outcome  string
	cleanups []func()
}

func (*recorder) Helper()                             {}
func (r *recorder) Cleanup(f func())                  { r.cleanups = append(r.cleanups, f) }
func (r *recorder) Fatalf(format string, args ...any) { r.end("fail: " + fmt.Sprintf(format, args...)) }
func (r *recorder) Skipf(format string, args ...any)  { r.end("skip: " + fmt.Sprintf(format, args...)) }

func (r *recorder) end(outcome string) {
	r.outcome = outcome
	runtime.Goexit()
}

// record runs a test and its cleanups, and returns why it ended early, if it did.
func record(test func(testlan.TB)) string {
	var r recorder
	var done sync.WaitGroup
	done.Go(func() {
		defer func() {
			for _, cleanup := range slices.Backward(r.cleanups) {
				cleanup()
			}
		}()
		test(&r)
	})
	done.Wait()
	return r.outcome
}

// needNamespaces skips or fails t as any test that builds a network would.
func needNamespaces(t *testing.T) {
	t.Helper()
	testlan.Pair(t)
}

func namespaceOf(t *testing.T, process string) string {
	t.Helper()
	name, err := os.Readlink("/proc/" + process + "/ns/net")
	if err != nil {
		t.Error(err)
	}
	return name
}

func TestDoNests(t *testing.T) {
	a, b := testlan.Pair(t)
	var seen []string
	look := func() { seen = append(seen, namespaceOf(t, "thread-self")) }
	look()
	a.Do(func() {
		look()
		b.Do(look)
		look()
	})
	look()
	if seen[0] != seen[4] || seen[1] != seen[3] || seen[0] == seen[1] || seen[1] == seen[2] || seen[0] == seen[2] {
		t.Errorf("namespaces %v, want home, a, b, a, home", seen)
	}
}

func TestFatalInsideDoBringsTheThreadHome(t *testing.T) {
	needNamespaces(t)
	home, after := namespaceOf(t, "thread-self"), ""
	outcome := record(func(tb testlan.TB) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer func() { after = namespaceOf(t, "thread-self") }()
		a, _ := testlan.Pair(tb)
		a.Do(func() { tb.Fatalf("inside") })
	})
	if outcome != "fail: inside" || after != home {
		t.Errorf("ended with %q in %s, want a failure in %s", outcome, after, home)
	}
}

func TestWithoutPrivilege(t *testing.T) {
	for required, want := range map[string]string{"": "skip: ", "1": "fail: "} {
		t.Setenv("SRCP_REQUIRE_VETH", required)
		outcome := record(func(tb testlan.TB) {
			runtime.LockOSThread() // for good: the thread does not get its capabilities back
			var none [2]unix.CapUserData
			if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
				t.Error(err)
			}
			testlan.Pair(tb)
		})
		if !strings.HasPrefix(outcome, want) || !strings.Contains(outcome, "need root") {
			t.Errorf("SRCP_REQUIRE_VETH=%s: ended with %q, want %q and the reason", required, outcome, want)
		}
	}
}

func TestCleanupLeavesNothing(t *testing.T) {
	needNamespaces(t)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	descriptors := func() int { return testkit.CountDescriptors(t, "") }
	before := descriptors()
	outcome := record(func(tb testlan.TB) {
		testlan.Routed(tb, testlan.Wire())
		testlan.Bridged(tb, 2).Hosts[0].Start(sleeper())
	})
	if after := descriptors(); outcome != "" || after != before {
		t.Errorf("ended with %q and %d descriptors, from %d", outcome, after, before)
	}
}

func TestInOctetsCountsBothFamilies(t *testing.T) {
	a, b := testlan.Pair(t)
	eachFamily(t, a, b, func(f flow) {
		before := b.InOctets()
		f.expect(10, 1000, 10, 10)
		if got := b.InOctets() - before; got < 10_280 || got > 11_000 {
			t.Errorf("counted %d bytes, want 10,000 and headers", got)
		}
	})
}

func TestXDPAttached(t *testing.T) {
	a, b := testlan.Pair(t)
	const xdpPass = 2
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type:         ebpf.XDP,
		Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, xdpPass), asm.Return()},
	})
	must(t, err)
	defer program.Close()
	for _, mode := range []link.XDPAttachFlags{link.XDPGenericMode, link.XDPDriverMode} {
		a.Do(func() {
			attachment, err := link.AttachXDP(link.XDPOptions{Program: program, Interface: a.Index, Flags: mode})
			must(t, err)
			defer attachment.Close()
			if !a.XDPAttached() || b.XDPAttached() {
				t.Errorf("mode %v: a reports %v and b %v, want only a", mode, a.XDPAttached(), b.XDPAttached())
			}
		})
		if a.XDPAttached() {
			t.Errorf("mode %v: still reported after detaching", mode)
		}
	}
}
