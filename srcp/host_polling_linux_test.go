//go:build !srcp_portable

package srcp_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

// veth has no receive loop to run, so this shows only that the options arrive and do no harm.
func TestBusyPoll(t *testing.T) {
	a, b := testlan.Pair(t)
	config := srcp.Config{Path: srcp.PathXDP, BusyPoll: 50 * time.Microsecond}
	echoOn(t, b, config)
	awaitXDP(t, listenOn(t, a, ":0", config), at(b.IP4))
	got, err := unix.GetsockoptInt(hostSocket(t, b), unix.SOL_SOCKET, unix.SO_BUSY_POLL)
	must(t, err)
	wantEqual(t, "SO_BUSY_POLL", got, 50)

	a.Do(func() {
		testlan.WithOnly(t, 0, func() { _, err = srcp.Listen(":0", srcp.Config{BusyPoll: time.Microsecond}) })
	})
	wantText(t, fmt.Sprint(err), "needs CAP_NET_ADMIN")
}

// A call that polls is on a processor, and one that sleeps is not.
func TestANegativeSpinTimeLetsACallSleep(t *testing.T) {
	const wait = 20 * time.Millisecond
	used := median(9, func() time.Duration {
		ep := listen(t, srcp.Config{SpinTime: -1})
		var before, after unix.Timespec
		must(t, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &before))
		_, err := ep.Recv(within(t, wait), nil)
		wantError(t, err, context.DeadlineExceeded)
		must(t, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &after))
		return time.Duration(after.Nano() - before.Nano())
	})
	if used > wait/10 {
		t.Errorf("a wait of %v costs %v", wait, used)
	}
}

func median[T cmp.Ordered](count int, measure func() T) T {
	samples := make([]T, count)
	for i := range samples {
		samples[i] = measure()
	}
	slices.Sort(samples)
	return samples[count/2]
}
