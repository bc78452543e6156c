package cat

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// The kernel gives no event for an empty pipe, so it is polled: soon for a quick reader, and seldom for a slow one.
const firstPipePoll, slowestPipePoll = 100 * time.Microsecond, 100 * time.Millisecond

// awaitEmpty waits until all that was written to a pipe has been read. It gives errUnread if the readers go first.
func awaitEmpty(pipe *os.File) error {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return err
	}
	for pause := firstPipePoll; ; pause = min(2*pause, slowestPipePoll) {
		var left uint32
		var abandoned bool
		if err := raw.Control(func(fd uintptr) {
			// In this order, a reader that takes the rest and then exits is not blamed. A failed poll is repeated.
			events := []unix.PollFd{{Fd: int32(fd)}}
			_, _ = unix.Poll(events, 0)
			abandoned = events[0].Revents&unix.POLLERR != 0
			left, err = unix.IoctlGetUint32(int(fd), unix.TIOCINQ)
		}); err != nil {
			return err
		}
		if err != nil || left == 0 {
			return err
		} else if abandoned {
			return errUnread
		}
		time.Sleep(pause)
	}
}
