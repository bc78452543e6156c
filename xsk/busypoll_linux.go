package xsk

import (
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// busyPollBudget is the frames that one poll may take, as an interrupt's would.
const busyPollBudget = 64

// SetBusyPoll makes reads of a socket, of any family, run the receive loop of the
// driver that feeds it, for up to d if they wait. It needs CAP_NET_ADMIN.
//
// Interrupts stay off between polls only if the interface's napi_defer_hard_irqs and
// gro_flush_timeout are set. A driver that gives its queues no NAPI id, such as veth's,
// is not polled.
func SetBusyPoll(fd int, d time.Duration) error {
	if d <= 0 || d > math.MaxInt32*time.Microsecond {
		return fmt.Errorf("busy polling for %v: %w", d, unix.EINVAL)
	}
	for _, option := range [...]struct{ name, value int }{
		{unix.SO_PREFER_BUSY_POLL, 1},
		{unix.SO_BUSY_POLL, int(max(1, d/time.Microsecond))},
		{unix.SO_BUSY_POLL_BUDGET, busyPollBudget},
	} {
		if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, option.name, option.value); errors.Is(err, unix.EPERM) {
			return fmt.Errorf("busy polling: %w (needs CAP_NET_ADMIN)", err)
		} else if err != nil {
			return fmt.Errorf("busy polling: %w (needs a kernel with CONFIG_NET_RX_BUSY_POLL)", err)
		}
	}
	return nil
}
